//! Runs one cluster or a small grid, for one scenario and in one schedule.
//!
//! Each warp has a time, and the warp that is furthest behind runs next. That makes the schedule a likely
//! one, and [`order`] tells whether another would differ.

mod barrier;
mod choices;
mod collective;
mod control;
mod debt;
mod fit;
mod lanes;
mod liveness;
mod location;
mod mbarrier;
mod memory;
mod order;
mod outside;
mod registers;
mod shadow;
mod stall;
mod tensor_memory;
mod trace;
mod transfer;
mod warp;
mod watch;
mod world;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use barrier::{Generation, Multiprocessor};
pub(super) use fit::Fit;
pub(super) use location::Location;
use mbarrier::MbarrierObject;
use memory::Memory;
use order::{Epoch, Moment};
use registers::Registers;
use shadow::Shadow;
pub(super) use trace::{Decision, Goal, Threads, Trace};
use transfer::Agent;
use warp::{Group, State, Warp};
use world::World;

use super::arguments::global_use;
use super::fault::{Misuse, MisuseKind, Stall};
use super::input::{Input, Scenario, Schedule};
use super::launch::Shape;
use super::race::{Meetings, Race};
use super::term::{Concolic, Terms};
use super::vector::{LaneMask, Vector};
use super::{Pass, Setup};
use crate::facts::flow::BlockId;
use crate::facts::values::{EventId, EventKind, Value};
use crate::limits;

/// How far a warp may get ahead of the others, in nanoseconds, before one of them is run.
const QUANTUM: u64 = 100;
/// In an uneven schedule, how many times slower each block is than the one ahead of it.
const HANDICAP: u64 = 8;

#[derive(Debug)]
pub(super) enum Ending {
    Finished,
    Stalled(Stall),
    /// A misuse stopped the kernel.
    Killed,
    /// The scenario is not one that the kernel is meant for: it traps, or loops for ever on its data.
    Void,
    /// The cluster lacks a block that the kernel uses.
    Unfit,
    /// It ran too long to be followed to its end.
    Cut,
    /// It came to something that the machine cannot run.
    Lost(crate::undecided::Undecided),
}

#[derive(Debug)]
pub(super) struct Record {
    pub ending: Ending,
    pub schedule: Schedule,
    /// The events at which lanes were still waiting then.
    pub awaited: Vec<EventId>,
    pub misuses: Vec<Misuse>,
    pub races: Vec<Race>,
    pub meetings: Meetings,
    pub fit: Fit,
    /// The sizes that it suggests for the tiles that it stored without knowing those.
    pub tile_sizes: BTreeMap<Input, u32>,
    pub trace: Trace,
    pub terms: Terms,
    /// The inputs that it read.
    pub inputs: Vec<Input>,
    pub steps: u64,
}

impl Record {
    /// Whether what it did is what the kernel does. A barrier that is misused orders other things in another schedule.
    pub(super) fn is_sound(&self) -> bool {
        self.has_ended_well() && self.misuses.iter().all(|it| it.kind.is_lap())
    }

    pub(super) fn has_ended_well(&self) -> bool {
        matches!(self.ending, Ending::Finished | Ending::Cut)
    }
}

struct Run<'a> {
    setup: &'a Setup<'a>,
    world: World<'a>,
    /// Those of the first block, and then those of each other.
    warps: Vec<Warp>,
    blocks: Vec<Multiprocessor>,
    cluster_barriers: Vec<Generation>,
    mbarriers: FxHashMap<Location, MbarrierObject>,
    /// When to look next for tensor copies that are overdue.
    next_landing: u64,
    /// How often the cluster has asked for more work.
    requests: u32,
    /// What the first warp found at each branch that is forced, if its lanes agreed.
    forced_conditions: FxHashMap<BlockId, Option<u32>>,
    /// What the first thread found at each branch on data.
    first_conditions: FxHashMap<BlockId, Concolic>,
    memory: Memory,
    shadow: Shadow,
    /// The place in a clock of each agent that is not a warp.
    agents: FxHashMap<Agent, u32>,
    /// The end of the kernel before, once a warp has waited for it.
    dependency: Option<Epoch>,
    /// The offsets of the tiles that were stored as if they had the least size.
    unsized_tiles: FxHashSet<u32>,
    trace: Trace,
    misuses: Vec<Misuse>,
    ending: Option<Ending>,
}

/// The group that is running.
#[derive(Clone, Copy)]
struct Active {
    warp: usize,
    group: usize,
    lanes: LaneMask,
}

