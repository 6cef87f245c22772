//! `warplock check --html`.

use std::{fmt::Write, path::PathBuf};

use fs_err as fs;
use itertools::{Itertools, iproduct};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    browser::{Browser, PHONE},
    refusal, stdout, warplock,
};

/// A spin lock, with enough code behind it that the panes scroll.
const LOCK: &str = r#"#![no_std]
#![feature(abi_ptx)]
use core::sync::atomic::Ordering::{Acquire, Release};
use warplock_device::ptx::{Device, atom_cas, atom_exch};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lock(word: *mut u32, out: *mut u32) {
    unsafe {
        while atom_cas(word, 0, 1, Acquire, Device) != 0 {} // </div><script>alert(1)</script>
        macro_rules! four { ($code:expr) => {{ $code; $code; $code; $code }} }
        four!(four!(four!(out.write_volatile(out.read_volatile() + 1))));
        atom_exch(word, 0, Release, Device);
    }
}
"#;

const SPIN: &str = "\
/*0000*/     MOV R2, c[0x0][0x160] ;
/*0010*/     MOV R5, 0x1 ;
/*0020*/     BSSY B0, 0x70 ;
/*0030*/     ATOMG.E.EXCH.STRONG.GPU PT, R0, [R2], R5 ;
/*0040*/     ISETP.NE.AND P0, PT, R0, RZ, PT ;
/*0050*/ @P0 BRA 0x30 ;
/*0060*/     BSYNC B0 ;
/*0070*/     ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2], RZ ;
/*0080*/     EXIT ;
";

