use std::sync::Arc;

use cudarc::{
    driver::{
        CudaFunction, CudaModule,
        sys::{self, CUresult},
    },
    nvrtc::Ptx,
};

use crate::{Dim, Error, Gpu, Result, checked::Mailbox, cooperation::Cooperation, image};

/// Code that is loaded on a GPU.
#[derive(Clone, Debug)]
pub struct Module {
    gpu: Gpu,
    module: Arc<CudaModule>,
    mailbox: Option<Arc<Mailbox>>,
    cooperation: Arc<Cooperation>,
}

/// A kernel that is ready to [`launch`](Self::launch).
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) gpu: Gpu,
    pub(crate) function: CudaFunction,
    name: String,
    parameter_sizes: Vec<usize>,
    registers: u32,
    pub(crate) most_threads: u32,
    pub(crate) has_grid_barrier: bool,
    pub(crate) mailbox: Option<Arc<Mailbox>>,
}

impl Gpu {
    /// Loads a cubin, a fatbin or the text of PTX.
    ///
    /// The sizes that a cubin or a fatbin gives for its parts must fit the slice. What is inside those
    /// parts is left to the driver.
    ///
    /// # Errors
    ///
    /// [`Error::BadImage`] if it is cut short or of another format, and [`Error::Load`] if it holds
    /// no code for this GPU.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        image::check(image)?;
        let cooperation = Arc::new(Cooperation::of(image));
        // The driver is given no length: it finds the end of PTX by a NUL.
        let image = Ptx::from_binary([image, &[0]].concat());
        let module =
            self.ready()?.context().load_module(image).map_err(|cause| self.cannot_load(cause))?;
        Ok(Module {
            gpu: self.clone(),
            mailbox: Mailbox::connect(self, &module)?,
            module,
            cooperation,
        })
    }
}

impl Module {
    /// The kernel with this symbol.
    ///
    /// # Errors
    ///
    /// [`Error::NoKernel`], or whatever the driver reports.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.gpu.ready()?;
        if name.contains('\0') {
            return Err(Error::NoKernel(name.into()));
        }
        let function = self.module.load_function(name).map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_NOT_FOUND => Error::NoKernel(name.into()),
            _ => error.into(),
        })?;
        // Loading is lazy, and would otherwise happen inside the first timed launch.
        // SAFETY: the function is live, and its context is current.
        unsafe { sys::cuFuncLoad(function.cu_function()) }.result()?;
        Ok(Kernel {
            gpu: self.gpu.clone(),
            name: name.into(),
            parameter_sizes: (0..).map_while(|index| parameter_size(&function, index)).collect(),
            registers: function.num_regs()?.unsigned_abs(),
            most_threads: function.max_threads_per_block()?.unsigned_abs(),
            has_grid_barrier: self.cooperation.is_needed_by(name),
            function,
            mailbox: self.mailbox.clone(),
        })
    }
}

/// The driver has no count of parameters: it fails at the first index past the end.
fn parameter_size(function: &CudaFunction, index: usize) -> Option<usize> {
    let (mut offset, mut size) = (0, 0);
    // SAFETY: the function is live, and the pointers are to live integers.
    let found = unsafe {
        sys::cuFuncGetParamInfo(function.cu_function(), index, &raw mut offset, &raw mut size)
    };
    found.result().ok().map(|()| size)
}

impl Kernel {
    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of each parameter in bytes. Machine code records nothing more of their types.
    pub fn parameter_sizes(&self) -> &[usize] {
        &self.parameter_sizes
    }

    /// The registers that each thread uses.
    pub fn registers(&self) -> u32 {
        self.registers
    }

    /// The most blocks of this size, each with `shared_memory` bytes of dynamic shared memory, that can be
    /// resident at once.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn largest_resident_grid(&self, block: impl Into<Dim>, shared_memory: u32) -> Result<u32> {
        self.gpu.ready()?;
        let threads = u32::try_from(block.into().count()).unwrap_or(u32::MAX);
        let each = self.function.occupancy_max_active_blocks_per_multiprocessor(
            threads,
            shared_memory as usize,
            None,
        )?;
        Ok(each * self.gpu.multiprocessors())
    }
}
