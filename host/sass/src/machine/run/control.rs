//! Takes a group from one block to the next, and notices when a loop has begun to repeat itself.

use itertools::Itertools;
use smallvec::SmallVec;

use super::liveness::Visit;
use super::warp::{Group, Round, State};
use super::{Active, Ending, Goal, Run};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::values::{Op, Space, Value};
use crate::limits;
use crate::machine::slice::End;
use crate::machine::term::{Concolic, Taint};
use crate::machine::vector::{LaneMask, Vector, each_lane};
use crate::machine::{Pass, Setup};
use crate::undecided::Undecided;

type Arms = SmallVec<[(BlockId, LaneMask); 2]>;

impl Run<'_> {
    pub(super) fn leave_block(&mut self, active: Active, block: BlockId) {
        let code = &self.setup.slice.blocks[block];
        let warp = &mut self.warps[active.warp];
        warp.clock.nanoseconds += code.nanoseconds;
        if self.setup.pass.is_for_races_in_block() {
            warp.path.push(Visit {
                block,
                lanes: active.lanes,
                tick: warp.clock.ticks(active.warp),
            });
        }
        let arms = match code.end {
            End::Exit => return self.exit(active),
            End::Trap => return self.ending = Some(Ending::Void),
            End::Jump(to) => Arms::from_slice(&[(to, active.lanes)]),
            End::Branch(condition) => self.branch(active, block, condition),
            End::Table(selector) => self.jump_through_table(active, block, selector),
        };
        let group = self.warps[active.warp].groups.swap_remove(active.group);
        for (to, lanes) in arms.into_iter().filter(|&(_, lanes)| lanes != 0) {
            if !matches!(code.end, End::Jump(_)) {
                self.trace.take((block, to), active.warp, lanes);
            }
            let leaves =
                group.leaves.filter(|&left| self.setup.slice.program.flow.is_inside(to, left));
            let state = self.cross(Active { lanes, ..active }, block, to);
            self.warps[active.warp].groups.push(Group {
                lanes,
                block: to,
                next: 0,
                state,
                together: 0,
                leaves,
            });
        }
    }

    fn branch(&mut self, active: Active, block: BlockId, condition: Value) -> Arms {
        let flow = &self.setup.slice.program.flow;
        let successors = &flow.blocks[block].successors;
        let way_out = |of_loop| successors.iter().position(|&to| !flow.is_inside(to, of_loop));
        if let Some(way_out) = self.group(active).leaves.and_then(way_out) {
            return Arms::from_slice(&[(successors[way_out], active.lanes)]);
        }
        let condition = self.read(active, condition);
        if let Some(to) = self.forced_way(active, block, &condition) {
            return Arms::from_slice(&[(to, active.lanes)]);
        }
        self.trace_remainder(active, block);
        let taken = condition.truths(active.lanes);
        let arms = [taken, active.lanes & !taken];
        let way_out = flow.blocks[block].innermost_loop.and_then(way_out);
        if let Some(way_out) = way_out.filter(|_| condition.steered(active.lanes) == 0)
            && self.has_repeated_enough(active.warp, block, arms[way_out] == active.lanes)
        {
            return Arms::from_slice(&[(successors[way_out], active.lanes)]);
        }
        let leaving = way_out.map(|way_out| arms[way_out]);
        if leaving.is_some() {
            self.warps[active.warp].has_steered_round = condition.steered(active.lanes) != 0;
        }
        self.trace_branch(active, block, &condition, leaving);
        successors.iter().copied().zip(arms).collect()
    }

    /// Counts a round of a loop whose length is fixed. Where no block waits for another, the first rounds show how they meet.
    fn has_repeated_enough(&mut self, warp: usize, branch: BlockId, is_last: bool) -> bool {
        let Setup { pass, criteria, is_brief, .. } = self.setup;
        if *pass != Pass::Grid || !criteria.polls.is_empty() || !is_brief {
            return false;
        }
        let rounds = self.warps[warp].fixed_rounds.entry(branch).or_default();
        let is_over = is_last || *rounds >= limits::GRID_ROUNDS;
        *rounds = if is_over { 0 } else { *rounds + 1 };
        is_over && !is_last
    }

    /// Where the scenario sends a group regardless of the condition. It also ends the loops that forcing may have made endless.
    fn forced_way(
        &mut self,
        active: Active,
        block: BlockId,
        condition: &Vector,
    ) -> Option<BlockId> {
        let (forced, flow) = (&self.world.scenario.forced, &self.setup.slice.program.flow);
        let warp = &mut self.warps[active.warp];
        if let Some(&(_, to)) =
            forced.iter().find(|it| it.0 == block && !warp.forced_at.contains(&block))
        {
            warp.forced_at.push(block);
            let own = if let Vector::Same(word) = condition { Some(word.number) } else { None };
            let first = *self.forced_conditions.entry(block).or_insert(own);
            self.trace.has_forced_part_of_block |= own.is_none() || own != first;
            return Some(to);
        }
        let is_long = !forced.is_empty()
            && warp.trips.get(&block).is_some_and(|&trips| trips >= limits::FORCED_TRIPS)
            && condition.steered(active.lanes) != 0;
        let way_out = is_long.then(|| flow.way_out(block))??;
        warp.trips.remove(&block);
        Some(way_out)
    }

    fn trace_remainder(&mut self, active: Active, block: BlockId) {
        let setup = self.setup;
        let Some(test) = setup.remainders.get(&block) else { return };
        let mut read = |value| self.read(active, value).first(active.lanes).number;
        if test.decides(setup.slice.program, &mut read) {
            let counter = read(test.counter);
            self.trace.remainders.insert((block, counter));
        }
    }

    /// `leaving` are the lanes that leave a loop here, if any can.
    fn trace_branch(
        &mut self,
        active: Active,
        block: BlockId,
        condition: &Vector,
        leaving: Option<LaneMask>,
    ) {
        let steered = condition.steered(active.lanes);
        if steered == 0 {
            return;
        }
        let ends = [condition.first(steered), condition.at(steered.ilog2() as usize)];
        if let Vector::Each(words) = condition {
            each_lane(steered).for_each(|lane| self.trace.note(words.at(lane)));
        }
        if ends[0].taint >= Taint::Data {
            self.trace.data_branches.insert(block);
            self.trace_split(active.warp, block, ends);
        }
        let trips = leaving.map_or(0, |leaving| {
            let trips = self.warps[active.warp].trips.entry(block).or_default();
            std::mem::replace(trips, if leaving == active.lanes { 0 } else { *trips + 1 })
        });
        // A count that only the block's place decides is the launch's own, however large.
        let is_real = ends.iter().all(|&end| end.taint == Taint::Place);
        self.trace.made_up_branches.extend((!is_real).then_some(block));
        if !is_real && self.is_too_long(block, trips) {
            self.trace.runaway = Some(block);
            self.ending = Some(Ending::Cut);
        }
        if (is_real || self.setup.pass != Pass::Hangs) && trips > limits::WATCHED_TRIPS.1 {
            return;
        }
        let [first, last] = [false, true].map(|is_last_lane| {
            let truth = ends[usize::from(is_last_lane)].number != 0;
            Goal::Branch { block, trips, is_last_lane, truth }
        });
        let is_new = !self.trace.goals.contains(&first);
        self.trace.decide(first, ends[0]);
        if !is_new && leaving.is_none() && self.setup.orders(block) {
            self.trace.latest.insert(first, ends[0]);
        }
        if is_new && trips == 0 && self.setup.counts_syncs(block) {
            // The host derives the fields of a structure from each other, which the search cannot.
            if self.setup.subject.arguments.has_fields() {
                self.decide_clauses(ends[0]);
            } else {
                self.decide_conditions(ends[0]);
            }
        }
        self.trace_sequels(active.warp, block, ends[0], leaving.is_some());
        let (warps, is_grid) = (self.world.shape.warps(), self.setup.pass == Pass::Grid);
        if is_grid || self.setup.pass.is_for_races_in_block() && warps > 1 {
            // A race takes a lane of another warp or block than the first.
            let place = if is_grid { active.warp / warps } else { active.warp % warps };
            if place > 0 {
                self.trace.decide(last, ends[1]);
            }
        } else if ends[0] == ends[1] {
            self.trace.goals.insert(last);
        } else {
            self.trace.decide(last, ends[1]);
        }
    }

    /// Compares the ways of a group's first and last lane, and of each warp and the first that came, at their first visit.
    fn trace_split(&mut self, warp: usize, block: BlockId, [first, last]: [Concolic; 2]) {
        if self.setup.pass.is_for_races_in_block()
            || !self.setup.orders(block)
            || !self.warps[warp].compared_at.insert(block)
        {
            return;
        }
        let leader = *self.first_conditions.entry(block).or_insert(first);
        let terms = &mut self.world.terms;
        let other =
            [last, leader].into_iter().find(|&it| terms.identity(it) != terms.identity(first));
        if let Some(other) = other {
            let differ = terms.binary(Op::Xor, first, other);
            self.trace.decide(Goal::Split { block, truth: differ.number != 0 }, differ);
        }
    }

    fn trace_sequels(&mut self, warp: usize, block: BlockId, condition: Concolic, can_leave: bool) {
        let (flow, truth) = (&self.setup.slice.program.flow, condition.number != 0);
        let last_truths = &mut self.warps[warp].last_truths;
        let loop_of = |block: BlockId| flow.blocks[block].innermost_loop;
        for (&earlier, &before) in &*last_truths {
            if earlier == block || can_leave && loop_of(earlier) == loop_of(block) {
                self.trace
                    .decide(Goal::Sequel { after: (earlier, before), block, truth }, condition);
            }
        }
        if !can_leave && loop_of(block).is_some() && self.setup.skips_syncs(block) {
            last_truths.insert(block, truth);
        }
    }

    /// Whether the loop that a branch can leave has had more rounds than a made-up count is worth.
    fn is_too_long(&self, branch: BlockId, trips: u32) -> bool {
        let (few_trips, steps) = limits::COSTLY_TRIPS;
        let is_whole = self.setup.subject.arguments.are_all_given;
        let is_costly =
            self.world.steps > if is_whole { limits::COSTLY_WHOLE_STEPS } else { steps };
        let program = self.setup.slice.program;
        let outermost = || program.flow.loops_around(branch).exactly_one().ok();
        let draws_work = |around: LoopId| {
            let blocks = program.flow.loops[around].blocks.iter();
            let mut accesses = blocks.flat_map(|&it| program.accesses_in(it));
            accesses.any(|(_, it)| it.space == Space::Global && it.is_atomic() && it.reads())
        };
        let is_frugal =
            || outermost().is_some_and(|it| self.setup.is_brief || is_whole && draws_work(it));
        match self.world.scenario.most_trips {
            Some(most) => trips > most,
            None if is_costly && trips > few_trips && is_frugal() => true,
            None if self.setup.pass != Pass::Hangs && !is_costly => trips > limits::WATCHED_TRIPS.0,
            None => trips > limits::MADE_UP_TRIPS,
        }
    }

    /// The branch that would leave the loop which inputs have kept going for longest, if that is more than a few rounds.
    pub(super) fn longest_made_up_loop(&self) -> Option<BlockId> {
        let trips = self.warps.iter().flat_map(|warp| &warp.trips);
        let (&trips, &branch) = trips.map(|(branch, trips)| (trips, branch)).max()?;
        let least =
            if self.setup.subject.arguments.are_all_given { 1 } else { limits::COSTLY_TRIPS.0 };
        (trips > least && self.world.scenario.most_trips.is_none()).then_some(branch)
    }

    fn jump_through_table(
        &mut self,
        active: Active,
        block: BlockId,
        selector: Option<Value>,
    ) -> Arms {
        let offsets = selector.map(|selector| self.read(active, selector));
        let table = self.setup.tables.get(&block).map_or(&[][..], Vec::as_slice);
        let is_call = self.setup.slice.program.flow.blocks[block].enters_callee;
        let arms = each_lane(active.lanes).map(|lane| {
            let offset = offsets.as_ref()?.at(lane);
            // Each target counts as a branch of its own.
            for &(entry, _) in
                table.iter().filter(|_| offset.term.is_some()).unique_by(|(_, to)| to)
            {
                let is_chosen = self.world.terms.binary(Op::Equal, offset, entry);
                self.trace
                    .decide(Goal::Entry { block, entry, truth: is_chosen.number != 0 }, is_chosen);
            }
            // A made-up pointer is to some function.
            let stand_in = table.first().filter(|_| is_call && offset.term.is_some());
            let entry = table.iter().find(|&&(entry, _)| entry == offset.number).or(stand_in);
            entry.map(|&(_, to)| (to, 1 << lane))
        });
        let Some(arms) = arms.collect::<Option<Vec<(BlockId, LaneMask)>>>() else {
            let reason = "it jumps through a table whose entries are not at hand: check the binary";
            let instruction = self.setup.slice.program.flow.blocks[block].code.end - 1;
            self.ending = Some(Ending::Lost(Undecided::at(instruction, reason)));
            return Arms::new();
        };
        arms.into_iter().into_grouping_map().sum().into_iter().sorted().collect()
    }

    /// Gives the phis of `to` their values, and returns the state in which the lanes get there.
    fn cross(&mut self, active: Active, from: BlockId, to: BlockId) -> State {
        let slice = &self.setup.slice;
        let phis = slice.blocks[to].phis.iter().map(|&phi| &slice.program.graph().phis[phi]);
        let inputs = phis.filter_map(|phi| {
            let &(_, input) = phi.inputs.iter().find(|input| input.0 == from)?;
            Some((phi.value, self.read(active, input)))
        });
        let mut has_changed = false;
        for (phi, vector) in inputs.collect::<SmallVec<[_; 8]>>() {
            has_changed |= self.assign(active, phi, vector);
        }
        if !slice.program.flow.is_header(to) && to > from {
            return State::Ready;
        }

        // A round that changed nothing, of which nothing has since changed, will be repeated exactly.
        let warp = &mut self.warps[active.warp];
        let last =
            warp.rounds.iter().find(|round| (round.header, round.lanes) == (to, active.lanes));
        let reads = last
            .filter(|_| to <= from && !has_changed)
            .map(|last| (last.changes, &warp.reads[last.first_read..]));
        let state = match reads {
            Some((since, reads))
                if reads.iter().all(|read| self.memory.last_change(read.location) <= since) =>
            {
                reads.iter().for_each(|read| self.memory.wake_at_change(read.location));
                State::Spinning(reads.to_vec())
            }
            _ => State::Ready,
        };
        warp.rounds.retain(|round| round.header != to || round.lanes & active.lanes == 0);
        warp.rounds.push(Round {
            header: to,
            lanes: active.lanes,
            first_read: warp.reads.len(),
            changes: self.memory.changes,
        });
        state
    }

    fn exit(&mut self, active: Active) {
        let warp = &mut self.warps[active.warp];
        warp.groups.swap_remove(active.group);
        warp.live &= !active.lanes;
        if warp.live == 0 {
            self.retire(active.warp);
        }
    }
}
