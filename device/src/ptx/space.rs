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

/// Returns `ptr`, and tells LLVM that it is in global memory, so that the tests for a space fold away.
///
/// # Safety
///
/// It is in global memory.
#[inline(always)]
pub(crate) unsafe fn assume_global<T>(ptr: *mut T) -> *mut T {
    // LLVM keeps one hint for each value, and may lose that. So each use gets a value of its own.
    #[cfg(target_arch = "nvptx64")]
    let ptr = core::ptr::with_exposed_provenance_mut(
        super::opaque(ptr.expose_provenance() as u64) as usize
    );
    // SAFETY: the caller's promise.
    unsafe { assume_space(ptr, is_global) }
}

/// # Safety
///
/// `is_in_space` holds of `ptr`.
#[inline(always)]
unsafe fn assume_space<T>(ptr: *mut T, is_in_space: impl FnOnce(*const T) -> bool) -> *mut T {
    if cfg!(not(target_arch = "nvptx64")) {
        return ptr;
    }
    let hint = is_in_space(ptr);
    // Without another use, LLVM drops the hint before it infers spaces. ptxas drops this one.
    let _ = super::opaque(hint);
    // SAFETY: the caller's promise.
    unsafe { core::hint::assert_unchecked(hint) };
    // LLVM applies the hint only to an address that it sees being derived.
    ptr.wrapping_byte_add(super::opaque(0_u64) as usize)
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

/// `cvta.shared`: the generic address, with the hint that lets LLVM use `ld.shared` and fold [`is_local`].
///
/// # Safety
///
/// `address` is one in shared memory.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub(super) unsafe fn from_shared<T>(address: u64) -> *mut T {
    let generic;
    // SAFETY: arithmetic on an address, of which the hint is true.
    unsafe {
        core::arch::asm!("cvta.shared.u64 {}, {};", out(reg64) generic, in(reg64) address, options(pure, nomem, nostack));
        assume_space(generic, is_shared)
    }
}

/// `cvta.to.shared`: the address for an instruction that names shared memory, if `ptr` is in the block's own.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub(super) fn to_shared<T>(ptr: *const T) -> u32 {
    let shared: u64;
    // SAFETY: arithmetic on an address.
    unsafe {
        core::arch::asm!("cvta.to.shared.u64 {shared}, {ptr};",
            shared = out(reg64) shared, ptr = in(reg64) ptr.expose_provenance(), options(pure, nomem, nostack));
    }
    shared as u32
}
