//! Builds small sources with the real tools.

use std::path::Path;

use fs_err as fs;
use warplock_toolchain::{Error, Source, Target, Toolchain};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn kernel(body: &str) -> String {
    format!(
        "#![no_std]\n#![feature(abi_ptx, asm_experimental_arch)]\n#[unsafe(no_mangle)]\n\
         pub extern \"ptx-kernel\" fn k(out: &mut [u8; 64], n: usize) {{\n{body}\n}}\n"
    )
}

fn listing(source: &Source) -> Result<String, Error> {
    let toolchain = Toolchain::new()?;
    toolchain.disassemble(&toolchain.build(source, target("compute_52:sm_75"))?)
}

fn saved(path: &Path, text: &str) -> Source {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    Source::read(path).unwrap()
}

fn instructions(listing: &str) -> Vec<&str> {
    listing.lines().filter(|line| line.ends_with(';')).collect()
}

#[test]
fn a_panic_is_a_trap() {
    let listing = listing(&Source::rust("k", kernel("out[n] = 1;"))).unwrap();
    assert!(listing.contains("BPT.TRAP") && !listing.contains("CALL"), "{listing}");
}

#[test]
fn an_operation_that_llvm_lacks_for_a_target_is_a_rejection() {
    let store = "use core::sync::atomic::*; AtomicU8::from_ptr(out.as_mut_ptr()).store(0, Ordering::Release)";
    let error = listing(&Source::rust("k", kernel(&format!("unsafe {{ {store} }}")))).unwrap_err();
    let Error::Rejected(rejection) = error else { panic!("{error}") };
    assert!(rejection.reason().starts_with("PTX does not support"), "{rejection}");
}

#[test]
fn slices_can_be_compared() {
    let source = Source::rust("k", kernel("out[0] = u8::from(out[..n] == out[1..=n]);"));
    assert!(listing(&source).unwrap().contains("$memcmp"));
}

#[test]
fn instructions_of_a_library_have_the_line_of_their_call() {
    let listing =
        listing(&Source::rust("k", kernel("unsafe { out.as_mut_ptr().write_volatile(1) };")))
            .unwrap();
    let (before_store, _) = listing.split_once("STG").unwrap();
    assert_eq!(
        before_store.lines().rfind(|line| line.contains("//##")).unwrap().trim(),
        r#"//## File "k.rs", line 5"#
    );
}

#[test]
fn rustc_errors_point_at_the_users_line() {
    let Err(Error::Rejected(rejection)) = listing(&Source::rust("k", kernel("out[0] = n;"))) else {
        panic!()
    };
    assert_eq!(rejection.reason(), "mismatched types");
    assert!(rejection.to_string().contains("--> k.rs:5:10"), "{rejection}");
}

#[test]
fn a_file_as_users_save_it_builds_like_a_clean_one() {
    let folder = tempfile::tempdir().unwrap();
    let text = kernel("out[n] = 1; // zäh");
    let clean = listing(&Source::rust("k", &text)).unwrap();
    let messy = saved(
        &folder.path().join("my kernels/é=1/1st try.txt"),
        &format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    assert_eq!(instructions(&listing(&messy).unwrap()), instructions(&clean));
}

#[test]
fn an_edit_to_an_included_file_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let source =
        saved(&folder.path().join("k.rs"), &(kernel("out[n] = value::VALUE;") + "mod value;"));
    assert!(matches!(listing(&source), Err(Error::Rejected(_))));
    for value in ["0x5a", "0x5b"] {
        fs::write(folder.path().join("value.rs"), format!("pub const VALUE: u8 = {value};"))
            .unwrap();
        assert!(listing(&source).unwrap().contains(value));
    }
}

