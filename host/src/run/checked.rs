//! A kernel's machine code, and what the checker predicts of it.

use anyhow::Context;
use warplock_sass::{Analysis, BlockShape, Listing, Options, PtxModule, Rule};
use warplock_toolchain::{Source, Target, Toolchain};

use super::{job::Job, observation::Behaviour};

#[derive(Debug)]
pub(super) struct Checked {
    pub(super) target: Target,
    pub(super) cubin: Vec<u8>,
    pub(super) analysis: Analysis,
}

impl Checked {
    pub(super) fn new(
        toolchain: &Toolchain,
        source: &Source,
        target: Target,
        job: &Job,
    ) -> anyhow::Result<Self> {
        let ptx = toolchain.compile(source, target)?;
        let cubin = toolchain.assemble(&ptx, target)?;
        let listing = toolchain.disassemble(&cubin)?;
        let listing = Listing::parse(&listing)?;
        let kernel = listing.kernels().find(|kernel| kernel.symbol() == job.kernel);
        let kernel =
            kernel.with_context(|| format!("{} has no kernel `{}`", source.name(), job.kernel))?;

        let (module, [x, y, z]) = (PtxModule::parse(ptx.text()), job.block);
        let mut options = Options::default();
        options.ptx = Some(&module);
        options.block = Some(BlockShape::new(x, y, z)?);
        Ok(Self { target, cubin: cubin.read()?, analysis: kernel.read().analyse(&options) })
    }

    /// What the findings say that the kernel will do, if they say that it will not end well.
    pub(super) fn prediction(&self) -> Option<Behaviour> {
        self.analysis.findings().iter().find_map(|finding| match finding.rule() {
            Rule::WarpDeadlock
            | Rule::SyncWhileHeld
            | Rule::Relock
            | Rule::LockLeak
            | Rule::DeadSpin
            | Rule::StaleExpected => Some(Behaviour::Stalled),
            Rule::LocalAtomic => Some(Behaviour::Failed),
            _ => None,
        })
    }
}
