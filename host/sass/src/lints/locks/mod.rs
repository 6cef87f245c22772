//! Finds the words that are locks, and the code in which each is held.
//!
//! A word is a lock if a thread that gets through a wait on it holds something, or if it is the target of a
//! try-lock. [`track`] then follows a thread from each acquire to its release.

mod ordered_pair;
mod track;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use self::ordered_pair::PairNesting;
use crate::facts::flow::BlockId;
use crate::facts::lanes::Lanes;
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Op, Scope, Sources, Space, Value};
use crate::facts::waits::{Turn, Wait, WaitIndex};
use crate::facts::words::{Word, sample};
use crate::lints::fences::Fences;

#[derive(Debug)]
pub(crate) struct Lock<'a> {
    pub word: Word,
    /// The loops that wait for it, in order. A try-lock has none.
    pub waits: Vec<&'a Wait>,
    pub index: WaitIndex<'a>,
    /// For each wait, the latest poll or claim of it and of all the waits before it. This is in ascending
    /// order, so that [`Self::wait_for`] can bisect it.
    wait_ends: Vec<EventId>,
    /// Whether any wait is for a turn, as in a ticket lock.
    has_turns: bool,
    /// Every access to the word, in order.
    pub accesses: Vec<EventId>,
    pub usage: Usage,
}

/// What the holders of a lock do. Most events are mapped to the acquire that began their critical section.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub acquires: BTreeSet<EventId>,
    /// Each release, with its acquire and the fences that every path between the two has.
    pub releases: BTreeMap<EventId, (EventId, Fences)>,
    /// Whether a holder writes "free" to an address that may be the lock's.
    pub may_release_elsewhere: bool,
    /// Every other event that runs while the lock is held.
    pub held: BTreeMap<EventId, EventId>,
    /// Where a holder starts to wait for the lock again.
    pub relocks: BTreeMap<EventId, EventId>,
    /// Where a thread waits for the lock or for an [`ordered_pair`] of its array, while it holds the other.
    pub pair_waits: BTreeMap<EventId, EventId>,
    /// The ordinary loads of guarded data. Each has its acquire, and the scope that the fences since then have
    /// on the weakest path.
    pub loads: BTreeMap<EventId, (EventId, Scope)>,
    /// Accesses to the guarded data by other warps, where one thread takes the lock for its whole block.
    pub group_accesses: BTreeSet<EventId>,
    pub first_store: Option<EventId>,
    /// Writes to the word by threads that do not hold the lock.
    writes_by_others: BTreeSet<EventId>,
}

struct LockFinder<'a> {
    program: &'a Program<'a>,
    lanes: &'a Lanes<'a>,
    /// The keys of all the locks' words.
    words: FxHashSet<(Space, u32)>,
    /// The targets of all the kernel's writes.
    stores: Vec<Word>,
}

pub(crate) fn find<'a>(
    program: &Program<'_>,
    lanes: &Lanes<'_>,
    waits: &'a [Wait],
) -> Vec<Lock<'a>> {
    let mut locks: Vec<Lock<'a>> = Vec::new();
    let mut words = FxHashSet::default();
    // A lock's readers may poll only a part of the word that its writers do.
    let taken = waits.iter().filter(|wait| wait.takes());
    let whole = |wait: &Wait| {
        let word = wait.poll.word;
        let mut wider = taken.clone().filter(|it| it.turn.is_some()).map(|it| it.poll.word);
        let holds = |it: &Word| {
            it.size > word.size && it.is_touched_by(program, program.access(wait.poll.event))
        };
        wait.turn.and_then(|_| wider.find(holds)).unwrap_or(word)
    };
    let polled: Vec<_> = waits.iter().map(|wait| (wait, whole(wait))).collect();
    let contended = polled.iter().filter(|(wait, _)| wait.takes()).map(|&(_, word)| word);
    let tried = program
        .accesses()
        .filter(|(_, access)| is_try_lock(program, access))
        .map(|(_, access)| Word::of(program, access));
    for word in contended.chain(tried).filter(|word| words.insert(word.key())) {
        let accesses: Vec<_> = program
            .accesses()
            .filter(|(_, access)| word.is_touched_by(program, access))
            .map(|(id, _)| id)
            .collect();
        let waits =
            polled.iter().filter(|(wait, it)| it.key() == word.key() && wait.free.is_some());
        let waits: Vec<_> = waits.map(|&(wait, _)| wait).collect();
        if program.spend(program.values.events.len() / 8)
            && (accesses.len() > 1 || !waits.is_empty())
        {
            locks.push(Lock::new(word, waits, accesses));
        }
    }
    let stores = program
        .accesses()
        .filter(|(_, access)| access.writes())
        .map(|(_, access)| Word::of(program, access));
    let finder = LockFinder { program, lanes, words, stores: stores.collect() };
    for lock in &mut locks {
        lock.usage = track::track(&finder, lock);
        for PairNesting { acquire, wait, is_relock } in ordered_pair::nestings(program, lock) {
            let usage = &mut lock.usage;
            if is_relock { &mut usage.relocks } else { &mut usage.pair_waits }
                .insert(wait, acquire);
        }
    }
    locks.retain(|lock| {
        !lock.usage.acquires.is_empty()
            && (!lock.usage.releases.is_empty()
                || !lock.waits.is_empty() && !is_for_peer(program, lock))
    });
    locks
}

