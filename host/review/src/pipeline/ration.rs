//! Runs jobs on all cores, but no more of them at once than memory allows.

use std::sync::{Condvar, Mutex, PoisonError};

use itertools::Itertools;
use rayon::prelude::*;

/// `work` on each job, in their order. The jobs under way never weigh more than `limit` together, unless one
/// does alone. The heaviest that fits goes next, so that no core is left with a long one at the end.
///
/// `work` must not wait for the thread pool.
pub(super) fn map<J: Sync, R: Send>(
    jobs: &[J],
    weigh: impl Fn(&J) -> u64,
    limit: u64,
    work: impl Fn(&J) -> R + Sync,
) -> Vec<R> {
    let waiting = jobs.iter().map(|job| weigh(job).min(limit)).zip(0..).sorted().collect();
    let queue =
        Queue { state: Mutex::new(State { waiting, room: limit }), changed: Condvar::new() };
    let worker =
        |_| std::iter::from_fn(|| queue.next().map(|turn| (turn.job, work(&jobs[turn.job]))));
    let done: Vec<_> =
        (0..rayon::current_num_threads()).into_par_iter().flat_map_iter(worker).collect();
    done.into_iter().sorted_by_key(|(job, _)| *job).map(|(_, result)| result).collect()
}

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Weights and indices, lightest first.
    waiting: Vec<(u64, usize)>,
    room: u64,
}

/// A job under way. Its room is given back when this is dropped, even by a panic.
struct Turn<'a> {
    queue: &'a Queue,
    job: usize,
    weight: u64,
}

impl Queue {
    fn next(&self) -> Option<Turn<'_>> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_full = |state: &mut State| {
            state.waiting.first().is_some_and(|&(weight, _)| weight > state.room)
        };
        let mut state =
            self.changed.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner);
        let fitting = state.waiting.partition_point(|&(weight, _)| weight <= state.room);
        let (weight, job) = state.waiting.remove(fitting.checked_sub(1)?);
        state.room -= weight;
        Some(Turn { queue: self, job, weight })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().unwrap_or_else(PoisonError::into_inner).room += self.weight;
        self.queue.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[test]
    fn every_job_is_done_in_order_and_within_the_limit() {
        let (jobs, load) = ((0..200).map(|job| job * 7 % 13).collect_vec(), AtomicU64::new(0));
        let work = |&weight: &u64| {
            let before = load.fetch_add(weight, SeqCst);
            assert!(before + weight <= 10 || before == 0 || weight == 0, "{before} + {weight}");
            std::thread::yield_now();
            load.fetch_sub(weight, SeqCst);
            weight
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        assert_eq!(pool.install(|| map(&jobs, |&weight| weight, 10, work)), jobs);
    }
}
