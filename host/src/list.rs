//! `warplock list`.

use std::{path::PathBuf, process::ExitCode};

use anstream::println;
use anstyle::Style;
use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use warplock_review::{Keep, Reviewer, printable, shortened};
use warplock_sass::demangle;
use warplock_toolchain::{Target, Toolchain};

use crate::{
    built_in,
    inputs::{CompilerArgs, INPUT_HELP},
    omissions::Omissions,
    output::{self, Format},
    run::catalogue,
};

/// Name the kernels of an input, or list the built-in experiments
#[derive(Debug, clap::Args)]
#[command(after_help = INPUT_HELP)]
pub(crate) struct Args {
    /// What to look in [default: the built-in experiments]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Only these kernels, by a name, a symbol or a pattern with `*`
    #[arg(short, long = "kernel", value_name = "KERNEL", requires = "inputs")]
    kernels: Vec<String>,
    /// Unpack or build the code for this GPU alone, which is quicker
    #[arg(short, long = "target", value_name = "TARGET", requires = "inputs")]
    targets: Vec<Target>,
    /// JSON has whole names, and the symbols
    #[arg(long, value_enum, default_value_t, requires = "inputs")]
    format: Format,
    #[command(flatten)]
    compiler: CompilerArgs,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        if self.inputs.is_empty() {
            experiments();
            return Ok(ExitCode::SUCCESS);
        }
        let mut omissions = Omissions::default();
        let inputs = self.compiler.open_each(&self.inputs, &mut omissions)?;
        let reviewer = Reviewer::new(Toolchain::new()?).targets(self.targets);
        let reviewer = self.kernels.into_iter().fold(reviewer, Reviewer::kernel);
        let symbols = reviewer.keep(Keep::Verdicts).show_progress().symbols(&inputs)?;
        let kernels = omissions.sift(&inputs, symbols).into_iter().flat_map(|(file, symbols)| {
            symbols
                .into_iter()
                .map(move |symbol| (file.display(), demangle(&symbol), symbol))
                .sorted_by(|a, b| a.1.cmp(&b.1))
        });
        output::print_report(&match self.format {
            Format::Text if inputs.len() > 1 => kernels
                .map(|(file, name, _)| printable(format!("{file}: {}\n", shortened(&name))))
                .collect(),
            Format::Text => {
                kernels.map(|(_, name, _)| printable(shortened(&name)) + "\n").collect()
            }
            Format::Json => {
                let entries = kernels.map(|(file, name, symbol)| json!({ "name": name, "symbol": symbol, "input": file.to_string() }));
                format!("{:#}\n", json!({ "schema": 1, "kernels": entries.collect_vec() }))
            }
        })?;
        Ok(omissions.conclude(true))
    }
}

fn experiments() {
    let (topics, bold) = (catalogue::all(), Style::new().bold());
    let width = topics.iter().map(|topic| topic.name.len()).max().unwrap_or(0);
    println!("For `warplock run`, `check` and `sass`:");
    for topic in &topics {
        println!("  {bold}{:width$}{bold:#}  {}", topic.name, topic.about);
        let variants =
            topic.experiments.iter().filter_map(|experiment| experiment.variant.as_ref());
        let variants = variants.map(|variant| format!("/{variant}")).join(" ");
        if !variants.is_empty() {
            println!("  {:width$}  {variants}", "");
        }
    }

    let launched: Vec<_> = topics.iter().filter_map(|topic| built_in::named(topic.name)).collect();
    let others =
        built_in::all().filter(|source| launched.iter().all(|other| other.name() != source.name()));
    let others = others.map(|source| source.name().to_owned()).join(" ");
    if !others.is_empty() {
        println!("\nFor `check` and `sass` only:\n  {others}");
    }
}
