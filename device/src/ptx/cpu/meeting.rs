//! Where the threads of a warp wait for each other.

use core::any::Any;
use core::panic::Location;
use core::time::Duration;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::vec::Vec;

use super::{DEADLOCK, NAP, lockstep, thread::stop_if_failed};

/// How long lanes at `activemask` wait for the rest of their warp before going on without it.
const PATIENCE: Duration = Duration::from_micros(500);

/// What a thread brings to an instruction.
pub(super) type Offer = Arc<dyn Any + Send + Sync>;

/// Each thread that came, by its number, with what it brought.
pub(super) type Party = Arc<[(u32, Offer)]>;

/// One `activemask` in the machine code: its place in the source, and which instance of that it is.
pub(in crate::ptx) type Site = (&'static Location<'static>, &'static str);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reason {
    /// Waits for the lanes of a mask, unless they have exited.
    Instruction(&'static str, u32),
    /// Waits a moment for whoever comes.
    Gathering(Site),
}

enum Seat {
    Running,
    Waiting(Reason, Offer),
    Released(Party),
    Exited,
}

pub(super) struct Meeting {
    seats: Mutex<Vec<Seat>>,
    changed: Condvar,
}

impl Meeting {
    pub(super) fn new(threads: u32) -> Self {
        Self {
            seats: Mutex::new((0..threads).map(|_| Seat::Running).collect()),
            changed: Condvar::new(),
        }
    }

    /// Waits until every live thread of `mask` is at the same instruction with the same mask.
    pub(super) fn meet(
        &self,
        me: u32,
        instruction: &'static str,
        mask: u32,
        offer: Offer,
    ) -> Party {
        assert!(names(mask, me), "lane {me} is not in the mask of its own `{instruction}`");
        lockstep::give_way(|| self.wait(me, Reason::Instruction(instruction, mask), offer))
    }

    /// Waits a moment, and returns those who came to the same site meanwhile.
    pub(super) fn gather(&self, me: u32, site: Site) -> Party {
        lockstep::give_way(|| self.wait(me, Reason::Gathering(site), Arc::new(())))
    }

    pub(super) fn leave(&self, me: u32) {
        self.seats()[me as usize] = Seat::Exited;
        self.changed.notify_all();
    }

    fn seats(&self) -> MutexGuard<'_, Vec<Seat>> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait(&self, me: u32, reason: Reason, offer: Offer) -> Party {
        let since = Instant::now();
        let mut seats = self.seats();
        seats[me as usize] = Seat::Waiting(reason, offer);
        loop {
            stop_if_failed();
            if let Seat::Released(party) = &seats[me as usize] {
                let party = Arc::clone(party);
                seats[me as usize] = Seat::Running;
                return party;
            }
            let is_still =
                seats.iter().all(|seat| matches!(seat, Seat::Waiting(..) | Seat::Exited));
            let (is_ready, nap) = match reason {
                Reason::Gathering(_) => (is_still || since.elapsed() > PATIENCE, PATIENCE),
                Reason::Instruction(_, mask) => (all_came(&seats, reason, mask), NAP),
            };
            if is_ready {
                release(&mut seats, reason);
                self.changed.notify_all();
                continue;
            }
            assert!(since.elapsed() < DEADLOCK, "thread {me} waits in vain at {reason:x?}");
            seats = self.changed.wait_timeout(seats, nap).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

fn names(mask: u32, thread: u32) -> bool {
    mask >> thread & 1 == 1
}

fn all_came(seats: &[Seat], reason: Reason, mask: u32) -> bool {
    (0..).zip(seats).filter(|&(thread, _)| names(mask, thread)).all(|(_, seat)| match seat {
        Seat::Waiting(theirs, _) => *theirs == reason,
        Seat::Exited => true,
        Seat::Running | Seat::Released(_) => false,
    })
}

fn release(seats: &mut [Seat], reason: Reason) {
    let party: Party = (0..)
        .zip(&*seats)
        .filter_map(|(thread, seat)| match seat {
            Seat::Waiting(theirs, offer) if *theirs == reason => Some((thread, Arc::clone(offer))),
            _ => None,
        })
        .collect();
    for (thread, _) in &*party {
        seats[*thread as usize] = Seat::Released(Arc::clone(&party));
    }
}
