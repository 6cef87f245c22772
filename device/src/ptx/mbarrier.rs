//! The barrier in a word of shared memory. See "mbarrier".
//!
//! It goes through phases, from 0 up. A phase ends when it lacks no arrival and no byte of a copy. An arrival
//! releases, and a test that succeeds acquires, within the block unless the name says otherwise.
//! [`Barrier`](crate::sync::Barrier) is the safe way to it.

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu::mbarrier as cpu;
#[cfg(target_arch = "nvptx64")]
use super::space::to_shared;
use super::target::{HasBulkCopy, HasClusters, HasMbarrier, Target};

/// Runs an instruction whose result is a predicate.
#[cfg(target_arch = "nvptx64")]
macro_rules! test {
    ($opcode:expr, $barrier:expr, $class:ident $phase:expr) => {{
        let is_over: u32;
        emit!(["{{ .reg .pred p;\n", $opcode, ".shared.b64 p, [{}], {};\nselp.u32 {}, 1, 0, p; }}"],
            in(reg32) to_shared($barrier), in($class) $phase, out(reg32) is_over);
        is_over != 0
    }};
}

/// Runs an instruction whose result is the barrier's state.
#[cfg(target_arch = "nvptx64")]
macro_rules! arrive {
    ($opcode:literal, $barrier:expr $(, $count:expr)?) => {{
        let state: u64;
        emit!([$opcode, ".shared.b64 {}, [{}]" $(, arrive!(@operand $count))?, ";"],
            out(reg64) state, in(reg32) to_shared($barrier) $(, in(reg32) $count)?);
        state
    }};
    (@operand $count:expr) => { ", {}" };
}

instructions! {
    needs HasMbarrier, "sm_80";

    /// `mbarrier.init`: begins phase 0. Each phase is to have `count` arrivals.
    ///
    /// # Safety
    ///
    /// `barrier` is an aligned word of the block's shared memory, which from now on only these functions use, and
    /// other threads only after a barrier. `count` is from 1 to 2²⁰ − 1.
    fn mbarrier_init(barrier: *mut u64, count: u32) {
        gpu: emit!(["mbarrier.init.shared.b64 [{}], {};"], in(reg32) to_shared(barrier), in(reg32) count),
        cpu: cpu::init(barrier, count),
    }

    /// `mbarrier.inval`: frees the word for another use.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`], and nothing uses it any more.
    fn mbarrier_inval(barrier: *mut u64) {
        gpu: emit!(["mbarrier.inval.shared.b64 [{}];"], in(reg32) to_shared(barrier)),
        cpu: barrier.write(0),
    }

    /// `mbarrier.arrive`: counts `count` arrivals. Returns a state that names the phase.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`], and `count` is in its range. An arrival that the phase does not
    /// lack ends the kernel.
    fn mbarrier_arrive(barrier: *mut u64, count: u32) -> u64 {
        gpu: match count {
            1 => arrive!("mbarrier.arrive", barrier),
            _ if cfg!(target_feature = "sm_90") => arrive!("mbarrier.arrive", barrier, count),
            // Before sm_90, only an arrival that cannot end the phase has a count.
            _ => {
                arrive!("mbarrier.arrive.noComplete", barrier, count - 1);
                arrive!("mbarrier.arrive", barrier)
            }
        },
        cpu: cpu::count(barrier, count, 0, 0),
    }

    /// `mbarrier.arrive_drop`: arrives, and has later phases expect one arrival fewer.
    ///
    /// # Safety
    ///
    /// As for [`mbarrier_arrive`].
    fn mbarrier_arrive_drop(barrier: *mut u64) -> u64 {
        gpu: arrive!("mbarrier.arrive_drop", barrier),
        cpu: cpu::count(barrier, 1, 1, 0),
    }

    /// `mbarrier.test_wait`: whether the phase of an arrival's `state` is over. It must be this one or the last.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`], and gave that state.
    fn mbarrier_test_wait(barrier: *mut u64, state: u64) -> bool {
        gpu: test!("mbarrier.test_wait", barrier, reg64 state),
        cpu: cpu::test(barrier, cpu::is_odd(state)),
    }

    /// `mbarrier.test_wait.parity`: whether the latest phase that is odd, or even, is over.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`].
    fn mbarrier_test_wait_parity(barrier: *mut u64, is_odd: bool) -> bool {
        gpu: test!("mbarrier.test_wait.parity", barrier, reg32 u32::from(is_odd)),
        cpu: cpu::test(barrier, is_odd),
    }

    /// `mbarrier.try_wait`: as [`mbarrier_test_wait`], but from `sm_90` on it first waits a while.
    ///
    /// # Safety
    ///
    /// As for that.
    fn mbarrier_try_wait(barrier: *mut u64, state: u64) -> bool {
        gpu: cfg_select! {
            target_feature = "sm_90" => test!("mbarrier.try_wait", barrier, reg64 state),
            _ => mbarrier_test_wait(barrier, state),
        },
        cpu: mbarrier_try_wait_parity(barrier, cpu::is_odd(state)),
    }

    /// `mbarrier.try_wait.parity`: as [`mbarrier_test_wait_parity`], but from `sm_90` on it first waits a while.
    ///
    /// # Safety
    ///
    /// As for that.
    fn mbarrier_try_wait_parity(barrier: *mut u64, is_odd: bool) -> bool {
        gpu: cfg_select! {
            target_feature = "sm_90" => test!("mbarrier.try_wait.parity", barrier, reg32 u32::from(is_odd)),
            _ => mbarrier_test_wait_parity(barrier, is_odd),
        },
        cpu: {
            super::spin_hint();
            cpu::test(barrier, is_odd)
        },
    }
}

