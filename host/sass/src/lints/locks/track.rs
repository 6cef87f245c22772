//! Follows one thread along all its paths, and tracks whether it holds one lock.

use super::{Lock, Usage};
use crate::facts::flow::BlockId;
use crate::facts::paths::{self, Facts, KnownBits, Observer, Path};
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, EventKind, Pair, Scope, Space, Value};
use crate::facts::waits::Wait;
use crate::facts::words::{Overlap, Word, sample};
use crate::lints::fences::{Fences, Others};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum LockState {
    /// The thread does not hold the lock. Whether its last read found the lock free is part of the state, so
    /// that those two paths are not merged.
    Idle(Option<bool>),
    Held(Hold),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Hold {
    since: EventId,
    contents: Option<u64>,
    /// Whether the read before the acquire found the lock free. The branch after the acquire may depend on
    /// that.
    last_read: Option<bool>,
    fences: Fences,
}

struct Tracker<'a> {
    finder: &'a super::LockFinder<'a>,
    program: &'a Program<'a>,
    lock: &'a Lock<'a>,
    usage: Usage,
}

pub(super) fn track<'a>(finder: &'a super::LockFinder<'a>, lock: &'a Lock<'a>) -> Usage {
    let program = finder.program;
    let mut tracker = Tracker { finder, program, lock, usage: Usage::default() };
    let start = program.block_before(&lock.accesses);
    paths::explore(
        program,
        start,
        Path { state: LockState::Idle(None), facts: Facts::at(program, start) },
        &mut tracker,
    );
    tracker.usage
}

impl Observer for Tracker<'_> {
    type State = LockState;

    fn event(&mut self, id: EventId, mut path: Path<LockState>, next: &mut Vec<Path<LockState>>) {
        match (path.state, self.lock.word.access_at(self.program, id)) {
            (LockState::Idle(_), Some(access)) => self.approach(id, access, path, next),
            (LockState::Idle(_), None) => next.push(path),
            (LockState::Held(hold), own) => {
                let state = match own {
                    Some(access) => self.touch(id, access, hold, &mut path.facts),
                    None => self.hold(id, hold),
                };
                next.extend(state.map(|state| Path { state, ..path }));
            }
        }
    }

    fn edge(&mut self, from: BlockId, to: BlockId, path: &mut Path<LockState>) -> bool {
        match path.state {
            LockState::Idle(_) => {
                if let Some(wait) = self
                    .lock
                    .index
                    .near(to)
                    .find(|wait| wait.turn.is_some() && wait.exits.contains(&(from, to)))
                {
                    path.state = self.acquire(wait.poll.event, None, path.state);
                    // The fence of a load-acquire is inside the loop, between the poll and the exit, so it
                    // counts too.
                    let round =
                        wait.cycle.blocks.iter().flat_map(|&block| self.program.events_in(block));
                    let rest = round.filter(|&(id, _)| id > wait.poll.event);
                    if let LockState::Held(hold) = &mut path.state {
                        rest.for_each(|(id, _)| {
                            hold.fences.pass(self.program, self.finder.lanes, id);
                        });
                    }
                }
                self.lock.is_ahead_of(self.program, to)
            }
            LockState::Held(hold) => {
                if to <= from && self.lock.word.moves_in(self.program, to) {
                    path.state = LockState::Idle(None);
                }
                let lanes = self.finder.lanes;
                !lanes.threads(to).is_disjoint(lanes.threads(self.program.block_of(hold.since)))
            }
        }
    }
}

