//! A kernel's machine code, and what the checker predicts of it.

use anyhow::{Context, bail};
use itertools::Itertools;
use warplock_review::{DumpFile, Input, KernelReview, Review, Reviewer};
use warplock_sass::{BlockShape, Hang, Launch, Rule};
use warplock_toolchain::{Target, Toolchain};

use super::{job::Job, observation::Behaviour, sandbox};

/// The review of exactly one kernel on one target.
#[derive(Debug)]
pub(super) struct Checked(Review);

impl Checked {
    pub(super) fn new(input: &Input, target: Target, job: &Job) -> anyhow::Result<Self> {
        let [x, y, z] = job.block;
        let reviewer =
            Reviewer::new(Toolchain::new()?).targets([target]).kernel(job.kernel.clone());
        let mut launch = Launch { grid: Some(job.grid), cluster: job.cluster, ..Launch::default() };
        job.arguments.iter().for_each(|argument| argument.add_to(&mut launch));
        let review = reviewer.block(BlockShape::new(x, y, z)?).launch(launch).review(input)?;
        let kernels = review.kernels();
        if !kernels.iter().map(KernelReview::symbol).all_equal() {
            let symbols = kernels.iter().map(KernelReview::symbol).dedup().join(", ");
            bail!("several kernels could be meant: give --kernel one of {symbols}");
        }
        Ok(Self(review))
    }

    pub(super) fn review(&self) -> &Review {
        &self.0
    }

    /// Where a binary has several builds that the GPU can load, this is the newest, as the driver's is.
    pub(super) fn kernel(&self) -> &KernelReview {
        self.0.kernels().last().expect("a review of a named kernel has that kernel")
    }

    pub(super) fn cubin(&self) -> anyhow::Result<&[u8]> {
        let file = self.0.file().display();
        self.kernel().cubin().with_context(|| {
            format!("{file} has no machine code to launch: name its source or its cubin")
        })
    }

    /// What its threads wait for, given that it stalls in `job`.
    pub(super) fn hang(&self, job: &Job) -> anyhow::Result<Hang> {
        let dumps = sandbox::take_dump(self.cubin()?, job)?;
        let file = dumps.files().pop().context("this machine cannot take core dumps")?;
        let hang = DumpFile::open(&file, "its dump".as_ref())?.hang_of(self.kernel())?;
        hang.context("it was not running when the dump was taken")
    }

    /// What the findings say that the kernel will do, if they say that it will not end well.
    pub(super) fn prediction(&self) -> Option<Behaviour> {
        self.kernel().findings().iter().find_map(|finding| match finding.rule() {
            Rule::WarpDeadlock
            | Rule::SyncWhileHeld
            | Rule::Relock
            | Rule::LockLeak
            | Rule::DeadSpin
            | Rule::BarrierDeadlock
            | Rule::NotResident
            | Rule::StaleExpected => Some(Behaviour::Stalled),
            Rule::LocalAtomic => Some(Behaviour::Failed),
            _ => None,
        })
    }
}
