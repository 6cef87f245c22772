//! Instructions that lanes of a warp run together. See "vote.sync", "match.sync" and "redux.sync".

#![allow(unreachable_pub, reason = "the trait bounds public functions, and must not be nameable")]

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu::warp as cpu;
use super::target::{HasMatch, HasRedux, Target};

/// The number of lanes in a warp.
pub const WARP_SIZE: u32 = 32;

/// `activemask`: the lanes that run this instruction together, this one among them.
///
/// Lanes on the same path need not be together, so the mask can be narrower than the source suggests.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn activemask() -> u32 {
    activemask_for::<()>()
}

/// [`activemask`] in code that is generic over `K`. Each `K` is different code on the GPU, whose
/// lanes are never together, and the test bed has to be told so.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
#[cfg_attr(
    target_arch = "nvptx64",
    expect(clippy::extra_unused_type_parameters, reason = "see above")
)]
pub(crate) fn activemask_for<K>() -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => {
            // LLVM would hoist an `asm!` out of both arms of a branch.
            let lanes = super::convergent_intrinsic();
            // ptxas takes the bare result to be the same in all lanes that run together later. After a
            // yield and a branch it need not be, and a shuffle then runs without some of its lanes. Adding
            // this lane changes nothing, but makes ptxas compare the masks.
            if super::is_legacy() { lanes } else { lanes | super::lanemask_eq() }
        }
        _ => cpu::gather((core::panic::Location::caller(), core::any::type_name::<K>())),
    }
}

/// [`vote_any`] among the lanes that happen to be together in the code for `K`. It waits for no others.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
#[cfg_attr(
    target_arch = "nvptx64",
    expect(clippy::extra_unused_type_parameters, reason = "as for `activemask_for`")
)]
pub(crate) fn vote_any_here<K>(predicate: bool) -> bool {
    let lanes = cfg_select! {
        // No branch comes before the vote, so the masks need no comparing.
        target_arch = "nvptx64" => super::convergent_intrinsic(),
        _ => activemask_for::<K>(),
    };
    // SAFETY: these lanes are at this instruction together.
    unsafe { vote_any(lanes, predicate) }
}

/// `bar.warp.sync`: waits for the lanes in `mask`, and orders their accesses among themselves.
///
/// # Safety
///
/// `mask` holds this lane, and each lane in it makes the same call with the same mask. On a legacy
/// target they must already be running together, and no other lane with them.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn sync_warp(mask: u32) {
    pin_lanes!();
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the caller's promise is the instruction's.
    unsafe {
        emit!(["bar.warp.sync {mask};"], mask = in(reg32) mask);
    }
    #[cfg(not(target_arch = "nvptx64"))]
    cpu::exchange("bar.warp.sync", mask, ());
}

