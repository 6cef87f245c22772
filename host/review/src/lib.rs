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
//! [`Review::snapshot`] and the shorter [`Review::folded_snapshot`] are texts to give to `insta`, and
//! [`report`] has the forms that people and programs read.

mod code;
mod core_dump;
mod error;
mod input;
mod names;
mod pipeline;
pub mod report;
mod review;
mod reviewer;
mod snapshot;
mod sources;

#[doc(hidden)]
pub use core_dump::DumpFile;
pub use error::Error;
pub use input::Input;
#[doc(hidden)]
pub use input::{Contents, Form};
#[doc(hidden)]
pub use names::{printable, shortened, some_of};
pub use review::{KernelReview, Review};
pub use reviewer::{Driver, Reviewer};

type Result<T> = std::result::Result<T, Error>;
