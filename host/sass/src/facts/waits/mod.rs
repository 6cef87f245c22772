//! Finds the loops that wait for another thread.
//!
//! A loop is a *wait* if it reads a word and, for some value of that word, repeats for ever unless another
//! thread writes it. This is decided by simulation and not by the loop's shape:
//!
//! 1. [`search`] picks the *polls*: reads in a loop on which the loop's branches depend.
//! 2. [`trial`] chooses values to try in the polled word.
//! 3. [`probe`] runs the loop with each of those while no other thread writes, and [`cycle`] asks whether a
//!    counter, a clock or a moving pointer would end it anyway.
//! 4. [`claim`] and [`turn`] find what a thread holds once it gets through: a lock, a permit or a ticket.
//!
//! A lock-free retry succeeds once the word stops changing, and a bounded spin runs out, so neither is a wait.
//! [`kinds`] names those and the other kinds of loop.

mod claim;
mod contents;
mod cycle;
mod index;
mod kinds;
mod probe;
mod search;
mod trial;
mod turn;

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use claim::Claim;
use cycle::{Cycle, FlowEdge};
pub(crate) use index::WaitIndex;
pub(crate) use kinds::{LoopKind, Loops};
use probe::{Mode, Poll, ProbeResult};
pub(crate) use search::Waits;
use trial::Comparisons;
pub(crate) use trial::TrialValue;
pub(crate) use turn::Turn;

use crate::facts::flow::BlockId;
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::scheduler;
use crate::facts::values::{Access, Action, EventId, Op, Sources, Value};

#[derive(Debug)]
pub(crate) struct Wait {
    pub poll: Poll,
    /// The blocks and edges that a waiting thread repeats.
    pub cycle: Cycle,
    /// A value of the word that keeps a thread waiting.
    pub busy: u64,
    /// A value of the word that lets a thread through, if one was found.
    pub free: Option<TrialValue>,
    /// The edges by which a thread then leaves the cycle.
    pub exits: BTreeSet<FlowEdge>,
    /// The values that the loop compares or combines the word with.
    pub comparands: Vec<Value>,
    pub claim: Option<Claim>,
    /// Whether threads go through one at a time, as they do at a mutex and not at a semaphore.
    pub is_exclusive: bool,
    pub turn: Option<Turn>,
    /// Whether each poll adds to the word, as in `while (atomicAdd(word, 1) != 0)`.
    adds_to_word: bool,
    blocked_by: RefCell<FxHashMap<u64, bool>>,
}

