//! What warps wait at as wholes: named barriers, the cluster's barrier, a warpgroup's, and the register pool.
//!
//! `sass-cases/kernels/machine.cu` has the kernels that each rule here was read from.

use super::collective::{Party, ballot, lanes_of};
use super::order::{Clock, Moment};
use super::warp::{Group, State};
use super::{Active, Ending, Goal, Run};
use crate::facts::values::{Barrier, EventId, EventKind, Op, Value};
use crate::machine::fault::MisuseKind;
use crate::machine::gate::only_exits;
use crate::machine::term::Concolic;
use crate::machine::vector::Vector;
use crate::undecided::Undecided;

/// What one block of the cluster owns.
#[derive(Debug, Default)]
pub(super) struct Multiprocessor {
    pub barriers: [Generation; 16],
    /// The registers in the pool, for each lane.
    pub free_registers: u32,
    /// The last use of its shared memory by each warp of the other blocks.
    pub visits: Vec<Moment>,
    /// The units of tensor memory that it holds, as bits.
    pub tensor_units: u32,
    pub last_allocation: Option<Moment>,
    /// The first arrival of a warp that the same use of a barrier had already counted.
    pub second_arrival: Option<EventId>,
}

/// One use of a barrier.
#[derive(Debug, Default)]
pub(super) struct Generation {
    pub number: u32,
    pub arrivals: Vec<Moment>,
    /// In threads, if any arrival has given one.
    pub count: Option<Concolic>,
    votes: Concolic,
    clock: Clock,
    earlier_arrivals: Vec<Moment>,
    earlier_clock: Clock,
}

impl Generation {
    fn complete(&mut self) {
        let Self { number, arrivals, clock, .. } = std::mem::take(self);
        *self = Self {
            number: number + 1,
            earlier_arrivals: arrivals,
            earlier_clock: clock,
            ..Self::default()
        };
    }
}

