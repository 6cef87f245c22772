//! A built-in kernel, with how to launch it, free it and check its result.

use std::{ops::RangeInclusive, time::Duration};

use warplock_sass::Rule;

use super::{
    checked::Checked,
    job::{Job, Report, Rescue},
    observation::{Behaviour, Observation},
    sandbox::Sandbox,
    trial::Trial,
};

/// A kernel that is expected to stall has done so when it has run for this long. Those that can stall take
/// well under a millisecond when they do not.
const STALL_DEADLINE: Duration = Duration::from_millis(300);

/// A file of `device/kernels`, and the experiments on its kernels.
pub(crate) struct Topic {
    /// The file's stem, in which `-` stands for `_`.
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// For a problem that someone met: what they saw, and which part of the explanation is ours.
    pub(super) reported: Option<&'static str>,
    pub(crate) experiments: Vec<Experiment>,
}

impl Topic {
    pub(super) fn new(
        name: &'static str,
        about: &'static str,
        experiments: impl Into<Vec<Experiment>>,
    ) -> Self {
        Self { name, about, reported: None, experiments: experiments.into() }
    }

    pub(super) fn reported(self, reported: &'static str) -> Self {
        Self { reported: Some(reported), ..self }
    }

    /// `TOPIC/variant`, or the topic's own name where it has no variants.
    pub(crate) fn name_of(&self, experiment: &Experiment) -> String {
        match &experiment.variant {
            Some(variant) => format!("{}/{variant}", self.name),
            None => self.name.into(),
        }
    }
}

pub(crate) struct Experiment {
    pub(crate) variant: Option<String>,
    /// Why it behaves as it does, in a sentence or two.
    pub(super) cause: Option<&'static str>,
    pub(super) job: Job,
    /// What it does where the checker sees no stall and no failure.
    otherwise: Behaviour,
    stalls_on: Option<Rule>,
    /// Nothing could free it, so it is not launched whatever the checker says.
    beyond_rescue: bool,
    judge: Box<dyn Fn(&Report) -> Observation>,
}

impl Experiment {
    /// `judge` compares the buffers with the result that the CPU computes.
    pub(super) fn new(job: Job, judge: impl Fn(&Report) -> Observation + 'static) -> Self {
        Self {
            variant: None,
            cause: None,
            job,
            otherwise: Behaviour::Finished,
            stalls_on: None,
            beyond_rescue: false,
            judge: Box::new(judge),
        }
    }

    /// The `u32` in the buffer with this index should end as `expected`.
    pub(super) fn counting(job: Job, argument: usize, expected: u32) -> Self {
        Self::new(job, move |report| {
            Observation::count(report.buffer::<u32>(argument)[0].into(), expected.into())
        })
    }

    pub(super) fn named(self, variant: impl Into<String>) -> Self {
        Self { variant: Some(variant.into()), ..self }
    }

    pub(super) fn because(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub(super) fn expecting(self, otherwise: Behaviour) -> Self {
        Self { otherwise, ..self }
    }

    /// Writing `values` in turn into the first word of the buffer with this index frees it from a stall.
    pub(super) fn rescued_by(mut self, argument: usize, values: RangeInclusive<u32>) -> Self {
        self.job.rescue = Some(Rescue { argument, offset: 0, values });
        self
    }

    pub(super) fn beyond_rescue(self) -> Self {
        Self { beyond_rescue: true, ..self }
    }

    /// The job's data is what this rule's warning is about, so the warning predicts a stall.
    pub(super) fn stalling_on(self, rule: Rule) -> Self {
        Self { stalls_on: Some(rule), ..self }
    }

    fn predict(&self, checked: &Checked) -> Behaviour {
        let is_provoked = checked
            .kernel()
            .findings()
            .iter()
            .any(|finding| Some(finding.rule()) == self.stalls_on);
        checked.prediction().or(is_provoked.then_some(Behaviour::Stalled)).unwrap_or(self.otherwise)
    }

    /// Launches the kernel, unless it may stall and has no rescue.
    pub(super) fn run(
        &self,
        name: &str,
        checked: Checked,
        sandbox: &mut Sandbox,
    ) -> anyhow::Result<Trial> {
        let expected = self.predict(&checked);
        let stalls = expected == Behaviour::Stalled;
        let job = Job {
            deadline: if stalls { STALL_DEADLINE } else { self.job.deadline },
            ..self.job.clone()
        };
        let (observed, printed) = if self.beyond_rescue || (stalls && job.rescue.is_none()) {
            (
                Observation::new(Behaviour::NotRun)
                    .detail("it can stall, and nothing could free it"),
                String::new(),
            )
        } else {
            let report = sandbox.run(checked.cubin()?, &job)?;
            (Observation::of(&job, &report, &self.judge), report.printed)
        };
        let is_ok = match (expected, observed.behaviour) {
            // It is well only if the checker and the catalogue agree that the kernel would hang.
            (_, Behaviour::NotRun) => stalls && self.beyond_rescue,
            (Behaviour::Unordered, Behaviour::Finished | Behaviour::StaleReads) => true,
            (expected, observed) => expected == observed,
        };
        let hang = (observed.behaviour == Behaviour::Stalled).then(|| checked.hang(&job));
        Ok(Trial { name: name.into(), checked, expected, observed, printed, hang, is_ok })
    }
}
