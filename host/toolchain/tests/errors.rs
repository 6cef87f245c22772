//! What LLVM and ptxas refuse reads like an error of rustc's.

use fs_err as fs;
use warplock_toolchain::{Error, Source, Toolchain};

const NEW_INTRINSIC: &str = "unsafe extern \"C\" { #[link_name = \"llvm.nvvm.redux.sync.add\"] \
                             fn sum(a: u32, b: u32) -> u32; }\n*word = sum(*word, !0);";

/// `body` starts on line 7, and is inlined twice.
fn kernel(body: &str) -> String {
    format!(
        "#![no_std]\n#![feature(abi_ptx, asm_experimental_arch, link_llvm_intrinsics)]\n\
         #![allow(unused, internal_features)]\nuse core::arch::asm;\n#[inline(always)]\n\
         unsafe fn helper(word: *mut u32, x: *mut f32) {{ unsafe {{\n{body}\n}} }}\n#[unsafe(no_mangle)]\n\
         pub unsafe extern \"ptx-kernel\" fn k(word: *mut u32, x: *mut f32) {{\n\
         unsafe {{ helper(word, x); helper(word.add(1), x.add(2)) }} }}\n"
    )
}

fn build(source: &Source) -> Result<(), Error> {
    Toolchain::new()?.build(source, "sm_75".parse()?).map(drop)
}

#[track_caller]
fn assert_one_error(source: &Source, expected: &[&str]) {
    let Err(Error::Rejected(rejection)) = build(source) else { panic!("it was not rejected") };
    let text = rejection.to_string();
    assert_eq!(text.matches("\nerror: ").count(), 1, "{text}");
    for part in expected.iter().chain(&["= help: "]) {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
}

#[track_caller]
fn assert_refused(body: &str, expected: &[&str]) {
    assert_one_error(&Source::rust("k", kernel(body)), expected);
}

#[test]
fn a_numeric_label_is_told_to_take_a_name() {
    for body in [r#"asm!("membar.gl;","2: bra 2b;")"#, r#"asm!("bra 2f;", "2:")"#] {
        assert_refused(body, &["no numeric labels", "k.rs:7", "`{{` and `}}`"]);
    }
}

#[test]
fn a_named_label_needs_braces_and_nothing_else() {
    let spin = ".reg .pred p; A: ld.volatile.u32 {0}, [{1}]; setp.eq.u32 p, {0}, 0;\n@p bra A;";
    let call = |text: &str| format!("asm!({text:?}, out(reg32) _, in(reg64) word)");
    assert_refused(&call(spin), &["defined twice", "k.rs:7", "`{{` and `}}`"]);
    build(&Source::rust("k", kernel(&call(&["{{", spin, "}}"].concat())))).unwrap();
}

#[test]
fn a_missing_semicolon_is_shown_on_its_own_line_of_the_template() {
    for rest in ["", "\n\"membar.cta;\""] {
        assert_refused(
            &format!("asm!(\"membar.gl;\",\n\"membar.gl\",{rest})"),
            &["does not end", "k.rs:8:2", "8 | \"membar.gl\",", "that is `membar.gl`"],
        );
    }
}

#[test]
fn a_wrong_register_class_is_shown_with_the_register_that_it_became() {
    for (body, became) in [
        (r#"asm!("atom.exch.b32 {}, [{}], 1;", out(reg64) _, in(reg64) word)"#, "b32 %rd"),
        (r#"asm!("st.u32 [{}], 1;", in(reg32) word as u32)"#, "st.u32 [%r"),
    ] {
        assert_refused(body, &["operands do not fit", "k.rs:7:7", became, "`reg32`"]);
    }
}

#[test]
fn a_misspelt_instruction_is_one_error() {
    let body = r#"asm!("atom.cass.b32 {}, [{}], 0, 1;", out(reg32) _, in(reg64) word)"#;
    assert_refused(body, &["error: Unknown modifier '.cass'", "k.rs:7:7"]);
}

#[test]
fn two_mistakes_are_two_errors() {
    let error = build(&Source::rust("k", kernel("asm!(\"membar.gll;\",\n\"fence.scc;\")")));
    assert_eq!(error.unwrap_err().to_string().matches("\nerror: ").count(), 2);
}

#[test]
fn an_instruction_that_is_too_new_names_its_target() {
    let body = r#"asm!("redux.sync.add.u32 {0}, {0}, -1;", inout(reg32) *word)"#;
    assert_refused(body, &["needs sm_80", "k.rs:7:7", "--target sm_80"]);
}

#[test]
fn an_intrinsic_that_is_too_new_has_its_line() {
    assert_refused(NEW_INTRINSIC, &["lacks `llvm.nvvm.redux.sync.add`", "k.rs:8:9"]);
}

#[test]
fn a_symbol_that_nothing_defines_is_shown_where_it_is_used() {
    let call = "unsafe extern \"C\" { fn __nv_expf(x: f32) -> f32; }\n*x = __nv_expf(*x);";
    assert_refused(call, &["nothing defines `__nv_expf`", "k.rs:8:6", "libdevice"]);
    let address = r#"asm!("mov.u64 {}, table;", out(reg64) _)"#;
    assert_refused(address, &["nothing defines `table`", "k.rs:7"]);
}

#[test]
fn the_remainder_of_floats_is_refused() {
    for body in ["*x %= *x.add(1);", "*x = (f64::from(*x) % 2.0) as f32;", "*x = &*x % 3.0;"] {
        assert_refused(body, &["`%` on floats", "k.rs:7:"]);
    }
}

#[test]
fn a_package_gets_the_same_errors_until_it_is_mended() {
    let folder = tempfile::Builder::new().prefix("my kernels").tempdir().unwrap();
    let manifest = "[package]\nname = 'k'\nedition = '2024'\n[lib]\npath = 'k.rs'\n";
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    let package = |body: &str| {
        let saved = format!("\u{feff}{}", kernel(body).replace('\n', "\r\n"));
        fs::write(folder.path().join("k.rs"), saved).unwrap();
        Source::read(folder.path()).unwrap()
    };
    assert_one_error(&package("*x %= 3.0;"), &["`%` on floats", "7 | *x %= 3.0;"]);
    assert_one_error(&package(r#"asm!("membar.gl")"#), &["does not end", "k.rs:7:7"]);
    assert_one_error(&package(NEW_INTRINSIC), &["the target lacks", "k.rs:8:9"]);
    build(&package(r#"asm!("{{ A: membar.gl; }}")"#)).unwrap();
}

#[test]
fn ptx_has_the_oldest_version_that_its_code_needs() {
    for (target, text, version) in [
        ("sm_52", "membar.gl;", "6.0"),
        ("sm_52", "{{ .reg .b32 r; activemask.b32 r; }}", "6.2"),
        ("sm_75", "membar.gl;", "6.3"),
        ("sm_90", "membar.gl;", "7.8"),
        ("sm_90", "{{ .reg .b128 r; }}", "8.3"),
        ("sm_90", "fence.acquire.gpu;", "8.6"),
        ("sm_120", "membar.gl;", "8.7"),
    ] {
        let (source, target) =
            (Source::rust("k", kernel(&format!("asm!({text:?})"))), target.parse().unwrap());
        let toolchain = Toolchain::new().unwrap();
        let ptx = toolchain.compile(&source, target).unwrap();
        assert!(ptx.text().contains(&format!("\n.version {version}\n")), "{text}: {}", ptx.text());
        toolchain.assemble(&ptx, target).unwrap();
    }
}
