//! Finds the GPU.

use anyhow::Context;
use warplock_gpu::Gpu;
use warplock_toolchain::Arch;

/// The first GPU, provided that the tools can build for it.
pub(crate) fn open() -> anyhow::Result<(Gpu, Arch)> {
    let gpu = Gpu::open()?;
    let name = format!("sm_{}", gpu.architecture());
    let arch = name.parse().ok().with_context(|| {
        format!("{} is an {name} GPU, and warplock supports sm_50 to sm_121", gpu.name())
    })?;
    Ok((gpu, arch))
}

/// Its name and architecture. It is closed again, because some GPUs admit one process at a time, and
/// that is to be the child that launches the kernels.
pub(crate) fn identify() -> anyhow::Result<(String, Arch)> {
    open().map(|(gpu, arch)| (gpu.name().to_owned(), arch))
}
