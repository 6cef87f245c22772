//! Conditions that steer a sync without a branch, as in `bar.sync 1, wide ? 160 : 128`, or in the count of its loop.

use super::{Goal, Run};
use crate::facts::values::{EventId, Op};
use crate::limits;
use crate::machine::term::{Concolic, Term};

impl Run<'_> {
    /// Notes that the run depends on an operand of a sync, and makes a decision of each condition in it.
    pub(super) fn note_operand(&mut self, event: EventId, operand: Concolic) {
        self.trace.note(operand);
        if operand.term.is_some() && self.trace.rounds(event) <= limits::CHOICE_ROUNDS {
            self.decide_conditions(operand);
        }
    }

    /// Makes a decision of each condition that `word` is computed from.
    pub(super) fn decide_conditions(&mut self, word: Concolic) {
        let mut conditions = Vec::new();
        let parts = self.world.terms.parts([word], limits::CONDITION_TERMS);
        for part in parts.into_iter().rev().take(limits::CHOICE_TERMS) {
            let Some(term) = self.world.terms.of(part) else { continue };
            match term {
                // An entry of a table in constant memory. Each of its neighbours is a choice.
                Term::Applied(Op::Select, [offset, entry, same]) if entry == same => {
                    let first = offset.number - offset.number % (4 * limits::TABLE_ENTRIES);
                    let offsets =
                        (first..=u32::MAX).step_by(4).take(limits::TABLE_ENTRIES as usize);
                    conditions.extend(
                        offsets.map(|other| self.world.terms.binary(Op::Equal, offset, other)),
                    );
                }
                Term::Applied(Op::Select, [condition, ..]) => conditions.push(condition),
                Term::Applied(op, _) if op.is_comparison() => conditions.push(part),
                _ => {}
            }
        }
        self.decide_each(conditions);
    }

    /// Makes a decision of each test that `condition` joins by "and" or "or", if there are several.
    pub(super) fn decide_clauses(&mut self, condition: Concolic) {
        let (mut pending, mut clauses) = (vec![condition], Vec::new());
        for _ in 0..limits::CHOICE_TERMS {
            let Some(part) = pending.pop() else { break };
            match self.world.terms.of(part) {
                Some(Term::Applied(Op::And | Op::Or | Op::Xor, [a, b, _])) => {
                    pending.extend([a, b]);
                }
                Some(Term::Applied(op, _)) if op.is_comparison() => clauses.push(part),
                _ => {}
            }
        }
        if clauses.len() > 1 {
            self.decide_each(clauses);
        }
    }

    fn decide_each(&mut self, conditions: Vec<Concolic>) {
        for condition in conditions {
            let identity = self.world.terms.identity(condition);
            self.trace.decide(Goal::Choice { identity, truth: condition.number != 0 }, condition);
        }
    }
}
