//! The 128-bit forms. `asm!` has no register that wide, so each moves two halves through a `.b128`.

use core::sync::atomic::Ordering;

use super::access::Transfer;
use super::atom::Exchange;
use super::{Scope, System};

impl Transfer for u128 {
    #[inline(always)]
    unsafe fn ld<S: Scope>(ptr: *const Self, order: Ordering) -> Self {
        let (low, high): (u64, u64);
        // SAFETY: the caller vouches for `ptr`.
        unsafe {
            ordered!(order, [Acquire], S,
                ["{{ .reg .b128 value;\nld"] [".b128 value, [{ptr}];\nmov.b128 {{{low}, {high}}}, value; }}"],
                low = out(reg64) low, high = out(reg64) high, ptr = in(reg64) ptr);
        }
        bytemuck::cast([low, high])
    }

    #[inline(always)]
    unsafe fn st<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) {
        let [low, high]: [u64; 2] = bytemuck::cast(value);
        // SAFETY: the caller vouches for `ptr`.
        unsafe {
            ordered!(order, [Release], S,
                ["{{ .reg .b128 value; mov.b128 value, {{{low}, {high}}};\nst"] [".b128 [{ptr}], value;\n}}"],
                low = in(reg64) low, high = in(reg64) high, ptr = in(reg64) ptr);
        }
    }

    #[inline(always)]
    unsafe fn ld_volatile(ptr: *const Self) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { Self::ld::<System>(ptr, Ordering::Relaxed) }
    }

    #[inline(always)]
    unsafe fn st_volatile(ptr: *mut Self, value: Self) {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { Self::st::<System>(ptr, value, Ordering::Relaxed) }
    }
}

impl Exchange for u128 {
    #[inline(always)]
    unsafe fn cas<S: Scope>(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self {
        let [expected_low, expected_high]: [u64; 2] = bytemuck::cast(expected);
        let [new_low, new_high]: [u64; 2] = bytemuck::cast(new);
        let (low, high): (u64, u64);
        // SAFETY: the caller vouches for `ptr`.
        unsafe {
            ordered!(order, [Acquire Release AcqRel], S,
                ["{{ .reg .b128 old, expected, new;
                mov.b128 expected, {{{expected_low}, {expected_high}}};
                mov.b128 new, {{{new_low}, {new_high}}};
                atom"] [".cas.b128 old, [{ptr}], expected, new;
                mov.b128 {{{low}, {high}}}, old; }}"],
                low = out(reg64) low, high = out(reg64) high, ptr = in(reg64) ptr,
                expected_low = in(reg64) expected_low, expected_high = in(reg64) expected_high,
                new_low = in(reg64) new_low, new_high = in(reg64) new_high);
        }
        bytemuck::cast([low, high])
    }

    #[inline(always)]
    unsafe fn exch<S: Scope>(ptr: *mut Self, new: Self, order: Ordering) -> Self {
        let [new_low, new_high]: [u64; 2] = bytemuck::cast(new);
        let (low, high): (u64, u64);
        // SAFETY: the caller vouches for `ptr`.
        unsafe {
            ordered!(order, [Acquire Release AcqRel], S,
                ["{{ .reg .b128 old, new;
                mov.b128 new, {{{new_low}, {new_high}}};
                atom"] [".exch.b128 old, [{ptr}], new;
                mov.b128 {{{low}, {high}}}, old; }}"],
                low = out(reg64) low, high = out(reg64) high, ptr = in(reg64) ptr,
                new_low = in(reg64) new_low, new_high = in(reg64) new_high);
        }
        bytemuck::cast([low, high])
    }
}