/// Stops after about `most_steps`.
pub(super) fn run(setup: &Setup<'_>, shape: Shape, scenario: &Scenario, most_steps: u64) -> Record {
    let mut run = Run::new(setup, shape, scenario);
    let ending = loop {
        if let Some(ending) = run.ending.take() {
            break ending;
        }
        if run.world.steps > most_steps || run.world.terms.size > limits::TERMS {
            run.trace.runaway = run.longest_made_up_loop();
            break Ending::Cut;
        }
        let runnable = (0..run.warps.len()).filter(|&warp| run.warps[warp].can_run());
        match runnable.min_by_key(|&warp| run.progress_of(warp)) {
            Some(warp) => run.take_turn(warp),
            None if run.land_tensor_copy(u64::MAX)
                || run.yield_to_parked_lanes()
                || run.end_foreign_wait() => {}
            None => break run.conclude(),
        }
    };
    let groups = run.warps.iter().flat_map(|warp| &warp.groups);
    let waiting = groups.filter(|group| !matches!(group.state, State::Ready));
    let awaited = waiting.filter_map(|group| run.event_of(group)).collect();
    let fit = run.fit();
    let is_measurable = setup.pass == Pass::Races && matches!(ending, Ending::Finished);
    let tile_sizes = if is_measurable { run.measure_tiles() } else { BTreeMap::new() };
    run.drop_races_of_unused_reads();
    let has_untimely_uses = !run.trace.untimely_uses.is_empty();
    if has_untimely_uses && run.dependency.is_none() && setup.subject.may_be_independent() {
        let is_global = |&id: &EventId| global_use(&setup.slice.program.event(id).kind).is_some();
        run.trace.untimely_uses.retain(|id| !is_global(id));
    }
    run.trace.has_block_picks = !run.world.block_picks.is_empty();
    run.trace.decide_latest(&run.world.terms);
    run.trace.influences.append(&mut run.world.block_picks);
    let Run { misuses, shadow, trace, world: World { terms, steps, inputs, .. }, .. } = run;
    Record {
        ending,
        schedule: scenario.schedule,
        awaited,
        misuses,
        races: shadow.races,
        meetings: shadow.meetings,
        fit,
        tile_sizes,
        trace,
        terms,
        inputs: inputs.into_keys().collect(),
        steps,
    }
}

impl<'a> Run<'a> {
    fn new(setup: &'a Setup<'a>, shape: Shape, scenario: &'a Scenario) -> Self {
        let slots = setup.slice.nodes.len();
        let warps = (0..shape.blocks() * shape.warps()).map(|warp| {
            let threads = (shape.threads() - (warp % shape.warps()) as u32 * 32).min(32);
            let register_count = setup.subject.registers().unwrap_or_default();
            Warp::new(Registers::new(warp, slots), u32::MAX >> (32 - threads), register_count)
        });
        let warps: Vec<_> = warps.collect();
        let mut world = World::new(setup, shape, scenario);
        world.steps = (warps.len() * slots / 16 + setup.slice.blocks.len()) as u64;
        Self {
            setup,
            world,
            warps,
            blocks: (0..shape.blocks()).map(|_| Multiprocessor::default()).collect(),
            cluster_barriers: (0..shape.blocks() / shape.cluster_size())
                .map(|_| Generation::default())
                .collect(),
            mbarriers: FxHashMap::default(),
            next_landing: 0,
            requests: 0,
            forced_conditions: FxHashMap::default(),
            first_conditions: FxHashMap::default(),
            memory: Memory::default(),
            shadow: Shadow::new(setup.pass),
            agents: FxHashMap::default(),
            dependency: None,
            unsized_tiles: FxHashSet::default(),
            trace: Trace::new(&setup.slice, shape.blocks() * shape.warps()),
            misuses: Vec::new(),
            ending: None,
        }
    }

    /// How far a warp has got, as the schedule reckons it. A slow block runs only while the others wait.
    fn progress_of(&self, warp: usize) -> u64 {
        let place = match self.world.scenario.schedule {
            Schedule::Even => return self.warps[warp].clock.nanoseconds,
            Schedule::FirstAhead => self.rank(warp),
            Schedule::LastAhead => self.blocks.len() - 1 - self.rank(warp),
        };
        (self.warps[warp].clock.nanoseconds + QUANTUM).saturating_mul(HANDICAP.pow(place as u32))
    }

    fn take_turn(&mut self, warp: usize) {
        let start = self.warps[warp].clock.nanoseconds;
        self.world.steps += self.warps.len() as u64 / 8;
        self.land_overdue_copies(start);
        // A block that is ahead answers a signal at once, before the one that gave it goes on.
        let changes =
            (self.world.scenario.schedule != Schedule::Even).then_some(self.memory.changes);
        while self.ending.is_none()
            && self.warps[warp].clock.nanoseconds < start + QUANTUM
            && changes.is_none_or(|before| before == self.memory.changes)
            && let Some(group) = self.warps[warp].next_group()
        {
            let Group { lanes, block, next, .. } = self.warps[warp].groups[group];
            let active = Active { warp, group, lanes };
            self.world.steps += 2;
            match self.setup.slice.blocks[block].events.get(next) {
                Some(&event) => self.execute(active, event),
                None => self.leave_block(active, block),
            }
            self.settle_lanes(warp);
        }
        let new = self.shadow.races.iter_mut().rev().take_while(|race| race.sides[0].rounds == 0);
        new.flat_map(|race| &mut race.sides)
            .for_each(|side| side.rounds = self.trace.rounds(side.event));
    }

