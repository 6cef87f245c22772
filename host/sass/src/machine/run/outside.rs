//! Waits on global memory that something outside the run may end: another block, the host, another kernel or GPU.

use super::location::Location;
use super::warp::{Read, State};
use super::{Ending, Run};
use crate::facts::values::{Access, Action, EventId, Scope, Sources, Value};
use crate::facts::waits::{Turn, Wait};
use crate::machine::arrays::ArrayUse;
use crate::machine::{Pass, Schedule};

/// The writes that have changed a word.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Writers {
    /// Their blocks, as bits.
    blocks: u32,
    /// Whether one was atomic for this GPU alone, which rules out writers elsewhere.
    is_for_device: bool,
    /// Whether one added to the word, so that more blocks would take it further.
    counts: bool,
    pub last: EventId,
    /// Whether one stored a constant over what an earlier write had left.
    pub was_reset: bool,
}

impl Run<'_> {
    pub(super) fn note_writer(
        &mut self,
        warp: usize,
        write: EventId,
        access: &Access,
        location: Location,
    ) {
        if self.setup.pass == Pass::Grid && matches!(location, Location::Global(_)) {
            let (program, block) = (self.setup.slice.program, self.rank(warp));
            let writers = self.memory.writers.entry(location).or_default();
            writers.last = write;
            writers.was_reset |= writers.blocks != 0
                && matches!(access.action, Action::Store | Action::Exchange)
                && program.graph().as_const(access.data[0]).is_some();
            writers.blocks |= 1 << block;
            writers.is_for_device |= access.scope != Scope::Thread && !program.is_for_system(write);
            writers.counts |= matches!(
                access.action,
                Action::Add | Action::Increment | Action::Decrement | Action::Or
            );
        }
    }

    /// Lets one group stop spinning, as if its word had been written from outside. Returns whether there was one.
    pub(super) fn end_foreign_wait(&mut self) -> bool {
        let groups = self.warps.iter().enumerate().flat_map(|(warp, own)| {
            own.groups.iter().enumerate().map(move |(index, group)| (warp, index, group))
        });
        let mut spinning = groups.filter_map(|(warp, index, group)| {
            let (State::Spinning(reads), None) = (&group.state, group.leaves) else { return None };
            Some((warp, index, reads.iter().find(|read| self.is_foreign(warp, read))?.event))
        });
        let Some((warp, index, poll)) = spinning.next() else { return false };
        // Without the lock, the data that it guards would seem to be raced for.
        if self.setup.pass != Pass::Hangs
            && self
                .setup
                .subject
                .wait_at(poll)
                .is_some_and(|it| it.is_exclusive && it.is_for_lock())
        {
            self.ending = Some(Ending::Void);
        }
        self.trace.foreign_waits.push(poll);
        let group = &mut self.warps[warp].groups[index];
        group.leaves = self.setup.slice.program.flow.blocks[group.block].innermost_loop;
        group.state = State::Ready;
        group.leaves.is_some()
    }

    fn is_foreign(&self, warp: usize, read: &Read) -> bool {
        let program = self.setup.slice.program;
        matches!(read.location, Location::Global(_))
            && program.access(read.event).scope != Scope::Thread
            && (!self.trace.foreign_waits.is_empty() || !self.is_up_to_the_grid(warp, read))
    }

    /// Whether a wait is for the blocks of this run alone, so that it hangs if they cannot end it.
    pub(super) fn is_up_to_the_grid(&self, warp: usize, read: &Read) -> bool {
        let (setup, program) = (self.setup, self.setup.slice.program);
        let Some(wait) = setup.subject.wait_at(read.event) else { return false };
        let Some(writers) = self.memory.writers.get(&read.location) else {
            return !self.world.shape.is_grid_partial
                && (self.is_turn_withheld(read, wait) || self.has_predecessor_left(warp, read));
        };
        let is_local = writers.is_for_device
            || !setup.talks_to_system && writers.blocks & !(1 << self.rank(warp)) != 0;
        // A count that the grid's size has no part in may be meant for more blocks, or to start above zero.
        let places = Sources::GRID_SIZE.and(Sources::BLOCK_INDEX);
        let suits_any_grid = !writers.counts
            || wait.takes()
            || wait.comparands.iter().any(|&it| program.summaries.sources(it).has(places));
        // Threads take turns by their own index in a kernel that is meant for one block.
        let is_for_grid = setup.subject.is_for_grid() || wait.claim.is_some();
        // A word that a block far ahead has reset stays so, whatever was waited for.
        let is_withdrawn = writers.was_reset && self.world.scenario.schedule != Schedule::Even;
        is_local
            && is_for_grid
            && !self.world.shape.is_grid_partial
            && (is_withdrawn || suits_any_grid && !self.warps[warp].has_steered_round)
    }

    /// Whether a block waits at the word before the one that it sets itself, as in a chained scan, and those before it have exited.
    fn has_predecessor_left(&self, warp: usize, read: &Read) -> bool {
        let (subject, program) = (self.setup.subject, self.setup.slice.program);
        let (address, size) = (program.access(read.event).address, program.access(read.event).size);
        let is_next = |signal: &ArrayUse| {
            let own = program.summaries.fingerprint(program.access(signal.event).address);
            own == program.summaries.fingerprint(address).wrapping_add(size)
        };
        let earlier = &self.warps[..self.warps_of(self.rank(warp)).start];
        self.setup.pass == Pass::Grid
            && self.world.scenario.schedule != Schedule::LastAhead
            && !earlier.is_empty()
            && earlier.iter().all(|it| it.live == 0)
            && program.summaries.sources(address).has(Sources::BLOCK_INDEX.and(Sources::MEMORY))
            && subject.array_uses().signals.iter().any(is_next)
    }

    /// Whether a block waits for its turn at a word, and one that has had a turn of its own has exited without writing it.
    fn is_turn_withheld(&self, read: &Read, wait: &Wait) -> bool {
        let program = self.setup.slice.program;
        if self.setup.pass != Pass::Grid || !wait.is_for_turn_of_block(program) {
            return false;
        }
        // Turns that follow from the block's index alone are taken by the same blocks at every word. Where the kernel
        // passes turns on by tickets, drawing one is as good as having a turn.
        let sources = |&it: &Value| program.summaries.sources(it);
        let is_by_place = wait.comparands.iter().all(|it| sources(it).is_within(Sources::LAUNCH))
            || matches!(wait.turn, Some(Turn::Ticket(_))) && wait.is_answered(program);
        let is_for_turns = |word: &Location| {
            *word == read.location || is_by_place && self.memory.writers.contains_key(word)
        };
        let pollers = self.memory.pollers.iter().filter(|(word, _)| is_for_turns(word));
        let takers = pollers.fold(0, |all, (_, blocks)| all | blocks);
        let has_had_turn = |rank: usize| {
            takers >> rank & 1 == 1 && self.warps_of(rank).all(|it| self.warps[it].live == 0)
        };
        (0..self.blocks.len()).any(has_had_turn)
    }
}
