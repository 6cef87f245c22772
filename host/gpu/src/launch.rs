use std::{
    borrow::Cow,
    ffi::c_void,
    fmt,
    marker::PhantomData,
    mem::MaybeUninit,
    sync::Arc,
    time::{Duration, Instant},
};

use bytemuck::NoUninit;
use cudarc::driver::{CudaStream, DevicePtr, SyncOnDrop};
use warplock_device::launch::Bytes;

use crate::{Dim, Error, Kernel, Outcome, Result, Running, buffer, queue, shape::Shape};

/// A launch that is being described. End it with `run`, `watch` or `spawn`.
///
/// One from [`Module::launch`](crate::Module::launch) is [`Typed`](crate::Typed), and has its arguments. One from
/// [`Kernel::launch`] is given them in order, and is `unsafe` to start.
#[must_use = "nothing is launched before `run`, `watch` or `spawn`"]
pub struct Launch<'a, Arguments = Untyped> {
    pub(crate) kernel: Cow<'a, Kernel>,
    stream: &'a CudaStream,
    pub(crate) shape: Shape,
    pub(crate) arguments: Vec<Bytes>,
    /// `cudarc` orders other streams' use of a slice after this launch when its guard is dropped.
    guards: Vec<SyncOnDrop<'a>>,
    deadline: Duration,
    checked_as: PhantomData<Arguments>,
}

/// Marks a [`Launch`] of whose arguments only the count and the sizes are checked.
#[derive(Debug)]
pub enum Untyped {}

impl Kernel {
    /// Begins to describe a launch of `grid` blocks of `block` threads, for a kernel in any language. A `#[kernel]` has
    /// a safe way: [`Module::launch`](crate::Module::launch).
    ///
    /// It is [`cooperative`](Launch::cooperative) if the kernel uses `GridBarrier`.
    pub fn launch(&self, grid: impl Into<Dim>, block: impl Into<Dim>) -> Launch<'_> {
        Launch::new(Cow::Borrowed(self), self.gpu.stream(), grid.into()).block(block)
    }
}

impl<'a> Launch<'a> {
    /// `stream` is that of the kernel's `Gpu`.
    pub(crate) fn new(kernel: Cow<'a, Kernel>, stream: &'a CudaStream, grid: Dim) -> Self {
        let is_cooperative = kernel.has_grid_barrier;
        let shape = Shape {
            grid,
            block: None,
            own_block: None,
            cluster: None,
            shared_memory: 0,
            is_cooperative,
        };
        let (arguments, guards) = (Vec::new(), Vec::new());
        Self {
            kernel,
            stream,
            shape,
            arguments,
            guards,
            deadline: Duration::MAX,
            checked_as: PhantomData,
        }
    }

    pub(crate) fn checked_as<Arguments>(self) -> Launch<'a, Arguments> {
        let Self { kernel, stream, shape, arguments, guards, deadline, .. } = self;
        Launch { kernel, stream, shape, arguments, guards, deadline, checked_as: PhantomData }
    }

    /// Passes a value: a number, an array or a plain struct.
    pub fn value<T: NoUninit>(self, value: T) -> Self {
        self.bytes(bytemuck::bytes_of(&value))
    }

    /// Passes one parameter whose type is known only at run time.
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.arguments.push(Bytes(bytes.iter().copied().map(MaybeUninit::new).collect()));
        self
    }

    /// Passes the address of a [`Buffer`](crate::Buffer), of [`Mapped`](crate::Mapped) memory or of a `cudarc` slice,
    /// for a parameter `&T` or `*mut T`.
    pub fn buffer<T>(mut self, buffer: &'a impl DevicePtr<T>) -> Self {
        let address = self.borrow(buffer);
        self.value(address)
    }

    /// Passes its address and length, for a Rust parameter `&[T]`.
    pub fn slice<T>(mut self, buffer: &'a impl DevicePtr<T>) -> Self {
        let address = self.borrow(buffer);
        self.value([address, buffer.len() as u64])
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
        unsafe { self.spawn() }?.join()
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
    /// values in them. It may change `Mapped` memory only as the holder of a shared reference could.
    ///
    /// A value that is read back must be valid on the host too. One that owns or borrows memory of the GPU
    /// is not: a `List<_, Heap>` holds the GPU's pointers, so make that with
    /// [`Gpu::heap_list`](crate::Gpu::heap_list).
    pub unsafe fn watch(self) -> Result<Outcome<'a>> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.spawn() }?.watch()
    }

    /// Starts the kernel, and returns at once.
    ///
    /// # Errors
    ///
    /// If the count or size of the arguments or the shape does not suit the kernel.
    ///
    /// # Safety
    ///
    /// As for [`watch`](Self::watch).
    pub unsafe fn spawn(self) -> Result<Running<'a>> {
        // SAFETY: the caller's promise.
        unsafe { self.start() }
    }

    /// The address of `buffer`, which is the kernel's until it ends.
    pub(crate) fn borrow<T>(&mut self, buffer: &'a impl DevicePtr<T>) -> u64 {
        let (address, guard) = buffer::for_kernel(buffer, self.stream);
        self.guards.push(guard);
        address
    }
}

