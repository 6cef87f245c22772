//! A bounded queue for many producers and many consumers.

mod batch;
mod bounded;
mod slot;
mod target;
mod work;

use core::{fmt, mem};

use bytemuck::Zeroable;

use self::batch::Line;
use self::bounded::Bounded;
use self::slot::{End, Slot, Turn};
use self::target::{CanBlock, Target};
pub use self::work::WorkQueue;
use super::Full;
use super::counter::Counter;
use super::region::{Region, collection};
use crate::ptx;
use crate::sync::wait::{self, Pace};

/// A first-in, first-out ring that any thread may push to and pop from.
///
/// Values come out in the order in which their pushes took their places, so each producer's stay in order.
/// What a thread did before a push happens before the pop that takes the value.
///
/// ```
/// use warplock_device::{collections::Queue, ptx};
///
/// let queue = Queue::with_capacity(2);
/// ptx::cpu::launch(1, 2, || {
///     for number in 0..100 {
///         match ptx::lane_id() {
///             0 => queue.push(number),
///             _ => assert_eq!(queue.pop(), number),
///         }
///     }
/// });
/// assert_eq!(queue.try_pop(), None);
/// ```
///
/// # Where blocking is safe
///
/// [`try_push`](Self::try_push) and [`try_pop`](Self::try_pop) are safe anywhere. They wait only for threads
/// that are in the middle of a call, and so are running.
/// [`push`](Self::push) and [`pop`](Self::pop) wait for a thread at the other end, which may be a lane of
/// the same warp. They need `sm_70`, and end only if that thread gets there:
///
/// - It is running. Blocks that do not fit on the GPU start only when others end, so give each block both
///   producers and consumers in balance, or launch no more blocks than fit, as a cooperative launch ensures.
/// - It does not wait for this thread, at a barrier, a shuffle or a lock that this one holds.
/// - The counts agree: a pop that no push answers waits for ever. End consumers by a count, or with a last
///   value for each. A [`WorkQueue`] ends its workers by itself.
#[repr(C)]
pub struct Queue<T> {
    ring: Region<Ends, Slot<T>>,
}

/// What each [`End`] has.
#[repr(C)]
struct Ends {
    /// Its next position.
    next: [Counter; 2],
    tries: [Line; 2],
}

// SAFETY: both begin at zero, and no thread has come.
unsafe impl Zeroable for Ends {}

collection!(<T> Queue<T> { regions: ring; });

impl<T> Queue<T> {
    /// An empty queue with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { ring: Region::zeroed(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.ring.len()
    }

    /// Adds `value` at the back, if there is room.
    ///
    /// # Errors
    ///
    /// [`Full`] if every slot has a value that no pop has claimed.
    #[inline(always)]
    pub fn try_push(&self, value: T) -> Result<(), Full<T>> {
        ptx::settled(self.try_turn(End::Back, |turn| {
            let Some(turn) = turn else { return Err(Full(value)) };
            // SAFETY: the turn is claimed, and has come.
            unsafe { turn.put(value) };
            Ok(())
        }))
    }

    /// Takes the value at the front, unless the queue is empty.
    #[inline(always)]
    pub fn try_pop(&self) -> Option<T> {
        // SAFETY: the turn is claimed, and has come.
        ptx::settled(self.try_turn(End::Front, |turn| turn.map(|turn| unsafe { turn.take() })))
    }

    /// Adds `value` at the back, and waits for room. See [where that is safe](Self#where-blocking-is-safe).
    ///
    /// # Panics
    ///
    /// If the capacity is zero.
    #[inline(always)]
    pub fn push(&self, value: T)
    where
        for<'a> Target: CanBlock,
    {
        // SAFETY: the turn is claimed, and has come.
        unsafe { self.claim(End::Back).wait().put(value) }
    }

    /// Waits for a value at the front, and takes it. See [where that is safe](Self#where-blocking-is-safe).
    ///
    /// # Panics
    ///
    /// If the capacity is zero.
    #[inline(always)]
    pub fn pop(&self) -> T
    where
        for<'a> Target: CanBlock,
    {
        // SAFETY: the turn is claimed, and has come.
        unsafe { self.claim(End::Front).wait().take() }
    }

    /// Claims the next turn, however far off.
    #[inline(always)]
    fn claim(&self, end: End) -> Turn<'_, T> {
        assert!(self.capacity() > 0, "a queue with no capacity would wait for ever");
        self.turn(end, self.ring.header().next[end as usize].draw())
    }

    /// Claims the next turn if the one before it at its slot has been claimed, and gives it to `use_turn` when it has come.
    #[inline(always)]
    fn try_turn<R>(&self, end: End, use_turn: impl FnOnce(Option<Turn<'_, T>>) -> R) -> R {
        let Ends { next, tries } = self.ring.header();
        let (own, other) = (&next[end as usize].0, &next[1 - end as usize].0);
        let lead = if matches!(end, End::Back) { self.capacity() } else { 0 };
        let line = &tries[end as usize];
        let position = line.position::<R>(&Bounded { own, other, lead });
        let turn = position.map(|position| self.turn(end, position));
        if !ptx::is_legacy() {
            return use_turn(turn.map(Turn::wait));
        }
        // A lane whose turn has come must use it inside the loop, since another warp may be waiting for that.
        let poll = || turn.as_ref().is_some_and(|turn| !turn.has_come()).into();
        wait::in_turn(1, Pace::of(line), poll, || use_turn(turn))
    }

    #[inline(always)]
    fn turn(&self, end: End, position: u64) -> Turn<'_, T> {
        let capacity = u64::from(self.capacity());
        // SAFETY: a remainder is below the capacity.
        let slot = unsafe { self.ring.item((position % capacity) as u32) };
        Turn::new(slot, position / capacity, end)
    }

    /// As [`try_pop`](Self::try_pop), when no other thread can be using the queue.
    fn pop_mut(&mut self) -> Option<T> {
        let [back, front] =
            self.ring.header_mut().next.each_mut().map(|counter| counter.0.get_mut());
        let position = Some(*front).filter(|front| front < back)?;
        *front += 1;
        let turn = self.turn(End::Front, position);
        // SAFETY: the turn is claimed, and has come.
        turn.has_come().then(|| unsafe { turn.take() })
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        while mem::needs_drop::<T>() && self.pop_mut().is_some() {}
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// The values of a queue that no other thread can be using, from front to back.
#[derive(Debug)]
pub struct IntoIter<T>(Queue<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop_mut()
    }
}

impl<T> IntoIterator for Queue<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
