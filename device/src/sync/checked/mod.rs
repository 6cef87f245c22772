//! The checked build, in which a deadlock ends the kernel with a report.
//!
//! With the cargo feature `checked`, a thread that takes a lock that it already holds, or that waits past
//! a deadline, writes a [`Report`] to the host's memory and traps. `warplock-gpu` sets this up for any
//! module that it loads, and returns the report as its error. Without the feature nothing is compiled in.
//! Locks have the same layout either way, so the host needs no feature. The CPU test bed is not checked.
//!
//! With the feature `panic-report`, a panic leaves such a report too.
//!
//! Another host writes [`Settings`] to the module's global named [`Settings::SYMBOL`]. If it does not,
//! the kernel still traps.

#[cfg(all(feature = "checked", target_arch = "nvptx64"))]
mod holders;
#[cfg(all(any(feature = "checked", feature = "panic-report"), target_arch = "nvptx64"))]
mod mailbox;
#[cfg(all(feature = "panic-report", target_arch = "nvptx64"))]
mod panic;
mod report;
#[cfg_attr(not(all(feature = "checked", target_arch = "nvptx64")), path = "unchecked.rs")]
mod watch;

pub use report::{Report, Settings};
pub(super) use watch::Watch;

impl Watch {
    /// Runs `section` as a holder of the lock.
    #[inline(always)]
    pub(super) fn holding<R>(&self, section: impl FnOnce() -> R) -> R {
        self.acquired();
        let result = section();
        self.released();
        result
    }
}
