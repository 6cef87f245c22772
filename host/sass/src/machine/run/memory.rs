//! Loads, stores and atomics. Every write is seen by all at once: whether it must be is for the
//! [shadow memory](super::shadow) to say.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::collective::combine;
use super::location::{Location, OFFSET_BITS, PageTable};
use super::outside::Writers;
use super::warp::{Read, State};
use super::watch::Release;
use super::world::STACK;
use super::{Active, Ending, Run};
use crate::facts::values::{Access, Action, EventId, Op, Scope, Sources, Space};
use crate::facts::words;
use crate::machine::Pass;
use crate::machine::input::Input;
use crate::machine::term::{Concolic, Taint};
use crate::machine::vector::{Columns, Vector, each_lane};

/// From `sm_100` on, the shared memory below this is where the system keeps account of tensor memory.
const RESERVED_BYTES: u32 = 0x400;

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// How many changes there have been.
    pub changes: u64,
    words: PageTable<Word>,
    /// What a thread comes to know by reading each flag.
    pub releases: FxHashMap<Location, SmallVec<[Release; 1]>>,
    /// Who has changed each word of global memory, in a grid.
    pub writers: FxHashMap<Location, Writers>,
    /// The blocks, as bits, that have read each flag.
    pub pollers: FxHashMap<Location, u32>,
}

/// A word, or an mbarrier.
#[derive(Debug, Default)]
struct Word {
    written: Option<Concolic>,
    /// The number of the last change to it.
    last_change: u64,
    /// Whether a group has begun to wait for a change since then.
    is_awaited: bool,
}

impl Memory {
    pub(super) fn written(&self, location: Location) -> Option<Concolic> {
        self.words.get(location)?.written
    }

    pub(super) fn last_change(&self, location: Location) -> u64 {
        self.words.get(location).map_or(0, |word| word.last_change)
    }

    /// Has the next change to a word wake the groups that wait for it.
    pub(super) fn wake_at_change(&mut self, location: Location) {
        self.words.entry(location).is_awaited = true;
    }
}

