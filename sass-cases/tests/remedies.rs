//! A remedy fits its finding, the kernel's language, and what is known of the launch.

use sass_cases::Fixture;
use warplock_review::{Input, Review, Reviewer};
use warplock_sass::Launch;
use warplock_toolchain::Toolchain;

/// Reviews a case from its newest PTX, for `sm_90`.
fn review(kernel: &str, block: Option<&str>, grid: Option<u32>) -> Review {
    let has_kernel = |it: &Fixture| it.cases().any(|(case, _)| case.kernel == kernel);
    let fixture = Fixture::all().into_iter().rfind(has_kernel).unwrap();
    let launch = Launch { grid: grid.map(|blocks| [blocks, 1, 1]), ..Launch::default() };
    let reviewer = Reviewer::new(Toolchain::new().unwrap())
        .targets(fixture.target("sm_90".parse().unwrap()))
        .kernel(kernel.to_owned())
        .block(block.map(|block| block.parse().unwrap()))
        .launch(launch);
    // The committed PTX of a Rust file no longer says who wrote it.
    let code = if fixture.build() == "library" { fixture.source() } else { fixture.ptx() };
    reviewer.review(&Input::from(code)).unwrap()
}

fn remedy(kernel: &str, block: Option<&str>, grid: Option<u32>) -> String {
    review(kernel, block, grid).kernels()[0].findings()[0].remedy().to_owned()
}

#[test]
fn a_remedy_is_in_the_language_of_the_kernel() {
    let fences = [
        ("told_unfenced_bad", "`__threadfence()`"),
        ("release_as_acquire_bad", "`Acquire`"),
        ("relaxed_lock_bad", "`sem=\"acquire\"`"),
    ];
    for (kernel, _) in fences {
        let remedy = remedy(kernel, None, None);
        for (other, fence) in fences {
            assert_eq!(remedy.contains(fence), other == kernel, "{kernel}: {remedy}");
        }
    }
}

#[test]
fn what_lets_a_compiler_move_an_access_is_named() {
    assert!(remedy("nomem_bad", None, None).contains("`options(nomem)`"));
    assert!(remedy("reference_bad", None, None).contains("`&mut` parameter"));
    assert!(remedy("load_before_lock_bad", None, None).contains("`\"memory\"` clobber"));
}

#[test]
fn a_guessed_block_is_named_and_a_given_one_decides() {
    let kernel = "flagged_lone_unlock_bad";
    assert!(remedy(kernel, None, None).contains("--block"));
    assert!(!remedy(kernel, Some("256"), None).contains("--block"));
    assert!(review(kernel, Some("32"), None).kernels()[0].findings().is_empty());
}

#[test]
fn a_guessed_grid_is_named_and_a_given_one_decides() {
    let kernel = "chain_narrow_bad";
    assert!(remedy(kernel, None, None).contains("--grid 1"));
    assert!(!remedy(kernel, None, Some(8)).contains("--grid"));
    assert!(review(kernel, None, Some(1)).kernels()[0].findings().is_empty());
}

#[test]
fn a_grid_barrier_says_how_many_blocks_fit_and_is_an_error_for_one_more() {
    let kernel = "grid_barrier_no_acquire_good";
    let fitting = review(kernel, Some("1024"), Some(264));
    let fitting = &fitting.kernels()[0];
    assert!(fitting.findings().is_empty());
    assert!(fitting.assumptions().iter().any(|it| it.contains("264 on the 132 SMs")));
    assert!(remedy(kernel, Some("1024"), Some(265)).starts_with("launch at most 264 blocks"));
}
