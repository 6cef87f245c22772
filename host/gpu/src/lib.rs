//! Launches GPU kernels with checked arguments and a deadline, and frees those that deadlock.
//!
//! This is a thin layer over [`cudarc`], and mixes with it: [`Gpu::from_context`] shares a context, and
//! [`Launch::buffer`] takes `cudarc`'s slices. It needs the NVIDIA driver when it runs and nothing when it
//! is built.
//!
//! [`Module::launch`] runs a `#[kernel]` with no `unsafe`. Any other kernel is launched by its name:
//!
//! ```no_run
//! use std::time::Duration;
//! use warplock_gpu::Gpu;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let gpu = Gpu::open()?;
//! let kernel = gpu.load(&std::fs::read("count.cubin")?)?.kernel("count")?;
//! let total = gpu.zeroed::<u32>(1)?;
//! let launch = kernel.launch(132, 256).buffer(&total).deadline(Duration::from_secs(5));
//! // SAFETY: `count` takes a pointer to one `u32`, and touches nothing else.
//! let elapsed = unsafe { launch.run() }?;
//! println!("counted {} in {elapsed:?}", total.to_vec()?[0]);
//! # Ok(())
//! # }
//! ```

mod argument;
mod buffer;
mod checked;
mod collection;
mod cooperation;
mod dim;
mod error;
mod gpu;
mod image;
mod kernel;
mod launch;
mod mapped;
mod phases;
mod queue;
mod running;
mod shape;
mod stall;
mod typed;
mod watchdog;

pub use cudarc;

pub use crate::{
    buffer::Buffer,
    collection::{HeapList, OnGpu},
    dim::Dim,
    error::{Error, Result},
    gpu::Gpu,
    kernel::{Kernel, Module},
    launch::{Launch, Untyped},
    mapped::Mapped,
    phases::Appended,
    running::{Outcome, Running},
    stall::Stall,
    typed::Typed,
    watchdog::Watchdog,
};
