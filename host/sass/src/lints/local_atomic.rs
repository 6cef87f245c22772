//! `local-atomic`: an unguarded atomic on the thread's own memory.

use super::Linter;
use crate::facts::values::{EventId, Sources, Space};
use crate::isa::Class;
use crate::{Finding, Label, Rule};

const MESSAGE: &str = "an atomic acts on the thread's own memory, which kills the kernel";
const REMEDY: &str =
    "pass the address of the word in global or shared memory, not that of a local copy";

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let atomics = program.accesses().filter(|&(id, access)| {
        access.is_atomic() && access.space == Space::Local && linter.is_reachable(id)
    });
    let mut labels: Vec<Label> = atomics
        .filter(|&(id, _)| !is_guarded(linter, id))
        .map(|(id, _)| program.label(id, "the address is on the stack"))
        .collect();

    let code = &program.kernel.instructions;
    let trap = code.iter().position(|instruction| instruction.class == Class::Trap);
    let only_traps = program.values.events.is_empty()
        && program.flow.blocks.iter().all(|block| block.test.is_none());
    match (linter.ptx, trap) {
        (Some(ptx), _)
            if labels.is_empty()
                && !code.is_empty()
                && (ptx.has_local_atomic || ptx.has_compiler_trap && trap.is_some()) =>
        {
            labels.push(Label::new(
                program.kernel,
                trap.unwrap_or_default(),
                "the compiler left this in its place",
            ));
        }
        (None, Some(trap)) if only_traps => {
            program.give_up(trap, "the kernel only traps, as one with an atomic on local memory does: check its source or PTX");
        }
        _ => {}
    }
    findings.extend(
        labels.into_iter().map(|label| Finding::new(Rule::LocalAtomic, MESSAGE, label, REMEDY)),
    );
}

/// Whether a branch before the atomic tests a stack address, as `isspacep.local` does. The check of the stack's
/// limit in a debug build does not count.
fn is_guarded(linter: &Linter<'_>, atomic: EventId) -> bool {
    let program = linter.program;
    program.conditions_met(program.block_of(atomic)).any(|(condition, _)| {
        let sources = program.summaries.sources(condition);
        sources.has(Sources::STACK) && !sources.has(Sources::OPAQUE)
    })
}
