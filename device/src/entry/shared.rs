//! What a kernel can declare `shared`.

use bytemuck::Zeroable;

use crate::ptx;

/// The type of a shared variable. `Count` is `u32` where the declaration ends in `= count`.
///
/// # Safety
///
/// The handle is safe to use for as long as the block runs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared `shared` like this",
    note = "with no count: a `Zeroable + Sync` type such as an atomic or a lock, a slice of one, a `Pipeline`, or a `Barrier<Block>`",
    note = "with `= count`: a `Barrier` or a `Latch`",
    note = "in a `Distributed`, atomics and locks need the scope `Cluster` or wider, and a lock's value must be `Copy`"
)]
pub unsafe trait Shared<Count = ()> {
    /// What it keeps in static shared memory.
    type Storage;

    /// What each thread of the kernel's body gets.
    type Handle<'a>;

    /// Whether it takes the dynamic shared memory.
    const IS_SLICE: bool = false;

    /// Whether other blocks reach it.
    const IS_DISTRIBUTED: bool = false;

    /// Does this thread's share of initialising it.
    ///
    /// # Safety
    ///
    /// Every thread of the block makes this call, once, with storage that nothing else uses.
    unsafe fn prepare(storage: *mut Self::Storage, count: Count);

    /// # Safety
    ///
    /// A thread makes this call once, behind a barrier that follows every [`prepare`](Self::prepare).
    unsafe fn open<'a>(storage: *mut Self::Storage) -> Self::Handle<'a>;
}

// SAFETY: zeroes are a value, and `'static` keeps references to a thread's stack out.
unsafe impl<T: Zeroable + Sync + 'static> Shared for T {
    type Storage = T;
    type Handle<'a> = &'a T;

    #[inline(always)]
    unsafe fn prepare(storage: *mut T, (): ()) {
        // SAFETY: static variables are aligned and padded to whole words.
        unsafe { zero(storage.cast::<u32>(), size_of::<T>().div_ceil(4) as u32) };
    }

    #[inline(always)]
    unsafe fn open<'a>(storage: *mut T) -> &'a T {
        // SAFETY: it has been zeroed.
        unsafe { &*storage }
    }
}

// SAFETY: as for a `T`. `enter` refuses a second slice.
unsafe impl<T: Zeroable + Sync + 'static> Shared for [T] {
    type Storage = ();
    type Handle<'a> = &'a [T];

    const IS_SLICE: bool = true;

    #[inline(always)]
    unsafe fn prepare(_: *mut (), (): ()) {
        let memory = ptx::dynamic_shared();
        // SAFETY: the memory is aligned, and these units lie inside it and cover every element.
        unsafe {
            if size_of::<T>().is_multiple_of(4) {
                zero(memory.cast::<u32>(), memory.len() as u32 / 4);
            } else {
                zero(memory.cast::<u8>(), memory.len() as u32);
            }
        }
    }

    #[inline(always)]
    unsafe fn open<'a>(_: *mut ()) -> &'a [T] {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= ptx::DYNAMIC_ALIGNMENT,
                "an element of a shared slice needs a size, and an alignment of at most 128"
            );
        }
        let memory = ptx::dynamic_shared();
        // SAFETY: the memory is aligned and has been zeroed.
        unsafe { core::slice::from_raw_parts(memory.cast(), memory.len() / size_of::<T>()) }
    }
}

/// Zeroes this thread's share of `count` units.
///
/// # Safety
///
/// They are valid for writes, and no thread uses them before a barrier that follows.
#[inline(always)]
unsafe fn zero<Unit: Zeroable>(units: *mut Unit, count: u32) {
    let threads = ptx::block_dim().count() as u32;
    let mut index = ptx::thread_rank();
    while index < count {
        // SAFETY: each unit has one writer.
        unsafe { units.add(index as usize).write(Unit::zeroed()) };
        // Keeps LLVM from unrolling what is usually a single turn.
        index = ptx::opaque(index + threads);
    }
}

/// A shared variable, and the kernel's parameter that it stands in front of.
#[diagnostic::on_unimplemented(
    message = "this shared variable cannot stand in front of that parameter",
    note = "`=>` takes a `Cache<V, N>` on its left, and on its right a parameter that is a `&Table<K, V>`"
)]
pub trait Staged {
    /// What the kernel's body gets in place of the variable.
    type Handle;

    /// # Safety
    ///
    /// The variable began as zeroes, and every thread of the block opens it with the same parameter.
    unsafe fn open(self) -> Self::Handle;

    /// Waits for the block, and writes this thread's share of the variable back.
    ///
    /// # Safety
    ///
    /// Every thread of the block reaches this same call, once, and has dropped its handle.
    unsafe fn close(self);
}