/// Why a poll is not a wait.
#[derive(Clone, Copy, Debug)]
enum NoWait {
    /// The loop ends by itself.
    Ends,
    /// It could not be shown to end or to wait, for this reason.
    Undecided(&'static str),
}

impl Wait {
    fn new(program: &Program<'_>, poll: Poll, tests: &Comparisons) -> Result<Self, NoWait> {
        let access = program.access(poll.event);
        let facts = Facts::at(program, poll.block);
        let contents = |trial: &TrialValue| trial.contents(program, &facts, poll.word.size);
        let [mut likely, unlikely] = tests.trial_values(poll.word.size);
        let adds_to_word = adds_to_word(program, poll);
        if adds_to_word {
            likely = [0, 1].map(TrialValue::number).to_vec();
        }
        let stays = likely.iter().map(contents).unique().filter_map(|busy| {
            let ProbeResult { cycle, is_steady, is_word_changed } =
                poll.run(program, busy, Mode::Normal);
            Some((busy, cycle.filter(|_| is_steady || adds_to_word)?, is_word_changed))
        });
        let (spins, others): (Vec<_>, Vec<_>) =
            stays.partition(|(_, cycle, _)| cycle.is_endless(program, &poll.word));
        let simplest = spins
            .into_iter()
            .min_by_key(|(_, cycle, is_word_changed)| (*is_word_changed, cycle.blocks.len()));
        let Some((busy, cycle, _)) = simplest else {
            return Err(
                if others.iter().any(|(_, cycle, _)| cycle.may_be_endless(program, &poll.word)) {
                    NoWait::Undecided("its end depends on a value that is not followed")
                } else if tests.is_partial {
                    NoWait::Undecided("it compares the word with too many values")
                } else {
                    NoWait::Ends
                },
            );
        };
        let (exits, blocked_by) = Default::default();
        let comparands = tests.comparands.clone();
        let mut wait = Self {
            poll,
            cycle,
            busy,
            free: None,
            exits,
            comparands,
            claim: None,
            is_exclusive: false,
            turn: None,
            adds_to_word,
            blocked_by,
        };

        let passing = |trial_values: Vec<TrialValue>| {
            trial_values
                .into_iter()
                .unique_by(contents)
                .filter(|free| !wait.is_blocked_by(program, contents(free)))
                .collect_vec()
        };
        let passing = Some(passing(likely))
            .filter(|passing| !passing.is_empty())
            .unwrap_or_else(|| passing(unlikely));
        // With no value that lets a thread through, only a simple loop on a load is believed to be a wait.
        if passing.is_empty()
            && (access.writes()
                || program.flow.blocks[poll.block].innermost_loop != Some(poll.within))
        {
            return Err(NoWait::Undecided("no contents of the word were found that end it"));
        }
        let mut claims = passing
            .iter()
            .filter_map(|free| Some((*free, wait.find_claim(program, contents(free))?)))
            .collect_vec();
        let blocks_others =
            |claim: &Claim| claim.leaves.is_some_and(|leaves| wait.is_blocked_by(program, leaves));
        let is_exclusive = !claims.is_empty()
            && claims.iter().all(|(free, claim)| {
                blocks_others(claim) && (free.is_constant(program) || claims.len() > 1)
            });
        // A claim has to block somebody. Readers that only increment a count do not. A thread that writes its
        // own id blocks all others, though not itself.
        let names_owner = |claim: &Claim| {
            program.summaries.sources(program.access(claim.event).data[0]).has(Sources::THREAD)
        };
        if !claims
            .iter()
            .any(|(_, claim)| claim.leaves.is_none() || blocks_others(claim) || names_owner(claim))
        {
            claims.clear();
        }
        wait.is_exclusive = is_exclusive;
        (wait.free, wait.claim) = claims
            .into_iter()
            .next()
            .map_or((passing.first().copied(), None), |(free, claim)| (Some(free), Some(claim)));
        wait.exits = match (&wait.claim, wait.free) {
            (Some(claim), _) => claim.exits.clone(),
            (None, Some(free)) => wait.find_exits(program, contents(&free)),
            (None, None) => BTreeSet::new(),
        };
        wait.turn = wait.claim.is_none().then(|| wait.find_turn(program)).flatten();
        wait.is_exclusive |= wait.turn.is_some() && !wait.overlaps_turns(program);
        Ok(wait)
    }

    /// Whether a thread that gets through holds something: a lock, a turn or a permit.
    pub(crate) fn takes(&self) -> bool {
        self.claim.is_some() || self.turn.is_some()
    }

    /// Whether that is a lock or a permit, and not a turn that is the thread's by its index.
    pub(crate) fn is_for_lock(&self) -> bool {
        self.takes() && self.turn != Some(Turn::Index)
    }

    /// Whether the kernel itself writes the word.
    pub(crate) fn is_answered(&self, program: &Program<'_>) -> bool {
        program.accesses().any(|(_, it)| it.writes() && self.poll.word.is_touched_by(program, it))
    }

    /// Whether it ends by winning a mutex, and not at a signal or a turn.
    pub(crate) fn is_for_mutex(&self) -> bool {
        self.claim.is_some() && self.is_exclusive
    }

