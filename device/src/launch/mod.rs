//! Launches whose arguments the compiler checks, and which so need no `unsafe`.
//!
//! On the host, a [`kernel`](crate::kernel) is a function that takes the parameters that the host passes, and returns
//! a [`Call`]. Give that to `Module::launch` of `warplock-gpu`, or to [the test bed](crate::ptx::cpu::launch).
//!
//! ```
//! use warplock_device::{kernel, memory::Output, ptx};
//!
//! #[kernel]
//! pub fn scale(mut scaled: Output<f32>, numbers: &[f32], factor: f32) {
//!     for (index, scaled) in scaled.iter_mut() {
//!         *scaled = factor * numbers[index];
//!     }
//! }
//!
//! let mut scaled = [0.0; 3];
//! ptx::cpu::launch(1, 2, scale(&mut scaled, &[1.0, 2.0, 3.0], 0.5));
//! assert_eq!(scaled, [0.5, 1.0, 1.5]);
//! ```
//!
//! | Parameter | For a GPU | For the test bed |
//! |---|---|---|
//! | a value | the same, if it is [`Portable`](trait@Portable) | the same |
//! | `&[T]` | `&Buffer<T>` | a reference to a slice, an array or a `Vec` |
//! | `&T`, `&[T; N]` | `&Buffer<T>`, of 1 or `N` elements | the same reference |
//! | `&[Atomic<T>]` | also `&mut Buffer<T>`, for a `T` of 32 bits or more | also such a `&mut` |
//! | `Output<T>` | `&mut Buffer<T>` | a `&mut` to a slice, an array or a `Vec` |
//! | `OutputRows<T>`, `OutputTiles<T, _, _>` | `(&mut Buffer<T>, width)` | such a `&mut`, and the width |
//! | `&Table<K, V>`, or another collection | `&OnGpu<Table<K, V>>` | the same reference |

mod contents;
mod test_bed;

use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use std::boxed::Box;
use std::vec::Vec;

use crate::Portable;
use crate::entry::{Kernel, Shape};
pub use contents::Contents;
pub use test_bed::TestBed;

/// Where a kernel can run: a `Gpu` of `warplock-gpu`, or the [`TestBed`].
pub trait Machine {
    /// An argument, as this machine keeps it until the launch.
    #[doc(hidden)]
    type Passed<'a>;
}

/// A machine with memory of its own. For `warplock-gpu`, and not public API.
#[doc(hidden)]
pub trait Remote: Machine {
    fn pass_value<'a>(value: Bytes) -> Self::Passed<'a>;
}

/// What can be passed for a parameter of type `P`, on the machine `M`. The [module](self) has a table.
///
/// # Safety
///
/// What is passed is a valid `P` on that machine, for as long as `'a`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel's parameter of type `{P}`",
    note = "a GPU takes a `&Buffer<T>` for `&[T]` or `&T`, a `&mut Buffer<T>` for `Output<T>`, and an `&OnGpu<C>` for a collection",
    note = "a value, and each element of a buffer, has the parameter's own type and is `Portable`"
)]
pub unsafe trait Argument<'a, M: Machine, P> {
    #[doc(hidden)]
    fn pass(self) -> M::Passed<'a>;
}

// SAFETY: its bytes mean the same there.
#[diagnostic::do_not_recommend]
unsafe impl<'a, M: Remote, T: Portable + Copy> Argument<'a, M, T> for T {
    fn pass(self) -> M::Passed<'a> {
        M::pass_value(Bytes::of(self))
    }
}

/// A kernel with its arguments, which it borrows for `'a`.
#[must_use = "nothing runs before it is launched"]
pub struct Call<'a, M: Machine> {
    parts: Parts<'a, M>,
    /// What each thread of the test bed runs.
    thread: unsafe fn(&[Bytes]),
    borrows: PhantomData<&'a mut ()>,
}

/// What a GPU needs of a [`Call`]. For `warplock-gpu`, and not public API.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it is only taken apart")]
pub struct Parts<'a, M: Machine> {
    pub name: &'static str,
    /// The symbol of a global that the module has, if the kernel there has the same parameters.
    pub signature: &'static str,
    /// The size of a block, if that is in the kernel's type.
    pub block: Option<[u32; 3]>,
    pub arguments: Vec<M::Passed<'a>>,
    cluster: u32,
}

impl<'a, M: Machine> Call<'a, M> {
    /// # Safety
    ///
    /// The symbols are those of `K`, the arguments are for its parameters, and `thread` runs it on their bytes.
    #[doc(hidden)]
    pub unsafe fn new<K: Kernel>(
        name: &'static str,
        signature: &'static str,
        arguments: Vec<M::Passed<'a>>,
        thread: unsafe fn(&[Bytes]),
    ) -> Self {
        let Shape { block, cluster, .. } = K::SHAPE;
        let block = (block[0] != 0).then_some(block);
        Self {
            parts: Parts { name, signature, block, arguments, cluster },
            thread,
            borrows: PhantomData,
        }
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> Parts<'a, M> {
        self.parts
    }
}

impl<M: Machine> fmt::Debug for Call<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("kernel", &self.parts.name).finish_non_exhaustive()
    }
}

/// The bytes of an argument, padding included. Not public API.
#[doc(hidden)]
#[derive(Debug)]
pub struct Bytes(pub Box<[MaybeUninit<u8>]>);

impl Bytes {
    pub fn of<T>(value: T) -> Self {
        let mut bytes = Box::new_uninit_slice(size_of::<T>());
        // SAFETY: there is room for it.
        unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) };
        Self(bytes)
    }

    /// # Safety
    ///
    /// They are those of a `T`, of which this thread may have a copy.
    pub unsafe fn read<T>(&self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ptr().cast::<T>().read_unaligned() }
    }
}
