//! Atomic read-modify-write instructions. See "atom" and "red".

#![allow(unreachable_pub, reason = "the traits bound public functions, and must not be nameable")]

use core::sync::atomic::Ordering::{self, AcqRel, Acquire, SeqCst};

use super::Scope;
use super::fence::{Access, around};

/// A type that `atom.cas` and `atom.exch` take. Each method is its bare instruction.
#[diagnostic::on_unimplemented(
    message = "this target has no `atom.cas` or `atom.exch` for `{Self}`",
    note = "they take `u32` and `u64`, and `u128` from sm_90"
)]
pub trait Exchange: Copy {
    unsafe fn cas<S: Scope>(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self;
    unsafe fn exch<S: Scope>(ptr: *mut Self, new: Self, order: Ordering) -> Self;
}

/// A type that `atom` and `red` take for the operation `Op`. Each method is its bare instruction.
#[diagnostic::on_unimplemented(
    message = "this target has no such `atom` or `red` instruction for `{Self}`",
    note = "addition takes `f64` from sm_60, `f16` from sm_70 and `bf16` from sm_90",
    note = "`atomic::Atomic` has every operation on every target"
)]
pub trait Operand<Op>: Copy {
    unsafe fn atom<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) -> Self;
    unsafe fn red<S: Scope>(ptr: *mut Self, value: Self, order: Ordering);
}

/// `atom.cas`: stores `new` if the word is `expected`, and returns what it was. The ordering holds
/// either way.
///
/// # Safety
///
/// `ptr` is aligned and valid for reads and writes, and no access races with this but an atomic one.
/// It is in global or shared memory: an atomic on a thread's stack is undefined.
#[inline(always)]
pub unsafe fn atom_cas<T: Exchange, S: Scope>(
    ptr: *mut T,
    expected: T,
    new: T,
    order: Ordering,
    _scope: S,
) -> T {
    // SAFETY: the caller's promise is the instruction's.
    around::<S, T>(Access::Read, order, |order| unsafe { T::cas::<S>(ptr, expected, new, order) })
}

/// `atom.exch`: stores `new`, and returns what the word was.
///
/// # Safety
///
/// As for [`atom_cas`].
#[inline(always)]
pub unsafe fn atom_exch<T: Exchange, S: Scope>(
    ptr: *mut T,
    new: T,
    order: Ordering,
    _scope: S,
) -> T {
    // SAFETY: the caller's promise is the instruction's.
    around::<S, T>(Access::Read, order, |order| unsafe { T::exch::<S>(ptr, new, order) })
}

/// `atom` with the operation `Op`.
///
/// # Safety
///
/// As for [`atom_cas`].
#[inline(always)]
pub(crate) unsafe fn atom<Op, T: Operand<Op>, S: Scope>(
    ptr: *mut T,
    value: T,
    order: Ordering,
) -> T {
    // SAFETY: the caller's promise is the instruction's.
    around::<S, T>(Access::Read, order, |order| unsafe { T::atom::<S>(ptr, value, order) })
}

/// `red` with the operation `Op`, or `atom` if `order` acquires.
///
/// # Safety
///
/// As for [`atom_cas`].
#[inline(always)]
pub(crate) unsafe fn red<Op, T: Operand<Op>, S: Scope>(ptr: *mut T, value: T, order: Ordering) {
    // SAFETY: the caller's promise is the instruction's.
    unsafe {
        if matches!(order, Acquire | AcqRel | SeqCst) {
            atom::<Op, T, S>(ptr, value, order);
        } else {
            around::<S, ()>(Access::WriteOnly, order, |order| T::red::<S>(ptr, value, order));
        }
    }
}

/// A relaxed [`atom_add`] that names shared memory if `ptr` is there. That is faster than a generic
/// address, and lets ptxas merge the lanes.
///
/// The choice is a predicate, which ptxas folds where LLVM knows the space. LLVM learns that late, so a branch would
/// count against unrolling the caller's loop.
///
/// # Safety
///
/// As for [`atom_cas`].
#[inline(always)]
pub(crate) unsafe fn atom_add_by_space<S: Scope>(ptr: *mut u32, value: u32, _scope: S) -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => {
            let old;
            // SAFETY: the caller vouches for `ptr`, and one of the two instructions runs.
            unsafe {
                scoped!(S,
                    ["{{ .reg .pred p; .reg .b64 near; setp.ne.u32 p, {is_shared}, 0; cvta.to.shared.u64 near, {ptr};\n",
                        "@p atom.shared.add.u32 {old}, [near], {value};\n@!p atom"]
                    [".add.u32 {old}, [{ptr}], {value}; }}"],
                    old = out(reg32) old, ptr = in(reg64) ptr, value = in(reg32) value,
                    is_shared = in(reg32) u32::from(super::is_shared(ptr)));
            }
            old
        }
        // SAFETY: the caller's promise.
        _ => unsafe { atom::<op::Add, u32, S>(ptr, value, Ordering::Relaxed) },
    }
}

