//! Simulates a few iterations of a loop while no other thread writes the word that it polls.

use std::collections::BTreeSet;

use super::contents::WordState;
use super::cycle::{Cycle, FlowEdge};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::program::Program;
use crate::facts::values::EventId;
use crate::facts::words::Word;

/// A lock-free loop needs at most three iterations: one to fail, one to succeed, and one to notice.
const ROUNDS: u8 = 3;

/// A read in a loop, whose result a branch of that loop depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Poll {
    pub event: EventId,
    pub block: BlockId,
    pub word: Word,
    pub within: LoopId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode<'a> {
    Normal,
    /// The word holds a NaN.
    Nan,
    /// Paths that leave these blocks are dropped.
    Within(&'a BTreeSet<BlockId>),
}

/// What a thread does from a poll on, given a value of the word.
#[derive(Debug)]
pub(super) struct ProbeResult {
    /// The cycle that it is still in at the last iteration, if it can stay that long.
    pub cycle: Option<Cycle>,
    /// Whether the last iteration leaves the word as it found it.
    pub is_steady: bool,
    /// Whether the thread ever changes the word.
    pub is_word_changed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ProbeState {
    round: u8,
    contents: WordState,
}

struct Probe<'a> {
    program: &'a Program<'a>,
    poll: Poll,
    mode: Mode<'a>,
    /// The edges that are taken in the last iteration.
    edges: BTreeSet<FlowEdge>,
    facts: Option<Facts>,
    is_word_changed: bool,
    /// The word's values before and after the last iteration.
    contents: BTreeSet<Option<u64>>,
    /// Set once the word's value is unknown. The loop can then no longer be shown to be a wait.
    is_lost: bool,
}

impl Poll {
    pub(super) fn run(self, program: &Program<'_>, contents: u64, mode: Mode<'_>) -> ProbeResult {
        let mut facts = Facts::at(program, self.block);
        facts.trial_is_nan = mode == Mode::Nan;
        facts.horizon = program.flow.loops[self.within].header;
        let mut probe = Probe {
            program,
            poll: self,
            mode,
            edges: BTreeSet::new(),
            facts: None,
            is_word_changed: false,
            contents: BTreeSet::new(),
            is_lost: false,
        };
        let state = ProbeState { round: 1, contents: WordState::new(Some(contents)) };
        paths::explore(program, self.block, Path { state, facts }, &mut probe);
        ProbeResult {
            cycle: probe
                .facts
                .filter(|_| !probe.is_lost)
                .and_then(|facts| Cycle::through(self.block, &probe.edges, facts)),
            is_steady: probe.contents.len() == 1,
            is_word_changed: probe.is_word_changed,
        }
    }
}

impl Observer for Probe<'_> {
    type State = ProbeState;

    fn event(
        &mut self,
        event: EventId,
        mut path: Path<ProbeState>,
        next: &mut Vec<Path<ProbeState>>,
    ) {
        let Path { state, facts } = &mut path;
        if let Some(access) = self.poll.word.access_at(self.program, event) {
            let number = self.poll.word.execute(self.program, access, state.contents.number, facts);
            // Arithmetic on a NaN gives a NaN.
            if number != state.contents.number && !facts.trial_is_nan {
                state.contents.change(event, number);
                self.is_word_changed = true;
            }
        }
        next.push(path);
    }

    fn edge(
        &mut self,
        from: BlockId,
        to: BlockId,
        Path { state, facts }: &mut Path<ProbeState>,
    ) -> bool {
        let flow = &self.program.flow;
        let strays = matches!(self.mode, Mode::Within(blocks) if !blocks.contains(&to));
        if self.is_lost || strays || !flow.is_inside(to, self.poll.within) {
            return false;
        }
        if state.round == ROUNDS {
            self.edges.insert((from, to));
            if to == flow.loops[self.poll.within].header {
                self.facts.get_or_insert_with(|| facts.clone()).meet(facts);
            }
        }
        if to == self.poll.block {
            let number = state.contents.number;
            self.is_lost |= number.is_none();
            *state = ProbeState { round: state.round + 1, contents: WordState::new(number) };
            self.contents.extend((state.round >= ROUNDS).then_some(number));
            // Even a poll that adds to the word gives it only one value before the iteration and one after.
            self.is_lost |= self.contents.len() > 2;
        }
        state.round <= ROUNDS
    }
}
