//! What a thread does when its wait ends: whether it claims the word, as a lock's acquire does, and by which
//! edges it leaves.

use std::collections::BTreeSet;

use super::contents::WordState;
use super::cycle::{self, FlowEdge};
use super::{Poll, Wait};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::program::Program;
use crate::facts::values::EventId;
use crate::facts::words::Word;

/// An atomic that succeeds for one thread, the winner, and sends the others back to wait.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub event: EventId,
    /// What the winner leaves in the word.
    pub leaves: Option<u64>,
    /// The blocks that a loser passes through: the wait's cycle, and the path from the atomic back into it.
    pub losers: BTreeSet<BlockId>,
    /// The edges that only the winner takes.
    pub exits: BTreeSet<FlowEdge>,
}

/// Follows a thread from a block until it leaves a loop or comes back to the poll.
struct Tracer<'a> {
    program: &'a Program<'a>,
    word: Word,
    poll: BlockId,
    within: LoopId,
    /// After the thread has changed the word, its path ends where it leaves these blocks. With `None` it ends
    /// at the change.
    region: Option<&'a BTreeSet<BlockId>>,
    edges: BTreeSet<FlowEdge>,
    exits: BTreeSet<FlowEdge>,
    changes: Vec<(EventId, Option<u64>)>,
}

impl<'a> Tracer<'a> {
    fn new(
        program: &'a Program<'a>,
        poll: &Poll,
        within: LoopId,
        region: Option<&'a BTreeSet<BlockId>>,
    ) -> Self {
        let (edges, exits, changes) = Default::default();
        Self { program, word: poll.word, poll: poll.block, within, region, edges, exits, changes }
    }

    fn start(mut self, block: BlockId, state: WordState) -> Self {
        paths::explore(
            self.program,
            block,
            Path { state, facts: Facts::at(self.program, block) },
            &mut self,
        );
        self
    }
}

impl Observer for Tracer<'_> {
    type State = WordState;

    fn event(
        &mut self,
        event: EventId,
        mut path: Path<WordState>,
        next: &mut Vec<Path<WordState>>,
    ) {
        if let Some(access) = self.word.access_at(self.program, event) {
            let before = path.state.number;
            let after = self.word.execute(self.program, access, before, &mut path.facts);
            if after != before {
                self.changes.push((event, after));
                if self.region.is_none() {
                    return;
                }
                path.state.change(event, after);
            }
        }
        next.push(path);
    }

    fn edge(&mut self, from: BlockId, to: BlockId, path: &mut Path<WordState>) -> bool {
        let is_inside = self.program.flow.is_inside(to, self.within);
        let is_out = !is_inside
            || path.state.is_changed() && self.region.is_some_and(|region| !region.contains(&to));
        if is_out { &mut self.exits } else { &mut self.edges }.insert((from, to));
        // A winner may start one more iteration, if the loop tests its flag at the top.
        !is_out && (to != self.poll || path.state.is_changed())
    }
}

impl Wait {
    /// The claim that a thread makes when it finds `free` in the word.
    pub(super) fn find_claim(&self, program: &Program<'_>, free: u64) -> Option<Claim> {
        let (flow, poll) = (&program.flow, &self.poll);
        let outermost = flow.loops_around(poll.block).last()?;
        let changes = Tracer::new(program, poll, outermost, None)
            .start(poll.block, WordState::new(Some(free)))
            .changes;
        let (event, leaves) =
            changes.into_iter().find(|&(event, _)| program.is_tested(program.access(event)))?;
        let block = program.block_of(event);
        let within = flow
            .loops_around(poll.block)
            .find(|&around| around >= poll.within && flow.is_inside(block, around))?;

        let everywhere = flow.loops[within].blocks.iter().copied().collect();
        let losing = Tracer::new(program, poll, within, Some(&everywhere))
            .start(block, WordState::new(Some(self.busy)));
        let mut losers = self.cycle.blocks.clone();
        if !losers.contains(&block) {
            // An arrival at a barrier wins nothing. What it returns only says which value to wait for.
            let parts = program.slice(self.comparands.clone(), |it| program.reader(it).is_none());
            let is_awaited = parts.into_iter().any(|it| program.reader(it) == Some(event));
            if is_awaited && program.access(event).expected().is_none() {
                return None;
            }
            let way_back = cycle::reachable(
                poll.block,
                &losing.edges.iter().map(|&(from, to)| (to, from)).collect(),
            );
            if !way_back.contains(&block) {
                return None;
            }
            losers.extend(way_back);
        }
        let winning = Tracer::new(program, poll, within, Some(&losers))
            .start(poll.block, WordState::new(Some(free)));
        let own = &winning.exits - &losing.exits;
        let exits =
            if own.is_empty() && self.cycle.blocks.contains(&block) { winning.exits } else { own };
        (!exits.is_empty()).then_some(Claim { event, leaves, losers, exits })
    }

    /// The edges by which a thread leaves the cycle when it finds `free`, and not otherwise.
    pub(super) fn find_exits(&self, program: &Program<'_>, free: u64) -> BTreeSet<FlowEdge> {
        let run = |contents| {
            let run = Tracer::new(program, &self.poll, self.poll.within, Some(&self.cycle.blocks));
            let mut written = WordState::new(None);
            written.change(self.poll.event, Some(contents));
            run.start(self.poll.block, written).exits
        };
        let (passing, staying) = (run(free), run(self.busy));
        if passing.is_subset(&staying) { passing } else { &passing - &staying }
    }
}
