//! A memory that remembers who used it, to find races. It follows Flanagan and Freund (PLDI 2009).
//!
//! Each word keeps its last write and the reads since then, each with its [epoch](Epoch). A new access races with one of
//! those if they share a byte, one of them writes, and the new one's clock does not know the old one's epoch. Where it
//! must approximate, it errs towards silence: a warp's lanes share a clock, and an agent's later read replaces its earlier.

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::location::{Location, PageTable};
use super::order::{Clock, Epoch, Order};
use crate::facts::values::{EventId, Space};
use crate::limits;
use crate::machine::Pass;
use crate::machine::race::{Doubt, Lack, Meetings, Race, RaceKey, Side};
use crate::machine::term::{AddressOrigin, Taint};
use crate::machine::vector::{LaneMask, each_lane};

/// One access to one word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Touch {
    pub epoch: Epoch,
    pub event: EventId,
    pub warp: u16,
    pub block: u8,
    /// The bytes of the word, as bits.
    pub bytes: u8,
    /// Which word of a lane's access it is, up to the last that a load can have.
    pub part: u8,
    /// Empty if the warp makes it as a whole.
    pub lanes: LaneMask,
    pub writes: bool,
    pub strength: Strength,
    pub address: AddressOrigin,
    /// A hash of what a store leaves, if the run computes that.
    pub value: Option<u32>,
    /// Whether that may rest on operands that the slice leaves out, and so be new in each round though it seems the same.
    pub may_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strength {
    Plain,
    /// Made by the async proxy.
    Proxy,
    /// A volatile or relaxed access to global memory, which bypasses L1.
    Strong,
    Atomic,
    /// A read by which threads synchronise. Its word is then a flag, and no data.
    Poll,
}

/// What the thread that makes an access knows.
#[derive(Clone, Copy)]
pub(super) struct Viewpoint<'a> {
    pub clock: &'a Clock,
    /// For each lane of its warp, the warp's tick when that lane last took part in a sync.
    pub lanes_synced: &'a [u32; 32],
    /// The ticks of the warp's `cp.async` that it has waited for since then. Each lane has seen only its own.
    pub unshared_copies: &'a Range<u32>,
}

#[derive(Debug, Default)]
struct Cell {
    writes: SmallVec<[Touch; 1]>,
    reads: SmallVec<[Touch; 1]>,
    is_flag: bool,
}

#[derive(Debug, Default)]
pub(super) struct Shadow {
    cells: PageTable<Cell>,
    /// For each word of the load in a race, the warps, as bits, that have been its reader. The race counts if any of those is used.
    known: FxHashMap<RaceKey, [u64; 8]>,
    /// Whether global memory is watched only for races between blocks.
    is_of_grid: bool,
    /// Whether later races are of no interest.
    pub is_closed: bool,
    pub races: Vec<Race>,
    pub meetings: Meetings,
    /// The first and the last offset in shared memory that each event has written, unless data picked it.
    pub written: IndexVec<EventId, Option<[u32; 2]>>,
}

impl Touch {
    fn is_asynchronous(&self) -> bool {
        self.epoch.agent != u32::from(self.warp)
    }
}

impl Shadow {
    pub(super) fn new(pass: Pass) -> Self {
        Self { is_of_grid: pass == Pass::Grid, ..Self::default() }
    }

    /// Records an access to `size` bytes, which start at byte `skip` of the word at `start`. `values` has the hash of
    /// what is stored in each word, or is empty.
    pub(super) fn touch(
        &mut self,
        viewpoint: Viewpoint<'_>,
        (start, skip, size): (Location, u32, u32),
        touch: Touch,
        values: &[u32],
    ) {
        if touch.writes && start.rank().is_some() && touch.address.taint < Taint::Data {
            self.written.resize(self.written.len().max(touch.event.index() + 1), None);
            let [first, last] = self.written[touch.event].get_or_insert([start.address(); 2]);
            (*first, *last) = (start.address().min(*first), start.address().max(*last));
        }
        let bytes = (((1 << size.min(4)) - 1) << skip) as u8;
        for word in 0..(skip + size).div_ceil(4) as usize {
            let new =
                Touch { bytes, part: word.min(7) as u8, value: values.get(word).copied(), ..touch };
            self.cells.entry(start.word(word)).add(viewpoint, start.space(), new, |old, lack| {
                self.meetings.note([old.event, new.event], old.warp != new.warp);
                self.meetings.is_crowded |= crowds(old, &new, lack);
                let is_watched =
                    !self.is_of_grid || start.space() != Space::Global || old.block != new.block;
                let Some(lack) = lack.filter(|_| is_watched && !self.is_closed) else { return };
                let race = race(start.word(word), old, &new, lack);
                let (part, reader) =
                    race.reader().map_or((0, 1), |it| (it.part, 1 << (it.warp % 64)));
                if self.known.len() < limits::RACES {
                    let readers = &mut self.known.entry(race.key()).or_default()[usize::from(part)];
                    self.races.extend((*readers & reader == 0).then_some(race));
                    *readers |= reader;
                }
            });
        }
    }

