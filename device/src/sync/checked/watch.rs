//! One thread's dealings with one lock, in the checked build.

use core::panic::Location;
use core::ptr;

use super::holders::{self, Holder};
use super::mailbox::{report_and_trap, settings};
use super::report::{Fault, Party};
use crate::ptx;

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
        report_and_trap(|report| {
            report.lock = self.lock.addr() as u64;
            report.is_shared = ptx::is_shared(self.lock).into();
            report.waited_ns = self.waited();
            describe(
                &mut report.thread,
                Holder { thread: ptx::grid_thread_rank(), site: self.site },
            );
            if let Some(holder) = holder {
                describe(&mut report.holder, holder);
            }
            report.fault = fault as u32;
        });
    }
}

fn describe(party: &mut Party, Holder { thread, site }: Holder) {
    let threads = ptx::block_dim().count().max(1);
    party.set((thread / threads) as u64, (thread % threads) as u32, site);
}
