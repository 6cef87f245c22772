//! Explains the dumps of a job's processes, and says which process holds up the others.

use std::{
    fmt::{Display, Write as _},
    fs::OpenOptions,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::AutoStream;
use anyhow::{Error, Result, anyhow};
use itertools::Itertools;
use serde_json::{Value, json};
use warplock_review::{DumpFile, Explanation, Reviewer, printable};
use warplock_sass::LaunchState;
use warplock_toolchain::Toolchain;

use super::{
    dumps::{Dumps, Look},
    origin::Origin,
};
use crate::output::{self, Format};

pub(super) struct Report {
    /// In order of rank.
    processes: Vec<Process>,
    errors: Vec<Error>,
}

struct Process {
    origin: Option<Origin>,
    explanation: Explanation,
    was_seen_twice: bool,
}

impl Report {
    pub(super) fn of_files(paths: &[PathBuf]) -> Result<Self> {
        let reviewer = Reviewer::new(Toolchain::new()?);
        Ok(Self::new(paths.iter().flat_map(|path| DumpFile::all_in(path)).map(|dump| {
            let explanation = reviewer.explain(&dump?, None)?;
            Ok(Process {
                origin: Origin::of_file(explanation.file()),
                explanation,
                was_seen_twice: false,
            })
        })))
    }

    /// Keeps each process's last dump.
    pub(super) fn of_looks(looks: Vec<Result<Look>>, dumps: &mut Dumps) -> Result<Self> {
        let reviewer = Reviewer::new(Toolchain::new()?);
        let open = |file: &Path| DumpFile::open(file, file);
        Ok(Self::new(looks.into_iter().map(|look| {
            let Look { origin, dump, earlier } = look?;
            let dump = open(&keep(dumps, &dump, Some(&origin))?)?;
            let earlier_dump = earlier.as_deref().map(open).transpose()?;
            let explanation = reviewer.explain(&dump, earlier_dump.as_ref())?;
            Ok(Process { origin: Some(origin), explanation, was_seen_twice: earlier.is_some() })
        })))
    }

    pub(super) fn of_error(error: Error) -> Self {
        Self { processes: Vec::new(), errors: vec![error] }
    }

    fn new(outcomes: impl Iterator<Item = Result<Process>>) -> Self {
        let (mut processes, mut errors): (Vec<_>, Vec<_>) = outcomes.partition_result();
        processes.sort_by(|a, b| a.origin.cmp(&b.origin));
        // One instant without a kernel decides nothing.
        if errors.is_empty()
            && processes.iter().all(|it| it.state().is_none() && !it.was_seen_twice)
        {
            errors.push(anyhow!(
                "no kernel was running when the dump was taken; if the job is stuck, look at its host threads"
            ));
        }
        Self { processes, errors }
    }

    /// Whether a kernel has stood still from one look to the next.
    pub(super) fn is_stuck(&self) -> bool {
        self.processes.iter().any(|it| it.state() == Some(LaunchState::Stuck))
    }

    /// Prints the report and the errors, and returns the exit status.
    pub(super) fn print(&self, format: Format) -> ExitCode {
        let text = match format {
            Format::Text => self.text(),
            Format::Json => format!("{:#}\n", self.json()),
        };
        // Ctrl-C ends the rest of a pipeline too, so there may be no reader left.
        if write(anstream::stdout(), &text).is_err() {
            tell(&text);
        }
        self.errors.iter().for_each(|error| tell(&output::error_line(error)));
        let mut states = self.processes.iter().filter_map(Process::state);
        match self.errors[..] {
            [] if states.all(LaunchState::is_healthy) => ExitCode::SUCCESS,
            [] => ExitCode::FAILURE,
            _ => ExitCode::from(crate::NOT_DONE),
        }
    }

    fn text(&self) -> String {
        let mut text = self.processes.iter().map(Process::text).join("\n");
        if let Some((behind, reason)) = self.behind() {
            let names = behind.iter().map(|it| it.name()).join(", ");
            _ = write!(text, "\nbehind: {names}: {reason}\n");
        }
        text
    }

    fn json(&self) -> Value {
        let behind = self.behind().map(|(behind, _)| behind).unwrap_or_default();
        let process = |process: &Process| {
            let origin = process.origin.as_ref();
            let gpus = process.explanation.gpus().iter();
            json!({
                "input": process.explanation.file().display().to_string(),
                "host": origin.map(|it| &it.host),
                "pid": origin.map(|it| it.pid.as_raw()),
                "rank": origin.and_then(|it| it.rank),
                "gpus": gpus.map(|it| json!({ "number": it.number, "name": it.name, "pci": it.pci })).collect_vec(),
                "state": process.state().map_or("idle", LaunchState::name),
                "behind": behind.iter().any(|&it| std::ptr::eq(it, process)),
            })
        };
        let kernels = self.processes.iter().flat_map(|it| it.explanation.kernels());
        json!({
            "schema": 1,
            "processes": self.processes.iter().map(process).collect_vec(),
            "kernels": kernels.map(|(gpu, report)| {
                let mut entry = report.json();
                entry["gpu"] = gpu.into();
                entry
            }).collect_vec(),
            "errors": self.errors.iter().map(|error| format!("{error:#}")).collect_vec(),
        })
    }

    /// The processes that hold up the others, by the first sign that sets some apart from the rest.
    fn behind(&self) -> Option<(Vec<&Process>, &'static str)> {
        type Sign<'a> = &'a dyn Fn(&Process) -> bool;
        let polls = |it: &Process| it.explanation.may_wait_for_peer();
        let is_blocked = |it: &Process| it.state().is_some_and(|state| !state.is_healthy());
        let has_poller = self.processes.iter().any(polls);
        let signs: [(Sign<'_>, _); 4] = [
            (&|it| it.state() == Some(LaunchState::Faulted), "a kernel has faulted there"),
            (&|it| is_blocked(it) && !polls(it), "a kernel waits there for its own threads"),
            (
                &|it| has_poller && it.state().is_none(),
                "no kernel runs there, while kernels elsewhere poll memory that a peer may write; look at its host threads",
            ),
            (
                &|it| has_poller && !polls(it),
                "a kernel is still at work there, while kernels elsewhere poll memory that a peer may write",
            ),
        ];
        signs.into_iter().find_map(|(has_sign, reason)| {
            let behind = self.processes.iter().filter(|it| has_sign(it)).collect_vec();
            (1..self.processes.len()).contains(&behind.len()).then_some((behind, reason))
        })
    }
}

impl Process {
    /// `None` if it runs no kernel.
    fn state(&self) -> Option<LaunchState> {
        self.explanation.state()
    }

    fn name(&self) -> String {
        match &self.origin {
            Some(origin) => printable(origin),
            None => printable(self.explanation.file().display()),
        }
    }

    fn text(&self) -> String {
        let idle = match self.was_seen_twice {
            true => "no kernel was running at the last look, so none is stuck",
            false => "no kernel was running",
        };
        let on_gpu = |gpu: &warplock_sass::Gpu| {
            let kernels = self.explanation.kernels().filter(|&(number, _)| number == gpu.number);
            let kernels = kernels.map(|(_, report)| report).join("\n");
            let body = match gpu.exception {
                _ if !kernels.is_empty() => kernels,
                Some(exception) => {
                    format!("a kernel that has since exited stopped on {exception}\n")
                }
                None => format!("{idle}\n"),
            };
            format!("{}, {}:\n{body}", self.name(), printable(gpu))
        };
        match self.explanation.gpus() {
            [] => format!("{} has no CUDA context\n", self.name()),
            gpus => gpus.iter().map(on_gpu).join("\n"),
        }
    }
}

/// Leaves a dump on disk, and says where.
pub(super) fn keep(dumps: &mut Dumps, dump: &Path, origin: Option<&Origin>) -> io::Result<PathBuf> {
    dumps
        .keep(dump, origin)
        .inspect(|it| note(format_args!("the dump is kept in {}", it.display())))
}

pub(super) fn note(text: impl Display) {
    tell(&format!("note: {}\n", printable(text)));
}

/// Writes to stderr or, if nobody reads that any more, to the terminal.
fn tell(text: &str) {
    _ = write(anstream::stderr(), text).or_else(|_| {
        write(AutoStream::auto(OpenOptions::new().write(true).open("/dev/tty")?), text)
    });
}

fn write(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes()).and_then(|()| stream.flush())
}
