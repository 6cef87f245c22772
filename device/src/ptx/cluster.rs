//! The blocks of a cluster, which run at the same time and reach each other's shared memory. See "Cluster of
//! Cooperative Thread Arrays".

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu;
use super::target::{HasClusters, Target};

instructions! {
    needs HasClusters, "sm_90";

    /// `barrier.cluster.arrive`: counts this thread at the cluster's barrier, and releases.
    ///
    /// # Safety
    ///
    /// It has called [`cluster_wait`] since it last arrived.
    fn cluster_arrive() {
        gpu: {
            pin_lanes!();
            emit!(["barrier.cluster.arrive;"]);
        },
        cpu: cpu::barrier::arrive_in_cluster(),
    }

    /// `barrier.cluster.wait`: waits until every thread of the cluster has arrived or exited, and acquires.
    ///
    /// # Safety
    ///
    /// This thread has called [`cluster_arrive`] since it last waited.
    fn cluster_wait() {
        gpu: {
            pin_lanes!();
            emit!(["barrier.cluster.wait;"]);
        },
        cpu: cpu::barrier::wait_in_cluster(),
    }
}

/// `mapa`: the address of the same place in the shared memory of the block with that `rank`. It needs `sm_90`.
///
/// The result may be used only while that block runs: after a cluster barrier, and before another.
///
/// # Safety
///
/// `ptr` is in shared memory, and `rank` is below [`cluster_size`](super::cluster_size).
#[inline(always)]
pub unsafe fn mapa<T>(ptr: *const T, rank: u32) -> *mut T
where
    for<'a> Target: HasClusters,
{
    cfg_select! {
        target_arch = "nvptx64" => {
            let there;
            // SAFETY: arithmetic on an address.
            unsafe {
                core::arch::asm!("mapa.u64 {}, {}, {};", out(reg64) there, in(reg64) ptr, in(reg32) rank,
                    options(pure, readonly, nostack));
            }
            there
        }
        _ => cpu::space::in_block(ptr.cast(), rank).cast(),
    }
}
