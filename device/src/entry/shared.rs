//! What a kernel can mark `#[shared]`.

use bytemuck::Zeroable;

use super::Share;
use crate::ptx;

/// What a kernel's entry and exit must do for some shared variables.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// A barrier between their preparation and the body.
    pub(crate) preparation: bool,
    /// The launch's dynamic shared memory.
    pub(crate) dynamic_memory: bool,
    /// The barrier that divides the writes to a tile from its reads.
    pub(crate) tile_barrier: bool,
    /// That the blocks of a cluster begin and end together.
    pub(crate) cluster: bool,
    /// A call of [`Shared::write_back`] when the block has left the body.
    pub(crate) write_back: bool,
}

impl Needs {
    /// Those of no variable.
    pub const NOTHING: Self = Self {
        preparation: false,
        dynamic_memory: false,
        tile_barrier: false,
        cluster: false,
        write_back: false,
    };

    pub(crate) const PREPARATION: Self = Self { preparation: true, ..Self::NOTHING };

    /// # Panics
    ///
    /// If both need something that a kernel has only one of.
    pub const fn and(self, other: Self) -> Self {
        assert!(
            !(self.dynamic_memory && other.dynamic_memory),
            "a kernel has one dynamic shared memory: declare one slice"
        );
        assert!(
            !(self.tile_barrier && other.tile_barrier),
            "a kernel has one `Tile`: put the arrays in a tuple, as in `Tile<(A, B)>`"
        );
        Self {
            preparation: self.preparation || other.preparation,
            dynamic_memory: self.dynamic_memory || other.dynamic_memory,
            tile_barrier: self.tile_barrier || other.tile_barrier,
            cluster: self.cluster || other.cluster,
            write_back: self.write_back || other.write_back,
        }
    }
}

/// The type of a parameter that is marked `#[shared]`. `With` is that of the attribute's `count` or `of`.
///
/// # Safety
///
/// Each thread's value is safe to use for as long as the block runs, if the kernel has met its needs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be `#[shared]` like this",
    note = "`#[shared]` takes a `Tile`, a `Pipeline`, a `Participant`, or a reference to a `Zeroable + Sync` type such as an atomic, a lock or a slice of those",
    note = "`#[shared(count = N)]` takes a `&Barrier` or a `&Latch`, and `#[shared(of = TABLE)]` a `Cache`",
    note = "in a `Distributed`, atomics and locks need the scope `Cluster` or wider, and a lock's value must be `Copy`"
)]
pub unsafe trait Shared<'a, With = ()> {
    /// What it keeps in static shared memory.
    type Storage;

    /// What the kernel must do for it.
    const NEEDS: Needs = Needs::PREPARATION;

    /// Does this thread's share of initialising it.
    ///
    /// # Safety
    ///
    /// Every thread of the block makes this call, once, with storage that nothing else uses. A `With` that is a
    /// reference is the same in all.
    unsafe fn prepare(storage: *mut Self::Storage, with: With);

    /// What this thread's body gets. It cannot outlive `scope`, which the kernel's entry owns.
    ///
    /// # Safety
    ///
    /// A thread makes this call once, after the barrier that follows every [`prepare`](Self::prepare).
    unsafe fn open(storage: *mut Self::Storage, with: With, scope: &'a ()) -> Self;

    /// Does a share of what must be done with it at the end.
    ///
    /// # Safety
    ///
    /// Every thread of the block has left the body, and each share is done once.
    #[inline(always)]
    unsafe fn write_back(_storage: *mut Self::Storage, _with: With, _share: Share) {}
}

// SAFETY: zeroes are a value, and `'static` keeps references to a thread's stack out.
#[diagnostic::do_not_recommend]
unsafe impl<'a, T: Zeroable + Sync + 'static> Shared<'a> for &'a T {
    type Storage = T;

    #[inline(always)]
    unsafe fn prepare(storage: *mut T, (): ()) {
        // SAFETY: static variables are aligned and padded to whole words.
        unsafe { zero(storage.cast::<u32>(), size_of::<T>().div_ceil(4) as u32) };
    }

    #[inline(always)]
    unsafe fn open(storage: *mut T, (): (), _: &'a ()) -> Self {
        // SAFETY: it has been zeroed.
        unsafe { &*storage }
    }
}

// SAFETY: as for a `T`. `Needs::and` refuses a second slice.
#[diagnostic::do_not_recommend]
unsafe impl<'a, T: Zeroable + Sync + 'static> Shared<'a> for &'a [T] {
    type Storage = ();

    const NEEDS: Needs = Needs { dynamic_memory: true, ..Needs::PREPARATION };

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
    unsafe fn open(_: *mut (), (): (), _: &'a ()) -> Self {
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
