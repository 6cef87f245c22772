//! Looking into a kernel that is still running, and freeing it.
//!
//! The GPU's copy engines work while its multiprocessors spin. A copy on a second stream can therefore
//! write the free value into a lock word, and each such copy lets one more lane through.

use std::{
    mem,
    sync::{Arc, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, PinnedHostSlice, result};

use crate::{Error, Gpu, Kernel, Result, Running, buffer};

const STAGING_BYTES: usize = 64 << 10;

/// A second stream and pinned memory to copy through. Making either may wait for every running kernel,
/// so both are made before any is launched.
#[derive(Debug)]
pub(crate) struct SideChannel {
    stream: Arc<CudaStream>,
    staging: PinnedHostSlice<u8>,
}

impl SideChannel {
    pub(crate) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: the memory is zeroed before it is read.
        let staging = unsafe {
            let mut staging = context.alloc_pinned_with_flags::<u8>(STAGING_BYTES, 0)?;
            staging.as_mut_ptr()?.write_bytes(0, STAGING_BYTES);
            staging
        };
        Ok(Self { stream: context.new_stream()?, staging })
    }

    /// Writes a word of the GPU's memory, whatever kernels are running.
    ///
    /// # Safety
    ///
    /// The word must be allocated, and those kernels must be ready for it to change.
    pub(crate) unsafe fn send(&mut self, address: u64, value: u32) -> Result<()> {
        let staging = &mut self.staging.as_mut_slice()?[..size_of::<u32>()];
        staging.copy_from_slice(&value.to_le_bytes());
        // SAFETY: the caller vouches for the word, and the copy ends before the staging memory changes.
        unsafe { result::memcpy_htod_async(address, staging, self.stream.cu_stream()) }?;
        Ok(self.stream.synchronize()?)
    }
}

impl Gpu {
    pub(crate) fn side_channel(&self) -> Result<MutexGuard<'_, SideChannel>> {
        self.stream().context().bind_to_thread()?;
        Ok(self.0.side.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A kernel that has passed its deadline and is still running.
///
/// Until it ends, all other work on its [`Gpu`] fails with [`Error::Busy`]. If no write frees
/// it, as with a barrier or a branch to itself, it runs until a [`Watchdog`](crate::Watchdog) fires or the
/// process ends.
#[derive(Debug)]
pub struct Stall<'a>(Running<'a>);

impl<'a> Stall<'a> {
    pub(crate) fn new(running: Running<'a>) -> Self {
        running.kernel.gpu.queue().overdue = Some(Arc::clone(&running.end));
        Self(running)
    }

    /// Copies the bytes of one of the kernel's buffers as they are now.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn peek<U: Pod, T>(&self, buffer: &impl DevicePtr<T>) -> Result<Vec<U>> {
        let mut values =
            vec![U::zeroed(); buffer.num_bytes().checked_div(size_of::<U>()).unwrap_or(0)];
        let SideChannel { stream, staging } = &mut *self.0.kernel.gpu.side_channel()?;
        let addresses = (self.address(buffer)..).step_by(STAGING_BYTES);
        for (address, chunk) in
            addresses.zip(bytemuck::cast_slice_mut::<U, u8>(&mut values).chunks_mut(STAGING_BYTES))
        {
            let staging = &mut staging.as_mut_slice()?[..chunk.len()];
            // SAFETY: the chunk lies inside the buffer, and the copy ends before the staging memory is read.
            unsafe { result::memcpy_dtoh_async(staging, address, stream.cu_stream()) }?;
            stream.synchronize()?;
            chunk.copy_from_slice(staging);
        }
        Ok(values)
    }

    /// Writes each of `values` in turn into the 32-bit word at byte `offset` of `buffer`, until the kernel
    /// ends. Returns the number of writes.
    ///
    /// A spin lock needs its free value again and again: `iter::repeat(0)`. A ticket lock needs each ticket
    /// in turn: `(0..threads).cycle()`.
    ///
    /// # Errors
    ///
    /// [`Error::Deadline`] if the values or the `patience` run out first, [`Error::OutOfBounds`], or
    /// [`Error::Fault`].
    ///
    /// # Safety
    ///
    /// This breaks the lock, so several threads may hold it at once. The kernel must stay inside its buffers
    /// and leave valid values in them even so.
    pub unsafe fn rescue<T>(
        &self,
        buffer: &impl DevicePtr<T>,
        offset: usize,
        values: impl IntoIterator<Item = u32>,
        patience: Duration,
    ) -> Result<u64> {
        let (len, size) = (size_of::<u32>(), buffer.num_bytes());
        if offset.saturating_add(len) > size {
            return Err(Error::OutOfBounds { offset, len, size });
        }
        let word = self.address(buffer) + offset as u64;
        let mut side = self.0.kernel.gpu.side_channel()?;
        let (started, mut values, mut writes) = (Instant::now(), values.into_iter(), 0);
        while !self.0.is_finished()? {
            let value = values
                .next()
                .filter(|_| started.elapsed() < patience)
                .ok_or_else(|| self.overdue())?;
            // SAFETY: the word lies inside the buffer, and the caller vouches for the kernel.
            unsafe { side.send(word, value) }?;
            writes += 1;
        }
        Ok(writes)
    }

    pub(crate) fn overdue(&self) -> Error {
        Error::Deadline { kernel: self.0.kernel.name().into(), after: self.0.since.elapsed() }
    }

    /// Asked for on the kernel's stream: `cudarc` would make the second stream wait for the kernel.
    fn address<T>(&self, buffer: &impl DevicePtr<T>) -> u64 {
        buffer::for_kernel(buffer, self.0.kernel.gpu.stream()).0
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        // Closing the context would wait for the kernel, perhaps for ever.
        if matches!(self.0.is_finished(), Ok(false)) {
            mem::forget(Kernel::clone(&self.0.kernel));
        }
    }
}