macro_rules! votes {
    ($($(#[$doc:meta])* $name:ident: $mode:literal, $on_cpu:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        ///
        /// As for [`sync_warp`].
        #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
        pub unsafe fn $name(mask: u32, predicate: bool) -> bool {
            pin_lanes!();
            cfg_select! {
                target_arch = "nvptx64" => {
                    let result: u32;
                    // SAFETY: the caller's promise is the instruction's.
                    unsafe {
                        emit!(["{{ .reg .pred p; setp.ne.u32 p, {predicate}, 0;\n",
                            "vote.sync.", $mode, ".pred p, p, {mask};\nselp.u32 {result}, 1, 0, p; }}"],
                            result = out(reg32) result, predicate = in(reg32) u32::from(predicate),
                            mask = in(reg32) mask);
                    }
                    result != 0
                }
                _ => $on_cpu(cpu::exchange($mode, mask, predicate)),
            }
        }
    )*};
}

votes! {
    /// `vote.sync.all`: whether `predicate` holds in every lane of `mask`.
    vote_all: "all", |votes: cpu::Values<bool>| votes.lanes_with(false) == 0;
    /// `vote.sync.any`: whether `predicate` holds in some lane of `mask`.
    vote_any: "any", |votes: cpu::Values<bool>| votes.lanes_with(true) != 0;
}

/// `vote.sync.ballot`: the lanes of `mask` in which `predicate` holds.
///
/// # Safety
///
/// As for [`sync_warp`].
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn vote_ballot(mask: u32, predicate: bool) -> u32 {
    pin_lanes!();
    cfg_select! {
        target_arch = "nvptx64" => {
            let lanes;
            // SAFETY: the caller's promise is the instruction's.
            unsafe {
                emit!(["{{ .reg .pred p; setp.ne.u32 p, {predicate}, 0;\n",
                    "vote.sync.ballot.b32 {lanes}, p, {mask};\n}}"],
                    lanes = out(reg32) lanes, predicate = in(reg32) u32::from(predicate),
                    mask = in(reg32) mask);
            }
            lanes
        }
        _ => cpu::exchange("ballot", mask, predicate).lanes_with(true),
    }
}

/// `elect.sync`: true in one lane of `mask`, and the same one each time. Below `sm_90` that is the lowest.
///
/// # Safety
///
/// As for [`sync_warp`].
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn elect(mask: u32) -> bool {
    pin_lanes!();
    cfg_select! {
        target_feature = "sm_90" => {
            let is_elected: u32;
            // SAFETY: the caller's promise is the instruction's.
            unsafe {
                emit!(["{{ .reg .pred p;\nelect.sync _|p, {mask};\nselp.u32 {is_elected}, 1, 0, p; }}"],
                    is_elected = out(reg32) is_elected, mask = in(reg32) mask);
            }
            is_elected != 0
        }
        // SAFETY: the caller's promise.
        _ => unsafe { vote_ballot(mask, true) }.trailing_zeros() == super::lane_id(),
    }
}

/// A value that `match.sync` compares.
#[diagnostic::on_unimplemented(message = "`match.sync` takes `u32` or `u64`, not `{Self}`")]
pub trait Key: Copy + Into<u64> {}
impl Key for u32 {}
impl Key for u64 {}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident: $mode:literal, $on_cpu:expr;)*) => {$(
        $(#[$doc])*
        /// It needs `sm_70`.
        ///
        /// # Safety
        ///
        /// As for [`sync_warp`].
        #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
        pub unsafe fn $name<T: Key>(mask: u32, value: T) -> u32
        where
            for<'a> Target: HasMatch,
        {
            pin_lanes!();
            let value: u64 = value.into();
            cfg_select! {
                target_arch = "nvptx64" => {
                    let lanes;
                    // SAFETY: the caller's promise is the instruction's.
                    unsafe {
                        if size_of::<T>() == 4 {
                            emit!(["match.", $mode, ".sync.b32 {lanes}, {value}, {mask};"],
                                lanes = out(reg32) lanes, value = in(reg32) value as u32, mask = in(reg32) mask);
                        } else {
                            emit!(["match.", $mode, ".sync.b64 {lanes}, {value}, {mask};"],
                                lanes = out(reg32) lanes, value = in(reg64) value, mask = in(reg32) mask);
                        }
                    }
                    lanes
                }
                _ => $on_cpu(cpu::exchange(concat!("match.", $mode), mask, value), value),
            }
        }
    )*};
}

comparisons! {
    /// `match.any.sync`: the lanes of `mask` that have the same `value` as this one.
    match_any: "any", |values: cpu::Values<u64>, own| values.lanes_with(own);
    /// `match.all.sync`: `mask` if all its lanes have the same `value`, and otherwise 0.
    match_all: "all", |values: cpu::Values<u64>, own| if values.iter().all(|value| value == own) { values.lanes_with(own) } else { 0 };
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($T:ty): $mode:literal, $combine:expr;)*) => {$(
        $(#[$doc])*
        /// It needs `sm_80`.
        ///
        /// # Safety
        ///
        /// As for [`sync_warp`].
        #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
        pub unsafe fn $name(mask: u32, value: $T) -> $T
        where
            for<'a> Target: HasRedux,
        {
            pin_lanes!();
            cfg_select! {
                target_arch = "nvptx64" => {
                    let result;
                    // SAFETY: the caller's promise is the instruction's.
                    unsafe {
                        emit!(["redux.sync.", $mode, " {result}, {value}, {mask};"],
                            result = out(reg32) result, value = in(reg32) value, mask = in(reg32) mask);
                    }
                    result
                }
                _ => cpu::exchange($mode, mask, value).iter().reduce($combine).unwrap_or(value),
            }
        }
    )*};
}

reductions! {
    /// `redux.sync.add`: the wrapping sum of `value` over the lanes of `mask`.
    redux_add(u32): "add.u32", u32::wrapping_add;
    /// `redux.sync.min`: the least `value` among the lanes of `mask`.
    redux_min(u32): "min.u32", u32::min;
    /// `redux.sync.max`: the greatest `value` among the lanes of `mask`.
    redux_max(u32): "max.u32", u32::max;
    /// `redux.sync.min.s32`: [`redux_min`] of signed numbers.
    redux_min_signed(i32): "min.s32", i32::min;
    /// `redux.sync.max.s32`: [`redux_max`] of signed numbers.
    redux_max_signed(i32): "max.s32", i32::max;
    /// `redux.sync.and`: the bits that `value` has in every lane of `mask`.
    redux_and(u32): "and.b32", |left, right| left & right;
    /// `redux.sync.or`: the bits that `value` has in some lane of `mask`.
    redux_or(u32): "or.b32", |left, right| left | right;
    /// `redux.sync.xor`: the bits that `value` has in an odd number of the lanes of `mask`.
    redux_xor(u32): "xor.b32", |left, right| left ^ right;
}
