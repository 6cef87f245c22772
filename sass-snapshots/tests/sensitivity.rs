//! A snapshot ignores what does not matter, and shows what does in a few lines.

use similar::{ChangeTag, TextDiff};
use warplock_review::{Error, Input, Review, Reviewer};
use warplock_toolchain::{Source, Toolchain};

const LOCK: &str = r#"
#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::Relaxed;
use warplock_device::ptx::{self, Block, Device};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn add(lock: *mut u32, total: *mut u32, step: u32) {
    unsafe {
        let amount = step * 3;
        while ptx::atom_cas(lock, 0, 1, Relaxed, Device) != 0 {}
        ptx::membar(Device); // acquire
        *total += amount;
        ptx::membar(Device); // release
        ptx::atom_exch(lock, 0, Relaxed, Device);
    }
}
"#;

/// Nobody reviews a longer file.
const MAX_LINES: usize = 800;

fn review(text: &str, target: &str) -> Review {
    let reviewer = Reviewer::new(Toolchain::new().unwrap()).targets([target.parse().unwrap()]);
    reviewer.review(&Input::from(Source::rust("lock", text))).unwrap()
}

fn snapshot(text: &str, target: &str) -> String {
    review(text, target).snapshot()
}

fn edited(from: &str, to: &str) -> String {
    assert!(LOCK.contains(from));
    LOCK.replace(from, to)
}

fn diff(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let changes = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal);
    changes.map(|change| format!("{}{change}", change.tag())).collect()
}

#[test]
fn renaming_a_variable_or_moving_a_line_changes_nothing() {
    let line = "        let amount = step * 3;\n";
    let moved = edited(line, "").replace("        *total", &format!("{line}        *total"));
    for text in [
        edited("amount", "increment"),
        edited("#![no_std]", "\n\n// A comment.\n#![no_std]"),
        moved,
    ] {
        for target in ["compute_52:sm_75", "sm_90"] {
            assert_eq!(diff(&snapshot(LOCK, target), &snapshot(&text, target)), "");
        }
    }
}

#[test]
fn dropping_a_fence_changes_a_few_lines() {
    let after = snapshot(&edited("ptx::membar(Device); // release", ""), "sm_75");
    insta::assert_snapshot!(diff(&snapshot(LOCK, "sm_75"), &after), @r"
    -    membar.gl
    -clean
    +warning (missing-fence)
    -    MEMBAR.SC.GPU
    -    CCTL.IVALL
    ");
}

#[test]
fn narrowing_a_scope_changes_a_few_lines() {
    let after = snapshot(&edited("1, Relaxed, Device", "1, Relaxed, Block"), "sm_75");
    insta::assert_snapshot!(diff(&snapshot(LOCK, "sm_75"), &after), @r"
    -    atom.relaxed.gpu.cas.b32
    +    atom.relaxed.cta.cas.b32
    -clean
    +warning (narrow-scope)
    -    ATOM.CAS.STRONG.GPU
    +    ATOM.CAS.STRONG.CTA
    ");
}

#[test]
fn losing_a_yield_changes_a_few_lines() {
    let sass = |target| snapshot(LOCK, target).rsplit_once("sm_90\n").unwrap().1.to_owned();
    insta::assert_snapshot!(diff(&sass("sm_90"), &sass("compute_60:sm_90")), @r"
    -clean
    +error (warp-deadlock)
    -    YIELD
    ");
}

#[test]
fn a_lost_fence_or_yield_shows_where_the_code_does_not() {
    let counts = |text, target| review(text, target).folded_snapshot(&[]);
    let unfenced = edited("ptx::membar(Device); // release", "");
    insta::assert_snapshot!(diff(&counts(LOCK, "sm_75"), &counts(&unfenced, "sm_75")), @r"
    -membar.gl                                 2
    +membar.gl                                 1
    -CCTL.IVALL                                2
    -MEMBAR.SC.GPU                             2
    +CCTL.IVALL                                1
    +MEMBAR.SC.GPU                             1
    -clean
    +warning (missing-fence)
    ");
    assert!(diff(&counts(LOCK, "sm_90"), &counts(LOCK, "compute_60:sm_90")).contains("-YIELD"));
}

#[test]
fn a_stored_snapshot_is_migrated_unless_the_code_has_changed() {
    let (lock, shown) = (review(LOCK, "sm_75"), ["sm_75".parse().unwrap()]);
    let stored =
        format!("\u{feff}---\nsource: a.rs\n---\n{}", lock.snapshot()).replace('\n', "\r\n");
    assert_eq!(lock.migrate_snapshot(&stored, &shown).unwrap(), lock.folded_snapshot(&shown));

    let unfenced = review(&edited("ptx::membar(Device); // release", ""), "sm_75");
    assert!(matches!(unfenced.migrate_snapshot(&stored, &shown), Err(Error::StaleSnapshot(_))));
}

#[test]
fn proxy_fences_and_griddepcontrol_show_and_older_snapshots_are_upgraded() {
    let review = |body: &str| {
        let module = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k()";
        let source = Source::ptx("k", format!("{module} {{ {body} membar.gl; ret; }}"));
        let reviewer = Reviewer::new(Toolchain::new().unwrap()).targets(["sm_90".parse().unwrap()]);
        reviewer.review(&source.into()).unwrap()
    };
    let shown = ["sm_90".parse().unwrap()];
    let (plain, dependent) =
        (review(""), review("griddepcontrol.wait; griddepcontrol.launch_dependents;"));
    insta::assert_snapshot!(diff(&plain.snapshot(), &dependent.snapshot()), @r"
    +    griddepcontrol.wait
    +    griddepcontrol.launch_dependents
    +    ACQBULK
    +    PREEXIT
    ");
    let fenced = review("fence.proxy.async.shared::cta;").folded_snapshot(&[]);
    assert!(diff(&plain.folded_snapshot(&[]), &fenced).contains("+FENCE.VIEW.ASYNC"));

    // 0.1.0 wrote for `dependent` what is now written for `plain`.
    let upgraded = |stored: String| dependent.upgrade_snapshot(&stored, &shown);
    assert_eq!(upgraded(plain.snapshot()).unwrap(), dependent.snapshot());
    assert_eq!(upgraded(plain.folded_snapshot(&shown)).unwrap(), dependent.folded_snapshot(&shown));
    assert!(matches!(upgraded(review("bar.sync 0;").snapshot()), Err(Error::StaleSnapshot(_))));
}

#[test]
fn every_snapshot_is_short_enough_to_read() {
    for entry in std::fs::read_dir(sass_snapshots::Store::of_repository().folder()).unwrap() {
        let file = entry.unwrap().path();
        assert!(
            std::fs::read_to_string(&file).unwrap().lines().count() <= MAX_LINES,
            "{} is too long; show fewer targets, with the lists in sass-snapshots/src/lib.rs",
            file.display()
        );
    }
}

#[test]
fn no_snapshot_has_an_address_a_path_or_a_hash() {
    for entry in std::fs::read_dir(sass_snapshots::Store::of_repository().folder()).unwrap() {
        let file = entry.unwrap().path();
        let stored = insta::Snapshot::from_file(&file).unwrap().as_text().unwrap().to_string();
        let is_full = file.to_string_lossy().contains(".full.");
        let is_hash =
            |word: &str| word.len() >= 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let has_hash = stored.split(|c: char| !c.is_ascii_alphanumeric()).any(is_hash)
            || stored.contains("_RN");
        assert!(
            !has_hash && !stored.contains('/') && (is_full || !stored.contains("0x")),
            "{}",
            file.display()
        );
    }
}
