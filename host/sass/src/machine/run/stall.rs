//! What it means when no warp can run: the end, or a deadlock.

use itertools::Itertools;

use super::debt::Debt;
use super::order::Clock;
use super::tensor_memory::{UNIT_COLUMNS, UNITS};
use super::warp::{Group, Read, State};
use super::{Ending, Run};
use crate::facts::values::EventKind;
use crate::facts::waits::Wait;
use crate::machine::Schedule;
use crate::machine::fault::{History, MisuseKind, Stall, Waiters};
use crate::machine::term::Concolic;
use crate::stall::{Arrivals, Awaited, Phase, Place, PolledValue};

impl Run<'_> {
    pub(super) fn conclude(&mut self) -> Ending {
        if self.warps.iter().all(|warp| warp.live == 0) {
            self.check_visits();
            self.check_bulk_stores();
            (0..self.blocks.len()).for_each(|rank| self.check_tensor_memory(rank));
            return Ending::Finished;
        }
        let mut waiters: Vec<Waiters> = Vec::new();
        for warp in 0..self.warps.len() {
            let groups = &self.warps[warp].groups;
            // The other lanes of a warp that is at a barrier only stand by.
            let is_stopped = groups.iter().any(|group| matches!(group.state, State::Barrier(_)));
            for group in
                groups.iter().filter(|it| !is_stopped || matches!(it.state, State::Barrier(_)))
            {
                let Some(new) = self.waiters(warp, group) else { return Ending::Void };
                let is_alike = |known: &&mut Waiters| {
                    let instruction =
                        |it: &Waiters| self.setup.slice.program.event(it.event).instruction;
                    instruction(known) == instruction(&new)
                        && (known.awaited, known.lanes) == (new.awaited, new.lanes)
                        && self.rank(known.warps[0]) == self.rank(warp)
                };
                match waiters.iter_mut().find(is_alike) {
                    Some(known) => {
                        known.warps.extend((!known.warps.contains(&warp)).then_some(warp));
                    }
                    None => waiters.push(new),
                }
            }
        }
        let exited = (0..self.warps.len()).filter(|&warp| self.warps[warp].live == 0).collect();
        let flags = self.flags_awaited();
        flags.into_iter().for_each(|word| self.trace.note(word));
        if self.world.terms.has_descending_offsets(self.trace.influences.iter().copied()) {
            self.trace.has_descending_offsets = true;
            return Ending::Void;
        }
        let second_arrival = self.blocks.iter().find_map(|block| block.second_arrival);
        Ending::Stalled(Stall { waiters, exited, second_arrival })
    }

    /// A block's shared memory is gone once its last warp has exited.
    fn check_visits(&mut self) {
        for rank in 0..self.blocks.len() {
            let mut exit = Clock::default();
            self.warps_of(rank).for_each(|warp| exit.join(&self.warps[warp].clock));
            if let Some(visit) = exit.unordered(&self.blocks[rank].visits) {
                self.misuse(MisuseKind::ExitedPeer { rank }, visit, None);
            }
        }
    }

    fn flags_awaited(&self) -> Vec<Concolic> {
        let states = self.warps.iter().flat_map(|warp| &warp.groups).map(|group| &group.state);
        let reads = states
            .flat_map(|state| if let State::Spinning(reads) = state { &reads[..] } else { &[] });
        reads.filter_map(|read| self.memory.written(read.location)).collect()
    }

    /// `None` if made-up values, and no fault of the kernel's, keep the group where it is.
    fn waiters(&self, warp: usize, group: &Group) -> Option<Waiters> {
        let (own, rank) = (&self.warps[warp], self.rank(warp));
        let mut event = self.event_of(group);
        let (mut unreached, mut turn, mut history) = (None, None, History::None);
        let (awaited, wanted) = match &group.state {
            &State::Barrier(id) => {
                let generation = &self.blocks[rank].barriers[id as usize];
                let is_absent =
                    |other: &usize| generation.arrivals.iter().all(|it| it.warp != *other);
                let is_counted =
                    |&other: &usize| generation.count.is_some() || self.warps[other].live != 0;
                let (arrived, expected) =
                    (32 * generation.arrivals.len() as u32, self.expected_threads(rank, id));
                let absent = self.warps_of(rank).filter(is_absent).filter(is_counted).collect_vec();
                let gone =
                    absent.iter().copied().filter(|&it| self.warps[it].live == 0).collect_vec();
                let awaited = Awaited::Barrier {
                    id: Some(id),
                    is_counted: generation.count.is_some(),
                    arrivals: Some(Arrivals::exact(arrived, expected)),
                };
                turn = self.last_turn(&awaited.signals(self.setup.slice.program, event), &gone);
                (awaited, absent)
            }
            State::Cluster => {
                let cluster = self.cluster_of(warp);
                let late = self.late_for_cluster(cluster).collect_vec();
                let arrived = self.cluster_barriers[cluster].arrivals.len();
                let [arrived, expected] = [arrived, arrived + late.len()].map(|it| 32 * it as u32);
                (Awaited::Cluster(Some(Arrivals::exact(arrived, expected))), late)
            }
            State::Warpgroup => {
                let is_elsewhere = |&other: &usize| {
                    let groups = &self.warps[other].groups;
                    !groups.is_empty()
                        && groups.iter().all(|it| !matches!(it.state, State::Warpgroup))
                };
                (Awaited::Warpgroup, self.warpgroup_of(warp).filter(is_elsewhere).collect())
            }
            State::Syncing(masks) => {
                let party = masks.first(group.lanes).number & own.live;
                (Awaited::Lanes(self.missing_lanes(warp, group, party)), Vec::new())
            }
            &State::Registers(wanted) => {
                let counts = [wanted, own.register_count, 32 * self.blocks[rank].free_registers];
                let [wanted, owned, free] = counts.map(Some);
                (Awaited::Registers { wanted, owned, free }, Vec::new())
            }
            State::TensorMemory(units) => {
                let free = UNITS - self.blocks[rank].tensor_units.count_ones();
                let columns = [*units, free].map(|units| units * UNIT_COLUMNS);
                (Awaited::TensorMemory(Some(columns)), Vec::new())
            }
            State::Uninitialised(location) => {
                (Awaited::Uninitialised { offset: location.address() }, Vec::new())
            }
            State::Spinning(reads) => {
                let (read, awaited) =
                    reads.iter().find_map(|read| Some((read, self.polled(warp, read)?)))?;
                history = self.history(read);
                let Debt { warps, signal, turn: away } = self.debt(warp, read, awaited);
                (event, unreached, turn) = (Some(read.event), signal, away);
                (awaited, warps)
            }
            State::Ready | State::Reconverging | State::Gathering => return None,
        };
        let lanes = (group.lanes != own.live).then_some(group.lanes);
        Some(Waiters {
            warps: vec![warp],
            lanes,
            event: event?,
            awaited,
            history,
            wanted,
            unreached,
            turn,
        })
    }

    fn polled(&self, warp: usize, read: &Read) -> Option<Awaited> {
        let (location, offset) = (read.location, read.location.address());
        if !self.is_on_mbarrier(read) {
            let is_shared = location.rank().is_some();
            let place =
                if is_shared { Place::Shared(offset) } else { Place::Global(offset.into()) };
            let value = self.memory.written(location).unwrap_or_default().number;
            let contents = Some(PolledValue::InMemory(value.into()));
            let is_judged = is_shared || self.is_up_to_the_grid(warp, read);
            return (is_judged && self.setup.subject.signals.is_poll(read.event))
                .then_some(Awaited::Word { place: Some(place), contents, is_bounded: false });
        }
        let Some(it) = self.mbarriers.get(&location) else {
            return Some(Awaited::Uninitialised { offset });
        };
        let phase = Phase {
            number: it.phase,
            is_only_parity: false,
            arrived: it.expected - it.pending,
            expected: it.expected,
            owed: it.owed,
        };
        Some(Awaited::Mbarrier { offset: Some(offset), phase: Some(phase) })
    }

    fn history(&self, read: &Read) -> History {
        if self.is_on_mbarrier(read) {
            return self.mbarriers.get(&read.location).map_or(History::None, |it| {
                History::Mbarrier {
                    made: it.made.event,
                    arrivals: it
                        .arrivals
                        .iter()
                        .map(|arrival| (arrival.warp, arrival.event))
                        .collect(),
                }
            });
        }
        let is_lock = self.setup.subject.wait_at(read.event).is_some_and(Wait::takes);
        let is_uneven = self.world.scenario.schedule != Schedule::Even;
        match self.memory.writers.get(&read.location) {
            Some(it) if !is_lock && (is_uneven || it.was_reset) => History::Withdrawn(it.last),
            None if read.location.rank().is_none() => History::Unwritten,
            _ => History::None,
        }
    }

    fn is_on_mbarrier(&self, read: &Read) -> bool {
        matches!(self.setup.slice.program.event(read.event).kind, EventKind::Mbarrier(_))
    }
}
