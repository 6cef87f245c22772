//! `wait-removed`: the PTX waits on a weak load and the SASS does not.

use super::{Linter, dead_spin};
use crate::facts::values::Scope;
use crate::{Finding, Label, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let Some(ptx) =
        linter.ptx.filter(|ptx| ptx.weak_waits > 0 && !program.kernel.instructions.is_empty())
    else {
        return;
    };
    // A load with a cache operator, such as `ld.cg`, is weak in PTX and looks strong in SASS.
    let is_weak = |event| {
        let access = program.access(event);
        access.scope == Scope::Thread || ptx.has_cached_wait && !access.is_atomic()
    };
    let kept = linter.waits.iter().filter(|wait| is_weak(wait.poll.event)).count()
        + dead_spin::dead_loops(linter).count();
    if kept < ptx.weak_waits && program.flow.undecided.is_none() {
        findings.push(Finding::new(
            Rule::WaitRemoved,
            "the PTX waits on a plain load, and the assembler removed the wait",
            Label::new(program.kernel, 0, "this kernel runs straight past it"),
            "poll with an atomic or volatile load: the assembler may assume that a plain one never changes",
        ));
    }
}
