//! The operations that every value has.

use super::cas_loop;
use super::order::{self, Orders};
use super::update::InTurn;
use super::word::{Word, same_bits};

use super::{Atomic, Layout, Ordering, Scope, Value};
use crate::{backoff::Backoff, ptx};

impl<T: Value, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Loads the value.
    ///
    /// # Panics
    ///
    /// If `order` is `Release` or `AcqRel`.
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> T {
        self.load_within(order::for_load(order), S::default())
    }

    /// A relaxed load that L1 may answer, with a value as old as this thread's last acquire.
    #[inline(always)]
    pub(crate) fn load_cached(&self) -> T {
        self.load_within(Ordering::Relaxed, ptx::Block)
    }

    #[inline(always)]
    fn load_within(&self, order: Ordering, scope: impl Scope) -> T {
        // SAFETY: the word is allocated, and is either private or only accessed atomically.
        unsafe {
            if self.is_private() {
                return *self.as_ptr();
            }
            with_word!(T, W => self.extract(ptx::ld(self.word::<W>(), order, scope)))
        }
    }

    /// Stores a value.
    ///
    /// # Panics
    ///
    /// If `order` is `Acquire` or `AcqRel`.
    #[inline(always)]
    pub fn store(&self, value: T, order: Ordering) {
        assert!(!matches!(order, Ordering::Acquire | Ordering::AcqRel), "a store cannot acquire");
        let (ptr, scope) = (self.as_ptr(), S::default());
        if self.is_private() {
            // SAFETY: no other thread can reach it.
            unsafe { *ptr = value };
        } else if const { Self::HAS_NEIGHBOURS } {
            // Every other access is to the whole word, and accesses of two sizes do not synchronise.
            self.update_by_cas(order, |_| value);
        } else {
            // SAFETY: the word is all this atomic's, and only accessed atomically.
            with_word!(T, W => unsafe { ptx::st(ptr.cast(), W::bits_of(value), order, scope) });
        }
    }

    /// Stores a value, and returns the old one.
    #[inline(always)]
    pub fn swap(&self, value: T, order: Ordering) -> T {
        if self.is_private() {
            self.update_private(|_| value)
        } else if const { Self::HAS_NEIGHBOURS } {
            self.update_by_cas(order, |_| value)
        } else {
            // SAFETY: the word is all this atomic's, and not on a stack.
            with_word!(T, W => unsafe {
                self.extract(ptx::atom_exch(self.word(), W::bits_of(value), order, S::default()))
            })
        }
    }

    /// Stores `new` if the value has the same bits as `current`, and returns the old value.
    ///
    /// It never fails spuriously, and a change to a neighbour in the same word does not fail it.
    ///
    /// # Errors
    ///
    /// The value, if it differs from `current`.
    ///
    /// # Panics
    ///
    /// If `failure` is `Release` or `AcqRel`.
    #[inline(always)]
    pub fn compare_exchange(
        &self,
        current: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        let order = Orders::new(success, failure).cas;
        let old = if self.is_private() {
            self.update_private(|old| if same_bits(old, current) { new } else { old })
        } else {
            with_word!(T, W => self.cas::<W>(current, new, order))
        };
        if same_bits(old, current) { Ok(old) } else { Err(old) }
    }

    /// The same as [`compare_exchange`](Self::compare_exchange): the GPU has no weaker form.
    ///
    /// # Errors
    ///
    /// The value, if it differs from `current`.
    #[inline(always)]
    pub fn compare_exchange_weak(
        &self,
        current: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        self.compare_exchange(current, new, success, failure)
    }

    /// Replaces the value by `f` of it, unless that is `None`, and returns the old value.
    ///
    /// This is the CAS loop, written once: it compares bits, so a NaN ends it, and it never retries
    /// a stale value. Under contention the lanes that want the same word run `f` in turn, each on the
    /// result of the one before, and store the last result with one CAS.
    ///
    /// So `f` may be called many times, and a call whose result is thrown away may be given another
    /// lane's result that was thrown away too. It must not wait for another thread.
    ///
    /// ```
    /// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
    ///
    /// let stock = Atomic::<u32>::new(5);
    /// assert_eq!(stock.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(3)), Ok(5));
    /// assert_eq!(stock.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(3)), Err(2));
    /// ```
    ///
    /// # Errors
    ///
    /// The value for which `f` gave `None`.
    ///
    /// # Panics
    ///
    /// If `fetch_order` is `Release` or `AcqRel`.
    #[inline(always)]
    pub fn fetch_update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        mut f: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let orders = Orders::new(set_order, fetch_order);
        if !self.is_private() {
            return self.try_update_by_cas(orders, f);
        }
        // SAFETY: no other thread can reach this one's stack.
        let read = || unsafe { *self.as_ptr() };
        loop {
            let old = read();
            let new = f(old).ok_or(old)?;
            // Only `f` itself can have changed it.
            if same_bits(read(), old) {
                return Ok(self.update_private(|_| new));
            }
        }
    }

    /// [`fetch_update`](Self::fetch_update), by its newer name in `core`.
    ///
    /// # Errors
    ///
    /// The value for which `f` gave `None`.
    #[inline(always)]
    pub fn try_update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        f: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        self.fetch_update(set_order, fetch_order, f)
    }

    /// [`fetch_update`](Self::fetch_update) with an `f` that always gives a value.
    #[inline(always)]
    pub fn update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        mut f: impl FnMut(T) -> T,
    ) -> T {
        let (Ok(old) | Err(old)) = self.fetch_update(set_order, fetch_order, |old| Some(f(old)));
        old
    }

    /// Waits until the value's bits differ from those of `old`, and returns the new value.
    ///
    /// It polls, with pauses that grow to a microsecond, so the writer has nothing to notify. The writer
    /// must be running: blocks that do not fit on the GPU start only when others end. On a legacy
    /// target it must also be in another warp.
    ///
    /// # Panics
    ///
    /// If `order` is `Release` or `AcqRel`.
    #[inline(always)]
    pub fn wait(&self, old: T, order: Ordering) -> T {
        let mut backoff = Backoff::new();
        loop {
            let value = self.load(order);
            if !same_bits(value, old) {
                return value;
            }
            backoff.snooze_briefly();
        }
    }

    /// A CAS of the value alone. Returns what the value was.
    #[inline(always)]
    fn cas<W: Word>(&self, current: T, new: T, order: Ordering) -> T {
        let (ptr, scope) = (self.word::<W>(), S::default());
        // SAFETY: the word is allocated, not on a stack, and only accessed atomically.
        unsafe {
            // Padding is mostly zero.
            let mut rest = if const { Self::HAS_NEIGHBOURS } {
                ptx::ld(ptr, Ordering::Relaxed, scope)
            } else {
                W::zeroed()
            };
            loop {
                let expected = self.insert(rest, current);
                let seen = ptx::atom_cas(ptr, expected, self.insert(rest, new), order, scope);
                let old = self.extract(seen);
                if size_of::<T>() >= 4 || seen == expected || !same_bits(old, current) {
                    return old;
                }
                rest = seen;
            }
        }
    }

    /// A plain update, for an atomic that [`is_private`](Self::is_private). Returns the old value.
    #[inline(always)]
    pub(super) fn update_private(&self, f: impl FnOnce(T) -> T) -> T {
        // SAFETY: no other thread can reach this one's stack.
        unsafe { self.as_ptr().replace(f(*self.as_ptr())) }
    }

    /// The CAS loop, for an atomic that is not private.
    #[inline(always)]
    pub(super) fn try_update_by_cas(
        &self,
        orders: Orders,
        mut f: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        // SAFETY: the word is allocated, not on a stack, and only accessed atomically. The loop gives
        // each step a word that it read, or that a step made of one.
        with_word!(T, W => unsafe {
            let step = |word: W| f(self.extract(word)).map(|new| self.insert(word, new));
            match cas_loop::run::<W, S, _>(self.word(), orders, InTurn(step)) {
                Ok(word) => Ok(self.extract(word)),
                Err(word) => Err(self.extract(word)),
            }
        })
    }

    /// The CAS loop of an operation that always writes. Returns the old value.
    #[inline(always)]
    pub(super) fn update_by_cas(&self, order: Ordering, f: impl Fn(T) -> T) -> T {
        let (Ok(old) | Err(old)) =
            self.try_update_by_cas(Orders::writing(order), |old| Some(f(old)));
        old
    }

    /// The CAS loop of an operation that settles on a value, and need not write it again and again.
    #[inline(always)]
    pub(super) fn settle_by_cas(&self, order: Ordering, f: impl Fn(T) -> T) -> T {
        let step = |old| Some(f(old)).filter(|&new| order::releases(order) || !same_bits(new, old));
        let (Ok(old) | Err(old)) = self.try_update_by_cas(Orders::skipping(order), step);
        old
    }
}