impl Tracker<'_> {
    /// An access to the lock by a thread that does not hold it. The path forks into one that finds the lock
    /// free, and one that finds it taken.
    fn approach(
        &mut self,
        id: EventId,
        access: &Access,
        path: Path<LockState>,
        next: &mut Vec<Path<LockState>>,
    ) {
        let (program, word) = (self.program, self.lock.word);
        let wait = self.lock.wait_for(id);
        let has_turns = wait.is_some_and(|wait| wait.turn.is_some());
        let was_read =
            |pair: &Pair| pair.iter().all(|&it| it == Value::ZERO || program.reader(it).is_some());
        if let Some(expected) =
            access.expected().filter(|it| has_turns && was_read(it) && program.is_tested(access))
        {
            return self.try_for_ticket(id, expected, &path, next);
        }
        if !program.is_tested(access) || has_turns {
            self.usage.writes_by_others.extend(access.writes().then_some(id));
            return next.push(path);
        }
        let expected = access.expected().and_then(|expected| path.facts.number(program, expected));
        let blocks_others =
            |contents: u64| wait.is_none_or(|wait| wait.is_blocked_by(program, contents));
        let (usual, busy) = self.lock.contents(program, wait, &path.facts);
        let free = expected
            .filter(|&expected| wait.is_some() && !blocks_others(expected))
            .unwrap_or(usual);
        for (contents, is_free) in [(free, true), (busy, false)] {
            let mut facts = path.facts.clone();
            let after = word.execute(program, access, Some(contents), &mut facts);
            let wins = is_free && after != Some(contents) && after.is_some_and(blocks_others);
            if !is_free && after != Some(contents) && !after.is_some_and(blocks_others) {
                self.usage.writes_by_others.insert(id);
            }
            next.push(Path {
                state: if wins {
                    self.acquire(id, after, path.state)
                } else {
                    LockState::Idle(Some(is_free))
                },
                facts,
            });
        }
    }

    /// The try-lock of a ticket lock: a CAS that draws a ticket only if the queue is still empty.
    fn try_for_ticket(
        &mut self,
        id: EventId,
        empty: Pair,
        path: &Path<LockState>,
        next: &mut Vec<Path<LockState>>,
    ) {
        let (program, access) = (self.program, self.program.access(id));
        let number = sample(program, empty);
        for (contents, wins) in [(number, true), (!number, false)] {
            let mut facts = path.facts.clone();
            for half in empty {
                facts.pin(program, half, KnownBits::trial(program.summaries.sample(half)));
            }
            Word::of(program, access).execute(program, access, Some(contents), &mut facts);
            let state = if wins {
                self.acquire(id, None, path.state)
            } else {
                LockState::Idle(Some(false))
            };
            next.push(Path { state, facts });
        }
    }

    fn acquire(&mut self, since: EventId, contents: Option<u64>, before: LockState) -> LockState {
        let last_read = if let LockState::Idle(last_read) = before { last_read } else { None };
        self.usage.acquires.insert(since);
        LockState::Held(Hold { since, contents, last_read, fences: Fences::START })
    }

    /// An access to the lock by its holder. `None` if the thread then waits for itself.
    fn touch(
        &mut self,
        id: EventId,
        access: &Access,
        hold: Hold,
        facts: &mut Facts,
    ) -> Option<LockState> {
        let program = self.program;
        let is_stuck = |wait: &Wait| {
            wait.poll.event == id
                && hold.contents.is_some_and(|contents| wait.is_blocked_by(program, contents))
        };
        if self.lock.index.at(id).any(is_stuck) {
            self.usage.relocks.entry(id).or_insert(hold.since);
            return None;
        }
        if self.lock.is_ticket(id) {
            return self.hold(id, hold);
        }
        let after = self.lock.word.execute(program, access, hold.contents, facts);
        let is_retry =
            self.lock.index.at(id).any(|wait| wait.claim.is_some() && wait.entry() == id);
        if !access.writes() || after.is_some() && after == hold.contents || is_retry {
            return Some(LockState::Held(hold));
        }
        if self.lock.waits.is_empty() && after != Some(self.lock.contents(program, None, facts).0) {
            // A word that moves on to a third state is not a lock.
            return Some(LockState::Idle(None));
        }
        self.usage.releases.entry(id).or_insert((hold.since, hold.fences)).1.meet(hold.fences);
        Some(LockState::Idle(None))
    }

    /// Anything else that the holder does.
    fn hold(&mut self, id: EventId, mut hold: Hold) -> Option<LockState> {
        if self.lock.is_ticket(id) {
            self.usage.relocks.entry(id).or_insert(hold.since);
            return None;
        }
        let kind = &self.program.event(id).kind;
        hold.fences.pass(self.program, self.finder.lanes, id);
        match kind {
            EventKind::Access(access) if self.may_release(access) => {
                self.usage.may_release_elsewhere = true;
                return Some(LockState::Idle(None));
            }
            EventKind::Access(access) if self.is_guarded(access) => {
                let is_store = access.action == Action::Store;
                let is_written = || is_store || self.finder.is_written(access);
                if hold.fences.others != Others::Apart && self.is_of_group(id, hold) && is_written()
                {
                    hold.fences.others = Others::AtWork;
                    self.usage.group_accesses.insert(id);
                }
                if is_store {
                    hold.fences.published = Scope::Thread;
                    self.usage.first_store.get_or_insert(id);
                } else if access.scope == Scope::Thread && is_written() {
                    let own = (hold.since, hold.fences.acquired);
                    let least = self.usage.loads.entry(id).or_insert(own);
                    least.1 = least.1.min(own.1);
                }
            }
            _ => {}
        }
        self.usage.held.entry(id).or_insert(hold.since);
        Some(LockState::Held(hold))
    }

    /// Whether an access is to data that the lock may guard. Shared memory needs only a barrier, so a lock in
    /// global memory is not taken to guard it.
    fn is_guarded(&self, access: &Access) -> bool {
        !access.is_atomic()
            && !access.is_constant
            && (access.space == Space::Global || self.lock.word.space == Space::Shared)
    }

    /// Whether an access is also made by warps that did not take the lock, and is to memory that other thread
    /// blocks may use.
    fn is_of_group(&self, id: EventId, hold: Hold) -> bool {
        let (program, lanes) = (self.program, self.finder.lanes);
        let has_warps = |event| lanes.crowd(program.block_of(event)).warps;
        has_warps(id)
            && !has_warps(hold.since)
            && !lanes.is_own_to_block(program.access(id).address)
    }

    /// Whether an access looks like a release, at an address that might be this lock's.
    fn may_release(&self, access: &Access) -> bool {
        let program = self.program;
        let is_ordered = access.scope != Scope::Thread;
        let is_near = match self.lock.word.overlap(program, access) {
            Overlap::Possible => true,
            Overlap::Unrelated => is_ordered && self.lock.is_behind_pointer(program, access),
            Overlap::Certain | Overlap::Never => false,
        };
        let frees = || match access.action {
            Action::Add | Action::Increment | Action::Store | Action::Exchange
                if self.lock.has_turns =>
            {
                // An add whose result is tested draws a ticket.
                is_ordered && !program.is_tested(access)
            }
            Action::Add => {
                program.graph().as_const(access.data[0]).is_some_and(|step| step.cast_signed() < 0)
            }
            Action::And | Action::Xor => true,
            _ => {
                sample(program, access.data)
                    == self
                        .lock
                        .contents(program, self.lock.waits.first().copied(), &Facts::default())
                        .0
            }
        };
        access.writes()
            && is_near
            && frees()
            && !self.finder.words.contains(&Word::of(program, access).key())
    }
}
