//! The assembler in this machine's GPU driver.
//!
//! The driver has no call that returns the code that it would run. Its linker comes close, but assembles as
//! for `-rdc`, which gives a `YIELD` to spins that really have none. So a child process loads the PTX as a
//! program would, and the cubin is taken from the cache that the driver writes.

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use warplock_review::Driver;
use warplock_toolchain::Arch;

pub(super) struct Jit {
    name: String,
    arch: Arch,
}

impl Jit {
    pub(super) fn open() -> Result<Self> {
        let (gpu, arch) =
            crate::gpu::open().context("`--jit` needs a GPU; leave it out to use ptxas")?;
        let (major, minor) = gpu.driver_version();
        Ok(Self { name: format!("the JIT of the CUDA {major}.{minor} driver"), arch })
    }
}

impl Driver for Jit {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn gpu(&self) -> Arch {
        self.arch
    }

    fn assemble(&self, ptx: &str) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
        Ok(load_in_child(ptx)?)
    }
}

fn load_in_child(ptx: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let (file, cache) = (scratch.path().join("module.ptx"), scratch.path().join("cache"));
    fs::write(&file, ptx)?;
    let child = Command::new(std::env::current_exe()?)
        .arg("load-ptx")
        .arg(file)
        .env("CUDA_CACHE_PATH", &cache)
        .env("CUDA_MODULE_LOADING", "EAGER")
        .env_remove("CUDA_CACHE_DISABLE")
        .env_remove("CUDA_CACHE_MAXSIZE")
        .output()?;
    ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr).trim());
    cached_cubin(&cache).context("its cache holds no cubin in a form that is known here")
}

/// An entry of the cache has a header, the PTX, and then the cubin to its end.
fn cached_cubin(cache: &Path) -> Option<Vec<u8>> {
    walkdir::WalkDir::new(cache).into_iter().flatten().find_map(|entry| {
        let mut bytes = fs::read(entry.path()).ok()?;
        let start = bytes.windows(4).position(|window| window == b"\x7fELF")?;
        Some(bytes.split_off(start))
    })
}

/// Load PTX and do nothing with it, so that the driver caches its code
#[derive(Debug, clap::Args)]
#[command(hide = true)]
pub(crate) struct Args {
    file: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        crate::gpu::open()?.0.load(&fs::read(self.file)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
