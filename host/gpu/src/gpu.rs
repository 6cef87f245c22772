use std::sync::{Arc, Mutex};

use cudarc::driver::{
    CudaContext, CudaStream, DriverError,
    sys::{
        self,
        CUdevice_attribute::{self as Attribute, *},
        CUresult,
    },
};

use crate::{Dim, Error, Result, queue::Queue, stall::SideChannel};

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// The first driver that can tell a kernel's parameters, in the driver's own notation.
const OLDEST_DRIVER: u32 = 12_040;

/// One GPU, and the stream on which this crate works. Clones share both.
#[derive(Clone, Debug)]
pub struct Gpu(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    name: String,
    architecture: u32,
    multiprocessors: u32,
    driver_version: (u32, u32),
    pub(crate) largest_grid: Dim,
    pub(crate) largest_block: Dim,
    /// What a block can have, if its kernel asks.
    pub(crate) most_shared_memory: u32,
    stream: Arc<CudaStream>,
    pub(crate) side: Mutex<SideChannel>,
    pub(crate) queue: Mutex<Queue>,
}

impl Gpu {
    /// Opens the first GPU. `CUDA_VISIBLE_DEVICES` chooses among several.
    ///
    /// # Errors
    ///
    /// [`Error::NoDriver`], [`Error::OldDriver`] or [`Error::NoGpu`], or whatever else the driver reports.
    pub fn open() -> Result<Self> {
        // SAFETY: this loads the system's NVIDIA driver, whose initialisers ask nothing of the caller.
        // Without it, cudarc would panic.
        let _driver = unsafe { libloading::Library::new(DRIVER) }.map_err(|_| Error::NoDriver)?;
        let context = CudaContext::new(0).map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_INVALID_DEVICE => Error::NoGpu,
            CUresult::CUDA_ERROR_STUB_LIBRARY => Error::NoDriver,
            _ => error.into(),
        })?;
        Self::from_context(&context)
    }

    /// Works in a context that the program already has, on streams of its own.
    ///
    /// # Errors
    ///
    /// [`Error::OldDriver`], or whatever the driver reports.
    pub fn from_context(context: &Arc<CudaContext>) -> Result<Self> {
        let attribute = |which: Attribute| context.attribute(which).map(i32::unsigned_abs);
        let dim = |[x, y, z]: [Attribute; 3]| -> Result<Dim> {
            Ok(Dim([attribute(x)?, attribute(y)?, attribute(z)?]))
        };
        Ok(Self(Arc::new(Shared {
            driver_version: usable_driver_version()?,
            name: context.name()?,
            architecture: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            largest_grid: dim([
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ])?,
            largest_block: dim([
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ])?,
            most_shared_memory: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            stream: context.new_stream()?,
            side: Mutex::new(SideChannel::new(context)?),
            queue: Mutex::default(),
        })))
    }

    /// The product's name, such as `NVIDIA H200`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The number in the name of its instruction set: 90 for `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.0.architecture
    }

    /// How many streaming multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.0.multiprocessors
    }

    /// The major and minor version of the newest CUDA that the driver supports.
    pub fn driver_version(&self) -> (u32, u32) {
        self.0.driver_version
    }

    /// The stream on which kernels run and buffers are copied, and through it the context.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.0.stream
    }

    /// Sets the size of the heap that `malloc` uses inside kernels.
    ///
    /// # Errors
    ///
    /// The driver refuses once the process has launched a kernel that uses `malloc`.
    pub fn set_heap_size(&self, bytes: usize) -> Result<()> {
        Ok(self.ready()?.context().set_limit(sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, bytes)?)
    }

    pub(crate) fn cannot_load(&self, cause: DriverError) -> Error {
        Error::Load { architecture: self.architecture(), cause }
    }
}

fn usable_driver_version() -> Result<(u32, u32)> {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    let version = version.unsigned_abs();
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if version < OLDEST_DRIVER {
        return Err(Error::OldDriver { major, minor });
    }
    Ok((major, minor))
}
