//! Which memory an address is in. See "isspacep".
//!
//! These are LLVM's intrinsics, which it folds where it knows the space. `asm!` it would not.

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    #[link_name = "llvm.nvvm.isspacep.global"]
    safe fn global(ptr: *const u8) -> bool;
    #[link_name = "llvm.nvvm.isspacep.local"]
    safe fn local(ptr: *const u8) -> bool;
    #[link_name = "llvm.nvvm.isspacep.shared"]
    safe fn shared(ptr: *const u8) -> bool;
}

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu::space::{global, local, shared};

/// `isspacep.global`: whether `ptr` is in global memory, which includes statics and the heap.
#[inline(always)]
pub fn is_global<T: ?Sized>(ptr: *const T) -> bool {
    global(ptr.cast())
}

/// `isspacep.local`: whether `ptr` is on the thread's stack, which no other thread can reach.
/// On the CPU other threads can, so there it is false.
#[inline(always)]
pub fn is_local<T: ?Sized>(ptr: *const T) -> bool {
    local(ptr.cast())
}

/// `isspacep.shared`: whether `ptr` is in the block's shared memory.
#[inline(always)]
pub fn is_shared<T: ?Sized>(ptr: *const T) -> bool {
    shared(ptr.cast())
}

/// `cvta.to.global`: the address for an instruction that names global memory, if `ptr` is there.
#[inline(always)]
pub(crate) fn to_global<T>(ptr: *mut T) -> *mut T {
    cfg_select! {
        target_arch = "nvptx64" => {
            let global;
            // SAFETY: arithmetic on an address.
            unsafe {
                core::arch::asm!("cvta.to.global.u64 {global}, {ptr};",
                    global = out(reg64) global, ptr = in(reg64) ptr, options(pure, readonly, nostack));
            }
            global
        }
        _ => ptr,
    }
}
