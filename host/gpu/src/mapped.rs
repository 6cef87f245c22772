//! Host memory that kernels can reach.

use std::{fmt, marker::PhantomData, ops::Deref, ptr::NonNull, slice, sync::Arc};

use cudarc::driver::{
    CudaStream, DevicePtr, DeviceSlice, SyncOnDrop, result,
    sys::{self, CUdeviceptr, CUresult},
};

use crate::{Error, Gpu, Result, buffer::ALIGNMENT, queue::Deferred};

/// An array of `T` in the host's memory, which the host and a running kernel can use at once.
///
/// Share words as `Atomic<_, System>`, and give each one writer: over the bus, loads and stores are atomic between
/// the host and the GPU, and other operations are not. Each access by a kernel crosses the bus, so keep bulk
/// data in a [`Buffer`](crate::Buffer). Dropping it frees the memory and does not drop the elements.
///
/// ```no_run
/// use warplock_device::atomic::{Atomic, Ordering::Release, System};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gpu = warplock_gpu::Gpu::open()?;
/// let search = gpu.load(&std::fs::read("search.cubin")?)?.kernel("search")?;
/// let stop = gpu.mapped([Atomic::<u32, System>::scoped(0)])?;
/// // SAFETY: `search` takes a `&Atomic<u32, System>`, and runs until that is not zero.
/// let running = unsafe { search.launch(132, 256).buffer(&stop).spawn() }?;
/// stop[0].store(1, Release);
/// running.join()?;
/// # Ok(())
/// # }
/// ```
pub struct Mapped<T> {
    memory: Deferred<Pinned>,
    len: usize,
    elements: PhantomData<T>,
}

/// An allocation of the driver's. With unified addressing, the GPU has it at the same address.
#[derive(Debug)]
struct Pinned(NonNull<u8>);

// SAFETY: it only owns bytes, and the driver may be called from any thread.
unsafe impl Send for Pinned {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pinned {}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the driver allocated it, and no kernel runs. A failed context has freed it already.
        _ = unsafe { result::free_host(self.0.as_ptr().cast()) };
    }
}

impl Gpu {
    /// Moves `values` into mapped memory. Do so before the launch, as it may wait for running kernels.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or whatever the driver reports.
    pub fn mapped<T>(&self, values: impl Into<Vec<T>>) -> Result<Mapped<T>> {
        const {
            assert!(align_of::<T>() <= ALIGNMENT, "mapped memory is aligned to only 256 bytes");
        };
        let mut values = values.into();
        let (len, size) = (values.len(), size_of_val(&*values).max(1));
        let no_room = || Error::OutOfMemory { len, size: size_of::<T>() };
        self.ready()?;
        // SAFETY: the context is current.
        let address = match unsafe { result::malloc_host(size, sys::CU_MEMHOSTALLOC_DEVICEMAP) } {
            Err(error) if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY => return Err(no_room()),
            address => NonNull::new(address?.cast::<u8>()).ok_or_else(no_room)?,
        };
        // SAFETY: the new memory has room for the values and is aligned for them. It owns them from here on.
        unsafe {
            address.cast::<T>().as_ptr().copy_from_nonoverlapping(values.as_ptr(), len);
            values.set_len(0);
        }
        Ok(Mapped { memory: Deferred::new(self, Pinned(address)), len, elements: PhantomData })
    }
}

impl<T> Mapped<T> {
    /// The address of the first element, as kernels see it.
    pub fn address(&self) -> u64 {
        self.memory.0.as_ptr().expose_provenance() as u64
    }
}

impl<T> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it holds `len` values, and a launch promises to change them only as a `&T` may.
        unsafe { slice::from_raw_parts(self.memory.0.as_ptr().cast(), self.len) }
    }
}

impl<T> DeviceSlice<T> for Mapped<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.memory.gpu.stream()
    }
}

impl<T> DevicePtr<T> for Mapped<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        // A copy on another stream must end while this is borrowed. The drop waits for our own, and for kernels.
        let is_foreign = stream != &**self.stream();
        (self.address(), SyncOnDrop::Sync(is_foreign.then_some(stream)))
    }
}

impl<T> fmt::Debug for Mapped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped").field("len", &self.len).finish_non_exhaustive()
    }
}
