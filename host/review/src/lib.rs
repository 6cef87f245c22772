//! Reviews GPU kernels for deadlocks: verdicts, SASS snapshots and reports.
//!
//! A [`Reviewer`] takes an [`Input`] in any form down to SASS and analyses each kernel on each target.
//! This is a whole test that fails when a lock can hang:
//!
//! ```
//! use warplock_review::{Input, Reviewer};
//! use warplock_toolchain::{Source, Toolchain};
//!
//! let source = Source::rust("count", r#"
//!     #![no_std]
//!     #![feature(abi_ptx)]
//!
//!     #[unsafe(no_mangle)]
//!     pub extern "ptx-kernel" fn count(total: &warplock_device::sync::Mutex<u32>) {
//!         total.with(|n| *n += 1);
//!     }
//! "#);
//! let review = Reviewer::new(Toolchain::new()?)
//!     .targets(["compute_52:sm_75".parse()?, "sm_75".parse()?])
//!     .review(&Input::from(source))?;
//! assert!(review.is_clean(), "{review}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Review::snapshot`] and the shorter [`Review::folded_snapshot`] are texts to give to `insta`.

mod baseline;
mod code;
mod core_dump;
mod error;
mod fingerprint;
mod frames;
mod input;
mod names;
mod parameters;
mod pipeline;
#[doc(hidden)]
pub mod report;
mod review;
mod reviewer;
mod snapshot;
mod sources;

pub use error::Error;
pub use input::Input;
pub use review::{KernelReview, Review};
pub use reviewer::Reviewer;
pub use warplock_sass::{Finding, Rule, Verdict};
// For the `warplock` command. Any release may change these.
#[doc(hidden)]
pub use {
    baseline::Baseline,
    core_dump::{DumpFile, Explanation},
    input::{Contents, Form},
    names::{printable, shortened, some_of},
    reviewer::{Driver, Keep},
};

type Result<T> = std::result::Result<T, Error>;