impl Run<'_> {
    pub(super) fn access(&mut self, active: Active, id: EventId, access: &Access) {
        let addresses = self.read(active, access.address);
        let data: SmallVec<[_; 4]> =
            access.written().map(|value| self.read(active, value)).collect();
        let expected = access.expected().map(|pair| pair.map(|value| self.read(active, value)));
        let parts = access.size.div_ceil(4) as usize;
        // Lanes that would all do the same leave it to the first.
        let is_alike = !access.is_atomic()
            && access.space != Space::Local
            && !STACK.contains(&addresses.first(active.lanes).number)
            && data.iter().chain([&addresses]).all(|vector| matches!(vector, Vector::Same(_)));
        let acting = if is_alike { 1 << active.lanes.trailing_zeros() } else { active.lanes };

        if access.action == Action::Arrive {
            self.warps[active.warp].clock.fence(Scope::Block);
        }
        let signals = &self.setup.subject.signals;
        let release = (access.writes() && signals.are_in(access.space))
            .then(|| Rc::new(self.warps[active.warp].clock.clone()));
        let mut acquired = None;
        let mut results = vec![Columns::default(); if access.reads() { parts } else { 0 }];
        for lane in each_lane(acting) {
            self.world.steps += 2 * parts as u64;
            let address = addresses.at(lane).number;
            let Some(location) = self.locate(active, id, access, lane, addresses.at(lane)) else {
                break;
            };
            self.trace_shared(id, access, location, addresses.at(lane));
            self.make_up_contents(id, access, location);
            if access.reads()
                && matches!(location, Location::Global(at) if self.world.arguments.is_in_table(at))
            {
                self.world.note_pick(addresses.first(active.lanes));
            }
            // An element that data picks is data, whatever it holds in this run.
            let picker = if self.setup.pass == Pass::Hangs {
                Concolic::default()
            } else {
                addresses.at(lane)
            };
            let mut old = [Concolic::default(); 2];
            for (part, words) in results.iter_mut().enumerate() {
                let location = location.word(part);
                let word = self.load(location, address, access.size);
                if let Some(old) = old.get_mut(part) {
                    *old = word;
                }
                words.set(lane, self.world.terms.picked_by(word, picker));
                self.warps[active.warp].note_read(Read { location, event: id });
            }
            if signals.acquires(id) && acquired.replace(location) != Some(location) {
                (0..parts).for_each(|part| self.acquire(active, access, location.word(part)));
            }
            if !access.writes() {
                continue;
            }
            let operand = |part: usize| data.get(part).map(|it| it.at(lane)).unwrap_or_default();
            let mut updated = None;
            if access.is_atomic() {
                let expected = expected.as_ref().map(|pair| pair.each_ref().map(|it| it.at(lane)));
                updated = Some(self.update(access, old, [0, 1].map(operand), expected));
                if let Action::CompareAndSwap { reports_success: true, .. } = access.action {
                    let numbers = |pair: &[Concolic]| {
                        pair.iter().take(parts).map(|it| it.number).collect::<Vec<_>>()
                    };
                    let is_swapped = expected.is_some_and(|it| numbers(&it) == numbers(&old));
                    results[0].set(lane, is_swapped.into());
                }
            }
            let changes = self.memory.changes;
            for part in 0..parts {
                let word = updated.and_then(|it| it.get(part).copied()).unwrap_or(operand(part));
                self.store(active.warp, location.word(part), address, access.size, word);
            }
            if self.memory.changes != changes {
                self.note_writer(active.warp, id, access, location);
            }
            if let Some(clock) = &release {
                // A poll may read one half of a wide word.
                (0..parts)
                    .for_each(|part| self.release(active, access, location.word(part), clock));
            }
        }
        for (value, words) in access.results().zip(results) {
            let first = active.lanes.trailing_zeros() as usize;
            let vector = if is_alike {
                Vector::Same(words.at(first))
            } else {
                Vector::filled(active.lanes, |all| *all = words)
            };
            self.assign(active, value, vector);
        }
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

    pub(super) fn locate(
        &mut self,
        active: Active,
        id: EventId,
        access: &Access,
        lane: usize,
        address: Concolic,
    ) -> Option<Location> {
        let number = address.number;
        Some(match access.space {
            Space::Global if !(access.is_generic && STACK.contains(&number)) => {
                Location::Global(number & !3)
            }
            Space::Global | Space::Local | Space::Tensor => {
                Location::Local { thread: (32 * active.warp + lane) as u32, address: number & !3 }
            }
            Space::Shared if access.is_generic => {
                let location = self.in_cluster(active.warp, number);
                self.reach(active.warp, id, location, address.term.is_some()).then_some(location)?
            }
            Space::Shared => Location::in_block(self.rank(active.warp), number),
        })
    }

    /// The place that an address names in the shared memory of a warp's cluster.
    pub(super) fn in_cluster(&self, warp: usize, address: u32) -> Location {
        Location::in_block(self.peer(warp, (address >> OFFSET_BITS) as usize), address)
    }

    /// The block of the run that has this rank in a warp's cluster. Past the cluster's end, it is past the run's.
    pub(super) fn peer(&self, warp: usize, rank: usize) -> usize {
        let size = self.world.shape.cluster_size();
        if rank < size { self.rank(warp) / size * size + rank } else { self.blocks.len() }
    }

    pub(super) fn is_reserved(&self, location: Location) -> bool {
        self.setup.slice.program.kernel.architecture >= 100
            && location.rank().is_some()
            && location.address() < RESERVED_BYTES
    }

    /// Chooses what kind of input a load of global memory finds, where nothing has been written.
    fn make_up_contents(&mut self, id: EventId, access: &Access, location: Location) {
        let Location::Global(address) = location else { return };
        let given = self.world.arguments.contents(address);
        // The blocks that are not run may have counted on before this one comes to a counter.
        let is_alone = self.setup.pass == Pass::Grid
            || self.setup.subject.launch.grid == Some(self.world.shape.cluster);
        if access.is_atomic()
            && !is_alone
            && given == Some(0)
            && self.memory.written(location).is_none()
        {
            let count = self.world.input(Input::Global(address));
            self.memory.words.entry(location).written = Some(count);
        }
        if !access.reads() || given.is_some() {
            return;
        }
        // Blocks that signal to each other start from zeros. Other contents would end a wait that nobody has answered.
        if matches!(self.setup.pass, Pass::Grid | Pass::Exchanges)
            && access.is_signal()
            && (access.is_atomic() || self.setup.subject.signals.acquires(id))
        {
            for part in 0..access.size.div_ceil(4) as usize {
                self.memory.words.entry(location.word(part)).written.get_or_insert_default();
            }
        }
        if self.setup.pointer_loads.contains(&id) && self.memory.written(location).is_none() {
            let pointer = self.world.input(Input::LoadedPointer(address));
            self.memory.words.entry(location).written = Some(pointer);
            self.memory.words.entry(location.word(1)).written = Some(0.into());
        }
        // What all threads load from one place, such as a length, is as good as an argument.
        let varying = Sources::THREAD.and(Sources::VOTE).and(Sources::PHI);
        let sources = self.setup.slice.program.summaries.sources(access.address);
        let taint =
            if access.is_atomic() || sources.has(varying) { Taint::Data } else { Taint::Launch };
        for part in 0..access.size.div_ceil(4) as usize {
            let (word, read) = (location.word(part), Op::Read { event: id, part: part as u8 });
            if self.setup.subject.high_words.contains(&read) {
                let high = self.world.tainted_input(Input::HighWord(word.address()), taint);
                self.memory.words.entry(word).written.get_or_insert(high);
            } else if taint == Taint::Launch {
                self.world.tainted_input(Input::Global(word.address()), taint);
            }
        }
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
        self.memory.written(location).unwrap_or_else(|| match location {
            Location::Global(address) => match self.world.arguments.contents(address) {
                Some(number) => number.into(),
                None => self.world.input(Input::Global(address)),
            },
            Location::Shared { offset, .. } => self.world.input(Input::Shared(offset)),
            Location::Local { address, .. } | Location::Tensor { address, .. } => {
                self.world.input(Input::Unmodelled(address))
            }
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
        let old = self.memory.words.entry(location).written.replace(word);
        if old.is_none_or(|old| old.number != word.number) {
            self.warps[warp].progress();
            self.announce(location, self.warps[warp].clock.nanoseconds);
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
        let word = self.memory.words.entry(location);
        word.last_change = self.memory.changes;
        if !std::mem::take(&mut word.is_awaited) {
            return;
        }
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
