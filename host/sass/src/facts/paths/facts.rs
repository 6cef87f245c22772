//! The path condition: what is known about values along one path.

use super::KnownBits;
use super::evaluator::Evaluator;
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Pair, Value};
use crate::limits;

/// The known bits of some phis, memory reads and branch conditions. Other values are computed from these.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    facts: Vec<Fact>,
    /// Whether float comparisons treat the trial value as a NaN.
    pub trial_is_nan: bool,
    /// Numbers that are defined before this block are taken as unknown and are not evaluated, which saves time.
    pub horizon: BlockId,
}

#[derive(Clone, Copy, Debug)]
struct Fact {
    /// Identifies the value by what it computes, so that a condition is recognised when it is computed again.
    fingerprint: u32,
    defined_in: BlockId,
    bits: KnownBits,
    /// Whether it is the result of a memory read. A path that lacks such a fact has not made that read, so the
    /// fact survives a merge with it.
    is_read: bool,
}

impl Facts {
    /// What the branches that dominate `block` establish.
    pub(crate) fn at(program: &Program<'_>, block: BlockId) -> Self {
        let mut facts = Self::default();
        for (condition, truth) in program.conditions_met(block).take(limits::FACTS / 8) {
            facts.learn(program, condition, truth);
        }
        facts
    }

    /// What a thread knows when it has just taken an edge.
    pub(crate) fn across(program: &Program<'_>, from: BlockId, to: BlockId) -> Self {
        let mut facts = Self::at(program, from);
        if let Some((condition, truth)) = program.edge_condition(from, to) {
            facts.learn(program, condition, truth);
        }
        facts.cross(program, from, to);
        facts
    }

    pub(crate) fn read(&self, program: &Program<'_>, value: Value) -> KnownBits {
        Evaluator::new(program, self).read(value, 0)
    }

    pub(crate) fn truth(&self, program: &Program<'_>, condition: Value) -> Option<bool> {
        self.read(program, condition).value().map(|truth| truth != 0)
    }

    /// The 64-bit number in a pair of registers. Unknown bits are those of the sample thread. `None` if it
    /// depends on the trial value in an unknown way.
    pub(crate) fn number(&self, program: &Program<'_>, pair: Pair) -> Option<u64> {
        let [low, high] = pair.map(|value| self.read(program, value));
        (!low.is_lost() && !high.is_lost())
            .then_some(u64::from(high.bits) << 32 | u64::from(low.bits))
    }

    /// Records what is known of `value`, in place of any earlier fact about it.
    pub(crate) fn pin(&mut self, program: &Program<'_>, value: Value, bits: KnownBits) {
        let fingerprint = program.summaries.fingerprint(value);
        self.facts.retain(|fact| fact.fingerprint != fingerprint);
        let is_read = program.reader(value).is_some();
        if is_read
            && self.read_count() >= limits::REMEMBERED_READS
            && let Some(oldest) = self.facts.iter().position(|fact| fact.is_read)
        {
            self.facts.remove(oldest);
        }
        let has_room = self.facts.len() < limits::FACTS || is_read;
        // At the limit, drop a fact from the middle. The earliest facts say why a lock was taken, and the
        // latest are the most likely to be needed.
        if value != Value::ZERO && bits.is_informative() {
            if !has_room
                && let Some(stale) =
                    self.facts.iter().skip(limits::FACTS / 2).position(|fact| !fact.is_read)
            {
                self.facts.remove(limits::FACTS / 2 + stale);
            }
            self.facts.push(Fact {
                fingerprint,
                defined_in: program.graph()[value].defined_in,
                bits,
                is_read,
            });
        }
    }

    /// Records that a branch condition is `truth`, and what that implies for its operands.
    pub(super) fn learn(&mut self, program: &Program<'_>, condition: Value, truth: bool) {
        let graph = program.graph();
        let mut pending = vec![(condition, truth)];
        for _ in 0..limits::FACTS_PER_BRANCH {
            let Some((condition, truth)) = pending.pop() else { break };
            let Node { op, args: [a, b, c], .. } = graph[condition];
            if let Some(inner) = graph.negated(condition) {
                pending.push((inner, !truth));
                continue;
            }
            let is = |value: Value, truth: bool| self.truth(program, value) == Some(truth);
            match op {
                Op::And | Op::Or if !graph[a].is_boolean || !graph[b].is_boolean => {}
                Op::And | Op::Or if truth == (op == Op::And) => {
                    pending.extend([(a, truth), (b, truth)]);
                }
                Op::And | Op::Or if is(a, !truth) => pending.push((b, truth)),
                Op::And | Op::Or if is(b, !truth) => pending.push((a, truth)),
                Op::Select if is(b, !truth) || is(a, false) => {
                    pending.extend([(a, false), (c, truth)]);
                }
                Op::Select if is(c, !truth) || is(a, true) => {
                    pending.extend([(a, true), (b, truth)]);
                }
                _ => {}
            }
            if graph[condition].is_boolean && !is(condition, truth) {
                self.pin(program, condition, KnownBits::exact(truth.into()));
            }
        }
    }

    /// Takes an edge: gives the phis of `to` their values and, on a back edge, forgets the facts of the last
    /// iteration.
    pub(super) fn cross(&mut self, program: &Program<'_>, from: BlockId, to: BlockId) {
        let phis = &program.graph().phis[program.values.blocks[to].phis.clone()];
        let mut evaluator = Evaluator::new(program, self);
        let inputs =
            phis.iter().filter(|phi| program.summaries.is_tested(phi.value)).filter_map(|phi| {
                let &(_, input) = phi.inputs.iter().find(|input| input.0 == from)?;
                Some((phi.value, evaluator.read(input, 0)))
            });
        let inputs: Vec<_> = inputs.collect();
        drop(evaluator);
        if to <= from {
            self.facts.retain(|fact| fact.defined_in < to);
        }
        for (phi, bits) in inputs {
            let says_nothing = program.graph()[phi].is_boolean && bits.value().is_none();
            self.pin(program, phi, if says_nothing { KnownBits::unknown(0) } else { bits });
        }
    }

    /// Merges another path into this one, keeping what both agree on. Returns whether anything changed.
    pub(crate) fn meet(&mut self, other: &Self) -> bool {
        let mut has_changed = false;
        self.facts.retain_mut(|fact| {
            let before = fact.bits;
            let alone = if fact.is_read { before } else { KnownBits::unknown(0) };
            fact.bits = other.find(fact.fingerprint).map_or(alone, |bits| before.widen(bits));
            has_changed |= fact.bits != before;
            fact.bits.is_informative()
        });
        for fact in other.facts.iter().filter(|fact| fact.is_read && fact.bits.is_from_trial()) {
            if self.find(fact.fingerprint).is_none() && self.read_count() < limits::REMEMBERED_READS
            {
                self.facts.push(*fact);
                has_changed = true;
            }
        }
        has_changed
    }

    fn read_count(&self) -> usize {
        self.facts.iter().filter(|fact| fact.is_read).count()
    }

    pub(super) fn find(&self, fingerprint: u32) -> Option<KnownBits> {
        self.facts.iter().find(|fact| fact.fingerprint == fingerprint).map(|fact| fact.bits)
    }
}
