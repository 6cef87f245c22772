//! `conditional-deadlock`: a barrier deadlock that needs arguments, data or a shape that were made up.

use super::{Reporter, barrier_deadlock, evidence};
use crate::machine::Deadlock;
use crate::{Finding, Rule};

pub(super) fn finding(reporter: &Reporter<'_>, deadlock: &Deadlock) -> Option<Finding> {
    let condition = evidence::condition(reporter.arguments, &deadlock.evidence);
    let preface = condition.map(|condition| format!("if {condition}: ")).unwrap_or_default();
    let finding =
        barrier_deadlock::finding(reporter, Rule::ConditionalDeadlock, deadlock, &preface);
    let note = "if the kernel is never given such values, give its own with --arg, or allow this rule for it";
    Some(finding?.note(note))
}
