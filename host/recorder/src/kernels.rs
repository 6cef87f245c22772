//! From the handle in a launch to its kernel's name, parameters and cubin.
//!
//! CUPTI shows each cubin as it is loaded, but not which handle it gets. A name alone would not do: an autotuner loads
//! many kernels of one name. So a cubin belongs to the module that the call which loaded it returns. Where no call
//! does, it is loaded just before its first launch, and so is the newest without a module that has the name.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::CStr,
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute as Attribute};
use rustc_hash::FxHashMap;
use warplock_formats::cubin::Index;

use crate::{driver::query, lock, store};

/// What is held of cubins in case one of their kernels is launched. Only eager loading comes near it.
const MOST_HELD_BYTES: usize = 2 << 30;

/// A copy of a loaded cubin.
#[derive(Debug)]
pub(crate) struct Cubin {
    pub bytes: Vec<u8>,
    file_name: OnceLock<String>,
}

/// A function that has been launched.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub symbol: String,
    pub cubin: Arc<Cubin>,
    /// Where each lies among the bytes of all.
    pub parameters: Vec<Range<usize>>,
    /// That of a launch which gives none.
    pub cluster: [u32; 3],
    pub context: usize,
    function: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Kernels(Mutex<Tables>);

#[derive(Debug, Default)]
struct Tables {
    /// By CUPTI's id, which counts up. Each has the handle of its module, once that is known.
    cubins: BTreeMap<u32, (Option<usize>, Arc<Cubin>)>,
    held_bytes: usize,
    /// By context and handle.
    kernels: FxHashMap<(usize, usize), Arc<Kernel>>,
}

thread_local! {
    /// The cubin that this thread's current call has loaded.
    static JUST_LOADED: Cell<Option<u32>> = const { Cell::new(None) };
}

impl Cubin {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, file_name: OnceLock::new() }
    }

    /// Its name in a recording.
    pub(crate) fn file_name(&self) -> &str {
        self.file_name.get_or_init(|| format!("{}.cubin", store::digest(&self.bytes)))
    }

    fn has_kernel(&self, symbol: &str) -> bool {
        Index::read(&self.bytes[..]).is_ok_and(|it| it.kernels.iter().any(|it| it.0 == symbol))
    }
}

impl Kernel {
    /// How many of its blocks the GPU of this thread's context holds at once.
    pub(crate) fn resident_blocks(&self, threads: u32, dynamic_shared: u32) -> Option<u32> {
        let count = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let (threads, bytes) = (threads.cast_signed(), dynamic_shared as usize);
        // SAFETY: each call writes one integer. The function is loaded, as the job is launching it.
        let (multiprocessors, each) = unsafe {
            let device = query(|device| sys::cuCtxGetDevice(device))?;
            let each = query(|blocks| {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    blocks,
                    self.function as _,
                    threads,
                    bytes,
                )
            })?;
            (query(|value| sys::cuDeviceGetAttribute(value, count, device))?, each)
        };
        u32::try_from(multiprocessors * each).ok().filter(|&blocks| blocks > 0)
    }
}

impl Kernels {
    pub(crate) fn note_load(&self, id: u32, cubin: &[u8]) {
        let mut tables = lock(&self.0);
        if tables.held_bytes + cubin.len() <= MOST_HELD_BYTES {
            tables.held_bytes += cubin.len();
            tables.cubins.insert(id, (None, Arc::new(Cubin::new(cubin.to_vec()))));
            JUST_LOADED.set(Some(id));
        }
    }

    pub(crate) fn note_unload(&self, id: u32) {
        let mut tables = lock(&self.0);
        if let Some((_, cubin)) = tables.cubins.remove(&id) {
            tables.held_bytes -= cubin.bytes.len();
            // The driver uses their handles again.
            tables.kernels.retain(|_, kernel| !Arc::ptr_eq(&kernel.cubin, &cubin));
        }
    }

    /// A call that returns a module starts.
    pub(crate) fn expect_module() {
        JUST_LOADED.set(None);
    }

