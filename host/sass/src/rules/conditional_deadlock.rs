//! `conditional-deadlock`: a barrier deadlock that needs arguments, data or a shape that were made up.

use super::{Context, barrier_deadlock, wording};
use crate::{Finding, Rule};

pub(super) fn check(context: &Context<'_>, findings: &mut Vec<Finding>) {
    let deadlock = context.machine.deadlock.as_ref().filter(|deadlock| !deadlock.is_certain);
    let Some((deadlock, arguments)) = deadlock.zip(context.machine.arguments.as_ref()) else {
        return;
    };
    let condition = wording::condition(arguments, &deadlock.evidence);
    let preface = condition.map(|condition| format!("if {condition}: ")).unwrap_or_default();
    let finding = barrier_deadlock::finding(context, Rule::ConditionalDeadlock, deadlock, &preface);
    let note = "if the kernel is never given such values, give its own with --arg, or allow this rule for it";
    findings.extend(finding.map(|finding| finding.note(note)));
}
