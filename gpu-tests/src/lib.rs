//! The kernels of the tests that need a GPU. The tests themselves are in `tests/gpu`.
//!
//! Run them with `cargo test --workspace --test gpu -- --ignored`, or from a bundle with
//! `./gpu-tests --ignored`.

use include_dir::{Dir, File, include_dir};
use warplock_toolchain::{Arch, Source, Target};

static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
static JOBS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../examples/jobs");

/// The page of the manual whose kernels are run as they stand.
const EXAMPLES: &str = include_str!("../../docs/cooperation.md");

/// The file that tests give to `warplock run`. That checks it first, so a bundle needs its listing too.
pub const RUN_AS_A_FILE: &str = "launch";

/// Every file in `kernels/` and `examples/jobs`, and each of the manual's examples, named by its stem.
///
/// A line `//@ feature: NAME` switches on that feature of `warplock-device`.
pub fn sources() -> impl Iterator<Item = Source> {
    let examples = EXAMPLES.split("```rs\n// ").skip(1).filter_map(|block| {
        let (name, text) = block.split_once("```")?.0.split_once(".rs")?;
        Some(Source::rust(name, text))
    });
    KERNELS.files().chain(JOBS.files()).filter_map(source).chain(examples)
}

fn source(file: &File<'_>) -> Option<Source> {
    let (name, text) = (file.path().to_str()?.strip_suffix(".rs")?, file.contents_utf8()?);
    let features = text.lines().filter_map(|line| line.strip_prefix("//@ feature: "));
    Some(features.fold(Source::rust(name, text), Source::with_feature))
}

/// The targets that a file is run on: for most, the native and the legacy one.
pub fn targets(file: &str, gpu: Arch) -> Vec<Target> {
    let ptx_targets: &[&str] = match file {
        // One for each way that the library has.
        "phases" | "pipe" => &["sm_90", "sm_80", "sm_70"],
        "clusters" | "cluster" => &["sm_90"],
        "asynchronous" => &["sm_90a", "sm_80"],
        _ => return vec![Target::native(gpu), Target::legacy(gpu)],
    };
    ptx_targets.iter().filter_map(|ptx| Target::new(ptx.parse().ok()?, gpu).ok()).collect()
}
