//! Holding several mutexes at once. Every thread takes them in one order, so no cycle of waits can form.

use core::cell::Cell;
use core::{array, error, fmt, ptr};

use super::Mutex;
use crate::lanes::Lanes;
use crate::ptx::{self, Scope};
use crate::sync::checked::Watch;
use crate::sync::exclusive::Queue;
use crate::sync::tickets::Tickets;
use crate::sync::wait::{self, Pace};

/// The error of [`Mutex::with_both`] and [`Mutex::with_all`]: one mutex was given twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SameMutex;

impl fmt::Display for SameMutex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mutex was given twice")
    }
}

impl error::Error for SameMutex {}

impl<T, S: Scope> Mutex<T, S> {
    /// Runs `section` with this mutex and `other` held.
    ///
    /// Their addresses decide which it takes first, so threads may name the two in any order. It is fair,
    /// and safe on every target. From `sm_70` on, lanes that arrive together for one pair take it once.
    ///
    /// ```
    /// use warplock_device::sync::{Mutex, SameMutex};
    ///
    /// let (savings, cash) = (Mutex::new(100), Mutex::new(0));
    /// let withdraw = |from: &mut i32, to: &mut i32| (*from, *to) = (*from - 30, *to + 30);
    /// assert_eq!(savings.with_both(&cash, withdraw), Ok(()));
    /// assert_eq!(cash.with_both(&cash, withdraw), Err(SameMutex));
    /// assert_eq!((savings.into_inner(), cash.into_inner()), (70, 30));
    /// ```
    ///
    /// # Errors
    ///
    /// [`SameMutex`], and `section` has not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_both<U, R, F: FnOnce(&mut T, &mut U) -> R>(
        &self,
        other: &Mutex<U, S>,
        section: F,
    ) -> Result<R, SameMutex> {
        // SAFETY: both are held, and are distinct.
        let section = || unsafe { section(&mut *self.value.get(), &mut *other.value.get()) };
        ptx::settled(with_queues([&self.tickets, &other.tickets], section))
    }

    /// Runs `section` with all of `mutexes` held, and gives it their values in the same order.
    ///
    /// As with [`with_both`](Self::with_both), threads may name them in any order. It is fair, and safe on every target.
    ///
    /// ```
    /// use warplock_device::sync::Mutex;
    ///
    /// let cells = [1, 2, 3].map(Mutex::new);
    /// let [a, b, c] = &cells;
    /// Mutex::with_all([c, a, b], |[c, a, b]| *c += *a + *b)?;
    /// assert_eq!(cells.map(Mutex::into_inner), [1, 2, 6]);
    /// # Ok::<(), warplock_device::sync::SameMutex>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`SameMutex`], and `section` has not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_all<const N: usize, R>(
        mutexes: [&Self; N],
        section: impl FnOnce([&mut T; N]) -> R,
    ) -> Result<R, SameMutex> {
        // SAFETY: all are held, and are distinct.
        let section = || section(unsafe { Self::values(mutexes) });
        ptx::settled(with_queues(
            array::from_fn::<_, N, _>(|index| &mutexes[index].tickets),
            section,
        ))
    }

    /// As [`with_all`](Self::with_all), if no thread holds any of them or waits for one. Otherwise it gives `None`.
    ///
    /// Of the threads that try at once for overlapping sets of free mutexes, at least one wins. So a loop that retries
    /// cannot livelock, though one thread may lose again and again.
    ///
    /// # Errors
    ///
    /// [`SameMutex`], and `section` has not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn try_with_all<const N: usize, R>(
        mutexes: [&Self; N],
        section: impl FnOnce([&mut T; N]) -> R,
    ) -> Result<Option<R>, SameMutex> {
        let queues = in_order(array::from_fn::<_, N, _>(|index| &mutexes[index].tickets))?;
        let mut claims = [Claim { queue: queues[0], ticket: 0, watch: Watch::new(queues[0]) }; N];
        let mut held = 0;
        for (index, (claim, queue)) in claims.iter_mut().zip(queues).enumerate() {
            if held == index
                && let Some(ticket) = queue.try_lock()
            {
                *claim = Claim { queue, ticket, watch: Watch::new(queue) };
                held += 1;
            }
        }
        // SAFETY: all are held, and are distinct.
        let result =
            (held == N).then(|| holding(&claims, || section(unsafe { Self::values(mutexes) })));
        // SAFETY: this thread has entered with these tickets.
        unsafe { Tickets::leave_all(claims.map(|claim| (claim.queue, claim.ticket)), held) };
        Ok(ptx::settled(result))
    }

    /// # Safety
    ///
    /// The mutexes are distinct, and this thread holds them for as long as it uses the values.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the locks make them exclusive")]
    unsafe fn values<const N: usize>(mutexes: [&Self; N]) -> [&mut T; N] {
        // SAFETY: the caller's promise.
        array::from_fn(|index| unsafe { &mut *mutexes[index].value.get() })
    }
}

