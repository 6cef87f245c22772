//! One thread's dealings with one lock, in the checked build.

use core::cell::UnsafeCell;
use core::panic::Location;
use core::ptr;

use super::holders::{self, Holder};
use super::report::{Fault, Party, Report, Settings};
use crate::atomic::Atomic;
use crate::atomic::Ordering::Relaxed;
use crate::ptx;

#[repr(transparent)]
struct HostWritten(UnsafeCell<Settings>);

// SAFETY: only the host writes it, between launches.
unsafe impl Sync for HostWritten {}

#[unsafe(no_mangle)]
static WARPLOCK_CHECKED: HostWritten =
    HostWritten(UnsafeCell::new(Settings::new(0, Settings::DEFAULT_DEADLINE)));

/// Set by the one thread that writes the report, before and after it does.
static IS_REPORTING: Atomic<u32> = Atomic::new(0);
static HAS_REPORTED: Atomic<u32> = Atomic::new(0);

#[derive(Clone, Copy)]
pub(in crate::sync) struct Watch {
    lock: *const u8,
    site: &'static Location<'static>,
    since: u64,
}

impl Watch {
    /// Begins to watch a call that cannot deadlock with this thread's own hold.
    #[inline(always)]
    #[track_caller]
    pub(in crate::sync) fn new<L>(lock: &L) -> Self {
        Self {
            lock: ptr::from_ref(lock).cast(),
            site: Location::caller(),
            since: ptx::global_timer(),
        }
    }

    /// Begins to watch a call that waits for `lock`, and reports if this thread holds it already.
    #[inline(always)]
    #[track_caller]
    pub(in crate::sync) fn lock<L>(lock: &L) -> Self {
        let watch = Self::new(lock);
        if let Some(holder) = holders::this_thread(watch.lock) {
            watch.fail(Fault::Relock, Some(holder));
        }
        watch
    }

    /// Passes on what a poll found, and reports if the thread must still wait and its time is up.
    #[inline(always)]
    pub(in crate::sync) fn waiting(&self, places: u32) -> u32 {
        if places != 0 && self.waited() > settings().deadline_ns {
            self.fail(Fault::Deadline, holders::any_thread(self.lock));
        }
        places
    }

    #[inline(always)]
    pub(in crate::sync) fn acquired(&self) {
        holders::add(self.lock, self.site);
    }

    #[inline(always)]
    pub(in crate::sync) fn released(&self) {
        holders::remove(self.lock);
    }

    #[inline(always)]
    fn waited(&self) -> u64 {
        ptx::global_timer().saturating_sub(self.since)
    }

    /// A trap ends every thread, so those that fail while the first is still writing go back to their wait.
    #[cold]
    #[inline(never)]
    fn fail(self, fault: Fault, holder: Option<Holder>) {
        if IS_REPORTING.swap(1, Relaxed) == 0 {
            self.write_report(fault, holder);
            HAS_REPORTED.store(1, Relaxed);
        }
        if HAS_REPORTED.load(Relaxed) != 0 {
            ptx::trap();
        }
    }

    fn write_report(self, fault: Fault, holder: Option<Holder>) {
        // SAFETY: the host gave the address of a zeroed `Report`, or null, and no other thread writes it.
        let Some(report) = (unsafe { (settings().report as *mut Report).as_mut() }) else { return };
        report.lock = self.lock.addr() as u64;
        report.is_shared = ptx::is_shared(self.lock).into();
        report.waited_ns = self.waited();
        describe(&mut report.waiter, Holder { thread: ptx::grid_thread_rank(), site: self.site });
        if let Some(holder) = holder {
            describe(&mut report.holder, holder);
        }
        report.fault = fault as u32;
        ptx::membar(cfg_select! {
            target_feature = "sm_60" => ptx::System,
            _ => ptx::Device,
        });
    }
}

fn describe(party: &mut Party, Holder { thread, site }: Holder) {
    let threads = ptx::block_dim().count().max(1);
    party.set((thread / threads) as u64, (thread % threads) as u32, site);
}

#[inline(always)]
fn settings() -> Settings {
    // SAFETY: nothing writes it while a kernel runs. The read is volatile because LLVM sees no write at all.
    unsafe { WARPLOCK_CHECKED.0.get().read_volatile() }
}
