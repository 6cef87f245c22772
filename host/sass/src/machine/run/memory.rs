//! Loads, stores and atomics. Every write is seen by all at once: stale data is other rules' business.

use rustc_hash::FxHashMap;

use super::collective::combine;
use super::order::Clock;
use super::registers::{Vector, each_lane};
use super::warp::{Read, State};
use super::{Active, Ending, Run};
use crate::facts::values::{Access, Action, EventId, Op, Space};
use crate::facts::words;
use crate::machine::input::Input;
use crate::machine::term::Concolic;

/// A shared address has its block's rank above this many bits.
const OFFSET_BITS: u32 = 24;

/// An aligned word of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Location {
    Global(u32),
    Shared { rank: u32, offset: u32 },
    Local { thread: u32, address: u32 },
}

impl Location {
    /// The place that an address in the cluster's shared memory names.
    pub(super) fn in_cluster(address: u32) -> Self {
        Self::in_block((address >> OFFSET_BITS) as usize, address)
    }

    pub(super) fn in_block(rank: usize, address: u32) -> Self {
        Self::Shared { rank: rank as u32, offset: address & ((1 << OFFSET_BITS) - 4) }
    }

    pub(super) fn rank(self) -> Option<usize> {
        let Self::Shared { rank, .. } = self else { return None };
        Some(rank as usize)
    }

    /// Within its block, its thread or all of memory.
    pub(super) fn address(self) -> u32 {
        let (Self::Global(address)
        | Self::Shared { offset: address, .. }
        | Self::Local { address, .. }) = self;
        address
    }

    pub(super) fn word(mut self, part: usize) -> Self {
        let (Self::Global(address)
        | Self::Shared { offset: address, .. }
        | Self::Local { address, .. }) = &mut self;
        *address = address.wrapping_add(4 * part as u32);
        self
    }
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// How many changes there have been.
    pub changes: u64,
    words: FxHashMap<Location, Concolic>,
    /// The number of the last change to each word or mbarrier.
    last_changes: FxHashMap<Location, u64>,
    /// What is past for a thread that reads each flag.
    flags: FxHashMap<Location, Clock>,
}

impl Memory {
    pub(super) fn written(&self, location: Location) -> Option<Concolic> {
        self.words.get(&location).copied()
    }

    pub(super) fn has_changed(&self, location: Location, since: u64) -> bool {
        self.last_changes.get(&location).is_some_and(|&last| last > since)
    }
}

