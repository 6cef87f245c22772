//! Ending a kernel that no write can free.
//!
//! A trap ends every kernel of its context, as a failed assertion does. So a kernel of one thread is started
//! first, on a stream of its own, and traps on the host's order or at its own deadline.

use std::{sync::Arc, time::Duration};

use cudarc::driver::{CudaStream, LaunchConfig, PushKernelArg, sys::CUlimit};

use crate::{Buffer, Error, Kernel, Result};

/// The orders that `watchdog.ptx` knows.
const STAND_DOWN: u32 = 1;
const TRAP: u32 = 2;

/// A thread on the GPU that can end all of this process's kernels, whatever they wait for. It stands down
/// when this is dropped.
///
/// While it runs, whatever waits for the whole GPU waits for its deadline: loading code, and freeing memory.
/// It also takes the room of one warp, so a grid that fills the GPU is no longer resident at once, and it fixes
/// the size of the heap, as a kernel that calls `malloc` does.
#[derive(Debug)]
#[must_use = "it stands down when it is dropped"]
pub struct Watchdog {
    kernel: Kernel,
    stream: Arc<CudaStream>,
    order: Buffer<u32>,
}

impl Kernel {
    /// Starts a watchdog for launches of this kernel. If it has had no order after `patience`, it
    /// [fires](Watchdog::fire) by itself.
    ///
    /// # Errors
    ///
    /// [`Error::NeedsWholeGpu`] if the kernel uses `GridBarrier`, or whatever the driver reports.
    pub fn watchdog(&self, patience: Duration) -> Result<Watchdog> {
        if self.has_grid_barrier {
            return Err(Error::NeedsWholeGpu(self.name().into()));
        }
        let gpu = &self.gpu;
        let context = gpu.ready()?.context();
        // A launch that had to make room for its stack would wait for the watchdog.
        let stack = self.function.local_size_bytes()?.unsigned_abs() as usize;
        if stack > context.get_limit(CUlimit::CU_LIMIT_STACK_SIZE)? {
            context.set_limit(CUlimit::CU_LIMIT_STACK_SIZE, stack)?;
        }
        let kernel = gpu.load(include_bytes!("watchdog.ptx"))?.kernel("watchdog")?;
        let (stream, order) = (context.new_stream()?, gpu.zeroed::<u32>(1)?);
        gpu.stream().synchronize()?;

        let address = order.address();
        // Its sum with the GPU's clock must not wrap.
        let nanoseconds = patience.as_nanos().min(1 << 62) as u64;
        let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        let mut launch = stream.launch_builder(&kernel.function);
        // SAFETY: these are its two parameters, and it only reads the word, which lives as long as it does.
        unsafe { launch.arg(&address).arg(&nanoseconds).launch(shape) }?;
        Ok(Watchdog { kernel, stream, order })
    }
}

impl Watchdog {
    /// Ends every kernel of the context, and returns when they have ended. The driver then refuses the
    /// process any further work, so use a process for each launch that may stall.
    ///
    /// # Errors
    ///
    /// If the order could not be given. The watchdog then fires at its deadline.
    pub fn fire(self) -> Result<()> {
        self.give(TRAP)?;
        // The trap is reported as a failure, which here is the aim.
        _ = self.stream.synchronize();
        Ok(())
    }

    fn give(&self, order: u32) -> Result<()> {
        // SAFETY: the word is the watchdog's own.
        unsafe { self.kernel.gpu.side_channel()?.send(self.order.address(), order) }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // These fail only if the context is lost, and the watchdog with it.
        _ = self.give(STAND_DOWN);
        _ = self.stream.synchronize();
    }
}