/// Whether a word may be another GPU's to give back: it is taken at system scope, and picked from a table of pointers.
fn is_for_peer(program: &Program<'_>, lock: &Lock<'_>) -> bool {
    let is_from_table = |&part: &Value| {
        matches!(program.graph()[part].op, Op::Read { .. } | Op::IndexedParameter { .. })
    };
    lock.waits.iter().all(|wait| program.is_for_system(wait.entry()))
        && program
            .slice([lock.word.address], |value| program.graph()[value].op == Op::Add)
            .iter()
            .any(is_from_table)
}

/// Whether an atomic is an attempt to lock: it is a CAS that expects a constant, or it sets constant bits, and
/// the kernel tests its result.
pub(crate) fn is_try_lock(program: &Program<'_>, access: &Access) -> bool {
    let is_constant = |value| program.graph().as_const(value).is_some();
    let starts_constant = match access.action {
        Action::CompareAndSwap { expected, .. } => expected.into_iter().all(is_constant),
        Action::Exchange | Action::Or => {
            access.data.into_iter().all(is_constant) && sample(program, access.data) != 0
        }
        _ => false,
    };
    starts_constant && access.writes() && program.summaries.is_tested(access.results[0])
}

impl LockFinder<'_> {
    /// Whether the kernel may write what an access reads. Other data needs no fence.
    fn is_written(&self, access: &Access) -> bool {
        self.program.spend(self.stores.len() / 8)
            && self.stores.iter().any(|store| store.shares_array_with(self.program, access))
    }
}

impl<'a> Lock<'a> {
    fn new(word: Word, waits: Vec<&'a Wait>, accesses: Vec<EventId>) -> Self {
        let wait_ends = waits.iter().scan(EventId::default(), |latest, wait| {
            *latest = wait.entry().max(wait.poll.event).max(*latest);
            Some(*latest)
        });
        Self {
            word,
            index: WaitIndex::of(waits.iter().copied()),
            wait_ends: wait_ends.collect(),
            has_turns: waits.iter().any(|wait| wait.turn.is_some()),
            waits,
            accesses,
            usage: Usage::default(),
        }
    }

    /// Whether a wait draws its ticket at `event`.
    pub(crate) fn is_ticket(&self, event: EventId) -> bool {
        self.index.at(event).any(|wait| wait.turn == Some(Turn::Ticket(event)))
    }

    /// The atomics by which its waits draw their tickets.
    pub(crate) fn tickets(&self) -> impl Iterator<Item = EventId> {
        self.waits.iter().filter_map(|wait| match wait.turn? {
            Turn::Ticket(ticket) => Some(ticket),
            Turn::Index => None,
        })
    }

    /// Whether threads that do not hold it free it too. It is then a signal between threads, and not a mutex.
    pub(crate) fn is_signal(&self, program: &Program<'_>) -> bool {
        let Usage { acquires, releases, writes_by_others, .. } = &self.usage;
        writes_by_others.iter().any(|write| {
            let is_set_up = || acquires.iter().all(|&acquire| program.precedes(*write, acquire));
            let block = program.block_of(*write);
            let is_attempt = self.is_ticket(*write)
                || self.index.near(block).any(|wait| wait.losers().contains(&block));
            !releases.contains_key(write) && !is_attempt && !is_set_up()
        })
    }

    /// Whether a holder always blocks a thread that comes to `event`. With a semaphore or a read lock, that
    /// depends on the count.
    pub(crate) fn is_exclusive_at(&self, event: EventId) -> bool {
        self.wait_for(event).is_none_or(|wait| wait.is_exclusive)
    }

    /// The wait that an access belongs to. A first attempt that the compiler has peeled off belongs to the wait
    /// after it.
    pub(crate) fn wait_for(&self, event: EventId) -> Option<&'a Wait> {
        let next = self.waits.get(self.wait_ends.partition_point(|&end| end < event));
        next.or(self.waits.last()).copied()
    }

    /// The word's value when the lock is free, and when it is taken.
    fn contents(&self, program: &Program<'_>, wait: Option<&Wait>, facts: &Facts) -> (u64, u64) {
        if let Some((wait, free)) = wait.and_then(|wait| Some((wait, wait.free?))) {
            return (free.contents(program, facts, self.word.size), wait.busy);
        }
        let attempt = self
            .accesses
            .iter()
            .map(|&id| program.access(id))
            .find(|access| is_try_lock(program, access));
        attempt.map_or((0, 1), |access| {
            (
                access.expected().map_or(0, |free| sample(program, free)),
                sample(program, access.data),
            )
        })
    }

    /// Whether a thread in `block` may still reach an access to the lock.
    fn is_ahead_of(&self, program: &Program<'_>, block: BlockId) -> bool {
        let earliest = program.flow.earliest_from(block);
        self.accesses.last().is_some_and(|&last| earliest <= program.block_of(last))
            || self.index.near(block).any(|wait| wait.exits.iter().any(|exit| exit.1 == block))
    }

    /// Whether both the lock and an access are addressed through pointers whose targets are unknown, so that
    /// they may alias.
    fn is_behind_pointer(&self, program: &Program<'_>, access: &Access) -> bool {
        let unknown = Sources::MEMORY.and(Sources::PHI).and(Sources::OPAQUE);
        [self.word.address, access.address]
            .iter()
            .all(|&address| program.summaries.sources(address).has(unknown))
    }
}
