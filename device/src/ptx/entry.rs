//! What a kernel asks of its launch, and how its warps share the block's registers. See "Performance-Tuning
//! Directives" and "setmaxnreg".

use super::target::{HasRegisterPool, Target};

/// The directives of a kernel's entry. Zero is none.
#[cfg_attr(not(target_arch = "nvptx64"), expect(dead_code, reason = "there is no PTX"))]
pub(crate) trait Directives {
    const BLOCK: [u32; 3];
    const MAX_THREADS: u32;
    const BLOCKS_PER_SM: u32;
    const CLUSTER: u32;
}

/// Leaves the directives as comments, which warplock's toolchain moves to the entry: rustc has no way to write them.
#[inline(always)]
pub(crate) fn direct<D: Directives>() {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the statements are comments.
    unsafe {
        core::arch::asm!(
            "// at the entry: .reqntid {}, {}, {}",
            "// at the entry: .maxntid {}",
            "// at the entry: .minnctapersm {}",
            "// at the entry: .reqnctapercluster {}",
            const D::BLOCK[0], const D::BLOCK[1], const D::BLOCK[2],
            const D::MAX_THREADS, const D::BLOCKS_PER_SM, const D::CLUSTER,
            options(nomem, nostack),
        );
    }
}

/// Names a global by which the host knows that all blocks must be resident at once. Its symbol is fixed, so that the
/// driver can be asked for it where the code is compressed.
#[inline(always)]
pub(crate) fn ask_for_cooperative_launch() {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: declares a variable, and takes its address.
    unsafe {
        core::arch::asm!(
            "{{",
            ".global .b8 WARPLOCK_LAUNCH_COOPERATIVELY[1]; // at file scope",
            "mov.u64 {}, WARPLOCK_LAUNCH_COOPERATIVELY; }}",
            out(reg64) _,
            options(nomem, nostack),
        );
    }
}

instructions! {
    needs HasRegisterPool, "sm_90a";

    /// `setmaxnreg.dec`: leaves each thread of this warp `REGISTERS`, and gives the rest to the block's pool.
    ///
    /// # Safety
    ///
    /// All 128 threads of a warpgroup make this same call, and have synchronised since their last. `REGISTERS` is a
    /// multiple of 8 from 24 to 256, and no more than they have. The kernel states its block's size and `blocks_per_sm`.
    fn setmaxnreg_dec<const REGISTERS: u32>() {
        gpu: {
            pin_lanes!();
            emit!(["setmaxnreg.dec.sync.aligned.u32 {};"], const REGISTERS);
        },
    }

    /// `setmaxnreg.inc`: waits until the block's pool can bring each thread of this warp up to `REGISTERS`.
    ///
    /// # Safety
    ///
    /// As for [`setmaxnreg_dec`], but `REGISTERS` is no fewer than they have.
    fn setmaxnreg_inc<const REGISTERS: u32>() {
        gpu: {
            pin_lanes!();
            emit!(["setmaxnreg.inc.sync.aligned.u32 {};"], const REGISTERS);
        },
    }
}