    /// Moves the group past the event, or leaves it waiting there.
    fn execute(&mut self, mut active: Active, id: EventId) {
        let kind = &self.setup.slice.program.event(id).kind;
        // A copy that its predicate turns off in every lane has not been run.
        if let EventKind::Transfer(transfer) = kind {
            active.lanes = self.read(active, transfer.guard).truths(active.lanes);
            if active.lanes == 0 {
                return self.group(active).pass();
            }
        }
        self.trace.events[id] |= 1 << (active.warp % self.world.shape.warps());
        self.trace.lanes[id] |= active.lanes;
        self.trace.blocks[id] |= 1 << self.rank(active.warp);
        self.trace.executions[id] += 1;
        let state = match kind {
            EventKind::Access(access) | EventKind::Private(access) => {
                if self.setup.slice.is_watched(id) {
                    self.watch_access(active, id, access);
                }
                if self.setup.slice.carries_data(id) {
                    self.access(active, id, access);
                }
                State::Ready
            }
            EventKind::Transfer(transfer) => {
                self.transfer(active, id, transfer);
                State::Ready
            }
            &EventKind::Ordering { guard, ordering } => {
                self.order(active, guard, ordering);
                State::Ready
            }
            &EventKind::Fence(scope) => {
                self.fence(active, scope);
                State::Ready
            }
            EventKind::Invalidate => {
                self.warps[active.warp].clock.invalidate();
                State::Ready
            }
            &EventKind::TensorMemory(operation) => self.tensor_memory(active, id, operation),
            &EventKind::Clock { result } => {
                // A clock that only paces a spin stands still, so that the spin can be seen to repeat.
                let warp = &mut self.warps[active.warp];
                if self.setup.timers.contains(&id) {
                    warp.progress();
                }
                let now = warp.last_progress as u32;
                self.assign(active, result, Vector::Same(now.into()));
                State::Ready
            }
            EventKind::Barrier(_) | EventKind::Collective(_) => return self.gather(active, id),
            EventKind::Mbarrier(mbarrier) => self.mbarrier(active, id, mbarrier),
            EventKind::ClusterArrive => self.arrive_at_cluster(active, id),
            EventKind::ClusterWait => self.wait_for_cluster(active, id),
            EventKind::WarpgroupSync { .. } => return self.sync_warpgroup(active),
            &EventKind::SetRegisters { count } => self.set_registers(active, id, count),
            &EventKind::WarpSync { mask, .. } => State::Syncing(self.read(active, mask)),
            &EventKind::Open(point) => self.set_out(active, point),
            EventKind::Join(_) => State::Reconverging,
            _ => State::Ready,
        };
        let group = self.group(active);
        group.next += usize::from(matches!(state, State::Ready));
        group.state = state;
    }

    fn group(&mut self, active: Active) -> &mut Group {
        &mut self.warps[active.warp].groups[active.group]
    }

    /// The event that a group is at.
    fn event_of(&self, group: &Group) -> Option<EventId> {
        self.setup.slice.blocks[group.block].events.get(group.next).copied()
    }

    fn read(&mut self, active: Active, value: Value) -> Vector {
        let slot = self.setup.slice.slot(value);
        self.warps[active.warp].registers.read(&mut self.world, slot, active.lanes)
    }

    /// Returns whether that changed it.
    fn assign(&mut self, active: Active, value: Value, vector: Vector) -> bool {
        let warp = &mut self.warps[active.warp];
        let is_variable = self.setup.slice.program.graph().as_const(value).is_none();
        let slot = self.setup.slice.slot_if_needed(value).filter(|_| is_variable);
        slot.is_some_and(|slot| warp.registers.assign(slot, active.lanes, warp.live, vector))
    }

    /// The rank of a warp's block.
    fn rank(&self, warp: usize) -> usize {
        warp / self.world.shape.warps()
    }

    fn warps_of(&self, rank: usize) -> std::ops::Range<usize> {
        let count = self.world.shape.warps();
        rank * count..(rank + 1) * count
    }

    fn now(&mut self, warp: usize, event: EventId) -> Moment {
        self.warps[warp].clock.tick(warp, event)
    }

    fn misuse(&mut self, kind: MisuseKind, at: Moment, other: Option<Moment>) {
        if kind.is_fatal() {
            self.ending.get_or_insert(Ending::Killed);
        }
        // Races after a misuse may only follow from it. One before it may be its cause.
        self.shadow.is_closed |= !kind.is_lap();
        if !self.misuses.iter().any(|known| known.is_like(&kind)) {
            let other = other.map(|other| (other.warp, other.event));
            self.misuses.push(Misuse { kind, warp: at.warp, event: at.event, other });
        }
    }
}