    pub(super) fn is_flag(&self, location: Location) -> bool {
        self.cells.get(location).is_some_and(|cell| cell.is_flag)
    }

    /// The length of the range from `start` on that threads have written, and that nothing has read since.
    pub(super) fn unread_bytes(&self, start: Location) -> u32 {
        let is_unread = |cell: &&Cell| {
            cell.reads.is_empty() && cell.writes.last().is_some_and(|it| !it.is_asynchronous())
        };
        4 * (0..).map_while(|word| self.cells.get(start.word(word))).take_while(is_unread).count()
            as u32
    }

    /// The offset of each word of the first block's shared memory that was used, and whether it was written.
    pub(super) fn shared_words(&self) -> impl Iterator<Item = (u32, bool)> {
        let cells = self.cells.entries().filter(|(location, _)| location.rank() == Some(0));
        let used = cells.filter(|(_, cell)| !cell.writes.is_empty() || !cell.reads.is_empty());
        used.map(|(location, cell)| (location.address(), !cell.writes.is_empty()))
    }
}

impl Cell {
    /// Tells `meet` of each earlier access that conflicts with the new one, and of what it would take to order them.
    fn add(
        &mut self,
        viewpoint: Viewpoint<'_>,
        space: Space,
        new: Touch,
        mut meet: impl FnMut(&Touch, Option<Lack>),
    ) {
        self.is_flag |= new.strength == Strength::Poll;
        // Atomics leave the last store on record, though the word no longer holds its value.
        let last_write = self.writes.iter().rfind(|old| old.bytes & new.bytes != 0);
        let repeated = last_write.filter(|old| new.writes && store_alike(old, &new));
        let is_next_round = |old: &Touch| {
            new.may_change && (old.event, old.warp, old.lanes) == (new.event, new.warp, new.lanes)
        };
        if !self.is_flag && repeated.is_none_or(is_next_round) {
            let reads = if new.writes { &self.reads[..] } else { &[] };
            let writes = if repeated.is_none() { &self.writes[..] } else { &[] };
            for old in writes.iter().chain(reads).filter(|old| conflict(old, &new)) {
                // Of several stores of one value, a reader needs to see only one.
                let is_seen_instead = |other: &Touch, lack| {
                    !new.writes
                        && store_alike(old, other)
                        && viewpoint
                            .lack(space, other, &new)
                            .is_none_or(|other| lack == Lack::Sync && other != lack)
                };
                let is_needed =
                    |&lack: &Lack| !self.writes.iter().any(|it| is_seen_instead(it, lack));
                meet(old, viewpoint.lack(space, old, &new).filter(is_needed));
            }
        }
        if new.writes { self.remember_write(viewpoint.clock, new) } else { self.remember_read(new) }
    }

    fn remember_read(&mut self, new: Touch) {
        let kind = |read: &Touch| (read.epoch.agent, read.strength, read.bytes);
        match self.reads.iter_mut().find(|old| kind(old) == kind(&new)) {
            Some(old) => *old = new,
            None => self.reads.push(new),
        }
    }

    /// Whatever races with an access that this drops also races with the new one, or has been reported.
    fn remember_write(&mut self, clock: &Clock, mut new: Touch) {
        let is_atomic = new.strength == Strength::Atomic;
        if !is_atomic && !self.reads.is_empty() {
            self.reads.iter_mut().for_each(|old| old.bytes &= !new.bytes);
            self.reads.retain(|old| old.bytes != 0);
        }
        self.writes.retain(|old| {
            let is_visible = clock.knows(Order::Visible, old.epoch);
            let is_replaced = !is_atomic
                || old.strength == new.strength
                    && (is_visible || old.epoch.agent == new.epoch.agent);
            if old.epoch == new.epoch && store_alike(old, &new) {
                new.lanes |= old.lanes;
            }
            let is_twin = store_alike(old, &new) && !is_visible;
            old.bytes &= !if is_replaced && !is_twin { new.bytes } else { 0 };
            old.bytes != 0
        });
        self.writes.push(new);
    }
}

fn conflict(old: &Touch, new: &Touch) -> bool {
    old.bytes & new.bytes != 0 && [old.strength, new.strength] != [Strength::Atomic; 2]
}

/// Whether two writes to one word suggest that the inputs have laid one array over another.
fn crowds(old: &Touch, new: &Touch, lack: Option<Lack>) -> bool {
    // Atomics are meant to meet, wherever the arguments send them.
    let meet_by_chance = ![old.strength, new.strength].contains(&Strength::Atomic)
        && old.address.doubt(new.address) == Some(Doubt::Arguments);
    // A copy that has not landed overwrites whatever is stored under it, wherever in its range that is.
    let is_under_copy = lack == Some(Lack::Sync) && old.strength == Strength::Proxy;
    !is_under_copy && old.writes && new.writes && (lack.is_some() || meet_by_chance)
}