impl Run<'_> {
    pub(super) fn access(&mut self, active: Active, id: EventId, access: &Access) -> State {
        let addresses = self.read(active, access.address);
        let data: Vec<_> = access.written().map(|value| self.read(active, value)).collect();
        let expected = access.expected().map(|pair| pair.map(|value| self.read(active, value)));
        let parts = access.size.div_ceil(4) as usize;
        // Lanes that would all do the same leave it to the first.
        let is_alike = !access.is_atomic()
            && access.space != Space::Local
            && data.iter().chain([&addresses]).all(|vector| matches!(vector, Vector::Same(_)));
        let acting = if is_alike { 1 << active.lanes.trailing_zeros() } else { active.lanes };

        let mut results = vec![[Concolic::default(); 32]; if access.reads() { parts } else { 0 }];
        for lane in each_lane(acting) {
            self.world.steps += 2 * parts as u64;
            let address = addresses.at(lane).number;
            let Some(location) = self.locate(active, id, access, lane, addresses.at(lane)) else {
                break;
            };
            self.trace_shared(id, access, location, addresses.at(lane));
            let old: [Concolic; 8] = std::array::from_fn(|part| {
                if part < results.len() {
                    self.load(location.word(part), address, access.size)
                } else {
                    Concolic::default()
                }
            });
            results.iter_mut().zip(old).for_each(|(words, old)| words[lane] = old);
            for location in (0..results.len()).map(|part| location.word(part)) {
                self.warps[active.warp].note_read(Read { location, event: id });
                self.acquire(active.warp, location);
            }
            if !access.writes() {
                continue;
            }
            let mut new: [Concolic; 8] = std::array::from_fn(|part| {
                data.get(part).map(|it| it.at(lane)).unwrap_or_default()
            });
            if access.is_atomic() {
                let expected = expected.as_ref().map(|pair| pair.each_ref().map(|it| it.at(lane)));
                let updated = self.update(access, [old[0], old[1]], [new[0], new[1]], expected);
                new[..2].copy_from_slice(&updated);
                if let Action::CompareAndSwap { reports_success: true, .. } = access.action {
                    let numbers = |pair: &[Concolic]| {
                        pair.iter().take(parts).map(|it| it.number).collect::<Vec<_>>()
                    };
                    results[0][lane] =
                        expected.is_some_and(|it| numbers(&it) == numbers(&old)).into();
                }
            }
            for (part, &word) in new.iter().enumerate().take(parts) {
                self.store(active.warp, location.word(part), address, access.size, word);
            }
        }
        for (value, words) in access.results().zip(results) {
            let first = active.lanes.trailing_zeros() as usize;
            let vector = if is_alike {
                Vector::Same(words[first])
            } else {
                Vector::of(active.lanes, |lane| words[lane])
            };
            self.assign(active, value, vector);
        }
        State::Ready
    }

    fn trace_shared(
        &mut self,
        id: EventId,
        access: &Access,
        location: Location,
        address: Concolic,
    ) {
        if self.setup.switches.is_empty() || location.rank().is_none() {
            return;
        }
        let graph = self.setup.slice.program.graph();
        let offsets = (0..access.size.div_ceil(4)).map(|part| location.address() + 4 * part);
        if access.is_atomic()
            || address.term.is_some()
            || access.written().any(|it| graph.as_const(it).is_none())
        {
            self.trace.shared.varying.extend(offsets.clone());
        }
        self.trace
            .shared
            .reads
            .extend(offsets.filter(|_| access.reads()).map(|offset| (id, offset)));
    }

    fn locate(
        &mut self,
        active: Active,
        id: EventId,
        access: &Access,
        lane: usize,
        address: Concolic,
    ) -> Option<Location> {
        let number = address.number;
        Some(match access.space {
            Space::Global => Location::Global(number & !3),
            Space::Local => {
                Location::Local { thread: (32 * active.warp + lane) as u32, address: number & !3 }
            }
            Space::Shared if access.is_generic => {
                let location = Location::in_cluster(number);
                self.reach(active.warp, id, location, address.term.is_some()).then_some(location)?
            }
            Space::Shared => Location::in_block(self.rank(active.warp), number),
        })
    }

    /// Notes a use of shared memory that may be another block's. Returns whether there is such a block.
    pub(super) fn reach(
        &mut self,
        warp: usize,
        id: EventId,
        location: Location,
        is_made_up: bool,
    ) -> bool {
        let rank = location.rank().unwrap_or_default();
        if rank >= self.blocks.len() {
            self.ending.get_or_insert(if is_made_up || !self.world.shape.is_cluster_guessed {
                Ending::Void
            } else {
                Ending::Unfit
            });
        } else if rank != self.rank(warp) {
            let moment = self.now(warp, id);
            let visits = &mut self.blocks[rank].visits;
            visits.retain(|visit| visit.warp != warp);
            visits.push(moment);
        }
        rank < self.blocks.len()
    }

    fn contents(&mut self, location: Location) -> Concolic {
        self.memory.words.get(&location).copied().unwrap_or_else(|| match location {
            Location::Global(address) => match self.world.arguments.contents(address) {
                Some(number) => number.into(),
                None => self.world.input(Input::Global(address)),
            },
            Location::Shared { offset, .. } => self.world.input(Input::Shared(offset)),
            Location::Local { address, .. } => self.world.input(Input::Unmodelled(address)),
        })
    }

    fn load(&mut self, location: Location, address: u32, size: u32) -> Concolic {
        let word = self.contents(location);
        if size >= 4 {
            return word;
        }
        let lowered =
            self.world.terms.binary(Op::ShiftRight { signed: false }, word, address % 4 * 8);
        self.world.terms.binary(Op::And, lowered, low_bytes(size))
    }

    pub(super) fn store(
        &mut self,
        warp: usize,
        location: Location,
        address: u32,
        size: u32,
        mut word: Concolic,
    ) {
        if size < 4 {
            let (old, shift) = (self.contents(location), address % 4 * 8);
            let terms = &mut self.world.terms;
            let kept = terms.binary(Op::And, old, !(low_bytes(size) << shift));
            let field = terms.binary(Op::And, word, low_bytes(size));
            let raised = terms.binary(Op::Mul, field, 1_u32 << shift);
            word = terms.binary(Op::Or, kept, raised);
        }
        if !self.setup.criteria.polls.is_empty() && location.rank().is_some() {
            self.memory.flags.entry(location).or_default().join(&self.warps[warp].clock);
        }
        if self.memory.words.insert(location, word).is_none_or(|old| old.number != word.number) {
            self.warps[warp].progress();
            self.announce(location, self.warps[warp].clock.nanoseconds);
        }
    }

    fn acquire(&mut self, warp: usize, location: Location) {
        if let Some(flag) = self.memory.flags.get(&location) {
            self.warps[warp].clock.join(flag);
        }
    }

    /// What an atomic leaves in place of `old`.
    fn update(
        &mut self,
        access: &Access,
        old: [Concolic; 2],
        data: [Concolic; 2],
        expected: Option<[Concolic; 2]>,
    ) -> [Concolic; 2] {
        let whole = |[low, high]: [Concolic; 2]| {
            words::truncate(u64::from(high.number) << 32 | u64::from(low.number), access.size)
        };
        match access.action {
            Action::Exchange => data,
            Action::CompareAndSwap { .. } => {
                if expected.map(whole) == Some(whole(old)) {
                    data
                } else {
                    old
                }
            }
            Action::Add
            | Action::And
            | Action::Or
            | Action::Xor
            | Action::Min { .. }
            | Action::Max { .. }
                if access.size <= 4 =>
            {
                [combine(&mut self.world.terms, access.action, old[0], data[0]), old[1]]
            }
            _ => match words::apply(access, whole(old), whole(data), None) {
                Some(new) => [new as u32, (new >> 32) as u32].map(Concolic::from),
                None => [self.world.input(Input::Data(access.size)); 2],
            },
        }
    }

    /// Notes a change, and wakes the groups that spin on what changed.
    pub(super) fn announce(&mut self, location: Location, nanoseconds: u64) {
        self.memory.changes += 1;
        if matches!(location, Location::Local { .. }) {
            return;
        }
        self.memory.last_changes.insert(location, self.memory.changes);
        let readers = location.rank().filter(|_| self.setup.criteria.remote.is_empty());
        let readers = readers.map_or(0..self.warps.len(), |rank| self.warps_of(rank));
        for warp in &mut self.warps[readers] {
            for group in &mut warp.groups {
                let is_woken = match &group.state {
                    State::Spinning(reads) => reads.iter().any(|read| read.location == location),
                    &State::Uninitialised(awaited) => awaited == location,
                    _ => false,
                };
                if is_woken {
                    group.state = State::Ready;
                    warp.clock.nanoseconds = warp.clock.nanoseconds.max(nanoseconds);
                }
            }
        }
    }
}

fn low_bytes(count: u32) -> u32 {
    u32::MAX >> (32 - 8 * count)
}
