//! `warplock sass`.

mod address;

use std::{path::PathBuf, process::ExitCode};

use anstream::print;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use warplock_review::{
    Input, Keep, KernelReview, Review,
    report::{self, Detail},
    shortened,
};
use warplock_sass::demangle;
use warplock_toolchain::{Language, Source};

use crate::inputs::{self, BuildArgs, INPUT_HELP};

/// One GPU from old and new PTX: the fewest targets that show both ways of scheduling a warp.
const DEFAULT_TARGETS: [&str; 2] = ["compute_52:sm_75", "sm_75"];

/// More names than fit a screen help nobody.
const MAX_LISTED: usize = 50;

/// Show a kernel's machine code beside its source, or compare two builds of it
#[derive(Debug, clap::Args)]
#[command(after_help = format!("\
{INPUT_HELP}

Source is built for compute_52:sm_75 and sm_75 unless targets are given. Giving two inputs, targets, \
toolkits or toolchains compares the first with the second.

Examples:
  warplock sass lock.rs                                  the skeleton, with the lock's parts marked
  warplock sass lock.rs --ptx --target sm_90             the PTX
  warplock sass lock.rs -t compute_52:sm_90 -t sm_90     two targets, side by side
  warplock sass lock.rs lock.cu                          Rust beside its CUDA C++ twin
  warplock sass ./app --at spin+0x3e0 --target sm_75     where a debugger found a hung warp"))]
pub(crate) struct Args {
    /// What to show, or two things to compare
    #[arg(required = true, num_args = 1..=2, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    build: BuildArgs,
    /// Show every instruction, and not only the skeleton
    #[arg(long)]
    full: bool,
    /// Show the PTX
    #[arg(long, conflicts_with = "full")]
    ptx: bool,
    /// Show the code around an address from a debugger
    #[arg(long, value_name = "KERNEL+OFFSET", conflicts_with_all = ["ptx", "kernels"])]
    at: Option<address::Address>,
    /// A rustup toolchain with rust-src, in place of Rust 1.95.0
    #[arg(long = "toolchain", value_name = "NAME")]
    toolchains: Vec<String>,
    /// A CUDA toolkit, in place of the pinned tools
    #[arg(long = "cuda", value_name = "DIR")]
    toolkits: Vec<PathBuf>,
}

impl Args {
    pub(crate) fn run(mut self) -> Result<ExitCode> {
        if let Some(at) = &self.at {
            self.build.kernels = vec![at.kernel.clone()];
        }
        let inputs = self.build.compiler.open_all(&self.inputs)?;
        let choices = [inputs.len(), self.toolchains.len(), self.toolkits.len()];
        ensure!(
            choices.iter().all(|&count| count <= 2),
            "only two toolchains or toolkits can be compared; leave the others out"
        );

        if choices.contains(&2) || self.build.targets.len() == 2 {
            ensure!(
                self.at.is_none(),
                "an address belongs to one build; give `--at` one input and one target"
            );
            let (left, right) =
                rayon::join(|| self.review(&inputs, Some(0)), || self.review(&inputs, Some(1)));
            self.compare(&[left?, right?]);
        } else {
            self.show(self.review(&inputs, None)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn detail(&self) -> Detail {
        match (self.ptx, self.full) {
            (true, _) => Detail::Ptx,
            (_, true) => Detail::Full,
            _ => Detail::Skeleton,
        }
    }

    /// Reviews the only build, or one side of a comparison.
    fn review(&self, inputs: &[Input], side: Option<usize>) -> Result<Review> {
        let input = pick(inputs, side).context("there is no input")?;
        let language = input.source().map(Source::language);
        let targets = match (&self.build.targets[..], language) {
            (&[first, second], _) => vec![if side == Some(0) { first } else { second }],
            ([], Some(Language::Rust | Language::Cargo)) => default_targets()?,
            ([], Some(Language::Cuda)) if self.build.compiler.flags.is_empty() => {
                default_targets()?
            }
            (targets, _) => targets.to_vec(),
        };
        let reviewer = || -> Result<_> {
            let toolchain =
                inputs::toolchain(pick(&self.toolchains, side), pick(&self.toolkits, side))?;
            Ok(self.build.reviewer(toolchain).targets(targets.clone()))
        };

        // A built-in file is one story. In a library, the code of every kernel would not fit in memory.
        let is_built_in = input.source().is_some_and(|source| source.path().is_none());
        if language.is_none() && self.build.kernels.is_empty() {
            let symbols =
                reviewer()?.keep(Keep::Verdicts).symbols(std::slice::from_ref(input))?.remove(0)?;
            ensure_one_kernel(input, symbols.iter().map(|symbol| demangle(symbol)).sorted())?;
        }
        let review = reviewer()?.review(input)?;
        inputs::show_compiler_warnings(&review);
        if !is_built_in || side.is_some() {
            ensure_one_kernel(input, review.kernels().iter().map(|it| it.name().to_owned()))?;
        }
        ensure!(
            !self.ptx || review.kernels().iter().any(|kernel| kernel.ptx().is_some()),
            "{} has no PTX for that code; leave out `--ptx` to see the SASS",
            review.file().display()
        );
        Ok(review)
    }

    fn show(&self, review: Review) -> Result<()> {
        match &self.at {
            Some(at) => print!("{}", at.show(&review)?),
            None => print!("{}", report::annotated(&review, self.detail())),
        }
        print!("{}", report::findings(&[review]));
        Ok(())
    }

    /// Compares the two on each target that they share, or else on the first of each.
    fn compare(&self, reviews: &[Review; 2]) {
        let headings = [0, 1].map(|side| {
            let input = reviews[side].file().display().to_string();
            let toolkit =
                pick(&self.toolkits, Some(side)).map(|toolkit| toolkit.display().to_string());
            [input]
                .into_iter()
                .chain(pick(&self.toolchains, Some(side)).cloned())
                .chain(toolkit)
                .join(", ")
        });
        let pairs =
            reviews[0].kernels().iter().cartesian_product(reviews[1].kernels()).collect_vec();
        let is_shared =
            |(left, right): &&(&KernelReview, &KernelReview)| left.target() == right.target();
        let shared = pairs.iter().filter(is_shared).collect_vec();
        for (left, right) in if shared.is_empty() { pairs.iter().take(1).collect() } else { shared }
        {
            print!(
                "{}",
                report::side_by_side([(&headings[0], left), (&headings[1], right)], self.detail())
            );
        }
    }
}

fn default_targets() -> Result<Vec<warplock_toolchain::Target>> {
    Ok(DEFAULT_TARGETS.into_iter().map(str::parse).try_collect()?)
}

/// A side's own choice if there are two, and else the one that both share.
fn pick<T>(choices: &[T], side: Option<usize>) -> Option<&T> {
    choices.get(side.unwrap_or(0)).or(choices.first())
}

fn ensure_one_kernel(input: &Input, names: impl Iterator<Item = String>) -> Result<()> {
    let names = names.dedup().collect_vec();
    if names.len() > 1 {
        let rest =
            if names.len() > MAX_LISTED { "\n  (`warplock list` names the rest)" } else { "" };
        let listed = names.iter().take(MAX_LISTED).map(|name| shortened(name)).join("\n  ");
        let file = input.file().display();
        bail!(
            "{file} has {} kernels to choose from; name one with `--kernel`:\n  {listed}{rest}",
            names.len()
        );
    }
    Ok(())
}
