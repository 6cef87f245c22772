//! This crate's source text, which an installed `warplock` builds for the GPU with no checkout at hand.

use include_dir::{Dir, include_dir};

/// The library.
pub static LIBRARY: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/src");

/// The name and the text of each file of `warplock-macros`.
pub static MACROS: &[(&str, &str)] = &warplock_macros::sources!();

/// The built-in kernels. They are a feature of their own so that editing one does not rebuild `xtask`.
#[cfg(feature = "__kernels")]
pub static KERNELS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
