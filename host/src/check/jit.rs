//! The assembler in this machine's GPU driver.

use anyhow::{Context, Result};
use warplock_gpu::Gpu;
use warplock_review::Driver;
use warplock_toolchain::Arch;

pub(super) struct Jit {
    gpu: Gpu,
    arch: Arch,
}

impl Jit {
    pub(super) fn open() -> Result<Self> {
        let (gpu, arch) =
            crate::gpu::open().context("`--jit` needs a GPU; leave it out to use ptxas")?;
        Ok(Self { gpu, arch })
    }
}

impl Driver for Jit {
    fn name(&self) -> String {
        let (major, minor) = self.gpu.driver_version();
        format!("the JIT of the CUDA {major}.{minor} driver")
    }

    fn gpu(&self) -> Arch {
        self.arch
    }

    fn assemble(&self, ptx: &str) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.gpu.jit(ptx)?)
    }
}