impl<'a, Arguments> Launch<'a, Arguments> {
    /// Gives each block this many threads. A typed launch needs this call unless the kernel's `ThreadBlock` has a size.
    pub fn block(mut self, threads: impl Into<Dim>) -> Self {
        self.shape.block = Some(threads.into());
        self
    }

    /// Gives each block this many bytes of dynamic shared memory.
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        self.shape.shared_memory = bytes;
        self
    }

    /// Groups the blocks in clusters of this size, which must divide the grid. It needs `sm_90` or later.
    /// A kernel that was compiled for a size gets that without this call.
    pub fn cluster(mut self, blocks: impl Into<Dim>) -> Self {
        self.shape.cluster = Some(blocks.into());
        self
    }

    /// Makes all blocks resident at once, as a barrier across the grid needs. A grid too large for that is
    /// refused with [`Error::NotResident`].
    ///
    /// A kernel that uses `GridBarrier` gets that without this call.
    pub fn cooperative(mut self) -> Self {
        self.shape.is_cooperative = true;
        self
    }

    /// Allows a grid of any size, for a kernel that is wrongly taken to use `GridBarrier`.
    ///
    /// All kernels of a module are taken to if it waits at one in a function that is not inlined, or
    /// anywhere in a compressed fatbin or in a cubin that was built without `-lineinfo`.
    pub fn non_cooperative(mut self) -> Self {
        self.shape.is_cooperative = false;
        self
    }

    /// Stops waiting for the kernel this long after its launch. Without a deadline, the wait has no end.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// # Safety
    ///
    /// As for [`Launch::watch`].
    pub(crate) unsafe fn start(mut self) -> Result<Running<'a>> {
        let kernel = &*self.kernel;
        let stream = kernel.gpu.ready()?;
        let sizes: Vec<_> = self.arguments.iter().map(|bytes| bytes.0.len()).collect();
        check_arguments(kernel.name(), kernel.parameter_sizes(), &sizes)?;
        self.shape.prepare(kernel)?;

        let mut pointers: Vec<*mut c_void> =
            self.arguments.iter_mut().map(|bytes| bytes.0.as_mut_ptr().cast()).collect();
        // Or another thread's kernel could come between the two events.
        let mut turn = kernel.gpu.queue();
        let (start, end) = (turn.event(stream)?, turn.event(stream)?);
        start.record(stream)?;
        // SAFETY: there is one pointer for each parameter, to as many bytes as it has. The caller vouches
        // for what they mean.
        unsafe { self.shape.launch(kernel, &mut pointers) }?;
        end.record(stream).map_err(|cause| kernel.fault(cause))?;
        queue::launched(stream, Arc::clone(&end));
        drop((self.guards, turn));
        Ok(Running {
            kernel: self.kernel,
            start,
            end,
            since: Instant::now(),
            deadline: self.deadline,
        })
    }
}

impl<Arguments> fmt::Debug for Launch<'_, Arguments> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("kernel", &self.kernel.name())
            .field("grid", &self.shape.grid)
            .field("block", &self.shape.block)
            .finish_non_exhaustive()
    }
}

fn check_arguments(kernel: &str, sizes: &[usize], arguments: &[usize]) -> Result<()> {
    if sizes.len() != arguments.len() {
        return Err(Error::ArgumentCount {
            kernel: kernel.into(),
            expected: sizes.len(),
            given: arguments.len(),
        });
    }
    for (position, (&expected, &given)) in (1..).zip(sizes.iter().zip(arguments)) {
        if expected != given {
            return Err(Error::ArgumentSize { kernel: kernel.into(), position, expected, given });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(sizes: &[usize], given: &[usize]) -> Option<String> {
        check_arguments("k", sizes, given).err().map(|error| error.to_string())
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
