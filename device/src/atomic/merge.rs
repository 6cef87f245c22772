//! Values that are merged, first within a warp and then into memory.

use core::mem::MaybeUninit;
use core::ptr;

use bytemuck::Zeroable;

use super::{ArgMax, ArgMin, Atomic, Number, Ordering::Relaxed};
use crate::lanes::Lanes;
use crate::ptx;

/// A value that many threads add their parts to, in any order and any grouping.
///
/// [`merge`](Self::merge) must be associative and commutative, with zero bytes as its identity. A
/// [`Table`](crate::collections::Table) then merges parts with each other before it touches global memory.
/// The same function serves in shared and in global memory, since an [`Atomic`] takes the instructions of
/// wherever it is.
///
/// [`Sum`](super::Sum), [`Min`](super::Min), [`Max`](super::Max), atomics of [`ArgMin`] and [`ArgMax`], and
/// arrays of these are merged already. Any other function is an atomic operation, or [`Atomic::update`]:
///
/// ```
/// use warplock_device::atomic::{Atomic, Merge, Ordering::Relaxed, Sum};
///
/// #[derive(bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Visits {
///     count: Sum<u32>,
///     weekdays: Atomic<u32>,
/// }
///
/// impl Merge for Visits {
///     fn merge(&self, part: Self) {
///         self.count.merge(part.count);
///         self.weekdays.store_or(part.weekdays.into_inner(), Relaxed);
///     }
/// }
///
/// let visit = |weekday: u32| Visits { count: Sum::new(1), weekdays: Atomic::new(1 << weekday) };
/// let visits = visit(0);
/// visits.merge(visit(4));
/// assert_eq!((visits.count.get(), visits.weekdays.into_inner()), (2, 0b10001));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how two of it are merged",
    note = "use `Sum`, `Min`, `Max` or an array of them, or implement `Merge` for a struct of atomics"
)]
pub trait Merge: Zeroable + Send + Sync {
    /// Adds `part` to this value. It must not wait for another thread.
    fn merge(&self, part: Self);

    /// Merges two parts that no other thread can reach.
    ///
    /// This goes through the thread's stack. To keep it in registers, write it out as the same call on each field.
    #[inline(always)]
    #[must_use]
    fn merged(self, part: Self) -> Self {
        self.merge(part);
        self
    }
}

impl<T: Number> Merge for Atomic<ArgMin<T>> {
    #[inline(always)]
    fn merge(&self, part: Self) {
        self.fetch_min(part.into_inner(), Relaxed);
    }

    #[inline(always)]
    fn merged(self, part: Self) -> Self {
        Self::new(self.into_inner().better(part.into_inner()))
    }
}

impl<T: Number> Merge for Atomic<ArgMax<T>> {
    #[inline(always)]
    fn merge(&self, part: Self) {
        self.fetch_max(part.into_inner(), Relaxed);
    }

    #[inline(always)]
    fn merged(self, part: Self) -> Self {
        Self::new(self.into_inner().better(part.into_inner()))
    }
}

impl<M: Merge, const N: usize> Merge for [M; N]
where
    Self: Zeroable,
{
    #[inline(always)]
    fn merge(&self, part: Self) {
        let part = MaybeUninit::new(part);
        // SAFETY: the index is in the array, and each element is taken once.
        let take = |index| unsafe { part.as_ptr().cast::<M>().add(index).read() };
        let mut index = 0;
        while index < N {
            if let Some(pair) = self[index..].first_chunk().filter(|_| ptx::is_global(self)) {
                merge_two_abreast(pair, [take(index), take(index + 1)]);
                index += 2;
            } else {
                self[index].merge(take(index));
                index += 1;
            }
        }
    }

    #[inline(always)]
    fn merged(self, part: Self) -> Self {
        let parts = MaybeUninit::new([self, part]);
        // SAFETY: the indices are in the arrays, and each element is taken once.
        let take =
            |side: usize, index| unsafe { parts.as_ptr().cast::<M>().add(side * N + index).read() };
        core::array::from_fn(|index| take(0, index).merged(take(1, index)))
    }
}

/// Merges two neighbours in global memory, as one instruction of two lanes for each.
///
/// L2 takes an instruction's atomics on one sector as a single request, and its requests are what limits
/// scattered updates. So an even lane swaps its second part for the first part of the odd lane beside it.
#[inline(always)]
fn merge_two_abreast<M: Merge>([left, right]: &[M; 2], [first, second]: [M; 2]) {
    let (lanes, partner) = (Lanes::here::<M>(), ptx::lane_id() ^ 1);
    let is_even = partner % 2 == 1;
    let (kept, offered) = if is_even { (first, second) } else { (second, first) };
    let (own, offered_to) = if is_even { (left, right) } else { (right, left) };
    let (offered, offered_to) = (MaybeUninit::new(offered), ptr::from_ref(offered_to));
    let source = if lanes.includes(partner) { partner } else { ptx::lane_id() };
    // SAFETY: the lanes that are here all make these calls. Each offer goes to one lane, which may be its own,
    // and is borrowed from global memory until the last sync. The syncs order the partner's merge as this lane's.
    unsafe {
        lanes.sync();
        let taken = lanes.read_bytes(&offered, source).assume_init();
        let taken_to = lanes.read_bytes(&MaybeUninit::new(offered_to), source).assume_init();
        let (own, taken) = ((ptr::from_ref(own), kept), (taken_to, taken));
        let ((one, one_part), (other, other_part)) =
            if is_even { (own, taken) } else { (taken, own) };
        (*ptx::assume_global(one.cast_mut())).merge(one_part);
        (*ptx::assume_global(other.cast_mut())).merge(other_part);
        lanes.sync();
    }
}

/// Merges the parts of the lanes that have the same `home`. The lowest of them gets the whole, and the others
/// nothing. A lane with no home keeps its part.
///
/// # Safety
///
/// Each of `lanes` makes the same call, and no home is on a stack.
#[inline(always)]
pub(crate) unsafe fn merge_in_warp<M: Merge>(lanes: Lanes, home: Option<&M>, part: M) -> Option<M> {
    let mut part = MaybeUninit::new(part);
    // SAFETY: the caller's promise, and only the vote ends the loop. A part is handed over once, and then left alone.
    unsafe {
        let address = home.map_or(0, |home| ptr::from_ref(home).addr());
        let team = lanes.team_up(address as u64, home.is_some());
        // A tree: in each round, the holders of odd rank hand their parts to those below them.
        let (mut rank, mut above) = (team.rank(), team.members & ptx::lanemask_gt());
        while lanes.any(ptx::opaque(above != 0)) {
            let theirs = lanes.read_bytes(&part, above.trailing_zeros());
            let hands_over = rank % 2 == 1;
            let takes = !hands_over && above != 0;
            above &= !lanes.ballot(hands_over) & if hands_over { 0 } else { u32::MAX };
            rank /= 2;
            if ptx::opaque(takes) {
                part = MaybeUninit::new(part.assume_init().merged(theirs.assume_init()));
            }
        }
        team.previous().is_none().then(|| part.assume_init())
    }
}
