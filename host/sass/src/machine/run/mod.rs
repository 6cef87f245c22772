//! Runs one cluster, for one scenario and in one schedule.
//!
//! Each warp has a time, and the warp that is furthest behind runs next. That makes the schedule a likely
//! one, and [`order`] tells whether another would differ.

mod barrier;
mod collective;
mod control;
mod lanes;
mod mbarrier;
mod memory;
mod order;
mod registers;
mod stall;
mod trace;
mod warp;
mod world;

use rustc_hash::FxHashMap;

use barrier::{Generation, Multiprocessor};
use mbarrier::Mbarrier;
use memory::{Location, Memory};
use order::Moment;
use registers::{LaneMask, Registers, Vector};
pub(super) use trace::{Decision, Goal, Threads, Trace};
use warp::{Group, State, Warp};
use world::World;

use super::Setup;
use super::fault::{Misuse, MisuseKind, Stall};
use super::input::Scenario;
use super::launch::Shape;
use super::term::Terms;
use crate::facts::values::{EventId, EventKind, Value};
use crate::limits;

/// How far a warp may get ahead of the others, in nanoseconds, before one of them is run.
const QUANTUM: u64 = 100;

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
    /// The events at which lanes were still waiting then.
    pub awaited: Vec<EventId>,
    pub misuses: Vec<Misuse>,
    pub trace: Trace,
    pub terms: Terms,
    pub steps: u64,
}

struct Run<'a> {
    setup: &'a Setup<'a>,
    world: World<'a>,
    /// Those of the first block, and then those of each other.
    warps: Vec<Warp>,
    blocks: Vec<Multiprocessor>,
    cluster_barrier: Generation,
    mbarriers: FxHashMap<Location, Mbarrier>,
    /// When to look next for tensor copies that are overdue.
    next_landing: u64,
    /// How often the cluster has asked for more work.
    requests: u32,
    memory: Memory,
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
        if run.world.steps > most_steps || run.world.terms.0.len() > limits::TERMS {
            break Ending::Cut;
        }
        let runnable = (0..run.warps.len()).filter(|&warp| run.warps[warp].can_run());
        match runnable.min_by_key(|&warp| run.warps[warp].clock.nanoseconds) {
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
    let World { terms, steps, .. } = run.world;
    Record { ending, awaited, misuses: run.misuses, trace: run.trace, terms, steps }
}

impl<'a> Run<'a> {
    fn new(setup: &'a Setup<'a>, shape: Shape, scenario: &'a Scenario) -> Self {
        let slots = setup.slice.nodes.len();
        let warps = (0..shape.blocks() * shape.warps()).map(|warp| {
            let threads = (shape.threads() - (warp % shape.warps()) as u32 * 32).min(32);
            let register_count = setup.registers.unwrap_or_default();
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
            cluster_barrier: Generation::default(),
            mbarriers: FxHashMap::default(),
            next_landing: 0,
            requests: 0,
            memory: Memory::default(),
            trace: Trace::new(&setup.slice),
            misuses: Vec::new(),
            ending: None,
        }
    }

    fn take_turn(&mut self, warp: usize) {
        let start = self.warps[warp].clock.nanoseconds;
        self.world.steps += self.warps.len() as u64 / 8;
        self.land_overdue_copies(start);
        while self.ending.is_none()
            && self.warps[warp].clock.nanoseconds < start + QUANTUM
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
    }

    /// Moves the group past the event, or leaves it waiting there.
    fn execute(&mut self, active: Active, id: EventId) {
        self.trace.events[id] |= 1 << (active.warp % self.world.shape.warps());
        let state = match &self.setup.slice.program.event(id).kind {
            EventKind::Access(access) | EventKind::Private(access) => {
                self.access(active, id, access)
            }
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
            EventKind::WarpgroupSync => return self.sync_warpgroup(active),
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
        if !self.misuses.iter().any(|known| known.is_like(&kind)) {
            let other = other.map(|other| (other.warp, other.event));
            self.misuses.push(Misuse { kind, warp: at.warp, event: at.event, other });
        }
    }
}
