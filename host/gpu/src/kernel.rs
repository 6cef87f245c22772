use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use cudarc::{
    driver::{
        CudaFunction, CudaModule,
        sys::{self, CUfunction_attribute, CUresult},
    },
    nvrtc::Ptx,
};

use crate::{
    Dim, Error, Gpu, Result,
    checked::Mailbox,
    cooperation::{self, Cooperation},
    image,
    queue::Deferred,
    shape,
};

/// Code that is loaded on a GPU.
#[derive(Clone, Debug)]
pub struct Module {
    /// The kernels of typed launches, by their signatures. They come first, so that `code` is dropped last.
    pub(crate) launched: Arc<Mutex<HashMap<&'static str, Kernel>>>,
    code: Arc<Code>,
}

/// What a module and its kernels share.
#[derive(Debug)]
pub(crate) struct Code {
    module: Deferred<Arc<CudaModule>>,
    pub(crate) mailbox: Option<Mailbox>,
    cooperation: Cooperation,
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
    pub(crate) own_cluster: Option<Dim>,
    /// The dynamic shared memory that a block can have beside its static.
    pub(crate) most_shared_memory: u32,
    /// It comes after `function`, so that it is the last to let go of the module.
    pub(crate) code: Arc<Code>,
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
        // The driver is given no length: it finds the end of PTX by a NUL.
        let terminated = Ptx::from_binary([image, &[0]].concat());
        let context = self.ready()?.context();
        let module = context.load_module(terminated).map_err(|cause| self.cannot_load(cause))?;
        let module = Deferred::new(self, module);
        let has_marker = module.get_global(cooperation::MARKER, self.stream()).is_ok();
        let cooperation = Cooperation::of(image, has_marker);
        let mailbox = Mailbox::connect(self, &module)?;
        Ok(Module {
            launched: Arc::default(),
            code: Arc::new(Code { module, mailbox, cooperation }),
        })
    }
}

impl Module {
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.code.module.gpu
    }

    pub(crate) fn has_global(&self, symbol: &str) -> bool {
        self.code.module.get_global(symbol, self.gpu().stream()).is_ok()
    }

    /// The kernel with this symbol.
    ///
    /// # Errors
    ///
    /// [`Error::NoKernel`], or whatever the driver reports.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Code { module, cooperation, .. } = &*self.code;
        module.gpu.ready()?;
        if name.contains('\0') {
            return Err(Error::NoKernel(name.into()));
        }
        let function = module.load_function(name).map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_NOT_FOUND => Error::NoKernel(name.into()),
            _ => error.into(),
        })?;
        // Loading is lazy, and would otherwise happen inside the first timed launch.
        // SAFETY: the function is live, and its context is current.
        unsafe { sys::cuFuncLoad(function.cu_function()) }.result()?;
        Ok(Kernel {
            gpu: module.gpu.clone(),
            name: name.into(),
            parameter_sizes: (0..).map_while(|index| parameter_size(&function, index)).collect(),
            registers: function.num_regs()?.unsigned_abs(),
            most_threads: function.max_threads_per_block()?.unsigned_abs(),
            has_grid_barrier: cooperation.is_needed_by(name),
            own_cluster: shape::own_cluster(&module.gpu, &function)?,
            most_shared_memory: (module.gpu.0.most_shared_memory)
                .saturating_sub(function.shared_size_bytes()?.unsigned_abs()),
            function,
            code: Arc::clone(&self.code),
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
        self.allow_shared_memory(shared_memory)?;
        let threads = u32::try_from(block.into().count()).unwrap_or(u32::MAX);
        let each = self.function.occupancy_max_active_blocks_per_multiprocessor(
            threads,
            shared_memory as usize,
            None,
        )?;
        Ok(each * self.gpu.multiprocessors())
    }

    /// A kernel must ask for more than 48 KiB in all. It asks for the most, so that threads cannot undo each other.
    pub(crate) fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        if bytes > 0 {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            self.function.set_attribute(limit, self.most_shared_memory.cast_signed())?;
        }
        Ok(())
    }
}
