//! The host's side of `warplock-device`'s checked build.

use std::{sync::Arc, time::Duration};

use bytemuck::Zeroable;
use cudarc::driver::{
    CudaModule, DevicePtr, result,
    sys::{self, CUresult},
};
use warplock_device::sync::checked::{Report, Settings};

use crate::{Gpu, Kernel, Result};

/// Where the kernels of a checked module leave their report: in the host's memory, because after a trap
/// the GPU's cannot be read.
#[derive(Debug)]
pub(crate) struct Mailbox {
    gpu: Gpu,
    /// Keeps `settings` valid.
    _module: Arc<CudaModule>,
    settings: sys::CUdeviceptr,
    report: *mut Report,
}

// SAFETY: the host only reads the report, and the driver may be called from any thread.
unsafe impl Send for Mailbox {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// Connects a mailbox to `module`, if that is a checked build.
    pub(crate) fn connect(gpu: &Gpu, module: &Arc<CudaModule>) -> Result<Option<Arc<Self>>> {
        let stream = gpu.ready()?;
        let settings = match module.get_global(Settings::SYMBOL, stream) {
            Ok(global) if global.len() == size_of::<Settings>() => global.device_ptr(stream).0,
            Err(error) if error.0 != CUresult::CUDA_ERROR_NOT_FOUND => return Err(error.into()),
            _ => return Ok(None),
        };
        // SAFETY: the context is current, and the memory has a report's size and the driver's wide alignment.
        let report = unsafe {
            let report = result::malloc_host(size_of::<Report>(), sys::CU_MEMHOSTALLOC_DEVICEMAP)?
                .cast::<Report>();
            report.write(Report::zeroed());
            report
        };
        let mailbox = Self { gpu: gpu.clone(), _module: Arc::clone(module), settings, report };
        mailbox.set_deadline(Settings::DEFAULT_DEADLINE)?;
        Ok(Some(Arc::new(mailbox)))
    }

    /// The report of a kernel that has failed, if it left one.
    pub(crate) fn report(&self) -> Option<Box<Report>> {
        // SAFETY: it is allocated until `drop`, and a failure has ended every kernel that could write it.
        let report = unsafe { self.report.read_volatile() };
        report.is_written().then(|| Box::new(report))
    }

    fn set_deadline(&self, deadline: Duration) -> Result<()> {
        let stream = self.gpu.ready()?;
        // With unified addressing, mapped memory has the same address on the GPU.
        let settings = [Settings::new(self.report.expose_provenance() as u64, deadline)];
        // SAFETY: the global has this size, and the copy ends before `settings` does.
        unsafe { result::memcpy_htod_async(self.settings, &settings, stream.cu_stream()) }?;
        Ok(stream.synchronize()?)
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // A stalled kernel may yet write the report, and freeing would wait for it.
        if self.gpu.ready().is_ok() {
            // SAFETY: `connect` allocated it, and no kernel runs. A failed context has freed it already.
            let _ = unsafe { result::free_host(self.report.cast()) };
        }
    }
}

impl Kernel {
    /// In a checked build, sets how long a thread may wait for a lock before the kernel ends with a report.
    /// It holds for the whole module, and is five seconds at first. Other builds have no such limit.
    ///
    /// # Errors
    ///
    /// Whatever the driver reports.
    pub fn set_lock_deadline(&self, deadline: Duration) -> Result<()> {
        self.mailbox.as_ref().map_or(Ok(()), |mailbox| mailbox.set_deadline(deadline))
    }

    /// The error for a launch that the driver says has failed.
    pub(crate) fn fault(&self, cause: cudarc::driver::DriverError) -> crate::Error {
        let report = self.mailbox.as_ref().and_then(|mailbox| mailbox.report());
        crate::Error::Fault { kernel: self.name().into(), cause, report }
    }
}