/// A thread's place at one of its locks.
#[derive(Clone, Copy)]
struct Claim<'a, S: Scope> {
    queue: &'a Tickets<S>,
    ticket: u64,
    watch: Watch,
}

/// Sorts by the address with its bits reversed, with a fixed network of comparisons that keeps the array in registers.
///
/// By the address itself, threads that each want a few neighbours in an array would all hold their lowest and wait for
/// the next, in one chain as long as the array. In this order neighbours go up and down, which keeps the chains short.
#[inline(always)]
fn in_order<Q, const N: usize>(mut queues: [&Q; N]) -> Result<[&Q; N], SameMutex> {
    const { assert!(matches!(N, 1..=8), "from 1 to 8 mutexes can be held at once") };
    let place = |queue: &Q| ptr::from_ref(queue).addr().reverse_bits();
    let mut has_twins = false;
    for first in 0..N {
        for second in first + 1..N {
            let (low, high) = (queues[first], queues[second]);
            has_twins |= ptr::eq(low, high);
            (queues[first], queues[second]) =
                if place(low) > place(high) { (high, low) } else { (low, high) };
        }
    }
    if has_twins { Err(SameMutex) } else { Ok(queues) }
}

#[inline(always)]
fn holding<S: Scope, R>(claims: &[Claim<'_, S>], section: impl FnOnce() -> R) -> R {
    claims.iter().for_each(|claim| claim.watch.acquired());
    let result = section();
    claims.iter().for_each(|claim| claim.watch.released());
    result
}

/// Runs `section` at the front of all the queues, unless two are the same.
#[inline(always)]
#[cfg_attr(feature = "checked", track_caller)]
fn with_queues<S: Scope, const N: usize, R, F: FnOnce() -> R>(
    queues: [&Tickets<S>; N],
    section: F,
) -> Result<R, SameMutex> {
    let queues = in_order(queues)?;
    let arrivals = Lanes::arriving::<F>(queues.iter().any(|&queue| ptx::is_local(queue)));
    let mut claims = [Claim { queue: queues[0], ticket: 0, watch: Watch::lock(queues[0]) }; N];
    // SAFETY: every arrival is here.
    let mut team = unsafe { arrivals.wanting(queues[0]) };
    for index in 1..N {
        claims[index] =
            Claim { queue: queues[index], ticket: 0, watch: Watch::lock(queues[index]) };
        // SAFETY: likewise.
        team = team.and(unsafe { arrivals.wanting(queues[index]) });
    }

    // The claim that is waited for comes first. Those that are still to make follow it, and then those that are held.
    let (claims, to_make) = (Cell::new(claims), Cell::new(N - 1));
    let join_first = || {
        let mut all = claims.get();
        let queue = all[0].queue;
        // SAFETY: the members see the same places, so they join each queue together.
        let (ticket, places) = queue.line_up(|| unsafe { team.join_apart(queue) });
        all[0].ticket = ticket;
        claims.set(all);
        places
    };
    // One loop waits for all: on a legacy target, a wait within a wait would leave other lanes' tickets unattended.
    let advance = |mut places| {
        for _ in 1..N {
            if places == 0 && to_make.get() != 0 {
                let all = claims.get();
                all[0].queue.enter();
                if team.is_leader() {
                    all[0].watch.acquired();
                }
                claims.set(array::from_fn(|index| all[(index + 1) % N]));
                to_make.set(to_make.get() - 1);
                places = join_first();
            }
        }
        claims.get()[0].watch.waiting(places)
    };
    let poll = || {
        let Claim { queue, ticket, .. } = claims.get()[0];
        advance(queue.places(ticket))
    };
    Ok(wait::in_turn(advance(join_first()), Pace::of(queues[0]), poll, || {
        let all = claims.get();
        all[0].queue.enter();
        if team.is_leader() {
            all[1..].iter().for_each(|claim| claim.watch.released());
        }
        // SAFETY: the places are zero only when the last ticket is drawn and all are at the front, so the turn of every
        // member has come.
        let result = unsafe { team.take_turns(|| holding(&all, section)) };
        if team.is_leader() {
            // SAFETY: all the tickets are at the front, and every lane has had its turn.
            unsafe { Tickets::leave_all(all.map(|claim| (claim.queue, claim.ticket)), N) };
        }
        result
    }))
}
