//! The types whose bytes mean the same on the host and on the GPU.

use half::{bf16, f16};

use crate::atomic::{ArgMax, ArgMin, Atomic, Max, Min, Number, PackedArray, Scope, Sum, Value};
use crate::ptx::WiderThanBlock;
use crate::sync::{Barrier, GridBarrier, Latch, Mutex, RwLock, Semaphore};

/// A type that a [typed launch](crate::launch) can pass to the GPU, by value or in a buffer. Derive it:
///
/// ```
/// use warplock_device::{Portable, atomic::Atomic};
///
/// #[derive(Portable)]
/// #[repr(C)]
/// struct Bin {
///     limits: [f32; 2],
///     count: Atomic<u32>,
/// }
/// ```
///
/// # Safety
///
/// Any compiler lays it out alike for the host and the GPU, and it neither owns nor borrows other memory.
#[diagnostic::on_unimplemented(
    message = "`{Self}` may not mean the same on the host and on the GPU",
    note = "give a type of your own `#[derive(Portable)]` and `#[repr(C)]`, and use an array in place of a tuple",
    note = "move a collection with `Gpu::upload_collection`"
)]
pub unsafe trait Portable {}

macro_rules! portable {
    ($($([$($parameters:tt)*])? for $($T:ty),+;)*) => {$(
        portable!(@each [$($($parameters)*)?] $($T),+);
    )*};
    (@each $parameters:tt $($T:ty),+) => {$(
        portable!(@one $parameters $T);
    )+};
    (@one [$($parameters:tt)*] $T:ty) => {
        // SAFETY: it is made of numbers and `Portable` values, in a layout that its `repr` fixes.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($parameters)*> Portable for $T {}
    };
}

portable! {
    for u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize;
    for f16, bf16, f32, f64, bool, char, (), GridBarrier;
    [T: Portable, const N: usize] for [T; N];
    [T: Number] for Sum<T>, Min<T>, Max<T>, ArgMin<T>, ArgMax<T>;
    [T: Portable + Value, S: Scope] for Atomic<T, S>;
    [T: Portable + Value, const N: usize, S: Scope] for PackedArray<T, N, S>;
    [T: Portable, S: Scope] for Mutex<T, S>, RwLock<T, S>;
    [S: Scope] for Semaphore<S>;
    [S: Scope + WiderThanBlock] for Barrier<S>, Latch<S>;
}
