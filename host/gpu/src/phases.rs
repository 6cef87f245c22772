//! What the host does with a table or an append buffer between two launches, while it stays on the GPU.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice, SyncOnDrop, sys::CUdeviceptr};
use warplock_device::collections::{AppendBuffer, Table};

use crate::{Buffer, OnGpu, Result};

/// An append buffer's allocations.
const PUSHES: usize = 0;
const PLACES: usize = 1;

impl<K, V> OnGpu<Table<K, V>> {
    /// Takes every entry out.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn clear(&mut self) -> Result<()> {
        let _turn = self.handle.take_turn()?;
        self.memory.iter_mut().try_for_each(Buffer::zero)
    }
}

impl<T> OnGpu<AppendBuffer<T>> {
    /// The values so far, which [`Launch::slice`](crate::Launch::slice) passes as a `&[T]`. Only their number
    /// is copied to the host.
    ///
    /// ```no_run
    /// use warplock_device::collections::AppendBuffer;
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let gpu = warplock_gpu::Gpu::open()?;
    /// let module = gpu.load(&std::fs::read("filter.cubin")?)?;
    /// let hits = gpu.upload_collection(AppendBuffer::<u32>::with_capacity(1 << 20))?;
    /// // SAFETY: `find` takes a `&AppendBuffer<u32>`, and `visit` a `&[u32]`.
    /// unsafe {
    ///     module.kernel("find")?.launch(4096, 256).buffer(&hits).run()?;
    ///     module.kernel("visit")?.launch(132, 256).slice(&hits.values()?).run()?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn values(&self) -> Result<Appended<'_, T>> {
        let _turn = self.handle.take_turn()?;
        let pushes = self.memory[PUSHES].read_as::<usize>()?[0];
        let len = pushes.min(self.twin.capacity() as usize);
        Ok(Appended { buffer: self, len })
    }

    /// Empties the buffer. The values are not dropped.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn clear(&mut self) -> Result<()> {
        let _turn = self.handle.take_turn()?;
        self.memory[PUSHES].zero()
    }
}

/// The values of an [`AppendBuffer`], in the GPU's memory.
#[derive(Debug)]
pub struct Appended<'a, T> {
    buffer: &'a OnGpu<AppendBuffer<T>>,
    len: usize,
}

impl<T> Appended<'_, T> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl<T> DeviceSlice<T> for Appended<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.buffer.stream()
    }
}

impl<T> DevicePtr<T> for Appended<'_, T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.buffer.memory[PLACES].address(), self.buffer.device_ptr(stream).1)
    }
}