#[test]
fn a_package_builds_with_its_dependencies() {
    let folder = tempfile::tempdir().unwrap();
    let write = |path, text: &str| _ = saved(&folder.path().join(path), text);
    write(
        "Cargo.toml",
        "[package]\nname = 'k'\nedition = '2024'\n[dependencies]\nvalue.path = 'value'\n",
    );
    write("src/lib.rs", &kernel("out[n] = value::get();"));
    write("value/Cargo.toml", "[package]\nname = 'value'\nedition = '2024'\n");
    for value in ["0x5a", "0x5b"] {
        write("value/src/lib.rs", &format!("#![no_std]\npub fn get() -> u8 {{ {value} }}"));
        let listing = listing(&Source::read(folder.path()).unwrap()).unwrap();
        assert!(
            listing.contains(value) && listing.contains(r#""src/lib.rs", line 5"#),
            "{listing}"
        );
    }
}

#[test]
fn an_unoptimised_package_is_refused_only_for_a_float_remainder_that_it_uses() {
    let folder = tempfile::tempdir().unwrap();
    let write = |path, text: &str| _ = saved(&folder.path().join(path), text);
    let manifest =
        "[package]\nname = 'k'\nedition = '2024'\n[dependencies]\nvalue.path = 'value'\n";
    write("Cargo.toml", &format!("{manifest}[profile.release]\nopt-level = 0\n"));
    write("value/Cargo.toml", "[package]\nname = 'value'\nedition = '2024'\n");
    let functions =
        "pub fn get(_: u8) -> u8 { 1 }\npub fn rest(n: u8) -> u8 { (n as f32 % 3.0) as u8 }";
    write("value/src/lib.rs", &format!("#![no_std]\n{functions}"));
    let compile = |function| {
        write("src/lib.rs", &kernel(&format!("out[n] = value::{function}(out[0]);")));
        let source = Source::read(folder.path()).unwrap();
        Toolchain::new().unwrap().compile(&source, target("sm_75"))
    };
    compile("get").unwrap();
    assert!(compile("rest").unwrap_err().to_string().contains("`%` on floats"));
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_builds_cuda_with_its_standard_library() {
    let text =
        "#include <cuda/atomic>\n__global__ void k(cuda::atomic<int> *a) { a->exchange(1); }";
    let toolchain = Toolchain::new().unwrap();
    let cubin = toolchain.build(&Source::cuda("k", text), target("sm_75")).unwrap();
    assert!(toolchain.disassemble(&cubin).unwrap().contains("EXCH.STRONG.SYS"));
}

#[test]
fn a_kernel_that_is_not_exported_is_warned_of() {
    let source =
        Source::rust("k", kernel("out[n] = 1;") + "pub extern \"ptx-kernel\" fn lost() {}");
    let ptx = Toolchain::new().unwrap().compile(&source, target("sm_75")).unwrap();
    assert!(
        ptx.warnings().ends_with("add `#[unsafe(no_mangle)]`\n --> k.rs:7\n"),
        "{}",
        ptx.warnings()
    );
    assert_eq!(ptx.warnings().matches("warning").count(), 1);
}

#[test]
fn a_path_that_nvccs_shell_would_expand_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let source = saved(&folder.path().join("k$1.cu"), "__global__ void k() {}");
    assert!(matches!(listing(&source), Err(Error::UnquotablePath(_))));
}

#[test]
fn ptx_for_a_gpu_that_the_tools_have_dropped_still_assembles() {
    let text = ".version 6.0\n.target sm_30\n.address_size 64\n.visible .entry k() { ret; }\n";
    let toolchain = Toolchain::new().unwrap();
    let cubin = toolchain.build(&Source::ptx("k", text), target("compute_30:sm_75")).unwrap();
    assert!(toolchain.disassemble(&cubin).unwrap().contains("EXIT"));
}

#[test]
fn ptx_from_the_future_asks_for_newer_tools_if_it_needs_them() {
    let module = |version, instruction| {
        let header = format!(".version {version}\n.target sm_52\n.address_size 64\n");
        listing(&Source::ptx("k", format!("{header}.visible .entry k() {{ {instruction}; }}")))
    };
    assert!(module("9.9", "ret").unwrap().contains("EXIT"));
    for outcome in [module("10.0", "ret"), module("9.9", "teleport")] {
        assert!(matches!(outcome, Err(Error::TooNew(_))), "{outcome:?}");
    }
}

#[test]
fn a_toolkit_of_the_users_gives_its_own_version() {
    let toolchain = Toolchain::new().unwrap();
    listing(&Source::rust("k", kernel("out[n] = 1;"))).unwrap();
    let [pinned, ..] = toolchain.cuda_tools().unwrap();
    let toolkit = pinned.path().unwrap().ancestors().nth(2).unwrap();
    assert_eq!(
        toolchain.with_cuda(toolkit).cuda_tools().unwrap()[0].to_string(),
        pinned.to_string()
    );

    let error =
        Toolchain::new().unwrap().with_cuda(env!("CARGO_MANIFEST_DIR")).cuda_tools().unwrap_err();
    assert!(error.to_string().contains("has no bin/ptxas"), "{error}");
}

#[test]
fn a_missing_rust_toolchain_is_named_and_not_installed() {
    let error = Toolchain::new().unwrap().with_rust("no-such-rust").rustc().unwrap_err();
    assert!(matches!(error, Error::NoSuchRust(_)), "{error}");
}

#[test]
fn a_panic_handler_is_called_as_a_function_that_returns() {
    let folder = tempfile::tempdir().unwrap();
    let text = kernel("use warplock_device as _;\nout[n] = 1;");
    let source = saved(&folder.path().join("k.rs"), &text).with_feature("panic-report");
    let ptx = Toolchain::new().unwrap().compile(&source, target("sm_90")).unwrap();
    assert!(ptx.text().contains("rust_begin_unwind") && !ptx.text().contains(".noreturn"));
}
