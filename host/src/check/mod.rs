//! `warplock check`.

mod baseline;
pub(crate) mod jit;
mod policy;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use warplock_review::{
    Input, Keep, Review,
    report::{HtmlFile, Report},
};

use crate::{
    inputs::{self, BuildArgs, INPUT_HELP},
    omissions::Omissions,
    output,
};

/// Report what can deadlock or race, from the machine code. It needs no GPU
#[derive(Debug, clap::Args)]
#[command(after_help = format!("\
{INPUT_HELP}

Examples:
  warplock check ./app                        a program, on every GPU that it could run on
  warplock check build/ -k '*reduce*'         some of the kernels in a folder or a wheel
  warplock check lock.cu -- -arch=sm_75 -G    CUDA C++, built with these nvcc flags
  warplock check lock.rs --target sm_90       a Rust experiment, on one target
  warplock check lock.rs --html report.html   and a page with its code and control flow
  warplock check dist/ --baseline known.json  fail only on what that file does not list
  warplock check libfoo.so --allow missing-fence:histogram --deny warnings --format sarif"))]
pub(crate) struct Args {
    /// What to check
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    policy: policy::Policy,
    #[command(flatten)]
    baseline: baseline::BaselineArgs,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write a page with the verdicts, the code and its control-flow graph
    #[arg(long, value_name = "FILE")]
    html: Option<HtmlFile>,
    /// Have this machine's GPU driver assemble the PTX, in place of ptxas
    #[arg(long)]
    jit: bool,
    /// A rustup toolchain with rust-src, in place of Rust 1.95.0
    #[arg(long, value_name = "NAME")]
    toolchain: Option<String>,
    /// A CUDA toolkit, in place of the pinned tools
    #[arg(long, value_name = "DIR")]
    cuda: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut omissions = Omissions::default();
        // A report that says why is better than none, or than the page of an earlier run.
        let reviews = self.review(&mut omissions).unwrap_or_else(|error| {
            omissions.fail(None, &error);
            Vec::new()
        });
        let has_baseline = self.baseline.is_given();
        if let Err(error) =
            self.write(Report { reviews: &reviews, omissions: omissions.all(), has_baseline })
        {
            omissions.fail(None, &error);
        }
        Ok(omissions.conclude(self.policy.passes(&reviews, has_baseline)))
    }

    fn review(&self, omissions: &mut Omissions) -> Result<Vec<Review>> {
        let baseline = self.baseline.open()?;
        let inputs = self.build.compiler.open_each(&self.inputs, omissions)?;
        let toolchain = inputs::toolchain(self.toolchain.as_ref(), self.cuda.as_ref())?;
        let mut reviewer = self.build.reviewer(toolchain).keep(self.code_to_keep(&inputs));
        if self.jit {
            reviewer = reviewer.jit(jit::Jit::open()?);
        }
        let reviews = omissions.sift(&inputs, reviewer.review_each(&inputs)?);
        let mut reviews: Vec<_> = reviews.into_iter().map(|(_, review)| review).collect();
        reviews.iter().for_each(inputs::show_compiler_warnings);
        self.policy.allow(&mut reviews);
        if let Some(baseline) = baseline {
            self.baseline.apply(baseline, &mut reviews, &self.build.kernels, omissions);
        }
        Ok(reviews)
    }

    fn write(&self, report: Report<'_>) -> Result<()> {
        output::print_report(&match self.format {
            // The errors say it all.
            Format::Text if report.reviews.is_empty() => String::new(),
            Format::Text => report.text(),
            Format::Json => report.json(),
            Format::Sarif => report.sarif(),
        })?;
        Ok(self.html.iter().try_for_each(|file| file.write(report))?)
    }

    /// All the code of a large library would not fit in memory, let alone on a page.
    fn code_to_keep(&self, inputs: &[Input]) -> Keep {
        const MAX_BYTES: u64 = 8 << 20;
        let is_small = !self.build.kernels.is_empty()
            || inputs.iter().map(Input::size).sum::<u64>() <= MAX_BYTES;
        match (&self.html, is_small) {
            (None, _) => Keep::Verdicts,
            (Some(_), false) => Keep::CodeOfFindings,
            (Some(_), true) => Keep::AllCode,
        }
    }
}