instructions! {
    needs HasBulkCopy, "sm_90";

    /// `mbarrier.expect_tx`: has the phase wait for `bytes` more.
    ///
    /// # Safety
    ///
    /// `barrier` has been through [`mbarrier_init`], and never lacks 2²⁰ bytes.
    fn mbarrier_expect_tx(barrier: *mut u64, bytes: u32) {
        gpu: emit!(["mbarrier.expect_tx.shared.b64 [{}], {};"], in(reg32) to_shared(barrier), in(reg32) bytes),
        cpu: _ = cpu::count(barrier, 0, 0, bytes),
    }

    /// `mbarrier.arrive.expect_tx`: [`mbarrier_expect_tx`], and then one arrival.
    ///
    /// # Safety
    ///
    /// As for that and [`mbarrier_arrive`].
    fn mbarrier_arrive_expect_tx(barrier: *mut u64, bytes: u32) -> u64 {
        gpu: arrive!("mbarrier.arrive.expect_tx", barrier, bytes),
        cpu: cpu::count(barrier, 1, 0, bytes),
    }

    /// `mbarrier.complete_tx`: counts `bytes` as a copy would, but orders nothing.
    ///
    /// # Safety
    ///
    /// As for [`mbarrier_expect_tx`].
    fn mbarrier_complete_tx(barrier: *mut u64, bytes: u32) {
        gpu: emit!(["mbarrier.complete_tx.shared.b64 [{}], {};"], in(reg32) to_shared(barrier), in(reg32) bytes),
        cpu: _ = cpu::count(barrier, 0, 0, bytes.wrapping_neg()),
    }
}

instructions! {
    needs HasClusters, "sm_90";

    /// `mbarrier.arrive.release.cluster`: counts `count` arrivals at the same barrier in the block of that `rank`.
    ///
    /// # Safety
    ///
    /// As for [`mbarrier_arrive`] in that block, which is in the cluster and has not exited.
    fn mbarrier_arrive_cluster(barrier: *mut u64, rank: u32, count: u32) {
        gpu: emit!(["{{ .reg .u32 there; mapa.shared::cluster.u32 there, {}, {};\n",
            "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [there], {}; }}"],
            in(reg32) to_shared(barrier), in(reg32) rank, in(reg32) count),
        cpu: _ = cpu::count(super::mapa(barrier, rank), count, 0, 0),
    }

    /// `mbarrier.try_wait.parity.acquire.cluster`: [`mbarrier_try_wait_parity`], for arrivals from other blocks.
    ///
    /// # Safety
    ///
    /// As for that.
    fn mbarrier_try_wait_parity_cluster(barrier: *mut u64, is_odd: bool) -> bool {
        gpu: test!("mbarrier.try_wait.parity.acquire.cluster", barrier, reg32 u32::from(is_odd)),
        cpu: mbarrier_try_wait_parity(barrier, is_odd),
    }
}
