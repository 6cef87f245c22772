//! What a kernel did, in the terms in which it was predicted.

use std::fmt;

use super::job::{Ending, Job, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Behaviour {
    /// It ended by itself, with the right result.
    Finished,
    Stalled,
    LostUpdates,
    WrongResult,
    StaleReads,
    /// Only ever predicted: the memory model allows stale reads, and a GPU need not show any.
    Unordered,
    /// A litmus test whose threads met too seldom.
    Inconclusive,
    /// It trapped or made a bad access.
    Failed,
    NotRun,
}

impl fmt::Display for Behaviour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Finished => "finished",
            Self::Stalled => "stalled",
            Self::LostUpdates => "lost updates",
            Self::WrongResult => "wrong result",
            Self::StaleReads => "stale reads",
            Self::Unordered => "no guarantee",
            Self::Inconclusive => "inconclusive",
            Self::Failed => "failed",
            Self::NotRun => "not run",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Observation {
    pub(super) behaviour: Behaviour,
    /// The behaviour, with its figure if it has one: `lost 12 updates`.
    pub(super) summary: String,
    pub(super) details: Vec<String>,
}

impl Observation {
    pub(super) fn new(behaviour: Behaviour) -> Self {
        Self { behaviour, summary: behaviour.to_string(), details: Vec::new() }
    }

    pub(super) fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }

    /// A counter that should have reached `expected`.
    pub(super) fn count(counted: u64, expected: u64) -> Self {
        let observation = match expected.checked_sub(counted) {
            Some(0) => Self::new(Behaviour::Finished),
            Some(lost) => Self {
                summary: format!("lost {lost} updates"),
                ..Self::new(Behaviour::LostUpdates)
            },
            None => Self::new(Behaviour::WrongResult),
        };
        observation.detail(format!("counted {counted} of {expected}"))
    }

    /// Any other result, which is right or not.
    pub(super) fn result(is_right: bool, detail: impl Into<String>) -> Self {
        Self::new(if is_right { Behaviour::Finished } else { Behaviour::WrongResult })
            .detail(detail)
    }

    /// How a job ended. `judge` reads its buffers: as the result if it finished, and else as its progress.
    pub(super) fn of(job: &Job, report: &Report, judge: impl FnOnce(&Report) -> Self) -> Self {
        let fate = match &report.ending {
            Ending::Finished(_) => return judge(report),
            Ending::Failed(message) => return Self::new(Behaviour::Failed).detail(message),
            Ending::Freed { writes } => format!("then {writes} writes from the host freed it"),
            Ending::Trapped => "then the watchdog ended it".into(),
            Ending::Killed => "then its process was killed".into(),
        };
        let waited =
            Self::new(Behaviour::Stalled).detail(format!("still running after {:?}", job.deadline));
        judge(report).details.into_iter().fold(waited, Self::detail).detail(fate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_exact_short_or_wrong() {
        let summaries = [32, 20, 33].map(|counted| Observation::count(counted, 32).summary);
        assert_eq!(summaries, ["finished", "lost 12 updates", "wrong result"]);
    }

    #[test]
    fn a_rescued_kernel_has_stalled_whatever_it_counted() {
        let report = Report {
            ending: Ending::Freed { writes: 3 },
            buffers: Vec::new(),
            printed: String::new(),
        };
        let observed =
            Observation::of(&Job::new("k", 1, 1, []), &report, |_| Observation::count(1, 1));
        assert_eq!(observed.behaviour, Behaviour::Stalled);
        assert_eq!(
            observed.details,
            ["still running after 2s", "counted 1 of 1", "then 3 writes from the host freed it"]
        );
    }
}
