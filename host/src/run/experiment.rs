//! A built-in kernel, with how to launch it, free it and check its result.

use std::{ops::RangeInclusive, time::Duration};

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
    pub(crate) experiments: Vec<Experiment>,
}

impl Topic {
    pub(super) fn new(
        name: &'static str,
        about: &'static str,
        experiments: impl Into<Vec<Experiment>>,
    ) -> Self {
        Self { name, about, experiments: experiments.into() }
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

    /// Launches the kernel, unless it may stall and has no rescue.
    pub(super) fn run(
        &self,
        name: &str,
        checked: Checked,
        sandbox: &mut Sandbox,
    ) -> anyhow::Result<Trial> {
        let expected = checked.prediction().unwrap_or(self.otherwise);
        let mut job = self.job.clone();
        let stalls = expected == Behaviour::Stalled;
        if stalls {
            job.deadline = STALL_DEADLINE;
        }
        let (observed, printed) = if self.beyond_rescue || (stalls && job.rescue.is_none()) {
            (
                Observation::new(Behaviour::NotRun)
                    .detail("it can stall, and nothing could free it"),
                String::new(),
            )
        } else {
            let report = sandbox.run(&checked.cubin, &job)?;
            (Observation::of(&job, &report, &self.judge), report.printed)
        };
        Ok(Trial { name: name.into(), checked, expected, observed, printed })
    }
}