    /// It has returned this one.
    pub(crate) fn note_module(&self, module: usize) {
        if let Some(id) = JUST_LOADED.take() {
            lock(&self.0).cubins.entry(id).and_modify(|(owner, _)| *owner = Some(module));
        }
    }

    /// The kernel that a launch in `context` names. The error is the recording's gap, if the handle is good.
    ///
    /// # Safety
    ///
    /// `handle` is the job's `CUfunction` or `CUkernel`, and `context` is this thread's.
    pub(crate) unsafe fn get(
        &self,
        context: usize,
        handle: CUfunction,
    ) -> Result<Arc<Kernel>, Option<String>> {
        let key = (context, handle as usize);
        if let Some(kernel) = lock(&self.0).kernels.get(&key) {
            return Ok(Arc::clone(kernel));
        }
        // SAFETY: the caller's promise. The launch would load the function anyway.
        let (function, module, symbol) = unsafe { identify(handle) }.ok_or(None)?;
        let cubin = self.cubin_of(module, &symbol).ok_or_else(|| {
            format!("CUPTI did not show the code of `{symbol}`; leave CUDA_MODULE_LOADING unset")
        })?;
        let parameter = |index| {
            let mut size = 0;
            // SAFETY: it writes two sizes, or fails past the last parameter.
            let offset = unsafe {
                query(|offset| sys::cuFuncGetParamInfo(function, index, offset, &mut size))
            }?;
            Some(offset..offset + size)
        };
        let side = |attribute| {
            // SAFETY: it writes one integer.
            let side = unsafe { query(|side| sys::cuFuncGetAttribute(side, attribute, function)) };
            side.unwrap_or_default().cast_unsigned().max(1)
        };
        let sides = [
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        ];
        let (parameters, cluster) = ((0..).map_while(parameter).collect(), sides.map(side));
        let kernel = Arc::new(Kernel {
            symbol,
            cubin,
            parameters,
            cluster,
            context,
            function: function as usize,
        });
        lock(&self.0).kernels.insert(key, Arc::clone(&kernel));
        Ok(kernel)
    }

    fn cubin_of(&self, module: usize, symbol: &str) -> Option<Arc<Cubin>> {
        let cubins = &mut lock(&self.0).cubins;
        let owned_by = |owner| {
            let mut newest_first = cubins.iter().rev();
            newest_first.find(|(_, it)| it.0 == owner && it.1.has_kernel(symbol)).map(|(&id, _)| id)
        };
        let id = owned_by(Some(module)).or_else(|| owned_by(None))?;
        let (owner, cubin) = cubins.get_mut(&id)?;
        *owner = Some(module);
        Some(Arc::clone(cubin))
    }
}

/// The loaded function, its module and its symbol.
///
/// # Safety
///
/// `handle` is a `CUfunction` or a `CUkernel`.
unsafe fn identify(handle: CUfunction) -> Option<(CUfunction, usize, String)> {
    // SAFETY: the driver tells the two kinds of handle apart. It keeps the name while the module is loaded.
    unsafe {
        let module_of = |function| query(|module| sys::cuFuncGetModule(module, function));
        let function = match module_of(handle) {
            Some(_) => handle,
            None => query(|function| sys::cuKernelGetFunction(function, handle.cast()))?,
        };
        sys::cuFuncLoad(function).result().ok()?;
        let name = CStr::from_ptr(query(|name| sys::cuFuncGetName(name, function))?);
        Some((function, module_of(function)? as usize, name.to_string_lossy().into_owned()))
    }
}

#[cfg(test)]
impl Kernel {
    pub(crate) fn with_parameters(symbol: &str, parameters: &[Range<usize>]) -> Arc<Self> {
        let (symbol, cubin) = (symbol.to_owned(), Arc::new(Cubin::new(vec![0; 100])));
        Arc::new(Self {
            symbol,
            cubin,
            parameters: parameters.to_vec(),
            cluster: [1; 3],
            context: 0,
            function: 0,
        })
    }
}
