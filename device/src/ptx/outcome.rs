//! Keeping the compilers from moving a release past a point where a lane waits for its warp.

use super::{is_legacy, opaque};

/// An `Option` or a `Result`.
pub(crate) trait Outcome {
    /// The same value, in a variant that LLVM cannot predict.
    fn hide_variant(self) -> Self;
}

impl<T, E> Outcome for Result<T, E> {
    #[inline(always)]
    fn hide_variant(self) -> Self {
        let is_ok = opaque(self.is_ok());
        // SAFETY: `opaque` returns what it is given.
        unsafe {
            if is_ok { Ok(self.unwrap_unchecked()) } else { Err(self.unwrap_err_unchecked()) }
        }
    }
}

impl<T> Outcome for Option<T> {
    #[inline(always)]
    fn hide_variant(self) -> Self {
        self.ok_or(()).hide_variant().ok()
    }
}

/// Returns `outcome`. Every operation that can fail ends with this, after its last shared access.
///
/// In `while attempt().is_err() {}`, LLVM would move all that follows success, the release included, out
/// of the loop. On a legacy target a lane waits there for the rest of its warp, which waits for the
/// release. On other targets this is nothing.
#[inline(always)]
pub(crate) fn settled<O: Outcome>(outcome: O) -> O {
    if is_legacy() { outcome.hide_variant() } else { outcome }
}

/// Follows a release that is a plain store, for which other lanes of the warp may be waiting.
///
/// ptxas moves the `WARPSYNC` of a later barrier above such a store, and the holder then waits for those
/// lanes. It does not move it above another `WARPSYNC`, so this is one for this lane alone.
#[inline(always)]
pub(crate) fn keep_warp_waits_below() {
    #[cfg(all(target_arch = "nvptx64", target_feature = "sm_70"))]
    // SAFETY: the mask holds this lane and no other, so LLVM may even copy the statement.
    unsafe {
        emit!(["bar.warp.sync {};"], in(reg32) super::lanemask_eq());
    }
}
