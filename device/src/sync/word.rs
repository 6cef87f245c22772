//! The atomic words that locks are made of.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed};

use crate::atomic::{self, Atomic};
use crate::ptx::{self, Block, Device, Scope};

/// Whether one fence after a wait is cheaper than an acquiring load in each turn of it.
///
/// From `sm_90` the fence only invalidates L1, and on a legacy target an acquiring load is a whole
/// `membar`. In between, the fence waits for a round trip to L2 and the load does not.
const FENCE_ONCE: bool = !cfg!(all(target_feature = "sm_70", not(target_feature = "sm_90")));

/// The ordering of an access that may end a wait. [`Word64::acquire`] supplies the rest.
pub(super) const POLL: Ordering = if FENCE_ONCE { Relaxed } else { Acquire };

macro_rules! word {
    ($(#[$doc:meta])* $Word:ident($T:ty)) => {
        $(#[$doc])*
        ///
        /// Safe code can move a lock of block scope to where other blocks reach it. So a scope below
        /// [`Device`] holds only in shared memory, and widens elsewhere.
        #[repr(transparent)]
        pub(super) struct $Word<S: Scope>(Atomic<$T, S>);

        impl<S: Scope> $Word<S> {
            pub(super) const fn new(value: $T) -> Self {
                Self(Atomic::scoped(value))
            }

            #[inline(always)]
            fn widened(&self) -> Option<&Atomic<$T, Device>> {
                let too_narrow = S::IS_NARROW && !ptx::is_shared(self);
                // SAFETY: an atomic's layout does not depend on its scope.
                too_narrow.then(|| unsafe { &*(&raw const self.0).cast() })
            }

            #[inline(always)]
            pub(super) fn load(&self, order: Ordering) -> $T {
                in_scope!(self.load(order))
            }

            #[inline(always)]
            pub(super) fn fetch_add(&self, amount: $T, order: Ordering) -> $T {
                in_scope!(self.fetch_add_alone(amount, order))
            }

            /// Stores `new` if the word holds `old`, with `order` if it does.
            #[inline(always)]
            pub(super) fn replace(&self, old: $T, new: $T, order: Ordering) -> bool {
                in_scope!(self.compare_exchange(old, new, order, Relaxed)).is_ok()
            }

            /// Makes the last access with the ordering [`POLL`] an acquiring one.
            #[inline(always)]
            pub(super) fn acquire(&self) {
                match self.widened() {
                    _ if !FENCE_ONCE => {}
                    Some(_) => atomic::fence(Acquire, Device),
                    None => atomic::fence(Acquire, S::default()),
                }
            }
        }
    };
}

macro_rules! in_scope {
    ($word:ident.$method:ident($($argument:expr),*)) => {
        match $word.widened() {
            Some(wide) => wide.$method($($argument),*),
            None => $word.0.$method($($argument),*),
        }
    };
}

word! {
    /// A 32-bit atomic whose scope is never too narrow for the memory that it is in.
    Word32(u32)
}

word! {
    /// A 64-bit atomic whose scope is never too narrow for the memory that it is in.
    Word64(u64)
}

impl<S: Scope> Word32<S> {
    #[inline(always)]
    pub(super) fn store(&self, value: u32, order: Ordering) {
        in_scope!(self.store(value, order));
    }
}

impl<S: Scope> Word64<S> {
    /// Its low and high half, if the word is in shared memory and only this block uses it.
    ///
    /// There a 64-bit addition is a compare-and-swap loop, and a 32-bit one is an instruction. Atomics of two
    /// sizes do not synchronise, so a caller that uses the halves must never use the whole.
    #[inline(always)]
    pub(super) fn halves(&self) -> Option<[Half<'_>; 2]> {
        let is_private = const { matches!(S::LEVEL, ptx::Level::Block) } && ptx::is_shared(self);
        let low = self.0.as_ptr().cast::<u32>();
        is_private.then_some([Half(low, PhantomData), Half(low.wrapping_add(1), PhantomData)])
    }

    #[inline(always)]
    pub(super) fn store_add(&self, amount: u64, order: Ordering) {
        in_scope!(self.store_add(amount, order));
    }
}

/// Half of a [`Word64`] in shared memory. It goes straight to `ptx`, to spare the tests for other memory.
///
/// It stores its number negated. ptxas gathers the warp for every `add` and `inc`, which takes longer than the
/// atomic itself, and leaves `dec` alone.
pub(super) struct Half<'a>(*mut u32, PhantomData<&'a Atomic<u64>>);

impl Half<'_> {
    #[inline(always)]
    pub(super) fn load(&self, order: Ordering) -> u32 {
        // SAFETY: the half is borrowed, in shared memory, and only accessed atomically.
        unsafe { ptx::ld(self.0, order, Block) }.wrapping_neg()
    }

    #[inline(always)]
    pub(super) fn store(&self, value: u32, order: Ordering) {
        // SAFETY: as in `load`.
        unsafe { ptx::st(self.0, value.wrapping_neg(), order, Block) }
    }

    /// Adds one, and returns the old number.
    #[inline(always)]
    pub(super) fn increment(&self, order: Ordering) -> u32 {
        // SAFETY: as in `load`.
        unsafe { ptx::atom_dec(self.0, u32::MAX, order, Block) }.wrapping_neg()
    }

    #[inline(always)]
    pub(super) fn replace(&self, old: u32, new: u32, order: Ordering) -> bool {
        let (old, new) = (old.wrapping_neg(), new.wrapping_neg());
        // SAFETY: as in `load`.
        unsafe { ptx::atom_cas(self.0, old, new, order, Block) == old }
    }
}
