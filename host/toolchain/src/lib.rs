//! Builds Rust for NVIDIA GPUs, and fetches the tools that it takes.
//!
//! A [`Toolchain`] takes a [`Source`] to [`Ptx`], on to a [`Cubin`], and on to a SASS listing:
//!
//! ```
//! use warplock_toolchain::{Source, Target, Toolchain};
//!
//! let source = Source::rust("answer", r#"
//!     #![no_std]
//!     #![feature(abi_ptx)]
//!
//!     #[unsafe(no_mangle)]
//!     pub extern "ptx-kernel" fn answer(out: &mut u32) {
//!         *out = 42;
//!     }
//! "#);
//! let target: Target = "compute_52:sm_75".parse()?;
//!
//! let toolchain = Toolchain::new()?;
//! let ptx = toolchain.compile(&source, target)?;
//! let cubin = toolchain.assemble(&ptx, target)?;
//! assert!(toolchain.disassemble(&cubin)?.contains("STG"));
//! # Ok::<(), warplock_toolchain::Error>(())
//! ```
//!
//! In a `build.rs`, [`Build`] does the same in one line.
//!
//! Each tool is fetched when it is first needed and each result is cached by content, so later calls
//! work offline. Any number of threads and processes may share the cache.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `WARPLOCK_CACHE` | a folder to keep the cache in, as `warplock-cache`, in place of `$XDG_CACHE_HOME/warplock` |
//! | `WARPLOCK_CUDA` | a CUDA toolkit to use in place of the pinned tools |
//! | `WARPLOCK_MIRROR` | the address of a conda-forge mirror to fetch from |
//!
//! The default feature `fetch` downloads the tools. Without it the crate builds much sooner, and needs rustup's
//! `rust-src` component to make PTX, and `WARPLOCK_CUDA` for anything more.

mod binary;
mod build_script;
mod bundle;
mod cache;
mod cubin;
mod cuda;
mod diagnostic;
mod error;
#[doc(hidden)]
pub mod files;
mod layout;
mod package;
mod process;
mod ptx;
mod rust;
mod source;
mod target;
mod toolchain;

pub use build_script::Build;
pub use cubin::Cubin;
pub use error::{Error, Rejection};
pub use ptx::Ptx;
pub use source::{Language, Source};
pub use target::{Arch, Target};
pub use toolchain::Toolchain;
// For warplock's other crates. Any release may change these.
#[doc(hidden)]
pub use {
    binary::{Embedded, Sieve, Wanted},
    bundle::Bundle,
    package::Package,
    toolchain::Tool,
};

type Result<T> = std::result::Result<T, Error>;
