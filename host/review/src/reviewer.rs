//! The settings of a review.

use std::fmt;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use rayon::prelude::*;
use warplock_sass::{BlockShape, Launch, demangle, is_called};
use warplock_toolchain::{Arch, Target, Toolchain};

use crate::{
    Error, Input, Result, Review,
    input::Kind,
    pipeline::{self, Goal, Outcome, Pipeline, Threads},
};

/// A GPU driver's own assembler. It is what really runs on embedded PTX, and it may differ from ptxas.
pub trait Driver: Send + Sync {
    /// The name that verdicts give as their assembler.
    fn name(&self) -> String;

    /// The GPU that it assembles for.
    fn gpu(&self) -> Arch;

    /// The cubin for this PTX.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    fn assemble(
        &self,
        ptx: &str,
    ) -> std::result::Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;
}

impl fmt::Debug for dyn Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

/// How much of the code a review holds on to. All of a large library's would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// Snapshots and listings need this.
    AllCode,
    /// That of the kernels which have findings, for the HTML page.
    CodeOfFindings,
    /// Only the instructions that findings point at. Such verdicts are cached.
    Verdicts,
}

/// Takes inputs down to SASS and analyses them, on all cores.
#[derive(Debug)]
pub struct Reviewer {
    pub(crate) toolchain: Toolchain,
    pub(crate) targets: Vec<Target>,
    /// Names or patterns. Without any, every kernel is reviewed.
    pub(crate) kernels: Vec<String>,
    pub(crate) callee: Option<String>,
    pub(crate) block: Option<BlockShape>,
    pub(crate) launch: Launch,
    pub(crate) driver: Option<Box<dyn Driver>>,
    pub(crate) keeps: Keep,
    /// That of the running program, if verdicts are cached.
    pub(crate) build_id: Option<String>,
    shows_progress: bool,
}

impl Reviewer {
    /// A reviewer of every kernel on every target that an input has.
    pub fn new(toolchain: Toolchain) -> Self {
        Self {
            toolchain,
            targets: Vec::new(),
            kernels: Vec::new(),
            callee: None,
            block: None,
            launch: Launch::default(),
            driver: None,
            keeps: Keep::AllCode,
            build_id: None,
            shows_progress: false,
        }
    }

    /// Reviews these targets only. PTX keeps its own `.target`, so for PTX and binaries `sm_90` names the GPU.
    ///
    /// Without any, Rust is built for [`Target::MATRIX`], CUDA C++ for what its flags say, and PTX for each
    /// GPU of the matrix that could run it.
    #[must_use]
    pub fn targets(mut self, targets: impl IntoIterator<Item = Target>) -> Self {
        self.targets = targets.into_iter().unique().collect();
        self
    }

    /// Reviews only the kernels [called](crate::KernelReview::is_called) this. Each call adds to them.
    #[must_use]
    pub fn kernel(mut self, name: impl Into<Option<String>>) -> Self {
        self.kernels.extend(name.into());
        self
    }

    /// Takes function pointers to lead only to the functions called this, which is a name as for
    /// [`kernel`](Self::kernel). Past 4 MiB of them, a kernel is reviewed [with each](crate::KernelReview::callee).
    #[must_use]
    pub fn callee(mut self, name: impl Into<Option<String>>) -> Self {
        self.callee = name.into();
        self
    }

    /// Gives the launch shape. Without it, a block has one dimension unless the kernel reads the others.
    #[must_use]
    pub fn block(mut self, shape: impl Into<Option<BlockShape>>) -> Self {
        self.block = shape.into();
        self
    }

    /// Gives the grid, the cluster and the arguments, with which a hang on a barrier is an error.
    #[must_use]
    #[doc(hidden)]
    pub fn launch(mut self, launch: Launch) -> Self {
        self.launch = launch;
        self
    }

    /// Has `driver` assemble PTX in place of ptxas, and reviews for its GPU unless targets are given.
    #[must_use]
    #[doc(hidden)]
    pub fn jit(mut self, driver: impl Driver + 'static) -> Self {
        self.driver = Some(Box::new(driver));
        self
    }

    /// Holds on to less of the code.
    #[must_use]
    #[doc(hidden)]
    pub fn keep(self, keeps: Keep) -> Self {
        let is_switched_off =
            std::env::var_os("WARPLOCK_NO_CACHED_VERDICTS").is_some_and(|it| !it.is_empty());
        let build_id =
            (keeps == Keep::Verdicts && !is_switched_off).then(pipeline::build_id).flatten();
        Self { keeps, build_id, ..self }
    }

    pub(crate) fn keeps_clean_code(&self) -> bool {
        self.keeps == Keep::AllCode
    }

