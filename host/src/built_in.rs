//! The kernels of `device/kernels`, which the command carries as text.

use warplock_device::sources::KERNELS;
use warplock_toolchain::Source;

/// Every file, named by its stem.
pub(crate) fn all() -> impl Iterator<Item = Source> {
    KERNELS.files().filter_map(|file| {
        Some(Source::rust(file.path().to_str()?.strip_suffix(".rs")?, file.contents_utf8()?))
    })
}

/// The file with this stem, in which `-` may stand for `_`.
pub(crate) fn named(name: &str) -> Option<Source> {
    all().find(|source| source.name() == name.replace('-', "_"))
}
