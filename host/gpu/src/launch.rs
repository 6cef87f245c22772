use std::{
    ffi::c_void,
    fmt,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bytemuck::NoUninit;
use cudarc::driver::{
    CudaEvent, DevicePtr, SyncOnDrop, result,
    sys::{CUevent_flags, CUfunction_attribute},
};

use crate::{Dim, Error, Kernel, Result, Stall};

/// A kernel must ask before it is given more dynamic shared memory than this.
const DEFAULT_SHARED_MEMORY: u32 = 48 << 10;

/// The longest sleep between two looks at a running kernel.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// A launch that is being described. Give the arguments in order, then [`run`](Self::run) or
/// [`watch`](Self::watch) it.
#[must_use = "nothing is launched before `run` or `watch`"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    grid: Dim,
    block: Dim,
    arguments: Vec<Vec<u8>>,
    /// `cudarc` orders other streams' use of a slice after this launch when its guard is dropped.
    guards: Vec<SyncOnDrop<'a>>,
    shared_memory: u32,
    cooperative: bool,
    deadline: Duration,
}

/// How a watched kernel stood at its deadline.
#[derive(Debug)]
#[must_use = "a stalled kernel runs until it is rescued"]
pub enum Outcome<'a> {
    /// It ended, after this much time on the GPU.
    Finished(Duration),
    /// It is still running.
    Stalled(Stall<'a>),
}

impl Kernel {
    /// Begins to describe a launch of `grid` blocks of `block` threads.
    ///
    /// It is [`cooperative`](Launch::cooperative) if the kernel uses `GridBarrier`.
    pub fn launch(&self, grid: impl Into<Dim>, block: impl Into<Dim>) -> Launch<'_> {
        Launch {
            kernel: self,
            grid: grid.into(),
            block: block.into(),
            arguments: Vec::new(),
            guards: Vec::new(),
            shared_memory: 0,
            cooperative: self.has_grid_barrier,
            deadline: Duration::MAX,
        }
    }
}

impl<'a> Launch<'a> {
    /// Passes a value: a number, an array or a plain struct.
    pub fn value<T: NoUninit>(self, value: T) -> Self {
        self.bytes(bytemuck::bytes_of(&value))
    }

