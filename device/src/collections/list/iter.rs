//! A list's iterators.

use core::{fmt, iter::FusedIterator};

use super::{List, Storage, chain::Chain};
use crate::{collections::Pool, sync::Mutex};

/// Copies of a list's values, from front to back. See [`List::iter`].
pub struct Iter<'a, T, S: Storage<T> = Pool<T>> {
    chain: &'a Mutex<Chain<S::Link>>,
    storage: &'a S,
    /// The node that was last read, which may have been freed since.
    previous: Option<S::Link>,
    /// The numbers of the next value, and of the first that came after the iterator was made.
    next: u64,
    end: u64,
}

impl<'a, T, S: Storage<T>> Iter<'a, T, S> {
    #[inline(always)]
    pub(super) fn new(list: &'a List<T, S>) -> Self {
        let (chain, storage) = (list.chain(), &list.storage);
        let (next, len) = chain.with(|chain| (chain.popped, chain.len));
        Self { chain, storage, previous: None, next, end: next + len as u64 }
    }
}

impl<T: Copy, S: Storage<T>> Iterator for Iter<'_, T, S> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        if self.next >= self.end {
            return None;
        }
        let storage = self.storage;
        self.chain.with(|chain| {
            let link = match self.previous {
                // SAFETY: its number is one less than `next`, so it has not been popped.
                Some(previous) if self.next > chain.popped => unsafe { storage.next(previous) },
                _ => chain.first,
            };
            let number = self.next.max(chain.popped);
            (self.previous, self.next) = (link, number + 1);
            // SAFETY: the node is in the chain, which is locked.
            link.filter(|_| number < self.end).map(|link| unsafe { *storage.value(link) })
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.end.saturating_sub(self.next) as usize))
    }
}

impl<T: Copy, S: Storage<T>> FusedIterator for Iter<'_, T, S> {}

impl<'a, T: Copy, S: Storage<T>> IntoIterator for &'a List<T, S> {
    type Item = T;
    type IntoIter = Iter<'a, T, S>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T, S: Storage<T>> fmt::Debug for Iter<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// The values of a list that no other thread can be using, from front to back.
#[derive(Debug)]
pub struct IntoIter<T, S: Storage<T> = Pool<T>>(List<T, S>);

impl<T, S: Storage<T>> Iterator for IntoIter<T, S> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.dismantle_front()
    }
}

impl<T, S: Storage<T>> IntoIterator for List<T, S> {
    type Item = T;
    type IntoIter = IntoIter<T, S>;

    fn into_iter(self) -> Self::IntoIter {
        IntoIter(self)
    }
}
