//! `warplock run`: launches kernels, and sets what they did beside what the checker predicted.

mod argument;
pub(crate) mod catalogue;
mod checked;
mod collection;
mod contents;
mod experiment;
mod job;
mod observation;
mod own;
mod sandbox;
mod trial;
pub(crate) mod worker;

use std::{path::Path, process::ExitCode};

use anstream::{print, println};
use anstyle::Style;
use anyhow::{Context, bail};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use warplock_toolchain::{Arch, Target};

pub(crate) use self::argument::{ARGUMENT_HELP, Typed, sides};
use self::{checked::Checked, experiment::Topic, sandbox::Sandbox, trial::Trial};
use crate::{
    built_in, gpu,
    output::{Format, progress_bar},
};

const BOLD: Style = Style::new().bold();

/// Run kernels on the GPU, and compare what they do with the checker's prediction
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  warplock run spin linked-list    two of the experiments that `warplock list` shows
  warplock run --all
  warplock run mine.rs --grid 4 --block 64 --arg 'u32[1]' --arg u32=10")]
pub(crate) struct Args {
    /// Built-in experiments, or a file of your own
    #[arg(value_name = "NAME|INPUT", required_unless_present = "all")]
    names: Vec<String>,
    /// Run every built-in experiment
    #[arg(long, conflicts_with_all = ["names", "own"])]
    all: bool,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    own: Option<own::Options>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match (&self.own, self.names.as_slice()) {
            (Some(own), [file]) => own.run(file, self.format),
            (Some(_), names) => bail!("a launch takes one file, and {} were named", names.len()),
            (None, [file])
                if catalogue::select(&self.names).is_err() && Path::new(file).exists() =>
            {
                own::Options::none()?.run(file, self.format)
            }
            (None, _) => self.run_built_in(),
        }
    }

    fn run_built_in(&self) -> anyhow::Result<ExitCode> {
        let topics = if self.all { catalogue::all() } else { catalogue::select(&self.names)? };
        let (device, arch) = gpu::identify()?;
        let trials = run_topics(&topics, arch, self.format)?;

        let met = trials.iter().filter(|trial| trial.is_ok).count();
        match self.format {
            Format::Text => println!(
                "{}\n\n{met} of {} predictions met on {device}",
                trial::table(&trials),
                trials.len()
            ),
            Format::Json => {
                println!("{}", trial::document(&device, trials.iter().map(Trial::json)));
            }
        }
        Ok(if met == trials.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Runs each experiment on the legacy and the native target, and in text tells of each as it ends.
fn run_topics(topics: &[Topic], gpu: Arch, format: Format) -> anyhow::Result<Vec<Trial>> {
    let targets: Vec<_> = [Target::legacy(gpu), Target::native(gpu)].into_iter().dedup().collect();
    let mut checked = check(topics, &targets)?.into_iter();
    let bar = progress_bar("Running", checked.len());
    let tell = |text: String| {
        if matches!(format, Format::Text) {
            bar.suspend(|| print!("{text}"));
        }
    };

    let (mut sandbox, mut trials) = (Sandbox::default(), Vec::new());
    for topic in topics {
        tell(format!("{BOLD}{}{BOLD:#}: {}\n", topic.name, topic.about));
        if let Some(reported) = topic.reported {
            tell(format!("Reported: {reported}\n"));
        }
        for experiment in &topic.experiments {
            let name = topic.name_of(experiment);
            bar.set_message(name.clone());
            if experiment.variant.is_some() {
                let cause = experiment.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                tell(format!("\n{BOLD}{name}{BOLD:#}{cause}\n"));
            }
            for checked in checked.by_ref().take(targets.len()) {
                let trial = experiment
                    .run(&name, checked, &mut sandbox)
                    .with_context(|| format!("cannot run {name}"))?;
                tell(trial.to_string());
                trials.push(trial);
                bar.inc(1);
            }
        }
        tell("\n".into());
    }
    Ok(trials)
}

/// Each experiment on each target, in that order.
fn check(topics: &[Topic], targets: &[Target]) -> anyhow::Result<Vec<Checked>> {
    let jobs = topics
        .iter()
        .flat_map(|topic| topic.experiments.iter().map(|experiment| (topic.name, &experiment.job)));
    let builds: Vec<_> = iproduct!(jobs, targets).collect();
    let bar = progress_bar("Checking", builds.len());
    let check = |((file, job), &target): ((&str, _), _)| {
        let source = built_in::named(file)
            .with_context(|| format!("there is no built-in kernel `{file}`"))?;
        Checked::new(&source.into(), target, job).inspect(|_| bar.inc(1))
    };
    builds.into_par_iter().map(check).collect()
}
