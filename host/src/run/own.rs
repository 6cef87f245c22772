//! `warplock run INPUT`: a kernel of the user's own.

use std::{process::ExitCode, time::Duration};

use anstream::{print, println};
use anyhow::{Context, ensure};
use warplock_review::{Input, report};
use warplock_sass::{Level, Rule, Verdict};
use warplock_toolchain::Target;

use super::{
    argument::{ARGUMENT_HELP, Typed, sides},
    checked::Checked,
    contents,
    job::{Argument, Ending, Job, Report, Rescue},
    observation::{Behaviour, Observation},
    sandbox::Sandbox,
    trial::{self, Trial},
};
use crate::{
    gpu,
    inputs::{CompilerArgs, show_compiler_warnings},
    output::Format,
};

const LONGEST_DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Debug, clap::Parser)]
#[command(next_help_heading = "A kernel of your own")]
#[group(id = "own")]
pub(super) struct Options {
    /// The kernel to launch from the file [default: its only one]
    #[arg(short, long)]
    kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = sides)]
    grid: [u32; 3],
    /// Blocks in a cluster [default: the kernel's own, if it has one]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = crate::inputs::cluster)]
    cluster: Option<[u32; 3]>,
    /// Threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "32", value_parser = sides)]
    block: [u32; 3],
    #[arg(long = "arg", value_name = "ARG", help = ARGUMENT_HELP)]
    arguments: Vec<Typed>,
    /// The target to build for [default: the GPU's own]
    #[arg(short, long)]
    target: Option<Target>,
    /// Take the kernel for stalled after this long
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = deadline)]
    deadline: Duration,
    #[arg(long, value_name = "WORD", help = RESCUE_HELP)]
    rescue: Option<Rescue>,
    /// Launch the kernel even if the checker finds an error in it
    #[arg(long)]
    force: bool,
    /// Make all blocks resident at once, as a grid barrier needs [default: if it uses `GridBarrier`]
    #[arg(long)]
    cooperative: bool,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// The size of the heap for `malloc` in the kernel
    #[arg(long, value_name = "BYTES")]
    heap: Option<usize>,
    /// Cargo features of a package, or of warplock-device for a Rust file
    #[arg(short = 'F', long, value_delimiter = ',')]
    features: Vec<String>,
    /// Flags for nvcc or rustc
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

const RESCUE_HELP: &str = "Free a stalled kernel by writing to its lock word, ARG[+OFFSET][=VALUE]: 1 writes 0 \
    at the start of the first argument, and 2+4=0..32 writes each ticket at byte 4 of the second";

impl Options {
    /// Those of a command line that gives none.
    pub(super) fn none() -> anyhow::Result<Self> {
        Ok(clap::Parser::try_parse_from(["run"])?)
    }

    pub(super) fn run(&self, file: &str, format: Format) -> anyhow::Result<ExitCode> {
        let mut job = self.job(self.kernel.as_deref().unwrap_or("*"))?;
        let input = self.open(file)?;
        let (device, arch) = gpu::identify()?;
        let target = self.target.unwrap_or(Target::native(arch));
        ensure!(
            arch.loads(target.sass()),
            "{device} cannot run code for {target}: try --target {arch} or {}",
            Target::legacy(arch)
        );

        let checked = Checked::new(&input, target, &job)?;
        show_compiler_warnings(checked.review());
        job.kernel = checked.kernel().symbol().into();
        // A race gives wrong data, which is worth seeing, and harms nothing else.
        let is_race = |rule| matches!(rule, Rule::DataRace | Rule::MissingProxyFence);
        let mut findings = checked.kernel().findings().iter();
        let may_do_harm = findings.any(|it| it.level() == Level::Error && !is_race(it.rule()));
        let report = (self.force || !may_do_harm)
            .then(|| Sandbox::default().run(checked.cubin()?, &job))
            .transpose()?;
        let observed = match &report {
            Some(report) => Observation::of(&job, report, elapsed),
            None => Observation::new(Behaviour::NotRun)
                .detail("it has an error; --force launches it anyway"),
        };

        let has_error = checked.kernel().verdict() == Verdict::Error;
        let is_well = !has_error && observed.behaviour == Behaviour::Finished;
        let expected = checked.prediction().unwrap_or(Behaviour::Finished);
        let printed = report.as_ref().map(|report| report.printed.clone()).unwrap_or_default();
        let trial = Trial {
            name: checked.kernel().name().into(),
            is_ok: observed.behaviour == expected,
            hang: (observed.behaviour == Behaviour::Stalled).then(|| checked.hang(&job)),
            checked,
            expected,
            observed,
            printed,
        };
        self.print(&device, &trial, report.as_ref(), format);
        Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn open(&self, file: &str) -> anyhow::Result<Input> {
        let (features, flags) = (self.features.clone(), self.flags.clone());
        let build = CompilerArgs { kind: None, features, flags };
        Ok(build.open_all(&[file.into()])?.swap_remove(0))
    }

    fn job(&self, kernel: &str) -> anyhow::Result<Job> {
        let arguments: Vec<_> = self.arguments.iter().map(|typed| typed.argument.clone()).collect();
        if let Some(Rescue { argument, offset, .. }) = self.rescue {
            let is_inside = matches!(
                arguments.get(argument),
                Some(Argument::Buffer { bytes, .. }) if offset % 4 == 0 && offset.saturating_add(4) <= bytes.len()
            );
            ensure!(
                is_inside,
                "--rescue needs an aligned 32-bit word of a buffer, and argument {} has none at byte {offset}",
                argument + 1
            );
        }
        Ok(Job {
            grid: self.grid,
            cluster: self.cluster,
            block: self.block,
            shared_memory: self.shared,
            cooperative: self.cooperative,
            heap_size: self.heap,
            deadline: self.deadline,
            rescue: self.rescue.clone(),
            watchdog: self.rescue.is_none(),
            ..Job::new(kernel, 1, 1, arguments)
        })
    }

    fn print(&self, device: &str, trial: &Trial, report: Option<&Report>, format: Format) {
        let contents = report.into_iter().flat_map(|report| &report.buffers);
        let buffers = (1..).zip(self.arguments.iter().zip(contents));
        let buffers = buffers.filter_map(|(position, (typed, bytes))| {
            Some((position, &typed.holds, bytes.as_ref()?))
        });
        match format {
            Format::Text => {
                print!("{}", report::findings(std::slice::from_ref(trial.checked.review())));
                print!("{} on {device}\n{trial}", trial.name);
                for (position, holds, bytes) in buffers {
                    println!("argument {position}: {}", contents::text(holds, bytes));
                }
            }
            Format::Json => {
                let mut result = trial.json();
                result["buffers"] = (buffers
                    .map(|(position, holds, bytes)| contents::json(position, holds, bytes)))
                .collect();
                println!("{}", trial::document(device, [result]));
            }
        }
    }
}

fn elapsed(report: &Report) -> Observation {
    let finished = Observation::new(Behaviour::Finished);
    match report.ending {
        Ending::Finished(elapsed) => finished.detail(format!("in {elapsed:.1?}")),
        _ => finished.detail("the buffers are as they were then"),
    }
}

fn deadline(text: &str) -> anyhow::Result<Duration> {
    let deadline = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    deadline.filter(|deadline| !deadline.is_zero() && *deadline <= LONGEST_DEADLINE).with_context(
        || format!("write a number of seconds above 0 and up to {}", LONGEST_DEADLINE.as_secs()),
    )
}