macro_rules! operations {
    ($($(#[$doc:meta])* $Op:ident: $atom:ident, $red:ident;)*) => {
        /// The operations of `atom` and `red`, as types.
        pub(crate) mod op {$(
            #[derive(Debug)]
            pub struct $Op;
        )*
            /// `Add` at an address from `to_global`. ptxas follows a generic 64-bit addition with a
            /// test for shared memory, and so waits for it even when its result is unused.
            #[derive(Debug)]
            pub struct AddInGlobal;
        }

        $(
            $(#[$doc])*
            /// Returns what the word was.
            ///
            /// # Safety
            ///
            /// As for [`atom_cas`].
            #[inline(always)]
            pub unsafe fn $atom<T: Operand<op::$Op>, S: Scope>(ptr: *mut T, value: T, order: Ordering, _scope: S) -> T {
                // SAFETY: the caller's promise is the instruction's.
                unsafe { atom::<op::$Op, T, S>(ptr, value, order) }
            }

            #[doc = concat!("`red`: [`", stringify!($atom), "`] with no result to wait for.")]
            /// `red` cannot acquire, so an ordering that does makes it `atom`.
            ///
            /// # Safety
            ///
            /// As for [`atom_cas`].
            #[inline(always)]
            pub unsafe fn $red<T: Operand<op::$Op>, S: Scope>(ptr: *mut T, value: T, order: Ordering, _scope: S) {
                // SAFETY: the caller's promise is the instruction's.
                unsafe { red::<op::$Op, T, S>(ptr, value, order) }
            }
        )*
    };
}

operations! {
    /// `atom.add` for `u32`, `u64` and floats. Integers wrap. `f32` flushes subnormals to zero in
    /// global memory. ptxas makes a CAS loop of a single `f16` or `bf16`, but not of a pair.
    Add: atom_add, red_add;
    /// `atom.and` for `u32` and `u64`.
    And: atom_and, red_and;
    /// `atom.or` for `u32` and `u64`.
    Or: atom_or, red_or;
    /// `atom.xor` for `u32` and `u64`.
    Xor: atom_xor, red_xor;
    /// `atom.min` for `u32`, `i32`, `u64` and `i64`.
    Min: atom_min, red_min;
    /// `atom.max` for `u32`, `i32`, `u64` and `i64`.
    Max: atom_max, red_max;
    /// `atom.inc` for `u32`: `if old >= value { 0 } else { old + 1 }`.
    Inc: atom_inc, red_inc;
    /// `atom.dec` for `u32`: `if old == 0 || old > value { value } else { old - 1 }`.
    Dec: atom_dec, red_dec;
}

#[cfg(target_arch = "nvptx64")]
macro_rules! exchange {
    ($($T:ty: $bits:literal in $reg:ident),*) => {$(
        impl Exchange for $T {
            #[inline(always)]
            unsafe fn cas<S: Scope>(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self {
                let old;
                // SAFETY: the caller vouches for `ptr`.
                unsafe {
                    ordered!(order, [Acquire Release AcqRel], S,
                        ["atom"] [".cas", $bits, " {old}, [{ptr}], {expected}, {new};"],
                        old = out($reg) old, ptr = in(reg64) ptr,
                        expected = in($reg) expected, new = in($reg) new);
                }
                old
            }

            #[inline(always)]
            unsafe fn exch<S: Scope>(ptr: *mut Self, new: Self, order: Ordering) -> Self {
                let old;
                // SAFETY: the caller vouches for `ptr`.
                unsafe {
                    ordered!(order, [Acquire Release AcqRel], S,
                        ["atom"] [".exch", $bits, " {old}, [{ptr}], {new};"],
                        old = out($reg) old, ptr = in(reg64) ptr, new = in($reg) new);
                }
                old
            }
        }
    )*};
}

#[cfg(target_arch = "nvptx64")]
exchange!(u32: ".b32" in reg32, u64: ".b64" in reg64);

#[cfg(not(target_arch = "nvptx64"))]
impl<T: super::cpu::memory::Word> Exchange for T {
    unsafe fn cas<S: Scope>(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { super::cpu::memory::Word::cas(ptr, expected, new, order) }
    }

    unsafe fn exch<S: Scope>(ptr: *mut Self, new: Self, order: Ordering) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { super::cpu::memory::update(ptr, order, |_| new) }
    }
}

/// One row per instruction: the target that it needs, its operand as bits, its name and its meaning.
macro_rules! operands {
    ($($(#[since = $sm:literal])? $Op:ident $T:ty, $Bits:ty, $reg:ident, $name:literal, $meaning:expr;)*) => {$(
        #[cfg(all(target_arch = "nvptx64" $(, target_feature = $sm)?))]
        impl Operand<op::$Op> for $T {
            #[inline(always)]
            unsafe fn atom<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) -> Self {
                let value: $Bits = bytemuck::cast(value);
                let old: $Bits;
                // SAFETY: the caller vouches for `ptr`.
                unsafe {
                    ordered!(order, [Acquire Release AcqRel], S, ["atom"] [$name, " {old}, [{ptr}], {value};"],
                        old = out($reg) old, ptr = in(reg64) ptr, value = in($reg) value);
                }
                bytemuck::cast(old)
            }

            #[inline(always)]
            unsafe fn red<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) {
                let value: $Bits = bytemuck::cast(value);
                // SAFETY: the caller vouches for `ptr`.
                unsafe {
                    ordered!(order, [Release], S, ["red"] [$name, " [{ptr}], {value};"],
                        ptr = in(reg64) ptr, value = in($reg) value);
                }
            }
        }

        #[cfg(not(target_arch = "nvptx64"))]
        impl Operand<op::$Op> for $T {
            unsafe fn atom<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) -> Self {
                let meaning: fn(Self, Self) -> Self = $meaning;
                let apply = |old: $Bits| bytemuck::cast(meaning(bytemuck::cast(old), value));
                // SAFETY: the caller vouches for `ptr`, and `$Bits` has the layout of `Self`.
                bytemuck::cast(unsafe { super::cpu::memory::update(ptr.cast(), order, apply) })
            }

            unsafe fn red<S: Scope>(ptr: *mut Self, value: Self, order: Ordering) {
                // SAFETY: the caller vouches for `ptr`.
                unsafe { <Self as Operand<op::$Op>>::atom::<S>(ptr, value, order) };
            }
        }
    )*};
}

operands! {
    Add u32, u32, reg32, ".add.u32", u32::wrapping_add;
    Add u64, u64, reg64, ".add.u64", u64::wrapping_add;
    AddInGlobal u32, u32, reg32, ".global.add.u32", u32::wrapping_add;
    AddInGlobal u64, u64, reg64, ".global.add.u64", u64::wrapping_add;
    Add f32, u32, reg32, ".add.f32", |old, value| old + value;
    #[since = "sm_60"]
    Add f64, u64, reg64, ".add.f64", |old, value| old + value;
    #[since = "sm_70"]
    Add half::f16, u16, reg16, ".add.noftz.f16", |old, value| old + value;
    #[since = "sm_90"]
    Add half::bf16, u16, reg16, ".add.noftz.bf16", |old, value| old + value;
    #[since = "sm_60"]
    Add [half::f16; 2], u32, reg32, ".add.noftz.f16x2", |[a, b], [c, d]| [a + c, b + d];
    #[since = "sm_90"]
    Add [half::bf16; 2], u32, reg32, ".add.noftz.bf16x2", |[a, b], [c, d]| [a + c, b + d];
    And u32, u32, reg32, ".and.b32", |old, value| old & value;
    And u64, u64, reg64, ".and.b64", |old, value| old & value;
    Or u32, u32, reg32, ".or.b32", |old, value| old | value;
    Or u64, u64, reg64, ".or.b64", |old, value| old | value;
    Xor u32, u32, reg32, ".xor.b32", |old, value| old ^ value;
    Xor u64, u64, reg64, ".xor.b64", |old, value| old ^ value;
    Min u32, u32, reg32, ".min.u32", Ord::min;
    Min i32, u32, reg32, ".min.s32", Ord::min;
    Min u64, u64, reg64, ".min.u64", Ord::min;
    Min i64, u64, reg64, ".min.s64", Ord::min;
    Max u32, u32, reg32, ".max.u32", Ord::max;
    Max i32, u32, reg32, ".max.s32", Ord::max;
    Max u64, u64, reg64, ".max.u64", Ord::max;
    Max i64, u64, reg64, ".max.s64", Ord::max;
    Inc u32, u32, reg32, ".inc.u32", |old, bound| if old >= bound { 0 } else { old + 1 };
    Dec u32, u32, reg32, ".dec.u32", |old, bound| if old == 0 || old > bound { bound } else { old - 1 };
}