    /// Draws a progress bar while stderr is a terminal.
    #[must_use]
    #[doc(hidden)]
    pub fn show_progress(mut self) -> Self {
        self.shows_progress = true;
        self
    }

    /// Reviews one input.
    ///
    /// # Errors
    ///
    /// If it cannot be built or read for any target, or lacks the kernel or the targets asked for.
    pub fn review(&self, input: &Input) -> Result<Review> {
        self.review_each(std::slice::from_ref(input))?.swap_remove(0)
    }

    /// Reviews several inputs at once. Each has its own outcome, so that one that fails does not hide the others.
    ///
    /// # Errors
    ///
    /// If all could be read, and none has the kernel or a target asked for.
    pub fn review_each(&self, inputs: &[Input]) -> Result<Vec<Result<Review>>> {
        let outcomes = self.run(inputs, Goal::Verdicts)?;
        let has_verdicts = outcomes.iter().flatten().any(|it| !it.review.kernels.is_empty());
        let elsewhere = outcomes.iter().flatten().find(|it| !it.other_targets.is_empty());
        match elsewhere.filter(|_| !has_verdicts) {
            Some(Outcome { review, other_targets, .. }) => {
                Err(Error::NoSuchTarget { file: review.file.clone(), found: other_targets.clone() })
            }
            None => Ok(outcomes.into_iter().map_ok(|outcome| outcome.review).collect()),
        }
    }

    /// The symbols of the kernels asked for, in each input. This disassembles nothing.
    #[doc(hidden)]
    pub fn symbols(&self, inputs: &[Input]) -> Result<Vec<Result<Vec<String>>>> {
        let symbols = |Outcome { review, symbols, .. }| {
            let unread = review.kernels.into_iter().map(|kernel| kernel.symbol);
            symbols.into_iter().chain(unread).collect()
        };
        Ok(self.run(inputs, Goal::Names)?.into_iter().map_ok(symbols).collect())
    }

    fn run(&self, inputs: &[Input], goal: Goal) -> Result<Vec<Result<Outcome>>> {
        let progress = self.progress_bar(inputs.len());
        let run = |input: &Input, threads| {
            let outcome = Pipeline::new(self, input, goal, threads, &progress).run();
            progress.inc(1);
            outcome
        };
        let is_rationed = |input: &Input| inputs.len() > 1 && matches!(input.kind, Kind::Cubin(_));
        let (cubins, others): (Vec<_>, Vec<_>) = inputs.iter().partition(|it| is_rationed(it));
        let cubins = pipeline::side_by_side(&cubins, |input| run(input, Threads::This));
        let others: Vec<_> = others.par_iter().map(|input| run(input, Threads::All)).collect();
        let mut both = [others.into_iter(), cubins.into_iter()];
        let in_order = inputs.iter().filter_map(|it| both[usize::from(is_rationed(it))].next());
        let outcomes = in_order.collect_vec();

        // An input that failed, or code that was not read, may be where a kernel is.
        let is_read = |outcome: &Result<Outcome>| {
            outcome.as_ref().map_or_else(Error::is_lack_of_kernels, |it| {
                it.review.kernels.iter().all(|kernel| it.symbols.contains(&kernel.symbol))
            })
        };
        let symbols = || outcomes.iter().flatten().flat_map(|it| &it.symbols);
        let is_absent =
            |wanted: &&String| !symbols().any(|it| is_called(it, &demangle(it), wanted));
        match self.kernels.iter().find(is_absent) {
            Some(wanted) if outcomes.iter().all(is_read) && outcomes.iter().any(Result::is_ok) => {
                let others = outcomes.iter().flatten().flat_map(|it| it.other_kernels.clone());
                let found = others.chain(symbols().map(|it| demangle(it)));
                Err(Error::NoSuchKernel {
                    wanted: wanted.clone(),
                    found: found.sorted().dedup().collect(),
                })
            }
            _ => Ok(outcomes),
        }
    }

    /// The targets asked for, or else those of the driver's GPU. If there are none, the input decides.
    pub(crate) fn chosen_targets(&self) -> Vec<Target> {
        match &self.driver {
            Some(driver) if self.targets.is_empty() => vec![Target::native(driver.gpu())],
            _ => self.targets.clone(),
        }
    }

    fn progress_bar(&self, inputs: usize) -> ProgressBar {
        let target = if self.shows_progress {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        };
        let style = ProgressStyle::with_template("Reviewing {wide_bar} {pos}/{len}");
        ProgressBar::with_draw_target(Some(inputs as u64), target)
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear)
    }
}
