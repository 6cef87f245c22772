//! Tells the [shadow memory](super::shadow) of a thread's own accesses, and passes order on through flags.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::location::Location;
use super::order::{Clock, Order};
use super::shadow::{Strength, Touch, Viewpoint};
use super::{Active, Run, liveness};
use crate::facts::values::{Access, Action, EventId, Scope, Sources, Space};
use crate::hash::scramble;
use crate::machine::Pass;
use crate::machine::guards::ThreadGuard;
use crate::machine::race::{Doubt, Lack, Side};
use crate::machine::slice::End;
use crate::machine::term::{Concolic, Taint};
use crate::machine::vector::{LaneMask, each_lane};

/// What a write to a flag passes on: its block, its scope and its thread's clock.
pub(super) type Release = (usize, Scope, Rc<Clock>);

impl Run<'_> {
    pub(super) fn watch_access(&mut self, active: Active, id: EventId, access: &Access) {
        if access.space == Space::Global && self.setup.pass == Pass::Races {
            return self.watch_dependency(active.warp, id);
        }
        let addresses = self.read(active, access.address);
        let is_store = access.action == Action::Store;
        let is_known = is_store && self.setup.slice.has_all(access.written());
        let data =
            access.written().take(if is_known { access.size.div_ceil(4) as usize } else { 0 });
        let data: SmallVec<[_; 4]> = data.map(|value| self.read(active, value)).collect();
        let signals = &self.setup.subject.signals;
        let strength = match access.scope {
            _ if signals.is_poll(id) => Strength::Poll,
            _ if access.is_atomic() || signals.is_atomic_load(id) => Strength::Atomic,
            Scope::Block if access.space == Space::Shared => Strength::Atomic,
            Scope::Device if access.space == Space::Global => Strength::Strong,
            _ => Strength::Plain,
        };
        let sources = |value| self.setup.slice.program.summaries.sources(value);
        let may_be_cut = |value| sources(value).has(Sources::OPAQUE.and(Sources::PHI));
        let may_change = data.iter().any(|it| it.first(active.lanes).taint >= Taint::Data)
            && access.written().any(may_be_cut);
        let start = self.start_touch(active.warp, id);
        let touch = Touch { writes: access.writes(), strength, may_change, ..start };

        // Lanes that read one address are one access.
        let (mut rest, mut hashes) = (active.lanes, [0; 8]);
        while let Some(lane) = each_lane(rest).next() {
            let address = addresses.at(lane);
            let lanes = if is_store { 1 << lane } else { addresses.run_of_equals(rest) };
            rest &= !lanes;
            let Some(location) = self.locate(active, id, access, lane, address) else { return };
            for (hash, stored) in hashes.iter_mut().zip(&data) {
                *hash = hash_of(stored.at(lane), access.size);
            }
            let touch = Touch { lanes, address: address.origin(), ..touch };
            self.touch((location, address.number % 4, access.size), touch, &hashes[..data.len()]);
        }
    }

    /// A plain read by a whole warp, at a new moment of that warp.
    pub(super) fn start_touch(&mut self, warp: usize, event: EventId) -> Touch {
        Touch {
            epoch: self.now(warp, event).epoch(),
            event,
            warp: warp as u16,
            block: self.rank(warp) as u8,
            bytes: 0,
            part: 0,
            lanes: 0,
            writes: false,
            strength: Strength::Plain,
            address: Concolic::default().origin(),
            value: None,
            may_change: false,
        }
    }

    pub(super) fn touch(&mut self, bytes: (Location, u32, u32), touch: Touch, values: &[u32]) {
        // A wait that was ended from outside lacks the order that its writer would have given.
        let is_unknown = bytes.0.space() == Space::Global && !self.trace.foreign_waits.is_empty();
        if !is_unknown && !self.is_reserved(bytes.0) {
            let warp = &self.warps[usize::from(touch.warp)];
            let viewpoint = Viewpoint {
                clock: &warp.clock,
                lanes_synced: &warp.lanes_synced,
                unshared_copies: &warp.unshared_copies,
            };
            self.world.steps += 1 + u64::from(bytes.2) / 8;
            self.shadow.touch(viewpoint, bytes, touch, values);
        }
    }

    /// A read whose value goes nowhere does no harm, whatever it finds. Of the races that are left, one of each kind is kept.
    pub(super) fn drop_races_of_unused_reads(&mut self) {
        let mut kept = FxHashSet::default();
        for race in std::mem::take(&mut self.shadow.races) {
            let reader = race.reader().filter(|_| race.doubt != Some(Doubt::Data));
            if !kept.contains(&race.key()) && reader.is_none_or(|it| self.is_used(it, race.lack)) {
                kept.insert(race.key());
                self.shadow.races.push(race);
            }
        }
    }

    fn is_used(&mut self, read: Side, lack: Lack) -> bool {
        let slice = &self.setup.slice;
        let lanes =
            read.lane.filter(|_| lack == Lack::LaneSync).map_or(LaneMask::MAX, |it| 1 << it);
        let is_wanted = match self.setup.subject.thread_guard(read.event, read.part) {
            Some(ThreadGuard::Fixed(test, outcome)) if slice.slot_if_needed(test).is_some() => {
                let truths =
                    self.read(Active { warp: read.warp, group: 0, lanes }, test).truths(lanes);
                truths != if outcome { 0 } else { lanes }
            }
            Some(ThreadGuard::Picked(from, to))
                if matches!(slice.blocks[from].end, End::Branch(_)) =>
            {
                let own = slice.program.block_of(read.event);
                let path = self.warps[read.warp].path_from(own, read.tick).enumerate();
                let round = path.take_while(|&(position, it)| position == 0 || it.block != own);
                let visited = round.filter(|(_, it)| it.lanes & lanes != 0).map(|(_, it)| it.block);
                let visited: FxHashSet<_> = visited.collect();
                visited.contains(&to) || !visited.contains(&from)
            }
            _ => true,
        };
        is_wanted && liveness::is_used(self.setup, &self.warps[read.warp], read)
    }

    /// Notes a use of global memory that nothing orders after `griddepcontrol.wait`.
    pub(super) fn watch_dependency(&mut self, warp: usize, id: EventId) {
        let clock = &self.warps[warp].clock;
        if !self.dependency.is_some_and(|wait| clock.knows(Order::Executed, wait)) {
            self.trace.untimely_uses.insert(id);
        }
    }

    /// Leaves a writer's clock on a word, for those who read it. An atomic keeps what earlier writers left.
    pub(super) fn release(
        &mut self,
        active: Active,
        access: &Access,
        location: Location,
        clock: &Rc<Clock>,
    ) {
        let block = self.rank(active.warp);
        self.trace.has_blocks_met |= location.space() == Space::Global
            && self.memory.pollers.get(&location).is_some_and(|&it| it & !(1 << block) != 0);
        let releases = self.memory.releases.entry(location).or_default();
        if !access.is_atomic() {
            releases.clear();
        }
        match releases.iter_mut().find(|it| (it.0, it.1) == (block, access.scope)) {
            Some((.., earlier)) if Rc::ptr_eq(earlier, clock) => {}
            Some((.., earlier)) => Rc::make_mut(earlier).join(clock),
            None => releases.push((block, access.scope, Rc::clone(clock))),
        }
        if self.shadow.is_flag(location) {
            self.sync_lanes_of(active.warp, active.lanes);
        }
    }

    pub(super) fn acquire(&mut self, active: Active, access: &Access, location: Location) {
        let block = self.rank(active.warp);
        *self.memory.pollers.entry(location).or_default() |= 1 << block;
        let clock = &mut self.warps[active.warp].clock;
        for (writer, scope, release) in self.memory.releases.get(&location).into_iter().flatten() {
            if *writer == block || access.space == Space::Shared {
                clock.acquire_in_block(release);
            } else {
                self.trace.has_blocks_met = true;
                // A plain store reaches L2 like any other, so only a scope that was asked for is narrow.
                let is_narrow = [*scope, access.scope].contains(&Scope::Block);
                clock.acquire_from_afar(
                    release,
                    if is_narrow { Scope::Block } else { Scope::Device },
                );
            }
        }
        self.sync_lanes_of(active.warp, active.lanes);
    }

    pub(super) fn fence(&mut self, active: Active, scope: Scope) {
        let clock = &mut self.warps[active.warp].clock;
        clock.fence(scope);
        // From Volta on, the acquiring half of a fence is an instruction of its own.
        if scope == Scope::Device && self.setup.slice.program.kernel.architecture < 70 {
            clock.invalidate();
        }
        self.sync_lanes_of(active.warp, active.lanes);
    }

    /// Orders what these lanes, and those that have exited, did so far before what they do next.
    pub(super) fn sync_lanes_of(&mut self, warp: usize, lanes: LaneMask) {
        if self.setup.pass != Pass::Hangs {
            let own = &mut self.warps[warp];
            let tick = own.clock.ticks(warp);
            each_lane(lanes | !own.live).for_each(|lane| own.lanes_synced[lane] = tick);
            own.unshared_copies.start = own.unshared_copies.end;
        }
    }
}

/// Equal for stores of `size` bytes that leave the same, whatever the inputs are.
fn hash_of(stored: Concolic, size: u32) -> u32 {
    let mask = u32::MAX >> (32 - 8 * size.min(4));
    scramble((stored.number & mask, stored.sample() & mask))
}