    /// Whether a thread that finds `contents` in the word waits.
    pub(crate) fn is_blocked_by(&self, program: &Program<'_>, contents: u64) -> bool {
        *self.blocked_by.borrow_mut().entry(contents).or_insert_with(|| {
            let spins = |outcome: &ProbeResult| {
                let is_endless = |cycle: &Cycle| cycle.is_endless(program, &self.poll.word);
                (outcome.is_steady || self.adds_to_word)
                    && outcome.cycle.as_ref().is_some_and(is_endless)
            };
            let outcome = self.poll.run(program, contents, Mode::Normal);
            // A thread that takes a lock and goes on to use it is not waiting, even in an endless loop.
            spins(&outcome)
                && (!outcome.is_word_changed
                    || spins(&self.poll.run(program, contents, Mode::Within(&self.cycle.blocks))))
        })
    }

    /// Whether the warp's other lanes get to run: every path that can repeat for ever contains a yield.
    pub(crate) fn yields(&self, program: &Program<'_>) -> bool {
        self.cycle
            .without(|block| scheduler::yields(program, block))
            .is_none_or(|rest| !rest.is_endless(program, &self.poll.word))
    }

    /// The warp vote, if any, by which one lane that is still waiting keeps all the others in the loop.
    pub(crate) fn unanimous_vote(&self, program: &Program<'_>) -> Option<Value> {
        let graph = program.graph();
        self.exits.iter().find_map(|&(from, _)| {
            let condition = program.condition(from)?;
            let parts = program.slice([condition], |value| {
                matches!(graph[value].op, Op::Equal | Op::And | Op::Xor)
            });
            let seeks_zero = parts
                .iter()
                .any(|&part| graph[part].op == Op::Equal && graph[part].args[1] == Value::ZERO);
            let is_inverted =
                parts.iter().any(|&part| graph[part].op == Op::Xor && !graph[part].is_boolean);
            // The vote, and the predicate with which a single lane decides its result.
            let (vote, veto) = parts.iter().find_map(|&part| match graph[part].op {
                Op::Vote { all } => Some((part, !all)),
                Op::Ballot if graph[part].args[0] != Value::ONE => {
                    Some((part, seeks_zero && !is_inverted))
                }
                _ => None,
            })?;
            (self.cycle.facts.truth(program, graph[vote].args[0]) == Some(veto)).then_some(vote)
        })
    }

    /// A block that all the competing threads reach. That need not be the poll's, since one lane may poll for
    /// its warp, or add the population count of a ballot.
    pub(crate) fn contention_block(&self, program: &Program<'_>) -> BlockId {
        let (graph, block) = (program.graph(), program.block_of(self.entry()));
        let data = program.access(self.entry()).data[0];
        let parts =
            program.slice([data], |value| matches!(graph[value].op, Op::Mul | Op::CountOnes));
        let is_combined = parts.iter().any(|&part| graph[part].op == Op::Ballot);
        match self.exits.first() {
            Some(&(test, _)) if is_combined || self.claim.is_none() => test,
            _ => block,
        }
    }

    /// The blocks that a thread can be in while it has not got through.
    pub(crate) fn losers(&self) -> &BTreeSet<BlockId> {
        self.claim.as_ref().map_or(&self.cycle.blocks, |claim| &claim.losers)
    }

    /// The atomic that takes the word, or else the poll.
    pub(crate) fn entry(&self) -> EventId {
        self.claim.as_ref().map_or(self.poll.event, |claim| claim.event)
    }
}

/// Whether each poll adds to the word, and only zero lets a thread through.
fn adds_to_word(program: &Program<'_>, poll: Poll) -> bool {
    let access: &Access = program.access(poll.event);
    let stays = |contents| poll.run(program, contents, Mode::Normal).cycle.is_some();
    matches!(access.action, Action::Add | Action::Increment)
        && access.writes()
        && !stays(0)
        && [1, 2, 1 << 16, 1 << 30].into_iter().all(stays)
}

#[cfg(test)]
mod tests;
