//! The child process, which launches whatever its parent sends it.
//!
//! Its standard input is a socket that carries jobs in and reports out. That leaves standard output to the
//! driver, which writes there what kernels print.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::parent_id},
    },
    process::ExitCode,
    ptr, thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_bytes::ByteBuf;
use warplock_gpu::{Buffer, Error, Gpu, Kernel, Launch, Outcome, Stall};

use super::{
    collection::Passed,
    job::{Argument, Ending, Job, RESCUE_PATIENCE, Report},
};
use crate::why::dumps;

/// The size of a parameter that is an address and a length.
const SLICE_SIZE: usize = 16;

/// How long the driver is given to write a dump and abort this process.
const DUMP_PATIENCE: Duration = Duration::from_secs(30);

/// Launch kernels for `warplock run`
#[derive(Debug, clap::Args)]
#[command(hide = true)]
pub(crate) struct Args {
    /// The process id of the parent
    parent: u32,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        die_with(self.parent)?;
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut requests = BufReader::new(&socket);
        let gpu = Gpu::open();
        while !requests.fill_buf()?.is_empty() {
            let (cubin, job): (ByteBuf, Job) = rmp_serde::from_read(&mut requests)?;
            let reply = match &gpu {
                Ok(gpu) => work(gpu, &cubin, &job).map_err(|error| format!("{error:#}")),
                Err(error) => Err(error.to_string()),
            };
            // SAFETY: a null stream means every stream. The driver prints through C's, not Rust's.
            unsafe { libc::fflush(ptr::null_mut()) };
            (&socket).write_all(&rmp_serde::to_vec(&reply)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Has Linux kill this process when its parent ends, by Ctrl-C or in any other way.
fn die_with(parent: u32) -> anyhow::Result<()> {
    // SAFETY: this option takes one integer, and touches no memory.
    let status = unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
    ensure!(status == 0, io::Error::last_os_error());
    ensure!(parent_id() == parent, "the parent process has already ended");
    Ok(())
}

fn work(gpu: &Gpu, cubin: &[u8], job: &Job) -> anyhow::Result<Report> {
    if let Some(bytes) = job.heap_size {
        gpu.set_heap_size(bytes).with_context(|| format!("cannot make a heap of {bytes} bytes"))?;
    }
    let module = gpu.load(cubin)?;
    let kernel = module.kernel(&job.kernel)?;
    let memory = job.arguments.iter().map(|argument| Memory::of(gpu, argument));
    let memory = memory.collect::<anyhow::Result<Vec<_>>>()?;
    let addresses: Vec<_> = memory.iter().map(|memory| memory.address(gpu)).collect();
    // A cooperative grid may need the room that the watchdog would take.
    let is_watched = job.watchdog && !job.cooperative;
    let patience = job.deadline + RESCUE_PATIENCE;
    let watchdog = match is_watched.then(|| kernel.watchdog(patience)) {
        Some(Err(Error::NeedsWholeGpu(_))) => None,
        watchdog => watchdog.transpose()?,
    };

    // SAFETY: the buffers hold plain bytes, and all else that a wrong kernel could damage belongs to this
    // process, which exists to be lost.
    let (ending, buffers) = match unsafe { describe(&kernel, job, &addresses).watch() } {
        Ok(Outcome::Finished(elapsed)) => {
            drop(watchdog);
            if let Some(then) = &job.then {
                // SAFETY: likewise.
                unsafe { describe(&module.kernel(then)?, job, &addresses).run() }?;
            }
            (Ending::Finished(elapsed), memory.into_iter().map(Memory::contents).try_collect()?)
        }
        Ok(Outcome::Stalled(stall)) => {
            let peek = |memory: &Memory| match memory {
                Memory::Buffer(buffer) => stall.peek(buffer).map(|bytes| Some(bytes.into())),
                _ => Ok(None),
            };
            let at_deadline = memory.iter().map(peek).try_collect()?;
            if job.dump_pipes.as_deref().is_some_and(|pipes| !dumps::request(pipes).is_empty()) {
                thread::sleep(DUMP_PATIENCE);
            }
            let ending = match watchdog {
                Some(watchdog) => watchdog.fire().map(|()| Ending::Trapped)?,
                None => rescue(&stall, job, &memory)?,
            };
            (ending, at_deadline)
        }
        Err(fault @ Error::Fault { .. }) => (Ending::Failed(fault.to_string()), Vec::new()),
        Err(error) => return Err(error.into()),
    };
    Ok(Report { ending, buffers, printed: String::new() })
}

fn describe<'a>(kernel: &'a Kernel, job: &Job, addresses: &[u64]) -> Launch<'a> {
    let mut launch =
        kernel.launch(job.grid, job.block).shared_memory(job.shared_memory).deadline(job.deadline);
    if let Some(cluster) = job.cluster {
        launch = launch.cluster(cluster);
    }
    if job.cooperative {
        launch = launch.cooperative();
    }
    for (index, (argument, &address)) in job.arguments.iter().zip(addresses).enumerate() {
        launch = match (argument, kernel.parameter_sizes().get(index)) {
            (Argument::Value(bytes), _) => launch.bytes(bytes),
            (Argument::Buffer { len, .. }, Some(&SLICE_SIZE)) => {
                launch.value([address, *len as u64])
            }
            _ => launch.value(address),
        };
    }
    launch
}

fn rescue(stall: &Stall<'_>, job: &Job, memory: &[Memory]) -> anyhow::Result<Ending> {
    let Some(rescue) = &job.rescue else {
        return Ok(Ending::Killed);
    };
    let Some(Memory::Buffer(buffer)) = memory.get(rescue.argument) else {
        bail!("the rescue word is in no buffer");
    };
    // SAFETY: as for the launch.
    match unsafe {
        stall.rescue(buffer, rescue.offset, rescue.values.clone().cycle(), RESCUE_PATIENCE)
    } {
        Ok(writes) => Ok(Ending::Freed { writes }),
        Err(Error::Deadline { .. }) => Ok(Ending::Killed),
        Err(fault @ Error::Fault { .. }) => {
            Ok(Ending::Failed(format!("during its rescue, {fault}")))
        }
        Err(error) => Err(error.into()),
    }
}

/// What an argument has on the GPU.
enum Memory {
    Nothing,
    Buffer(Buffer<u8>),
    Scratch(Buffer<u8>),
    Collection(Box<dyn Passed>),
}

impl Memory {
    fn of(gpu: &Gpu, argument: &Argument) -> anyhow::Result<Self> {
        Ok(match argument {
            Argument::Value(_) => Self::Nothing,
            Argument::Buffer { bytes, .. } => Self::Buffer(gpu.upload(bytes.as_slice())?),
            Argument::Scratch { size } => Self::Scratch(gpu.zeroed(*size)?),
            Argument::Collection(recipe) => Self::Collection(recipe.upload(gpu)?),
        })
    }

    fn address(&self, gpu: &Gpu) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Buffer(buffer) | Self::Scratch(buffer) => buffer.address(),
            Self::Collection(collection) => collection.address(gpu),
        }
    }

    /// What is reported of it, once the kernel has ended.
    fn contents(self) -> Result<Option<ByteBuf>, Error> {
        Ok(match self {
            Self::Nothing | Self::Scratch(_) => None,
            Self::Buffer(buffer) => Some(buffer.into_vec()?.into()),
            Self::Collection(collection) => Some(collection.contents()?.into()),
        })
    }
}
