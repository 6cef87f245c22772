//! The kernels of the tests that need a GPU. The tests themselves are in `tests/gpu`.
//!
//! Run them with `cargo test --workspace --test gpu -- --ignored`, or from a bundle with
//! `./gpu-tests --ignored`.

use include_dir::{Dir, File, include_dir};
use warplock_toolchain::Source;

static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");

/// The file that tests give to `warplock run`. That checks it first, so a bundle needs its listing too.
pub const RUN_AS_A_FILE: &str = "launch";

/// Every file in `kernels/`, named by its stem.
///
/// Each must build for the native and the legacy target. A line `//@ feature: NAME` switches on that
/// feature of `warplock-device`.
pub fn sources() -> impl Iterator<Item = Source> {
    KERNELS.files().filter_map(source)
}

fn source(file: &File<'_>) -> Option<Source> {
    let (name, text) = (file.path().to_str()?.strip_suffix(".rs")?, file.contents_utf8()?);
    let features = text.lines().filter_map(|line| line.strip_prefix("//@ feature: "));
    Some(features.fold(Source::rust(name, text), Source::with_feature))
}