impl Run<'_> {
    /// A warp counts as 32 threads, however many of its lanes arrive.
    pub(super) fn arrive_at_barrier(
        &mut self,
        active: Active,
        event: EventId,
        barrier: &Barrier,
        party: &Party,
    ) {
        let (rank, lanes) = (self.rank(active.warp), lanes_of(party));
        let id = self.read(active, barrier.id).first(active.lanes);
        self.note_operand(event, id);
        let id = id.number;
        let count = barrier.count.map(|count| self.read_count(active, event, count));
        // Where the count is in a register, 0 stands for the whole block.
        let count = count.filter(|count| count.number != 0 || count.term.is_some());
        let moment = self.now(active.warp, event);
        self.warps[active.warp].progress();
        self.sync_lanes_of(active.warp, u32::MAX);

        let warp = &self.warps[active.warp];
        let absent = warp.lanes_where(|group| {
            group.lanes & lanes == 0 && !only_exits(self.setup.slice.program, group.block)
        });
        if absent != 0 && !warp.has_yielded {
            self.misuse(MisuseKind::PartOfWarp { id, lanes, absent }, moment, None);
        }
        self.check_arrival(id, count, moment);

        let votes = barrier.reduction.map(|reduction| {
            let operand = |kind: &EventKind| {
                if let EventKind::Barrier(it) = kind { Some(it.reduction?.predicate) } else { None }
            };
            let predicate = self.read_across(party, operand);
            let terms = &mut self.world.terms;
            let trues = ballot(terms, &predicate, lanes);
            let counted =
                terms.binary(Op::Xor, trues, if reduction.counts_false { lanes } else { 0 });
            terms.binary(Op::CountOnes, counted, 0)
        });
        let block = &mut self.blocks[rank];
        let generation = &mut block.barriers[id as usize];
        if !barrier.waits && generation.arrivals.iter().any(|it| it.warp == active.warp) {
            block.second_arrival.get_or_insert(event);
        }
        generation.votes =
            self.world.terms.binary(Op::Add, generation.votes, votes.unwrap_or_default());
        generation.count = generation.count.or(count);
        generation.arrivals.push(moment);
        generation.clock.join(&self.warps[active.warp].clock);
        for &(member, _) in party {
            let group = self.group(member);
            if barrier.waits { group.state = State::Barrier(id) } else { group.pass() }
        }
        self.try_barrier(rank, id);
    }

    /// Reads how many threads a barrier is for. If that is made up, the likely numbers are worth a try.
    pub(super) fn read_count(&mut self, active: Active, event: EventId, count: Value) -> Concolic {
        let count = self.read(active, count).first(active.lanes);
        self.note_operand(event, count);
        let shape = self.world.shape;
        for (guess, likely) in (0..).zip([shape.threads(), shape.warps() as u32, 32, 128]) {
            let is_so = self.world.terms.binary(Op::Equal, count, likely);
            self.trace.decide(Goal::Count { event, guess, truth: is_so.number != 0 }, is_so);
        }
        // A count that is rounded the wrong way is wrong at the sizes where it steps.
        let is_unchanged = self.world.terms.binary(Op::Equal, count, count.number);
        self.trace.decide(Goal::Choice { identity: event.raw(), truth: true }, is_unchanged);
        count
    }

    fn check_arrival(&mut self, id: u32, count: Option<Concolic>, moment: Moment) {
        let (program, rank) = (self.setup.slice.program, self.rank(moment.warp));
        let generation = &self.blocks[rank].barriers[id as usize];
        let first = generation.arrivals.first().copied();
        let unordered = self.warps[moment.warp].clock.unordered(&generation.earlier_arrivals);
        let is_unfit = count.is_some_and(|count| count.number == 0 || count.number % 32 != 0);
        let clash = generation.count.zip(count).filter(|(a, b)| a.number != b.number);
        // Roles may each have a barrier of their own in the code, but one of those never leads to another.
        let leads_to = |a: Moment, b: Moment| {
            program.event(a.event).instruction != program.event(b.event).instruction
                && program.precedes(a.event, b.event)
        };
        let is_skipped = count.is_none()
            && first.is_some_and(|first| leads_to(first, moment) || leads_to(moment, first));

        if (is_unfit || clash.is_some())
            && count.iter().chain(&generation.count).any(|it| it.term.is_some())
        {
            self.ending = Some(Ending::Void);
        } else if let Some((a, b)) = clash {
            self.misuse(MisuseKind::TwoCounts { id, counts: [b.number, a.number] }, moment, first);
        } else if let Some(count) = count.filter(|_| is_unfit) {
            self.misuse(MisuseKind::UnfitCount { id, count: count.number }, moment, None);
        } else if is_skipped {
            self.misuse(MisuseKind::PartOfBlock { id }, moment, first);
        } else if unordered.is_some() {
            self.misuse(MisuseKind::BarrierRace { id }, moment, unordered);
        }
    }

    /// The threads that a barrier waits for. Only one with no count stops waiting for warps that exit.
    pub(super) fn expected_threads(&self, rank: usize, id: u32) -> u32 {
        let live =
            || 32 * self.warps_of(rank).filter(|&warp| self.warps[warp].live != 0).count() as u32;
        self.blocks[rank].barriers[id as usize].count.map_or_else(live, |count| count.number)
    }

    fn try_barrier(&mut self, rank: usize, id: u32) {
        let arrived = 32 * self.blocks[rank].barriers[id as usize].arrivals.len() as u32;
        if arrived == 0 || arrived < self.expected_threads(rank, id) {
            return;
        }
        let votes = self.blocks[rank].barriers[id as usize].votes;
        self.blocks[rank].barriers[id as usize].complete();
        for warp in self.warps_of(rank) {
            for index in 0..self.warps[warp].groups.len() {
                let group = &self.warps[warp].groups[index];
                let (State::Barrier(waited), Some(event)) = (&group.state, self.event_of(group))
                else {
                    continue;
                };
                if *waited == id {
                    let member = Active { warp, group: index, lanes: group.lanes };
                    for result in self.setup.slice.program.event(event).kind.results() {
                        self.assign(member, result, Vector::Same(votes));
                    }
                    self.group(member).pass();
                    self.warps[warp]
                        .clock
                        .join(&self.blocks[rank].barriers[id as usize].earlier_clock);
                }
            }
        }
    }

    pub(super) fn cluster_of(&self, warp: usize) -> usize {
        self.rank(warp) / self.world.shape.cluster_size()
    }

    pub(super) fn arrive_at_cluster(&mut self, active: Active, event: EventId) -> State {
        let (moment, cluster) = (self.now(active.warp, event), self.cluster_of(active.warp));
        self.sync_lanes_of(active.warp, active.lanes);
        let (warp, barrier) = (&mut self.warps[active.warp], &mut self.cluster_barriers[cluster]);
        warp.progress();
        if warp.cluster_arrival.replace(barrier.number) != Some(barrier.number) {
            barrier.arrivals.push(moment);
            // The arrival itself is relaxed. Its releasing form is a fence and then the same instruction.
            barrier.clock.acquire_in_block(&warp.clock);
        }
        // Lanes that have parted arrive apart, so it takes the same lane to arrive twice.
        let repeated = warp.unanswered_arrivals & active.lanes != 0;
        warp.unanswered_arrivals |= active.lanes;
        if repeated {
            self.misuse(MisuseKind::ArrivalWithoutWait, moment, None);
        }
        self.try_cluster_barrier(cluster);
        State::Ready
    }

    pub(super) fn wait_for_cluster(&mut self, active: Active, event: EventId) -> State {
        let barrier = &self.cluster_barriers[self.cluster_of(active.warp)];
        let warp = &mut self.warps[active.warp];
        warp.unanswered_arrivals &= !active.lanes;
        match warp.cluster_arrival {
            Some(number) if number == barrier.number => return State::Cluster,
            Some(_) => warp.clock.join(&barrier.earlier_clock),
            None => {
                let moment = self.now(active.warp, event);
                self.misuse(MisuseKind::WaitWithoutArrival, moment, None);
            }
        }
        State::Ready
    }

    fn warps_of_cluster(&self, cluster: usize) -> std::ops::Range<usize> {
        let count = self.world.shape.cluster_size() * self.world.shape.warps();
        cluster * count..(cluster + 1) * count
    }

    /// The warps that are alive and have not arrived.
    pub(super) fn late_for_cluster(&self, cluster: usize) -> impl Iterator<Item = usize> + '_ {
        let number = self.cluster_barriers[cluster].number;
        self.warps_of_cluster(cluster).filter(move |&warp| {
            self.warps[warp].live != 0 && self.warps[warp].cluster_arrival != Some(number)
        })
    }

    fn try_cluster_barrier(&mut self, cluster: usize) {
        let is_unused = self.cluster_barriers[cluster].arrivals.is_empty();
        if is_unused || self.late_for_cluster(cluster).next().is_some() {
            return;
        }
        let warps = self.warps_of_cluster(cluster);
        let barrier = &mut self.cluster_barriers[cluster];
        barrier.complete();
        for warp in &mut self.warps[warps] {
            if warp.release(|group| matches!(group.state, State::Cluster)) {
                warp.clock.join(&barrier.earlier_clock);
            }
        }
    }

    pub(super) fn warpgroup_of(&self, warp: usize) -> std::ops::Range<usize> {
        let block = self.warps_of(self.rank(warp));
        let first = warp - (warp - block.start) % 4;
        first..block.end.min(first + 4)
    }

    pub(super) fn sync_warpgroup(&mut self, active: Active) {
        self.group(active).state = State::Warpgroup;
        self.try_warpgroup(active.warp);
    }

    fn try_warpgroup(&mut self, warp: usize) {
        let range = self.warpgroup_of(warp);
        let is_there = |group: &Group| matches!(group.state, State::Warpgroup);
        let mut groups = self.warps[range.clone()].iter().flat_map(|it| &it.groups);
        let event = groups.find(|it| is_there(it)).and_then(|it| self.event_of(it));
        let is_barrier = event.is_some_and(|it| {
            matches!(
                self.setup.slice.program.event(it).kind,
                EventKind::WarpgroupSync { is_barrier: true }
            )
        });
        let members = &mut self.warps[range];
        if members.iter().all(|member| member.live == 0 || member.groups.iter().any(is_there)) {
            let mut clock = Clock::default();
            members.iter().for_each(|member| clock.join(&member.clock));
            for member in members {
                member.release(is_there);
                if is_barrier {
                    member.clock.join(&clock);
                } else {
                    member.clock.join_execution(&clock);
                }
            }
        }
    }

    /// The pool starts empty, and a warp that exits gives nothing to it.
    pub(super) fn set_registers(&mut self, active: Active, event: EventId, count: Value) -> State {
        if self.setup.subject.registers().is_none() {
            let reason = "the listing does not say how many registers the block starts with: check the binary";
            let instruction = self.setup.slice.program.event(event).instruction;
            self.ending = Some(Ending::Lost(Undecided::at(instruction, reason)));
        }
        let (count, rank) =
            (self.read(active, count).first(active.lanes).number, self.rank(active.warp));
        if !self.try_registers(active.warp, count) {
            return State::Registers(count);
        }
        for warp in self.warps_of(rank) {
            let mut states = self.warps[warp].groups.iter().map(|group| &group.state);
            let wanted = states.find_map(|state| {
                if let State::Registers(count) = state { Some(*count) } else { None }
            });
            if wanted.is_some_and(|wanted| self.try_registers(warp, wanted)) {
                let now = self.warps[active.warp].clock.nanoseconds;
                self.warps[warp].release(|group| matches!(group.state, State::Registers(_)));
                self.warps[warp].clock.nanoseconds = now.max(self.warps[warp].clock.nanoseconds);
            }
        }
        State::Ready
    }

    fn try_registers(&mut self, warp: usize, count: u32) -> bool {
        let rank = self.rank(warp);
        let (free, owned) =
            (&mut self.blocks[rank].free_registers, &mut self.warps[warp].register_count);
        let left = free.saturating_add(*owned).checked_sub(count);
        left.map(|left| (*free, *owned) = (left, count)).is_some()
    }

    /// Takes a warp that has exited out of what the others wait for.
    pub(super) fn retire(&mut self, warp: usize) {
        (0..16).for_each(|id| self.try_barrier(self.rank(warp), id));
        self.try_cluster_barrier(self.cluster_of(warp));
        self.try_warpgroup(warp);
    }
}
