//! Moving the collections of `warplock-device` to the GPU and back.

use std::{
    alloc::{self, Layout},
    fmt,
    mem::{self, ManuallyDrop, MaybeUninit},
    ptr, slice,
    sync::Arc,
};

use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice, SyncOnDrop, result, sys::CUdeviceptr};
use warplock_device::collections::{Collection, Heap, List};

use crate::{Buffer, Error, Gpu, Kernel, Result};

/// A collection in the GPU's memory. [`Launch::buffer`](crate::Launch::buffer) passes it as a `&C`.
///
/// ```no_run
/// use warplock_device::collections::List;
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gpu = warplock_gpu::Gpu::open()?;
/// let append = gpu.load(&std::fs::read("list.cubin")?)?.kernel("append")?;
/// let list = gpu.upload_collection(List::<u32>::with_capacity(132 * 256))?;
/// // SAFETY: `append` takes a `&List<u32>`.
/// unsafe { append.launch(132, 256).buffer(&list).run() }?;
/// let values: Vec<u32> = list.collect()?;
/// # Ok(())
/// # }
/// ```
///
/// Dropping it frees the memory and does not drop the values.
pub struct OnGpu<C> {
    gpu: Gpu,
    /// The collection itself, whose pointers lead to `memory`. Its turns among streams stand for those of `memory` too.
    pub(crate) handle: Buffer<ManuallyDrop<C>>,
    /// The handle as it was uploaded. Its pointers lead nowhere on the host.
    pub(crate) twin: ManuallyDrop<C>,
    pub(crate) memory: Vec<Buffer<u8>>,
}

/// A list on the heap of in-kernel `malloc`. [`Launch::buffer`](crate::Launch::buffer) passes it as a
/// `&List<T, Heap>`.
///
/// Its nodes stay on the heap until kernels pop them or it is [drained](Self::drain), even if it is dropped.
pub struct HeapList<T> {
    gpu: Gpu,
    handle: Buffer<List<T, Heap>>,
}

impl Gpu {
    /// Moves a collection to the GPU, with whatever it holds.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or whatever the driver reports.
    pub fn upload_collection<C: Collection>(&self, mut collection: C) -> Result<OnGpu<C>> {
        let mut memory = Vec::new();
        // SAFETY: no pointer is changed.
        for allocation in unsafe { collection.allocations() } {
            let (start, size) = (*allocation.start, allocation.layout.size());
            let copy = self.zeroed::<u8>(size)?;
            // SAFETY: both sides have `size` bytes, and the copy ends before either is used again.
            unsafe {
                let bytes = slice::from_raw_parts(start.cast::<MaybeUninit<u8>>(), size);
                result::memcpy_htod_async(copy.address(), bytes, self.stream().cu_stream())?;
            }
            self.stream().synchronize()?;
            memory.push(copy);
        }
        // From here on it points to the GPU's memory, so it must not be dropped on the host.
        let mut collection = ManuallyDrop::new(collection);
        // SAFETY: each pointer gets the address of its copy, and only kernels use it there.
        for (allocation, copy) in unsafe { collection.allocations() }.into_iter().zip(&memory) {
            let on_gpu = ptr::with_exposed_provenance_mut(copy.address() as usize);
            // SAFETY: it is from the global allocator, and this was the only pointer to it.
            unsafe { alloc::dealloc(mem::replace(allocation.start, on_gpu), allocation.layout) };
        }
        // SAFETY: neither copy is dropped, and this one is only asked for its capacity.
        let twin = unsafe { ptr::read(&raw const collection) };
        Ok(OnGpu { gpu: self.clone(), handle: self.upload([collection])?, twin, memory })
    }

    /// An empty list whose nodes will come from `malloc`. [`set_heap_size`](Self::set_heap_size) says how
    /// much room there is.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn heap_list<T>(&self) -> Result<HeapList<T>> {
        Ok(HeapList { gpu: self.clone(), handle: self.zeroed(1)? })
    }
}

