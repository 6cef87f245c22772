//! `missing-dependency-wait`: global memory is used before `griddepcontrol.wait`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Reporter, evidence};
use crate::facts::values::{EventId, EventKind, Op, Ordering};
use crate::facts::words;
use crate::machine::Evidence;
use crate::{Finding, Rule};

impl Reporter<'_> {
    /// A finding for each parameter that is used too early.
    pub(in crate::machine) fn early_uses(
        &self,
        uses: &BTreeMap<EventId, Evidence>,
    ) -> Vec<Finding> {
        let writes =
            |id| self.program.event(id).kind.memory_use().is_some_and(|(_, writes)| writes);
        let uses =
            uses.iter().map(|(&id, evidence)| (self.parameter_of(id), writes(id), id, evidence));
        let distinct = uses.unique_by(|&(parameter, writes, ..)| (parameter, writes));
        distinct
            .filter_map(|(parameter, writes, id, evidence)| {
                self.early_use(parameter, writes, id, evidence)
            })
            .collect()
    }

    fn early_use(
        &self,
        parameter: Option<usize>,
        writes: bool,
        id: EventId,
        evidence: &Evidence,
    ) -> Option<Finding> {
        let program = self.program;
        let waits = program.events().filter(|(_, event)| {
            matches!(event.kind, EventKind::Ordering { ordering: Ordering::DependencyWait, .. })
        });
        let (wait, _) =
            waits.min_by_key(|&(wait, _)| (wait < id, wait.index().abs_diff(id.index())))?;
        let memory = parameter
            .map_or("global memory".to_owned(), |it| format!("the memory of argument {it}"));
        let (verb, other) = if writes { ("written", "using") } else { ("read", "writing") };
        let message = format!(
            "{memory} is {verb} before `griddepcontrol.wait`, while the kernel before may still be {other} it"
        );

        let is_read_only = program.event(id).access().is_some_and(|access| access.is_constant);
        let is_hoisted = is_read_only && self.is_later_in_source(id, wait);
        let remedy = match parameter.filter(|_| !writes) {
            _ if is_hoisted => "the compiler has moved this load above the wait, as it takes the memory never to change: drop `__restrict__` or `const` from the pointer, and do not use `__ldg`".to_owned(),
            Some(position) => format!(
                "move the wait above this load{}; if no earlier kernel writes there, as with weights, pass --allow missing-dependency-wait@{position}",
                if is_read_only { ", and drop `__restrict__`, which lets the compiler move it back" } else { "" }
            ),
            None => "move the wait above this access, in every thread that makes it".to_owned(),
        };
        let finding = Finding::new(
            Rule::MissingDependencyWait,
            message,
            program.label(id, format!("it is {verb} here")),
            remedy,
        );
        let finding =
            finding.with([program.label(wait, "nothing makes that come after this wait")]);
        Some(
            finding
                .about_parameter(parameter.filter(|_| !writes))
                .note(evidence::launch(self.arguments, evidence)),
        )
    }

    /// The position, from 1, of the parameter that an event's address comes from.
    fn parameter_of(&self, id: EventId) -> Option<usize> {
        let address = match &self.program.event(id).kind {
            EventKind::Transfer(transfer) => transfer.address,
            _ => self.program.event(id).access()?.address,
        };
        let mut bases = words::bases(self.program, [address]).into_iter();
        bases.find_map(|base| match self.program.graph()[base].op {
            Op::Parameter { bank: 0, offset } => self.arguments.pointer_parameter(offset),
            _ => None,
        })
    }

    /// Whether the line tables put one event after another, in the kernel's own function.
    fn is_later_in_source(&self, event: EventId, other: EventId) -> bool {
        let chain = |id| {
            self.program.kernel.instructions[self.program.event(id).instruction].source.as_deref()
        };
        let (Some(own), Some(other)) = (chain(event), chain(other)) else { return false };
        let parting = own.iter().rev().zip(other.iter().rev()).find(|(own, other)| own != other);
        parting.is_some_and(|(own, other)| own.file == other.file && own.line > other.line)
    }
}
