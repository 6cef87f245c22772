use std::{fmt, marker::PhantomData};

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, result,
    sys::{CUdeviceptr, CUresult},
};
use warplock_device::launch::Contents;

use crate::{Error, Gpu, Result};

/// The driver aligns every allocation to at least this many bytes.
pub(crate) const ALIGNMENT: usize = 256;

/// An array of `T` in the GPU's memory.
///
/// Unlike `cudarc`'s slices it can hold any type, such as a mutex, because values are moved in and out.
/// Dropping it frees the memory and does not drop the elements.
pub struct Buffer<T> {
    gpu: Gpu,
    bytes: CudaSlice<u8>,
    address: u64,
    len: usize,
    elements: PhantomData<T>,
}

impl Gpu {
    /// A buffer of `len` elements whose bytes are all zero.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or whatever the driver reports.
    pub fn zeroed<T: Zeroable>(&self, len: usize) -> Result<Buffer<T>> {
        self.allocate(len)
    }

    /// Moves `values` into a new buffer.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or whatever the driver reports.
    pub fn upload<T>(&self, values: impl Into<Vec<T>>) -> Result<Buffer<T>> {
        let mut values = values.into();
        let mut buffer = self.allocate(values.len())?;
        buffer.overwrite(&values)?;
        // SAFETY: a shorter length is always valid. The buffer owns the elements now.
        unsafe { values.set_len(0) };
        Ok(buffer)
    }

    /// Zeroed memory, which the caller must make valid for `T`.
    fn allocate<T>(&self, len: usize) -> Result<Buffer<T>> {
        const {
            assert!(align_of::<T>() <= ALIGNMENT, "GPU memory is aligned to only 256 bytes");
        };
        let no_room = || Error::OutOfMemory { len, size: size_of::<T>() };
        let size = len
            .checked_mul(size_of::<T>())
            .and_then(|size| isize::try_from(size).ok())
            .ok_or_else(no_room)?;
        // An empty buffer gets an address too, because a Rust reference is never null.
        let bytes = self.ready()?.alloc_zeros(size.unsigned_abs().max(1)).map_err(|error| {
            match error.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => no_room(),
                _ => error.into(),
            }
        })?;
        let address = bytes.device_ptr(self.stream()).0;
        Ok(Buffer { gpu: self.clone(), bytes, address, len, elements: PhantomData })
    }
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element, as kernels see it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Moves the elements back to the host.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn into_vec(self) -> Result<Vec<T>> {
        // SAFETY: the buffer holds `len` valid elements, and is consumed, so none is duplicated.
        unsafe { self.download(self.len) }
    }

    /// Copies the elements to the host. Of an atomic or a lock, that is the value in it.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn to_vec(&self) -> Result<Vec<T::Value>>
    where
        T: Contents,
    {
        // SAFETY: the buffer holds `len` valid elements, of which `Contents` allows a copy.
        let elements = unsafe { self.download::<T>(self.len) }?;
        Ok(T::into_values(elements))
    }

    /// Copies the bytes to the host as plain values of another type, as many as fit.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn read_as<U: Pod>(&self) -> Result<Vec<U>> {
        // SAFETY: that many fit, and any bytes that the driver writes are a valid `U`.
        unsafe { self.download(self.num_bytes().checked_div(size_of::<U>()).unwrap_or(0)) }
    }

    /// Overwrites the first elements with `values`, or with atomics or unlocked locks that hold them.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfBounds`] if there are too many, or whatever the driver reports.
    pub fn write(&mut self, values: &[T::Value]) -> Result<()>
    where
        T: Contents,
    {
        self.overwrite(&T::from_values(values))
    }

    /// Sets every byte to zero.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn zero(&mut self) -> Result<()>
    where
        T: Zeroable,
    {
        Ok(self.gpu.ready()?.memset_zeros(&mut self.bytes)?)
    }

    /// Has the work that this `Gpu` does next wait for every use of the buffer, on any stream.
    pub(crate) fn take_turn(&self) -> Result<SyncOnDrop<'_>> {
        Ok(self.device_ptr(self.gpu.ready()?).1)
    }

    fn overwrite(&mut self, values: &[T]) -> Result<()> {
        let (len, size) = (size_of_val(values), self.num_bytes());
        if len > size {
            return Err(Error::OutOfBounds { offset: 0, len, size });
        }
        let stream = self.gpu.ready()?;
        let (address, _written) = self.bytes.device_ptr_mut(stream);
        // SAFETY: the values fit, and stay borrowed until the copy has ended.
        unsafe { result::memcpy_htod_async(address, values, stream.cu_stream()) }?;
        Ok(stream.synchronize()?)
    }

    /// # Safety
    ///
    /// The buffer must begin with `len` valid values of `U`, which the caller may own.
    unsafe fn download<U>(&self, len: usize) -> Result<Vec<U>> {
        let stream = self.gpu.ready()?;
        let (address, _read) = self.device_ptr(stream);
        let mut values = Vec::with_capacity(len);
        // SAFETY: both sides have room for `len` values, and the copy ends before they count as written.
        unsafe {
            result::memcpy_dtoh_async(
                &mut values.spare_capacity_mut()[..len],
                address,
                stream.cu_stream(),
            )?;
            stream.synchronize()?;
            values.set_len(len);
        }
        Ok(values)
    }
}

impl<T> DeviceSlice<T> for Buffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &std::sync::Arc<CudaStream> {
        self.gpu.stream()
    }
}

impl<T> DevicePtr<T> for Buffer<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        in_turn(&self.bytes, stream)
    }
}

/// The address of `slice`, with `stream` made to wait for its last reader as well as its last writer.
///
/// A kernel may write through a shared reference, which cudarc takes for a read. And cudarc remembers only the
/// last read, so that must stand for all before it.
fn in_turn<'a, T>(
    slice: &'a impl DevicePtr<T>,
    stream: &'a CudaStream,
) -> (CUdeviceptr, SyncOnDrop<'a>) {
    let (address, guard) = slice.device_ptr(stream);
    if let SyncOnDrop::Record(Some((last_read, _))) = &guard {
        stream.context().record_err(stream.wait(last_read));
    }
    (address, guard)
}

/// As [`in_turn`], for a kernel's argument. The guard never waits for the stream, as that of mapped memory would: such
/// memory is not freed while a kernel runs.
pub(crate) fn for_kernel<'a, T>(
    slice: &'a impl DevicePtr<T>,
    stream: &'a CudaStream,
) -> (CUdeviceptr, SyncOnDrop<'a>) {
    let (address, mut guard) = in_turn(slice, stream);
    if let SyncOnDrop::Sync(waits_for) = &mut guard {
        *waits_for = None;
    }
    (address, guard)
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}