impl<C: Collection> OnGpu<C> {
    /// Moves the collection back to the host.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn download(self) -> Result<C> {
        let mut collection = self.handle.into_vec()?.remove(0);
        // SAFETY: it is not used or dropped before every pointer leads to a copy from the global allocator.
        let allocations = unsafe { collection.allocations() };
        let copies = (allocations.iter().zip(&self.memory))
            .map(|(allocation, memory)| HostCopy::of(&self.gpu, memory, allocation.layout))
            .collect::<Result<Vec<_>>>()?;
        for (allocation, copy) in allocations.into_iter().zip(copies) {
            *allocation.start = ManuallyDrop::new(copy).start;
        }
        Ok(ManuallyDrop::into_inner(collection))
    }

    /// Moves its contents into a collection of the host's, such as a `Vec` or a `HashMap`. They come in the
    /// order in which they would be popped.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn collect<B: FromIterator<C::Item>>(self) -> Result<B>
    where
        C: IntoIterator,
    {
        Ok(self.download()?.into_iter().collect())
    }
}

impl<T> HeapList<T> {
    /// Moves the values to the host, in order, and frees their nodes.
    ///
    /// The host cannot read the heap, so it needs a kernel for the list's type:
    ///
    /// ```text
    /// #[kernel]
    /// pub fn copy_out(list: &List<u32, Heap>, out: &List<u32>) {
    ///     let _ = list.drain_into(out);
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Launch::run`](crate::Launch::run), and [`Error::OutOfMemory`].
    ///
    /// # Safety
    ///
    /// `copy_out` is that kernel, for this `T`.
    pub unsafe fn drain(&mut self, copy_out: &Kernel) -> Result<Vec<T>> {
        let len = self.len()?;
        let capacity =
            u32::try_from(len).map_err(|_| Error::OutOfMemory { len, size: size_of::<T>() })?;
        let out = self.gpu.upload_collection(List::with_capacity(capacity))?;
        // SAFETY: the caller says that the kernel takes these.
        unsafe { copy_out.launch(1, 1).buffer(&self.handle).buffer(&out).run() }?;
        out.collect()
    }

    fn len(&self) -> Result<usize> {
        let mut list = [MaybeUninit::<List<T, Heap>>::uninit()];
        copy_to_host(&self.gpu, &self.handle, &mut list)?;
        // SAFETY: the buffer held a list. This copy is not dropped, and none of its links is followed.
        Ok(unsafe { list[0].assume_init_ref() }.len())
    }
}

/// Bytes of the GPU's, in memory from the global allocator.
struct HostCopy {
    start: *mut u8,
    layout: Layout,
}

impl HostCopy {
    /// `layout` is not empty, and has the size of `memory`.
    fn of(gpu: &Gpu, memory: &Buffer<u8>, layout: Layout) -> Result<Self> {
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc(layout) };
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        let copy = Self { start, layout };
        // SAFETY: that many bytes were just allocated.
        let bytes = unsafe { slice::from_raw_parts_mut(start.cast(), layout.size()) };
        copy_to_host(gpu, memory, bytes)?;
        Ok(copy)
    }
}

impl Drop for HostCopy {
    fn drop(&mut self) {
        // SAFETY: the global allocator gave it, with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}

fn copy_to_host<T>(gpu: &Gpu, from: &Buffer<T>, to: &mut [MaybeUninit<T>]) -> Result<()> {
    assert_eq!(from.len(), to.len());
    let stream = gpu.ready()?;
    let (address, _read) = from.device_ptr(stream);
    // SAFETY: the sides are of one size, and `to` stays borrowed until the copy has ended.
    unsafe { result::memcpy_dtoh_async(to, address, stream.cu_stream()) }?;
    Ok(stream.synchronize()?)
}

/// Lets a launch take the wrapper as it would its handle.
macro_rules! passed_as {
    ($($Wrapper:ident<$T:ident>: $Element:ty;)*) => {$(
        impl<$T> DeviceSlice<$Element> for $Wrapper<$T> {
            fn len(&self) -> usize {
                self.handle.len()
            }

            fn stream(&self) -> &Arc<CudaStream> {
                self.gpu.stream()
            }
        }

        impl<$T> DevicePtr<$Element> for $Wrapper<$T> {
            fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
                self.handle.device_ptr(stream)
            }
        }

        impl<$T> fmt::Debug for $Wrapper<$T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($Wrapper)).finish_non_exhaustive()
            }
        }
    )*};
}

passed_as! {
    OnGpu<C>: C;
    HeapList<T>: List<T, Heap>;
}
