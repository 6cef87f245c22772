//! `warplock list`.

use std::process::ExitCode;

use anstream::println;
use anstyle::Style;
use itertools::Itertools;

use crate::{built_in, run::catalogue};

/// List the built-in experiments
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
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

        let launched: Vec<_> =
            topics.iter().filter_map(|topic| built_in::named(topic.name)).collect();
        let others = built_in::all()
            .filter(|source| launched.iter().all(|other| other.name() != source.name()));
        let others = others.map(|source| source.name().to_owned()).join(" ");
        if !others.is_empty() {
            println!("\nFor `check` and `sass` only:\n  {others}");
        }
        Ok(ExitCode::SUCCESS)
    }
}
