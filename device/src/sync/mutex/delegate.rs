//! One thread running the critical sections of its whole block.
//!
//! A value that goes from thread to thread costs a shuffle at each step. Here the arguments go to the value instead.

use core::mem::MaybeUninit;

use bytemuck::Pod;

use super::Mutex;
use crate::group::ThreadBlock;
use crate::ptx::{self, RacyArray, Scope, Site};
use crate::sync::checked::Watch;
use crate::sync::exclusive::Queue;
use crate::sync::turns::{WriteBack, fits_registers};

/// Shared memory with a place for each thread of a block.
struct Mailboxes<const X: u32, const Y: u32, const Z: u32>;

impl<const X: u32, const Y: u32, const Z: u32> Site for Mailboxes<X, Y, Z> {
    /// A block with no size in its type may be the largest. A single place would not be aligned for a vector's load.
    const LEN: usize = if X == 0 { 1024 } else { (X * Y * Z).next_multiple_of(2) as usize };

    #[inline(never)]
    fn symbol() {}
}

/// How many small arguments are loaded at once, so that their sections do not wait for shared memory one by one.
const RUN: usize = 16;

impl<T, S: Scope> Mutex<T, S> {
    /// Runs `section` on the value and on each thread's `argument`, and gives each thread its result. It is a
    /// [collective](crate::group#collectives), in which all name one mutex, and the fastest way into a hot one.
    ///
    /// The first thread takes the lock once, and calls its own `section` for all, in order of rank. So whatever differs
    /// between the threads must be in `argument`. If some have returned, each of the others calls [`with`](Self::with).
    ///
    /// It takes shared memory for an `A` and an `R` of each thread, and for 1,024 threads if the block has no size.
    ///
    /// ```
    /// use warplock_device::{group::ThreadBlock, kernel, memory::Output, ptx, sync::Mutex};
    ///
    /// #[kernel]
    /// pub fn reserve(block: &mut ThreadBlock<4>, mut starts: Output<u32>, end: &Mutex<u32>) {
    ///     let size = 10 * block.rank();
    ///     *starts.first_mut().unwrap() = end.delegate(block, size, |end, size| {
    ///         *end += size;
    ///         *end - size
    ///     });
    /// }
    ///
    /// let mut starts = [0; 4];
    /// ptx::cpu::launch(1, 4, reserve(&mut starts, &Mutex::new(5)));
    /// assert_eq!(starts, [5, 5, 15, 35]);
    /// ```
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn delegate<A: Pod, R: Pod, const X: u32, const Y: u32, const Z: u32>(
        &self,
        block: &mut ThreadBlock<X, Y, Z>,
        argument: A,
        section: impl Fn(&mut T, A) -> R,
    ) -> R {
        // They are one array if the types are the same.
        let arguments = RacyArray::<A>::of::<Mailboxes<X, Y, Z>>();
        let results = RacyArray::<R>::of::<Mailboxes<X, Y, Z>>();
        let (rank, threads) = (block.rank(), block.size());
        // SAFETY: each rank has a place. Threads that make different calls may race here, and then get arbitrary bits.
        unsafe { arguments.store(rank, [argument]) };
        if !block.is_complete() {
            return self.with(|value| section(value, argument));
        }
        if ptx::opaque(rank == 0) {
            // SAFETY: each rank has a place, and `RUN` is chosen only if it divides their number.
            self.with_in_registers(&Watch::lock(self), |value| unsafe {
                let is_small = const { size_of::<A>() <= 8 && size_of::<R>() <= 8 };
                if is_small && threads.is_multiple_of(RUN as u32) {
                    serve::<RUN, A, R>(&arguments, &results, threads, |own| section(value, own));
                } else {
                    serve::<1, A, R>(&arguments, &results, threads, |own| section(value, own));
                }
            });
        }
        block.sync();
        // SAFETY: each rank has a place.
        unsafe { results.load::<1>(rank)[0] }
    }

    /// As [`with`](Self::with) for a lane that is alone in its warp, with a small value in registers meanwhile.
    #[inline(always)]
    fn with_in_registers(&self, watch: &Watch, section: impl FnOnce(&mut T)) {
        let moved = |home: &mut T| {
            if !fits_registers::<T>() {
                return section(home);
            }
            // SAFETY: `home` is not used until the guard has moved the value back.
            unsafe {
                let mut own = MaybeUninit::new((&raw const *home).read());
                let guard = WriteBack { from: own.as_mut_ptr(), to: home };
                section(&mut *guard.from);
            }
        };
        // SAFETY: `lock` has entered with the ticket.
        unsafe { self.run_and_unlock(self.tickets.lock(watch), watch, moved) }
    }
}

/// Gives each of the first `count` arguments its result, `N` at a time.
///
/// # Safety
///
/// Both arrays have `count` places, which is a multiple of `N`.
#[inline(always)]
unsafe fn serve<const N: usize, A: Pod, R: Pod>(
    arguments: &RacyArray<A>,
    results: &RacyArray<R>,
    count: u32,
    mut answer: impl FnMut(A) -> R,
) {
    let mut first = 0;
    while first < count {
        // SAFETY: the caller's promise.
        unsafe { results.store(first, arguments.load::<N>(first).map(&mut answer)) };
        // Opaque, or LLVM would copy the section for every thread.
        first = ptx::opaque(first + N as u32);
    }
}
