//! `warplock record`.

use std::{
    env,
    ffi::OsString,
    fs::DirBuilder,
    os::unix::{fs::DirBuilderExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode, ExitStatus},
};

use anstream::eprintln;
use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::{
    resource::{Resource, setrlimit},
    signal::{SigSet, Signal},
};
use warplock_formats::recording::{SUMMARY_FILE, Summary};
use warplock_recorder::{CUPTI_VARIABLE, FOLDER_VARIABLE, INJECTION_VARIABLE, LIBRARY, Store};
use warplock_review::printable;
use warplock_toolchain::Toolchain;

use crate::{
    job::{self, Event, Job},
    output,
};

/// Run a program, and keep the code and the launches of its kernels for `check`
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The program keeps its output, its signals and its exit status. One that hangs or is killed leaves a whole recording.

Examples:
  warplock record -o run -- pytest tests/     record every process of a job
  warplock check run                          and check it, on any machine")]
pub(crate) struct Args {
    /// The folder for the recording, which is new or empty
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Add to the recording that is there, as each rank of a job must
    #[arg(long)]
    append: bool,
    /// A CUDA program, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        ensure!(
            env::var_os(INJECTION_VARIABLE).is_none_or(|library| library.is_empty()),
            "{INJECTION_VARIABLE} is set, as under a profiler or a sanitizer, and the driver loads only one tool; run the job without the other"
        );
        let name = Path::new(&self.program[0]);
        which::which(name).with_context(|| {
            format!("cannot run {}; check its name and that it is executable", name.display())
        })?;
        self.refuse_used_folder()?;
        let mut command = Command::new(name);
        command.args(&self.program[1..]);
        inject(&mut command)?;
        let folder = self.make_folder().with_context(|| {
            format!("cannot record into {}; name another folder", self.output.display())
        })?;

        let status = wait(Job::start(command.env(FOLDER_VARIABLE, &folder))?)?;
        match Store::at(&folder).summary() {
            Ok(summary) => self.report(&summary),
            Err(error) => output::print_error(&anyhow!(error).context("the recording is gone")),
        }
        Ok(end_as(status))
    }

    fn refuse_used_folder(&self) -> Result<()> {
        let folder = self.output.display();
        if self.output.join(SUMMARY_FILE).exists() {
            ensure!(
                self.append,
                "{folder} has a recording; remove it, name another folder, or pass --append"
            );
        } else {
            // Another rank may be making the recording, whose first files are hidden.
            let mut entries = self.output.read_dir().into_iter().flatten().flatten();
            let is_ours = |name: OsString| {
                self.append && (name == SUMMARY_FILE || name.as_encoded_bytes().starts_with(b"."))
            };
            ensure!(
                entries.all(|entry| is_ours(entry.file_name())),
                "{folder} has other files; name a new folder"
            );
        }
        Ok(())
    }

    /// Only its owner can enter it. The path is absolute, as the job may change its directory.
    fn make_folder(&self) -> Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.output)?;
        let folder = std::path::absolute(&self.output)?;
        Store::at(&folder).summary()?;
        Ok(folder)
    }

    fn report(&self, summary: &Summary) {
        if let Some(reason) = summary.why_empty() {
            return output::print_error(&anyhow!("nothing was recorded: {reason}"));
        }
        for gap in &summary.gaps {
            eprintln!("warning: the recording is incomplete: {}", printable(gap));
        }
        let (kernels, mebibytes) = (summary.kernels, summary.bytes.div_ceil(1 << 20));
        let folder = printable(shell_words::quote(&self.output.to_string_lossy()));
        let plural = if kernels == 1 { "" } else { "s" };
        eprintln!(
            "Recorded {kernels} kernel{plural} in {mebibytes} MiB. Next: warplock check {folder}"
        );
    }
}

/// Has the driver load the recorder into each process of the job.
fn inject(command: &mut Command) -> Result<()> {
    let toolchain = Toolchain::new()?;
    command.env(INJECTION_VARIABLE, toolchain.install_library(LIBRARY)?);
    if env::var_os(CUPTI_VARIABLE).is_none() {
        match toolchain.cupti() {
            Ok(cupti) => _ = command.env(CUPTI_VARIABLE, cupti),
            Err(error) => {
                eprintln!("note: the job has to bring its own CUPTI, as PyTorch does: {error}");
            }
        }
    }
    Ok(())
}

fn wait(mut job: Job) -> Result<ExitStatus> {
    loop {
        match job.wait(None)? {
            Event::Ended(status) => return Ok(status),
            Event::Interrupt(addressee) => job.send(libc::SIGINT, addressee),
            Event::Deadline => {}
        }
    }
}

/// Dies of the signal that ended the job, if one did: a shell leaves its loop only then.
fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        // The job's core file is the one of interest.
        _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        _ = SigSet::from(signal).thread_unblock();
        _ = signal_hook::low_level::emulate_default_handler(signal as _);
    }
    job::exit_code(status)
}