    /// Passes one parameter whose type is known only at run time.
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.arguments.push(bytes.into());
        self
    }

    /// Passes the address of a [`Buffer`](crate::Buffer) or a `cudarc` slice, for a parameter `&T` or `*mut T`.
    pub fn buffer<T>(mut self, buffer: &'a impl DevicePtr<T>) -> Self {
        let address = self.borrow(buffer);
        self.value(address)
    }

    /// Passes its address and length, for a Rust parameter `&[T]`.
    pub fn slice<T>(mut self, buffer: &'a impl DevicePtr<T>) -> Self {
        let address = self.borrow(buffer);
        self.value([address, buffer.len() as u64])
    }

    /// Gives each block this many bytes of dynamic shared memory.
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        self.shared_memory = bytes;
        self
    }

    /// Makes all blocks resident at once, as a barrier across the grid needs. A grid too large for that is
    /// refused with [`Error::NotResident`].
    ///
    /// A kernel that uses `GridBarrier` needs this call only if it came from a compressed fatbin,
    /// where that may not be seen.
    pub fn cooperative(mut self) -> Self {
        self.cooperative = true;
        self
    }

    /// Allows a grid of any size, for a kernel that is wrongly taken to use `GridBarrier`.
    ///
    /// All kernels of a module are taken to if it waits at one in a function that is not inlined, or
    /// anywhere in a cubin that was built without `-lineinfo`.
    pub fn non_cooperative(mut self) -> Self {
        self.cooperative = false;
        self
    }

    /// Stops waiting for the kernel after this long. Without a deadline, the wait has no end.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Runs the kernel to its end, and returns the time that it took on the GPU.
    ///
    /// # Errors
    ///
    /// Those of [`watch`](Self::watch), and [`Error::Deadline`].
    ///
    /// # Safety
    ///
    /// As for [`watch`](Self::watch).
    pub unsafe fn run(self) -> Result<Duration> {
        // SAFETY: the caller's promise is the same.
        match unsafe { self.watch() }? {
            Outcome::Finished(elapsed) => Ok(elapsed),
            Outcome::Stalled(stall) => Err(stall.overdue()),
        }
    }

    /// Runs the kernel until it ends or its deadline passes.
    ///
    /// # Errors
    ///
    /// Before the launch, an error if the count or size of the arguments or the shape does not suit the
    /// kernel. After it, [`Error::Fault`].
    ///
    /// # Safety
    ///
    /// This is a call of a foreign function. Only the sizes of the arguments can be checked, so their types
    /// and the shape must be what the kernel expects. It must stay inside the buffers, and leave valid
    /// values in them.
    ///
    /// A value that is read back must be valid on the host too. One that owns or borrows memory of the GPU
    /// is not: a `List<_, Heap>` holds the GPU's pointers, so make that with
    /// [`Gpu::heap_list`](crate::Gpu::heap_list).
    pub unsafe fn watch(mut self) -> Result<Outcome<'a>> {
        let Kernel { gpu, function, .. } = self.kernel;
        let stream = gpu.ready()?;
        check_arguments(self.kernel.name(), self.kernel.parameter_sizes(), &self.arguments)?;
        if self.shared_memory > DEFAULT_SHARED_MEMORY {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            function.set_attribute(limit, i32::try_from(self.shared_memory).unwrap_or(i32::MAX))?;
        }
        self.check_shape()?;

        let mut pointers: Vec<*mut c_void> =
            self.arguments.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
        let launch = if self.cooperative {
            result::launch_cooperative_kernel
        } else {
            result::launch_kernel
        };
        let (grid, block) = (self.grid.0.into(), self.block.0.into());
        let event = || stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let (start, end) = (event()?, event()?);
        start.record(stream)?;
        // SAFETY: there is one pointer for each parameter, to as many bytes as it has. The caller vouches
        // for what they mean.
        unsafe {
            launch(
                function.cu_function(),
                grid,
                block,
                self.shared_memory,
                stream.cu_stream(),
                &mut pointers,
            )
        }?;
        end.record(stream).map_err(|cause| self.kernel.fault(cause))?;

        let running = Running { kernel: self.kernel, end: Arc::new(end), since: Instant::now() };
        if running.ends_within(self.deadline)? {
            return Ok(Outcome::Finished(Duration::from_secs_f32(
                start.elapsed_ms(&running.end)? / 1e3,
            )));
        }
        Ok(Outcome::Stalled(Stall::new(running)))
    }

    fn borrow<T>(&mut self, buffer: &'a impl DevicePtr<T>) -> u64 {
        let (address, guard) = buffer.device_ptr(self.kernel.gpu.stream());
        self.guards.push(guard);
        address
    }

    fn check_shape(&self) -> Result<()> {
        let Kernel { gpu, most_threads, .. } = self.kernel;
        let kernel = self.kernel.name().to_owned();
        for (what, given, most) in
            [("grid", self.grid, gpu.0.largest_grid), ("block", self.block, gpu.0.largest_block)]
        {
            if !given.fits(most) {
                return Err(Error::Shape { what, given, most });
            }
        }
        if self.block.count() > u64::from(*most_threads) {
            return Err(Error::BlockTooLarge {
                kernel,
                given: self.block.count(),
                most: *most_threads,
            });
        }
        if self.cooperative {
            let largest = self.kernel.largest_resident_grid(self.block, self.shared_memory)?;
            if self.grid.count() > u64::from(largest) {
                return Err(Error::NotResident { kernel, blocks: self.grid.count(), largest });
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("kernel", &self.kernel.name())
            .field("grid", &self.grid)
            .field("block", &self.block)
            .finish_non_exhaustive()
    }
}

fn check_arguments(kernel: &str, sizes: &[usize], arguments: &[Vec<u8>]) -> Result<()> {
    if sizes.len() != arguments.len() {
        return Err(Error::ArgumentCount {
            kernel: kernel.into(),
            expected: sizes.len(),
            given: arguments.len(),
        });
    }
    for (position, (&expected, given)) in
        (1..).zip(sizes.iter().zip(arguments.iter().map(Vec::len)))
    {
        if expected != given {
            return Err(Error::ArgumentSize { kernel: kernel.into(), position, expected, given });
        }
    }
    Ok(())
}

/// A kernel that has been launched.
#[derive(Debug)]
pub(crate) struct Running<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) end: Arc<CudaEvent>,
    pub(crate) since: Instant,
}

impl Running<'_> {
    pub(crate) fn has_ended(&self) -> Result<bool> {
        let fault = |cause| self.kernel.fault(cause);
        let ended = self.end.try_is_complete().map_err(fault)?;
        if ended {
            // The driver prints what the kernel printed only when it is asked to wait.
            self.kernel.gpu.stream().synchronize().map_err(fault)?;
        }
        Ok(ended)
    }

    /// The driver has no wait with a timeout, so this polls, less often as time goes on.
    fn ends_within(&self, deadline: Duration) -> Result<bool> {
        loop {
            let waited = self.since.elapsed();
            if self.has_ended()? {
                return Ok(true);
            }
            if waited >= deadline {
                return Ok(false);
            }
            thread::sleep(LONGEST_NAP.min(waited / 16));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(sizes: &[usize], given: &[usize]) -> Option<String> {
        let arguments: Vec<_> = given.iter().map(|&size| vec![0; size]).collect();
        check_arguments("k", sizes, &arguments).err().map(|error| error.to_string())
    }

    #[test]
    fn arguments_must_match_in_count_and_size() {
        assert_eq!(complaint(&[8, 4], &[8, 4]), None);
        assert_eq!(complaint(&[8, 4], &[8]).unwrap(), "`k` takes 2 argument(s), but 1 were given");
        assert_eq!(
            complaint(&[8, 4], &[8, 8]).unwrap(),
            "argument 2 of `k` has 8 bytes, but the kernel takes 4 there"
        );
    }
}
