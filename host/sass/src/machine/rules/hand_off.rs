//! The rules on data that goes from thread to thread behind a flag: `missing-fence`, `narrow-scope`, `early-release` and
//! `missed-signal`.

use super::{Reporter, evidence};
use crate::machine::race::{Lack, Race};
use crate::machine::search::Sighting;
use crate::machine::{Evidence, History, Shape, Stall};
use crate::{Finding, Rule};

impl Reporter<'_> {
    /// A race between a write and a read of two blocks.
    pub(in crate::machine) fn hand_off(&self, sighting: &Sighting) -> Finding {
        let Sighting { race, evidence, early_signal, .. } = sighting;
        let (program, shape) = (self.program, evidence.shape);
        let [write, read] = race.write_first();
        let Some(signal) = *early_signal else { return self.race(sighting) };
        let (rule, problem, remedy) = self.lack_of_hand_off(Lack::Sync);
        let label = program.label(signal, "the next block can start here");
        let finding = Finding::new(rule, problem, label, remedy);
        let finding =
            finding.with([self.access_label(write, shape), self.access_label(read, shape)]);
        finding.note(evidence::launch(self.arguments, evidence))
    }

    /// The rule, the problem and the remedy where a signal does not order its data.
    pub(super) fn lack_of_hand_off(&self, lack: Lack) -> (Rule, &'static str, String) {
        let language = self.language;
        match lack {
            Lack::Sync => (
                Rule::EarlyRelease,
                "one thread signals for its block, and does not wait for the other warps to finish with the data",
                format!(
                    "put {} after the last use of the data, and before the fence of the thread that signals",
                    language.barrier()
                ),
            ),
            Lack::Scope => (
                Rule::NarrowScope,
                "the signal between them, or its fence, reaches one block only",
                language.wider_scope(self.launch.grid.is_some()),
            ),
            Lack::Acquire => (
                Rule::MissingFence,
                "no fence that acquires follows the reading of the signal, so the data can be stale",
                format!("read the signal {}", language.acquire()),
            ),
            _ => (
                Rule::MissingFence,
                "no fence comes between the data and its signal, so the signal can be seen first",
                format!("write the signal {}", language.release()),
            ),
        }
    }

    /// A flag orders the two accesses, and lacks a fence or the scope to do so.
    pub(super) fn missing_fence(&self, race: &Race, shape: Shape) -> Finding {
        let [write, other] = race.sides;
        let (rule, problem, remedy) = self.lack_of_hand_off(race.lack);
        let message = format!(
            "{} {}, and {} it after a signal: {problem}",
            self.action(write, shape),
            self.place(race.location),
            self.action(other, shape),
        );
        let [first, second] =
            if race.lack == Lack::Acquire { [other, write] } else { [write, other] };
        Finding::new(rule, message, self.access_label(first, shape), remedy)
            .with([self.access_label(second, shape)])
    }

    /// `None` unless the stall is at a signal that has come and gone.
    pub(in crate::machine) fn missed_signal(
        &self,
        stall: &Stall,
        evidence: &Evidence,
    ) -> Option<Finding> {
        let (waiters, write) = stall.waiters.iter().find_map(|it| match it.history {
            History::Withdrawn(write) => Some((it, write)),
            _ => None,
        })?;
        let finding = Finding::new(
            Rule::MissedSignal,
            "the value that this loop waits for can be gone again before a slow block has seen it",
            self.program.label(waiters.event, "a slow block stays here for ever"),
            "wait for a count that only grows, take turns between two words, or let every block answer before the word changes again",
        );
        let write = self.program.label(write, "a quick one changes the word here");
        Some(finding.with([write]).note(evidence::launch(self.arguments, evidence)))
    }
}
