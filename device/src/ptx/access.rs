//! Ordered and volatile loads and stores. See "ld" and "st".

#![allow(unreachable_pub, reason = "the trait bounds public functions, and must not be nameable")]

use core::sync::atomic::Ordering::{self, AcqRel, Acquire, Release};

use super::Scope;
use super::fence::{Access, around};

/// A type that one instruction loads or stores whole. Each method is its bare instruction.
#[diagnostic::on_unimplemented(
    message = "this target has no atomic load or store of `{Self}`",
    note = "they take `u8`, `u16`, `u32` and `u64`, and `u128` from sm_90"
)]
pub trait Transfer: Copy {
    unsafe fn ld<S: Scope>(ptr: *const Self, order: Ordering) -> Self;
    unsafe fn st<S: Scope>(ptr: *mut Self, value: Self, order: Ordering);
    unsafe fn ld_volatile(ptr: *const Self) -> Self;
    unsafe fn st_volatile(ptr: *mut Self, value: Self);
}

/// `ld.relaxed` or `ld.acquire`: an atomic load. On a legacy target it is `ld.volatile`.
///
/// # Safety
///
/// `ptr` is aligned and valid for reads, and no write races with this but an atomic one. For a type
/// narrower than 32 bits the CPU test bed needs this of the whole enclosing word.
///
/// # Panics
///
/// If `order` is `Release` or `AcqRel`.
#[inline(always)]
pub unsafe fn ld<T: Transfer, S: Scope>(ptr: *const T, order: Ordering, _scope: S) -> T {
    assert!(!matches!(order, Release | AcqRel), "a load cannot release");
    // SAFETY: the caller's promise is the instruction's.
    around::<S, T>(Access::Read, order, |order| unsafe { T::ld::<S>(ptr, order) })
}

/// `st.relaxed` or `st.release`: an atomic store. On a legacy target it is `st.volatile`.
///
/// # Safety
///
/// `ptr` is aligned and valid for writes, and no access races with this but an atomic one. For a
/// type narrower than 32 bits the CPU test bed needs this of the whole enclosing word.
///
/// # Panics
///
/// If `order` is `Acquire` or `AcqRel`.
#[inline(always)]
pub unsafe fn st<T: Transfer, S: Scope>(ptr: *mut T, value: T, order: Ordering, _scope: S) {
    assert!(!matches!(order, Acquire | AcqRel), "a store cannot acquire");
    // SAFETY: the caller's promise is the instruction's.
    around::<S, ()>(Access::WriteOnly, order, |order| unsafe {
        T::st::<S>(ptr, value, order);
    });
}

/// `ld.volatile`: a load that is always made, and is relaxed at system scope.
///
/// # Safety
///
/// As for [`ld`].
#[inline(always)]
pub unsafe fn ld_volatile<T: Transfer>(ptr: *const T) -> T {
    // SAFETY: the caller's promise is the instruction's.
    unsafe { T::ld_volatile(ptr) }
}

/// A relaxed [`ld`] of block scope that names shared memory, which spares the arithmetic of a generic address.
///
/// # Safety
///
/// As for [`ld`], and `ptr` is in the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn ld_shared(ptr: *const u32) -> u32 {
    // SAFETY: the caller's promise. LLVM knows the space of a shared variable, and a volatile load is relaxed.
    unsafe {
        if cfg!(target_arch = "nvptx64") {
            ptr.read_volatile()
        } else {
            ld(ptr, Ordering::Relaxed, super::Block)
        }
    }
}

/// `st.volatile`: a store that is always made, and is relaxed at system scope.
///
/// # Safety
///
/// As for [`st`].
#[inline(always)]
pub unsafe fn st_volatile<T: Transfer>(ptr: *mut T, value: T) {
    // SAFETY: the caller's promise is the instruction's.
    unsafe { T::st_volatile(ptr, value) }
}

#[cfg(target_arch = "nvptx64")]
mod gpu {
    use super::{Ordering, Scope, Transfer};
    use crate::ptx::target::is_legacy;

    macro_rules! transfer {
        ($($T:ty: $bits:literal in $reg:ident),*) => {$(
            impl Transfer for $T {
                #[inline(always)]
                unsafe fn ld<S: Scope>(ptr: *const Self, order: Ordering) -> Self {
                    let value;
                    // SAFETY: the caller vouches for `ptr`.
                    unsafe {
                        if is_legacy() {
                            return Self::ld_volatile(ptr);
                        }
                        ordered!(order, [Acquire], S, ["ld"] [$bits, " {value}, [{ptr}];"],
                            value = out($reg) value, ptr = in(reg64) ptr);
                    }
                    value
                }

                #[inline(always)]
                unsafe fn st<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) {
                    // SAFETY: the caller vouches for `ptr`.
                    unsafe {
                        if is_legacy() {
                            return Self::st_volatile(ptr, value);
                        }
                        ordered!(order, [Release], S, ["st"] [$bits, " [{ptr}], {value};"],
                            ptr = in(reg64) ptr, value = in($reg) value);
                    }
                }

                #[inline(always)]
                unsafe fn ld_volatile(ptr: *const Self) -> Self {
                    let value;
                    // SAFETY: the caller vouches for `ptr`.
                    unsafe {
                        emit!(["ld.volatile", $bits, " {value}, [{ptr}];"],
                            value = out($reg) value, ptr = in(reg64) ptr);
                    }
                    value
                }

                #[inline(always)]
                unsafe fn st_volatile(ptr: *mut Self, value: Self) {
                    // SAFETY: the caller vouches for `ptr`.
                    unsafe {
                        emit!(["st.volatile", $bits, " [{ptr}], {value};"],
                            ptr = in(reg64) ptr, value = in($reg) value);
                    }
                }
            }
        )*};
    }
    transfer!(u8: ".b8" in reg16, u16: ".b16" in reg16, u32: ".b32" in reg32, u64: ".b64" in reg64);
}

#[cfg(not(target_arch = "nvptx64"))]
impl<T: super::cpu::memory::Bits> Transfer for T {
    unsafe fn ld<S: Scope>(ptr: *const Self, order: Ordering) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { T::load(ptr, order) }
    }

    unsafe fn st<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { T::store(ptr, value, order) }
    }

    unsafe fn ld_volatile(ptr: *const Self) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { Self::ld::<super::System>(ptr, Ordering::Relaxed) }
    }

    unsafe fn st_volatile(ptr: *mut Self, value: Self) {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { Self::st::<super::System>(ptr, value, Ordering::Relaxed) }
    }
}