/// The page of an input that has an error.
fn page_of(name: &str, text: &str, arguments: &[&str]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    warplock()
        .current_dir(&folder)
        .args(["check", name, "--html=page.html"])
        .args(arguments)
        .assert()
        .code(1);
    let page = folder.path().join("page.html");
    (folder, page)
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_a_verdict_leads_to_its_marked_and_linked_code() {
    let (_folder, page) =
        page_of("lock.rs", LOCK, &["--target=compute_52:sm_75", "--target=sm_75"]);
    let browser = Browser::open(&page);
    assert_eq!(browser.texts("td a"), ["error", "clean"]);
    assert!(browser.texts(".pane").is_empty());

    browser.find("td a", "error").click();
    assert_eq!(browser.texts(".pane > h3").len(), 4);
    browser.find("article", "error[warp-deadlock]");
    for (class, instruction) in
        [("spin", "ATOM.E.CAS"), ("park", "BSYNC"), ("release", "ATOM.E.EXCH")]
    {
        assert!(browser.find(&format!(".sass p.{class}"), instruction).has_background());
        assert_eq!(browser.texts(&format!(".graph text.{class}")).len(), 1, "{class}");
    }

    let code = [(".ptx .line", "atom.exch"), (".sass .line", "ATOM.E.EXCH")];
    let code = code.map(|(selector, text)| browser.find(selector, text));
    assert!(code.iter().all(|code| !code.has_background() && !code.is_in_view()));
    browser.find(".source .line", "atom_exch(word").click();
    assert!(code.iter().all(|code| code.has_background() && code.comes_into_view()));
    assert!(!browser.find(".ptx .line", "atom.cas").has_background());

    browser.find(".labels a", "lanes spin here").click();
    assert!(browser.find(".sass p:has(:target)", "ATOM.E.CAS").comes_into_view());

    browser.find("nav .clean", "sm_75").click();
    browser.find(".sass p", "YIELD");
    browser.find("article.clean", "its skeleton has 1 more YIELD");
    browser.find(".source .line", "<script>alert(1)</script>");
    browser.find(".back", "All kernels").click();
    assert!(browser.texts(".pane").is_empty());
    assert_eq!(browser.console(), json!([]));
}

/// Spin locks on words of their own, far apart in every pane. Each line that takes or gives one names it.
fn many_locks() -> String {
    let (head, _) = LOCK.split_once("        while").unwrap();
    let work = "out.write_volatile(out.read_volatile() + 1);\n".repeat(90);
    let locks = (0..4).map(|lock| {
        format!(
            "while atom_cas(word.add({lock}), 0, 1, Acquire, Device) != 0 {{}}\n{work}\
             atom_exch(word.add({lock}), 0, Release, Device);\n"
        )
    });
    format!("{head}{}}}}}", locks.collect::<String>())
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_every_labels_address_shows_its_instruction_line_and_finding() {
    let (_folder, page) = page_of("locks.rs", &many_locks(), &["--target=compute_52:sm_75"]);
    let browser = Browser::open(&page);
    browser.find("td a", "error").click();
    browser.find(".index", "4 findings");
    browser.find(".source h3", "300 lines of");
    let labels = browser.all(".labels a").into_iter().map(|label| {
        [label.property("href"), label.property("textContent")]
            .map(|it| it.as_str().unwrap().to_owned())
    });
    let labels = labels.collect_vec();
    assert_eq!(labels.len(), 12);
    assert!(
        labels[3][0].ends_with("#locks.rs/lock/compute_52:sm_75/warp-deadlock-2"),
        "{labels:?}"
    );

    for (width, [address, text]) in iproduct!([1440, PHONE], &labels) {
        browser.open_tab(address, width);
        let (offset, line) = (&text[..4], text.rsplit_once("locks.rs:").unwrap().1);
        let fragment = address.split_once('#').unwrap().1;
        let ptx = (width > 900).then_some(".ptx .first");
        let lit = |selector| browser.all(&format!("{selector}.{}", site(&browser))).remove(0);
        let (instruction, source) =
            (browser.find(".sass p:has(:target)", offset), lit(".source .line"));
        assert!(source.property("textContent").as_str().unwrap().starts_with(line), "{address}");
        let finding = browser.all(&format!("article:has(.labels [href='#{fragment}'])")).remove(0);
        for (index, part) in
            [instruction, source, finding].into_iter().chain(ptx.map(lit)).enumerate()
        {
            assert!(part.comes_into_view(), "part {index} of {address} at {width} px");
        }
        assert!(browser.all(".sass")[0].property("clientWidth").as_u64() > Some(360));
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_a_reload_or_back_returns_to_the_findings_instruction() {
    let (_folder, page) = page_of("locks.rs", &many_locks(), &["--target=compute_52:sm_75"]);
    let browser = Browser::open(&page);
    let is_shown = || browser.find(".sass p:has(:target)", "CAS").comes_into_view();
    browser.find("td a", "error").click();
    browser.find(".index a:last-child", "warp-deadlock").click();
    assert!(is_shown());
    browser.navigate("refresh");
    assert!(is_shown());
    browser.find(".back", "All kernels").click();
    browser.navigate("back");
    assert!(is_shown());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_a_phone_shows_the_page_at_full_size_and_keeps_the_names_in_view() {
    let (_folder, page) = page_of("lock.rs", LOCK, &[]);
    let browser = Browser::open(&page);
    browser.open_tab(&format!("file://{}", page.display()), PHONE);
    let last = browser.all("td a").pop().unwrap();
    assert!(!last.is_in_view());
    last.click();
    assert_eq!(browser.all(".kernel")[0].property("clientWidth"), PHONE);

    browser.navigate("back");
    assert!(last.comes_into_view() && browser.all("tbody .name")[0].is_in_view());
}

/// The class that ties the instruction that the address names to its source line.
fn site(browser: &Browser) -> String {
    let classes = browser.all(".sass .line:has(:target)")[0].property("className");
    classes.as_str().unwrap().split(' ').nth(2).unwrap().to_owned()
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_the_keyboard_soon_reaches_the_source_and_every_block_is_a_link() {
    let (_folder, page) = page_of("lock.rs", LOCK, &[]);
    let browser = Browser::open(&page);
    browser.find("td a", "error").click();
    let reaches_source = (0..25).any(|_| {
        browser.press_tab();
        !browser.all(".source .line:focus").is_empty()
    });
    assert!(reaches_source && browser.all(".graph a:not([href])").is_empty());
    browser.find(".graph text.release", "release").click();
    browser.find(".sass :target", "ATOM.E.EXCH");
}

#[test]
#[ignore = "needs g++ and chromium, and fetches nvcc"]
fn in_chromium_each_inlined_copy_leads_to_its_own_ptx() {
    let source = "__device__ void add(int *w, int *out) {
        while (atomicCAS(w, 0, 1)) {}
        __threadfence(); ++*out; __threadfence(); atomicExch(w, 0); }
        __device__ void twice(int *w, int *out) {
        add(w, out);
        add(w + 8, out); }
        __global__ void k(int *w, int *out) { twice(w, out); }";
    let (folder, page) = page_of("k.cu", source, &["--target=compute_52:sm_75"]);
    let browser = Browser::open(&page);
    browser.find("td a", "error").click();
    browser.find(".index a:last-child", "warp-deadlock").click();
    let copies =
        browser.all(".ptx .line").into_iter().filter(|it| it.text().contains("atom.global.cas"));
    assert_eq!(copies.map(|it| it.has_background()).collect_vec(), [false, true]);
    browser.find(".labels a", "k.cu:2, inlined at k.cu:6, inlined at k.cu:7");

    let offset = &browser.find(".sass p:has(:target)", "CAS").text()[..4];
    let mut at = warplock();
    at.current_dir(&folder).args([
        "sass",
        "k.cu",
        "-t",
        "compute_52:sm_75",
        &format!("--at=k+0x{offset}"),
    ]);
    let shown = stdout(&mut at, 0);
    assert!(
        shown.contains("  at k.cu:2  while") && shown.contains("inlined at k.cu:6  add(w + 8"),
        "{shown}"
    );
}

#[test]
fn a_page_says_why_a_target_is_unsupported_and_marks_a_fault_that_is_no_lock() {
    let picky =
        format!("{LOCK}#[cfg(not(target_feature = \"sm_60\"))] compile_error!(\"too old\");");
    let (_folder, page) = page_of("picky.rs", &picky, &["-t", "sm_52", "-t", "sm_61"]);
    assert!(fs::read_to_string(page).unwrap().contains("is unsupported on sm_52: too old"));

    let code = SPIN.replace("BSYNC B0", "BAR.SYNC 0x0").replace("BSSY B0, 0x70", "YIELD");
    let (_folder, page) =
        page_of("held.txt", &format!("code for sm_75\nFunction : k\n{code}"), &[]);
    assert!(fs::read_to_string(page).unwrap().contains("<p class=\"fault"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn in_chromium_markup_in_a_name_stays_text() {
    let code = SPIN.replace("EXIT", "CALL.ABS.NOINC `(<script>) ;\n/*0090*/ EXIT");
    let listing = format!("code for sm_75\nFunction : <script>\n{code}");
    let (_folder, page) = page_of("\"><script>.txt", &listing, &[]);
    let browser = Browser::open(&page);
    assert_eq!(browser.texts("tbody th"), ["\"><script>.txt", "<script>"]);

    browser.find("td a", "error").click();
    assert_eq!(browser.texts("h2"), ["<script>"]);
    browser.find("svg text", "<script>");
    assert!(browser.all("script").is_empty());
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn a_page_of_too_many_kernels_keeps_the_worst_and_says_so() {
    let mut listing = "code for sm_75\n".to_owned();
    for index in 0..510 {
        _ = writeln!(listing, "Function : idle{index}\n/*0000*/ EXIT ;");
    }
    let (_folder, page) = page_of("library.txt", &format!("{listing}Function : spin\n{SPIN}"), &[]);
    let page = fs::read_to_string(page).unwrap();
    assert_eq!(page.matches("<section").count(), 500);
    assert!(page.contains("and 11 are not") && page.contains("lanes spin here"));
}

#[test]
fn a_long_kernel_is_shown_around_its_finding() {
    let mut listing =
        format!("code for sm_75\nFunction : long\n{}", SPIN.replace("EXIT", "@P1 EXIT"));
    for index in 9..4000 {
        let instruction = if index % 20 == 0 { "@P1 EXIT" } else { "MOV R6, R7" };
        _ = writeln!(listing, "/*{:04x}*/ {instruction} ;", index * 16);
    }
    let (_folder, page) = page_of("long.txt", &format!("{listing}/*fa00*/ EXIT ;\n"), &[]);
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("3000 instructions of 4001") && page.contains("80 blocks of 203"));
    assert_eq!(page.matches("<rect").count(), 80);
}

#[test]
fn only_an_earlier_page_is_overwritten() {
    let (folder, page) = page_of("lock.txt", &format!("code for sm_75\nFunction : k\n{SPIN}"), &[]);
    let check = |output: &str| {
        let mut command = warplock();
        command.current_dir(&folder).args(["check", "lock.txt", "--html", output]);
        command
    };
    std::os::unix::fs::symlink("lock.txt", folder.path().join("link.html")).unwrap();
    fs::write(folder.path().join("index.html"), "<!DOCTYPE html><p>Mine</p>").unwrap();
    for (output, reason) in [
        ("lock.txt", "is not an earlier report"),
        ("link.html", "is not an earlier report"),
        ("index.html", "is not an earlier report"),
        (".", "it is a folder"),
        ("missing/page.html", "folder does not exist"),
    ] {
        assert!(refusal(&mut check(output)).contains(reason), "{output}");
    }

    fs::write(&page, fs::read_to_string(&page).unwrap().replace("warp-deadlock", "")).unwrap();
    check("page.html").assert().code(1);
    assert!(fs::read_to_string(page).unwrap().contains("warp-deadlock"));
}
