//! Runs kernels in a child process, so that one that fails or never ends takes nothing else down.

use std::{
    env,
    fs::File,
    io::{BufReader, Read, Seek, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{self, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use serde_bytes::Bytes;

use super::job::{Ending, Job, RESCUE_PATIENCE, Report};
use crate::why::dumps::Dumps;

/// The time that a child is allowed for starting the driver and copying buffers.
const OVERHEAD: Duration = Duration::from_secs(60);

/// Keeps one child for as long as its kernels end well, since starting the driver takes far longer than
/// most of them.
#[derive(Debug, Default)]
pub(super) struct Sandbox {
    child: Option<Child>,
}

impl Sandbox {
    pub(super) fn run(&mut self, cubin: &[u8], job: &Job) -> anyhow::Result<Report> {
        // The heap's size is fixed once a kernel has used it.
        let mut child = match self.child.take().filter(|_| job.heap_size.is_none()) {
            Some(child) => child,
            None => Child::spawn(worker()?)?,
        };
        let report = child.run(cubin, job)?;
        if matches!(report.ending, Ending::Finished(_) | Ending::Freed { .. }) {
            self.child = Some(child);
        }
        Ok(report)
    }
}

/// Launches a kernel that has stalled once more, for its core dump. The first launch cannot give one: a dump
/// leaves nothing to rescue, and not every machine can run a process that is ready to take one.
pub(super) fn take_dump(cubin: &[u8], job: &Job) -> anyhow::Result<Dumps> {
    let (dumps, mut worker) = (Dumps::new()?, worker()?);
    // The driver announces the dump there.
    dumps.switch_on(worker.stderr(Stdio::null()));
    let job =
        Job { rescue: None, watchdog: true, dump_pipes: Some(dumps.pipes().into()), ..job.clone() };
    if let Ok(report) = Child::spawn(worker)?.run(cubin, &job) {
        ensure!(!matches!(report.ending, Ending::Finished(_)), "it did not stall again");
    }
    Ok(dumps)
}

fn worker() -> anyhow::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["worker", &process::id().to_string()]);
    Ok(command)
}

/// A `warplock worker`, which is killed when this is dropped.
#[derive(Debug)]
struct Child {
    process: process::Child,
    socket: UnixStream,
    stdout: File,
}

impl Child {
    fn spawn(mut worker: Command) -> anyhow::Result<Self> {
        let (socket, its_end) = UnixStream::pair()?;
        let stdout = tempfile::tempfile()?;
        let process = worker.stdin(OwnedFd::from(its_end)).stdout(stdout.try_clone()?).spawn();
        let process = process.context("cannot start a process to run the kernel in")?;
        Ok(Self { process, socket, stdout })
    }

    fn run(&mut self, cubin: &[u8], job: &Job) -> anyhow::Result<Report> {
        let reply = self.ask(cubin, job).ok().with_context(|| {
            format!("the process that ran `{}` died or hung, and gave no report", job.kernel)
        })?;
        let mut report = reply.map_err(|message| anyhow!(message))?;
        report.printed = self.take_printed()?;
        Ok(report)
    }

    fn ask(&mut self, cubin: &[u8], job: &Job) -> anyhow::Result<Result<Report, String>> {
        self.socket.set_write_timeout(Some(OVERHEAD))?;
        self.socket.set_read_timeout(Some(job.deadline + RESCUE_PATIENCE + OVERHEAD))?;
        self.socket.write_all(&rmp_serde::to_vec(&(Bytes::new(cubin), job))?)?;
        Ok(rmp_serde::from_read(BufReader::new(&self.socket))?)
    }

    /// Empties the file. The child shares its position, and is idle.
    fn take_printed(&mut self) -> anyhow::Result<String> {
        let mut printed = Vec::new();
        self.stdout.rewind()?;
        self.stdout.read_to_end(&mut printed)?;
        self.stdout.set_len(0)?;
        self.stdout.rewind()?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Both fail only if the child is already gone.
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
