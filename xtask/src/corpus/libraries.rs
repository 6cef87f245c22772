//! The code that is checked: NVIDIA's libraries from CUDA 12.9, and CUB.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use warplock_toolchain::{Package, Source, Target, Toolchain};

const TERMS: &str = "This is NVIDIA's library, under its licence (see info/licenses there).";

/// Code that is known to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Library {
    Cub,
    Nvjpeg,
    Curand,
    Cusolver,
    Cusparse,
}

impl Library {
    /// The file to check on `target`, which is fetched, or else built in `scratch`.
    pub(super) fn file(
        self,
        toolchain: &Toolchain,
        target: Target,
        scratch: &Path,
    ) -> Result<PathBuf> {
        let (name, version, build, bytes, sha256) = match self {
            Self::Cub => return cub(toolchain, target, scratch),
            Self::Nvjpeg => (
                "libnvjpeg",
                "12.4.0.76",
                "hecca717_1",
                3_582_778,
                "14a57af0552fc9a4c929b4e278d05f9d431ee733264fac8e72eac9086509fad0",
            ),
            Self::Curand => (
                "libcurand",
                "10.3.10.19",
                "h676940d_1",
                46_221_876,
                "3d40daf956b220cc367a6306ede1e259446fb844051bcfed87c46539cc1aaf03",
            ),
            Self::Cusolver => (
                "libcusolver",
                "11.7.5.82",
                "h676940d_2",
                205_149_446,
                "8691cf6b1585cf6251663029e00485da5a912f6ca0ff7e5c31a6d8d604b29253",
            ),
            Self::Cusparse => (
                "libcusparse",
                "12.5.10.65",
                "hecca717_2",
                208_846_028,
                "7b511549a22df408d36dadbeabdfd9c35b124d9d6f000b29ffcbe4b38b7faeb7",
            ),
        };
        let package = Package { name, version, build, platform: "linux-64", bytes, sha256 };
        Ok(toolchain
            .fetch(package, TERMS)?
            .join(format!("targets/x86_64-linux/lib/{name}.so.{version}")))
    }
}

fn cub(toolchain: &Toolchain, target: Target, scratch: &Path) -> Result<PathBuf> {
    let ptx = toolchain.compile(&Source::cuda("cub", include_str!("cub.cu")), target)?;
    let file = scratch.join("cub.ptx");
    fs::write(&file, ptx.text())?;
    Ok(file)
}
