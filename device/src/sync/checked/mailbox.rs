//! Where a kernel that is about to trap leaves its one report.

use core::cell::UnsafeCell;

use super::report::{Report, Settings};
use crate::atomic::{Atomic, Ordering::Relaxed};
use crate::ptx;

#[repr(transparent)]
struct HostWritten(UnsafeCell<Settings>);

// SAFETY: only the host writes it, between launches.
unsafe impl Sync for HostWritten {}

#[unsafe(no_mangle)]
static WARPLOCK_CHECKED: HostWritten =
    HostWritten(UnsafeCell::new(Settings::new(0, Settings::DEFAULT_DEADLINE)));

#[inline(always)]
pub(super) fn settings() -> Settings {
    // SAFETY: nothing writes it while a kernel runs. The read is volatile because LLVM sees no write at all.
    unsafe { WARPLOCK_CHECKED.0.get().read_volatile() }
}

/// The first thread to come here has `write` fill the report in, and traps. Later ones return, since their trap would
/// end the first before it is done.
pub(super) fn report_and_trap(write: impl FnOnce(&mut Report)) {
    static IS_TAKEN: Atomic<u32> = Atomic::new(0);
    if IS_TAKEN.swap(1, Relaxed) != 0 {
        return;
    }
    // SAFETY: the host gave the address of a zeroed `Report`, or null, and no other thread writes it.
    if let Some(report) = unsafe { (settings().report as *mut Report).as_mut() } {
        write(report);
        flush();
    }
    ptx::trap();
}

/// Waits until the host can see what has been written.
pub(super) fn flush() {
    ptx::membar(cfg_select! {
        target_feature = "sm_60" => ptx::System,
        _ => ptx::Device,
    });
}
