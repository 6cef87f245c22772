//! Copies between global and shared memory that go on while the thread does. See "Asynchronous copy".
//!
//! [`Pipeline`](crate::pipeline::Pipeline) is the safe way to them.

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu::memory as cpu;
#[cfg(target_arch = "nvptx64")]
use super::space::{to_global, to_shared};
use super::target::{HasBulkCopy, HasMbarrier, Target};

instructions! {
    needs HasMbarrier, "sm_80";

    /// `cp.async`: starts to copy 4, 8 or 16 bytes from global to shared memory.
    ///
    /// # Safety
    ///
    /// Both addresses are in those memories, valid, and aligned to `BYTES`. Until the copy has been waited for,
    /// nothing writes the source or uses the destination.
    fn cp_async<const BYTES: usize>(to: *mut u8, from: *const u8) {
        const { assert!(matches!(BYTES, 4 | 8 | 16), "`cp.async` copies 4, 8 or 16 bytes") };
        gpu: {
            let (to, from) = (to_shared(to), to_global(from.cast_mut()));
            // Only the widest can go round L1.
            if BYTES == 16 {
                emit!(["cp.async.cg.shared.global [{}], [{}], 16;"], in(reg32) to, in(reg64) from);
            } else {
                emit!(["cp.async.ca.shared.global [{}], [{}], {};"], in(reg32) to, in(reg64) from, const BYTES);
            }
        },
        cpu: cpu::copy(to, from, BYTES),
    }

    /// `cp.async.mbarrier.arrive`: has the barrier's phase wait for the copies that this thread has started. It
    /// does not count as one of the phase's arrivals.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`](super::mbarrier_init).
    fn cp_async_mbarrier_arrive(barrier: *mut u64) {
        gpu: emit!(["cp.async.mbarrier.arrive.shared.b64 [{}];"], in(reg32) to_shared(barrier)),
        cpu: _ = barrier,
    }
}

instructions! {
    needs HasMbarrier, "sm_80";

    /// `cp.async.commit_group`: makes a group of the copies that this thread has started since the last.
    safe fn cp_async_commit_group() {
        gpu: emit!(["cp.async.commit_group;"]),
    }

    /// `cp.async.wait_group`: waits for all but this thread's latest `PENDING` groups.
    safe fn cp_async_wait_group<const PENDING: u32>() {
        gpu: emit!(["cp.async.wait_group {};"], const PENDING),
    }
}

instructions! {
    needs HasBulkCopy, "sm_90";

    /// `cp.async.bulk`: starts to copy from global to shared memory, and counts the bytes on `barrier` as they come.
    ///
    /// # Safety
    ///
    /// As for [`cp_async`], with addresses and a size that are multiples of 16. The barrier is the block's own, and
    /// [expects](super::mbarrier_expect_tx) the bytes. A [`fence_proxy_async`] lies between this and earlier writes
    /// to the barrier or to either range.
    fn cp_async_bulk_load(to: *mut u8, from: *const u8, bytes: u32, barrier: *mut u64) {
        gpu: emit!(["cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];"],
            in(reg32) to_shared(to), in(reg64) to_global(from.cast_mut()), in(reg32) bytes,
            in(reg32) to_shared(barrier)),
        cpu: {
            cpu::copy(to, from, bytes as usize);
            super::mbarrier_complete_tx(barrier, bytes);
        },
    }

    /// `cp.async.bulk`: starts to copy from shared to global memory, as part of a bulk group.
    ///
    /// # Safety
    ///
    /// As for [`cp_async_bulk_load`], with the memories the other way round and no barrier. The block does not exit
    /// before the copy has been waited for.
    fn cp_async_bulk_store(to: *mut u8, from: *const u8, bytes: u32) {
        gpu: emit!(["cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {};"],
            in(reg64) to_global(to), in(reg32) to_shared(from), in(reg32) bytes),
        cpu: cpu::copy(to, from, bytes as usize),
    }
}

instructions! {
    needs HasBulkCopy, "sm_90";

    /// `cp.async.bulk.commit_group`: makes a group of the bulk stores that this thread has started since the last.
    safe fn cp_async_bulk_commit_group() {
        gpu: emit!(["cp.async.bulk.commit_group;"]),
    }

    /// `cp.async.bulk.wait_group`: waits for all but this thread's latest `PENDING` bulk groups.
    safe fn cp_async_bulk_wait_group<const PENDING: u32>() {
        gpu: emit!(["cp.async.bulk.wait_group {};"], const PENDING),
    }

    /// `fence.proxy.async`: orders ordinary accesses and bulk copies, which no other fence or barrier does.
    safe fn fence_proxy_async() {
        gpu: emit!(["fence.proxy.async;"]),
    }

    /// `fence.proxy.async.global`: [`fence_proxy_async`] for global memory alone.
    safe fn fence_proxy_async_global() {
        gpu: emit!(["fence.proxy.async.global;"]),
    }

    /// `fence.proxy.async.shared::cta`: [`fence_proxy_async`] for the block's shared memory alone.
    safe fn fence_proxy_async_shared() {
        gpu: emit!(["fence.proxy.async.shared::cta;"]),
    }
}
