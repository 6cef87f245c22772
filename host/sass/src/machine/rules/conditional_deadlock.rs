//! `conditional-deadlock`: a barrier deadlock that needs arguments, data or a shape that were made up.

use super::{Reporter, barrier_deadlock, evidence};
use crate::{Finding, Rule};

pub(super) fn check(reporter: &Reporter<'_>, findings: &mut Vec<Finding>) {
    let deadlock = reporter.outcome.deadlock.as_ref().filter(|deadlock| !deadlock.is_certain);
    let Some(deadlock) = deadlock else { return };
    let condition = evidence::condition(reporter.arguments, &deadlock.evidence);
    let preface = condition.map(|condition| format!("if {condition}: ")).unwrap_or_default();
    let finding =
        barrier_deadlock::finding(reporter, Rule::ConditionalDeadlock, deadlock, &preface);
    let note = "if the kernel is never given such values, give its own with --arg, or allow this rule for it";
    findings.extend(finding.map(|finding| finding.note(note)));
}
