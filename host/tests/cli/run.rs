//! `warplock run INPUT`, up to the launch.

use predicates::{prelude::*, str::contains};

use crate::{files::Files, gpu::with_driver, warplock};

const SPIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../device/kernels/spin.rs");

#[test]
fn a_kernel_with_an_error_is_not_launched() {
    let options = "--arg u32[1] --arg u32[1] --target compute_52:sm_90".split(' ');
    let assert = with_driver(12_090, 9).args(["run", SPIN]).args(options).assert();
    assert
        .code(1)
        .stdout(contains("warp-deadlock").and(contains("not run")).and(contains("--force")));
}

#[test]
fn what_the_file_or_the_gpu_lacks_is_named() {
    for (options, complaint) in [
        ("--kernel spun", "spin"),
        ("--kernel spin --target sm_75", "try --target sm_90 or compute_52:sm_90"),
        ("--kernel spin --block 64,64", "1 to 1024 threads"),
    ] {
        let assert = with_driver(12_090, 9).args(["run", SPIN]).args(options.split(' ')).assert();
        assert.code(2).stderr(contains(complaint));
    }
}

#[test]
fn a_file_with_several_kernels_needs_the_name_of_one() {
    let files = Files::new();
    let assert = with_driver(12_090, 9).arg("run").arg(files.path("locks.ptx")).assert();
    assert.code(2).stderr(contains("give --kernel one of").and(contains("every_thread")));
}

#[test]
fn bad_options_are_refused_before_a_gpu_is_looked_for() {
    for (options, complaint) in [
        ("--all", "cannot be used with"),
        ("other.rs --kernel spin", "takes one file"),
        ("--kernel spin --grid 0", "numbers from 1 up"),
        ("--kernel spin --arg u8=256", "not a value of type u8"),
        ("--kernel spin --deadline inf", "up to 3600"),
        ("--kernel spin --arg u32=0 --rescue 1", "argument 1 has none at byte 0"),
        ("--kernel spin --arg u32[1] --rescue 1+4", "argument 1 has none at byte 4"),
    ] {
        let assert = warplock().args(["run", SPIN]).args(options.split_whitespace()).assert();
        assert.code(2).stderr(contains(complaint));
    }
}
