//! The host's side of `warplock-device`'s features `checked` and `panic-report`.

use std::{ptr, sync::Arc, time::Duration};

use bytemuck::Zeroable;
use cudarc::driver::{
    CudaModule, DevicePtr, result,
    sys::{self, CUlimit, CUresult},
};
use warplock_device::sync::checked::{Report, Settings};

use crate::{Gpu, Kernel, Mapped, Result};

/// Room to format a panic's message. That takes indirect calls, so the driver cannot tell how much a kernel needs.
const STACK_BYTES: usize = 4096;

/// Where the kernels of a checked module leave their report: in the host's memory, because after a trap
/// the GPU's cannot be read.
#[derive(Debug)]
pub(crate) struct Mailbox {
    gpu: Gpu,
    /// In the module, which whoever has the mailbox keeps loaded.
    settings: sys::CUdeviceptr,
    report: Mapped<Report>,
}

impl Mailbox {
    /// Connects a mailbox to `module`, if that is a checked build.
    pub(crate) fn connect(gpu: &Gpu, module: &Arc<CudaModule>) -> Result<Option<Self>> {
        let stream = gpu.ready()?;
        let settings = match module.get_global(Settings::SYMBOL, stream) {
            Ok(global) if global.len() == size_of::<Settings>() => global.device_ptr(stream).0,
            Err(error) if error.0 != CUresult::CUDA_ERROR_NOT_FOUND => return Err(error.into()),
            _ => return Ok(None),
        };
        let context = stream.context();
        if context.get_limit(CUlimit::CU_LIMIT_STACK_SIZE)? < STACK_BYTES {
            context.set_limit(CUlimit::CU_LIMIT_STACK_SIZE, STACK_BYTES)?;
        }
        let report = gpu.mapped([Report::zeroed()])?;
        let mailbox = Self { gpu: gpu.clone(), settings, report };
        mailbox.set_deadline(Settings::DEFAULT_DEADLINE)?;
        Ok(Some(mailbox))
    }

    /// The report of a kernel that has failed, if it left one.
    pub(crate) fn report(&self) -> Option<Box<Report>> {
        // Kernels write it, so no reference to it is made.
        let report = ptr::with_exposed_provenance::<Report>(self.report.address() as usize);
        // SAFETY: a failure has ended every kernel that could write it.
        let report = unsafe { report.read_volatile() };
        report.is_written().then(|| Box::new(report))
    }

    fn set_deadline(&self, deadline: Duration) -> Result<()> {
        let stream = self.gpu.ready()?;
        let settings = [Settings::new(self.report.address(), deadline)];
        // SAFETY: the global has this size, and the copy ends before `settings` does.
        unsafe { result::memcpy_htod_async(self.settings, &settings, stream.cu_stream()) }?;
        Ok(stream.synchronize()?)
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
        self.code.mailbox.as_ref().map_or(Ok(()), |mailbox| mailbox.set_deadline(deadline))
    }

    /// The error for a launch that the driver says has failed.
    pub(crate) fn fault(&self, cause: cudarc::driver::DriverError) -> crate::Error {
        let report = self.code.mailbox.as_ref().and_then(Mailbox::report);
        crate::Error::Fault { kernel: self.name().into(), cause, report }
    }
}
