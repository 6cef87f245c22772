//! `missing-dependency-wait`: global memory is used before `griddepcontrol.wait`.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::overlap::{Conflict, Overlap};
use super::{Reporter, evidence};
use crate::facts::values::EventId;
use crate::machine::Evidence;
use crate::machine::arguments::{argument_bases, global_use};
use crate::{Finding, Rule, demangle};

struct EarlyUse<'a> {
    event: EventId,
    writes: bool,
    /// The position, from 1, of the parameter that its address comes from.
    parameter: Option<usize>,
    conflict: Conflict,
    evidence: &'a Evidence,
}

impl Reporter<'_> {
    /// A finding for each parameter that is used too early.
    pub(in crate::machine) fn early_uses(
        &self,
        uses: &BTreeMap<EventId, Evidence>,
    ) -> Vec<Finding> {
        let overlap = LazyCell::new(|| {
            let previous = self.launch.previous.as_ref()?;
            Some(Overlap::new(previous, &self.previous_kernels?.code(previous)?))
        });
        let uses = uses.iter().filter_map(|(&event, evidence)| {
            let (address, writes) = global_use(&self.program.event(event).kind)?;
            let offsets = argument_bases(self.program, [address]);
            let parameter = offsets.first().and_then(|&it| self.arguments.parameter_at(it));
            let pointer =
                offsets.iter().filter_map(|&it| self.arguments.given_pointer(it)).exactly_one();
            let conflict = pointer.ok().and_then(|it| Some(overlap.as_ref()?.conflict(it, writes)));
            let (parameter, conflict) =
                (parameter.map(|it| it.0), conflict.unwrap_or(Conflict::Possible));
            Some(EarlyUse { event, writes, parameter, conflict, evidence })
        });
        let uses = uses.filter(|it| it.conflict != Conflict::None);
        let worst_first = uses.sorted_by_key(|it| it.conflict != Conflict::Certain);
        worst_first
            .unique_by(|it| (it.parameter, it.writes))
            .map(|it| self.early_use(&it))
            .collect()
    }

    fn early_use(
        &self,
        &EarlyUse { event: id, writes, parameter, conflict, evidence }: &EarlyUse<'_>,
    ) -> Finding {
        let program = self.program;
        let wait = program
            .dependency_waits()
            .map(|(wait, _)| wait)
            .min_by_key(|&wait| (wait < id, wait.index().abs_diff(id.index())));
        let memory = parameter
            .map_or("global memory".to_owned(), |it| format!("the memory of argument {it}"));
        let (verb, other) = if writes { ("written", "using") } else { ("read", "writing") };
        let when = if wait.is_some() { "before" } else { "in a dependent launch with no" };
        let message = format!(
            "{memory} is {verb} {when} `griddepcontrol.wait`, while the kernel before may still be {other} it"
        );

        let is_read_only = program.event(id).access().is_some_and(|access| access.is_constant);
        let restrict = if is_read_only {
            ", and drop `__restrict__`, which lets the compiler move it back"
        } else {
            ""
        };
        let remedy = match (wait, parameter.filter(|_| !writes)) {
            (None, _) => "wait before this access, or launch the kernel without programmatic stream serialization".to_owned(),
            (Some(wait), _) if is_read_only && self.is_later_in_source(id, wait) => "the compiler has moved this load above the wait, as it takes the memory never to change: drop `__restrict__` or `const` from the pointer, and do not use `__ldg`".to_owned(),
            (_, Some(_)) if conflict == Conflict::Certain => format!("move the wait above this load{restrict}"),
            (_, Some(position)) => format!(
                "move the wait above this load{restrict}; if no earlier kernel writes there, as with weights, pass --allow missing-dependency-wait@{position}"
            ),
            (_, None) => "move the wait above this access, in every thread that makes it".to_owned(),
        };
        let label = program.label(id, format!("it is {verb} here"));
        let finding = Finding::new(Rule::MissingDependencyWait, message, label, remedy)
            .with(wait.map(|wait| program.label(wait, "nothing makes that come after this wait")))
            .about_parameter(parameter.filter(|_| !writes));
        let previous = self.launch.previous.iter().map(|previous| {
            let sharing = if conflict == Conflict::Certain {
                ", which was given the same pointer"
            } else {
                ""
            };
            format!("the kernel before is `{}`{sharing}", demangle(&previous.kernel))
        });
        (previous.fold(finding, Finding::note))
            .note(evidence::launch(self.arguments, evidence))
            .error_if(conflict == Conflict::Certain && evidence.is_of_the_launch())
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