fn store_alike(a: &Touch, b: &Touch) -> bool {
    a.value.is_some() && (a.value, a.bytes) == (b.value, b.bytes)
}

impl Viewpoint<'_> {
    fn lack(self, space: Space, old: &Touch, new: &Touch) -> Option<Lack> {
        let knows = |order| self.clock.knows(order, old.epoch);
        if self.is_another_lanes_copy(old, new) {
            return Some(Lack::LaneSync);
        }
        let is_lanes_copy =
            new.is_asynchronous() && new.lanes != 0 && old.epoch.agent == u32::from(new.warp);
        if old.epoch.agent == new.epoch.agent || is_lanes_copy {
            return self.are_lanes_apart(old, new).then_some(Lack::LaneSync);
        }
        let is_from_afar = space == Space::Global && old.block != new.block;
        // A `cp.async` that has been waited for has landed. cuBLAS and FlashAttention-3 feed MMAs so, with no fence.
        let crosses_proxies = space == Space::Shared
            && new.strength == Strength::Proxy
            && old.strength != new.strength
            && !old.is_asynchronous();
        if !knows(Order::Executed) {
            Some(Lack::Sync)
        } else if old.writes && !knows(Order::Published) {
            Some(if is_from_afar && knows(Order::Fenced) { Lack::Scope } else { Lack::Release })
        } else if old.writes && !new.writes && new.strength == Strength::Plain {
            (!knows(Order::Visible)).then_some(Lack::Acquire)
        } else {
            (crosses_proxies && !knows(Order::Proxied)).then_some(Lack::ProxyFence)
        }
    }

    /// Whether `old` is a `cp.async` that the warp has waited for, and not yet shared with the lanes of `new`.
    fn is_another_lanes_copy(self, old: &Touch, new: &Touch) -> bool {
        old.is_asynchronous()
            && old.lanes != 0
            && old.warp == new.warp
            && !new.is_asynchronous()
            && new.lanes & !old.lanes != 0
            && self.unshared_copies.contains(&old.epoch.tick)
    }

    /// Whether two accesses of one warp are by lanes that have not synced in between.
    fn are_lanes_apart(self, old: &Touch, new: &Touch) -> bool {
        let lanes = old.lanes | new.lanes;
        old.lanes != 0
            && new.lanes != 0
            && !old.is_asynchronous()
            && !lanes.is_power_of_two()
            // Each of these lanes has stored that value itself.
            && !(old.writes && !new.writes && new.lanes & !old.lanes == 0)
            && each_lane(lanes).any(|lane| self.lanes_synced[lane] < old.epoch.tick)
    }
}

fn race(location: Location, old: &Touch, new: &Touch, lack: Lack) -> Race {
    let side = |touch: &Touch, other: &Touch| {
        let own =
            Some(touch.lanes & !other.lanes).filter(|&it| it != 0 && touch.warp == other.warp);
        Side {
            warp: touch.warp.into(),
            block: touch.block.into(),
            lane: (touch.lanes != 0).then(|| own.unwrap_or(touch.lanes).trailing_zeros()),
            event: touch.event,
            part: touch.part,
            tick: touch.epoch.tick,
            rounds: 0,
            writes: touch.writes,
            is_asynchronous: touch.is_asynchronous(),
            is_picked_by_data: touch.address.taint >= Taint::Data,
        }
    };
    let is_store = |touch: &Touch| {
        touch.writes
            && touch.lanes != 0
            && !touch.is_asynchronous()
            && touch.strength != Strength::Atomic
    };
    let values_are_unknown =
        is_store(old) && is_store(new) && (old.value.is_none() || new.value.is_none());
    // A scatter's indices are meant to differ, though made-up data need not give such.
    let is_picked_by_data = old.address.taint.max(new.address.taint) >= Taint::Data;
    let picked_both = (is_picked_by_data && is_store(old) && is_store(new)).then_some(Doubt::Data);
    // Where a matrix is smaller than the block, as Triton lays it out, several warps store one fragment.
    let is_fragment = old.event == new.event
        && old.lanes == 0
        && !old.is_asynchronous()
        && location.rank().is_some();
    // A table that the arguments have placed is looked up at any of its entries too.
    let is_lookup = location.rank().is_some()
        && [(old, new), (new, old)].iter().any(|(read, write)| {
            !read.writes
                && read.address.taint == Taint::Data
                && write.address.taint == Taint::Launch
        });
    let doubt = picked_both
        .or(is_fragment.then_some(Doubt::Data))
        .or(is_lookup.then_some(Doubt::Arguments))
        .or(old.address.doubt(new.address))
        .or(values_are_unknown.then_some(Doubt::Values));
    Race { sides: [side(old, new), side(new, old)], location, lack, doubt }
}
