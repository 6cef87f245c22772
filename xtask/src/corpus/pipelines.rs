//! Kernels that are built on mbarriers: CUTLASS's GEMMs, Triton's and FlashInfer's cubins, all from PyPI.
#![expect(clippy::doc_markdown, reason = "these are the projects' names")]

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;
use warplock_toolchain::{Source, Toolchain};
use xshell::{Shell, cmd};

/// The values of `VARIANT` that `gemm.cu` knows.
const GEMMS: u32 = 10;
const FLASHINFER_CUBINS: usize = 200;
/// One in so many of those was looked at while the checker was built.
const TUNED_ON: usize = 5;
pub(super) const TRITON_CACHE: &str = "triton-cache";

/// Named sets of cubins. The packages are fetched into `folder`, unless they are there.
pub(super) fn cubins(
    toolchain: &Toolchain,
    folder: &Path,
) -> Result<[(&'static str, Vec<PathBuf>); 4]> {
    let flashinfer = flashinfer(folder)?;
    let part = |is_seen| {
        let cubins =
            flashinfer.iter().enumerate().filter(|(index, _)| (index % TUNED_ON == 0) == is_seen);
        cubins.map(|(_, cubin)| cubin.clone()).collect()
    };
    Ok([
        ("CUTLASS", cutlass(toolchain, folder)?),
        ("Triton", triton(folder)?),
        ("FlashInfer, seen", part(true)),
        ("FlashInfer, unseen", part(false)),
    ])
}

pub(super) fn wheel(folder: &Path, name: &str, version: &str) -> Result<PathBuf> {
    let (shell, requirement) = (Shell::new()?, format!("{name}=={version}"));
    cmd!(shell, "python3 -m pip download --quiet --no-deps --only-binary :all: --dest {folder} {requirement}").run()?;
    let start = format!("{name}-{version}-");
    let is_it = |file: &PathBuf| {
        file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    shell
        .read_dir(folder)?
        .into_iter()
        .find(is_it)
        .with_context(|| format!("pip fetched no {requirement}"))
}

fn cutlass(toolchain: &Toolchain, folder: &Path) -> Result<Vec<PathBuf>> {
    let (shell, wheel) = (Shell::new()?, wheel(folder, "nvidia_cutlass", "4.2.0.0")?);
    let headers = "cutlass_library/source/include";
    let pattern = format!("{headers}/*");
    cmd!(shell, "unzip -qn {wheel} {pattern} -d {folder}").run()?;
    let build = |variant| {
        let own = [format!("-DVARIANT={variant}"), format!("-I{}", folder.join(headers).display())];
        let flags =
            own.into_iter().chain(["-DNDEBUG", "--expt-relaxed-constexpr"].map(String::from));
        let source = Source::cuda("gemm", include_str!("gemm.cu")).with_flags(flags);
        let cubin = folder.join(format!("gemm{variant}.cubin"));
        fs_err::copy(toolchain.build(&source, "sm_90a".parse()?)?.path(), &cubin)?;
        Ok(cubin)
    };
    (0..GEMMS).into_par_iter().map(build).collect()
}

pub(super) fn triton(folder: &Path) -> Result<Vec<PathBuf>> {
    let cubins = folder.join("matmul");
    fs_err::create_dir_all(&cubins)?;
    crate::triton::run("xtask/src/corpus/matmul.py", &[&cubins], &folder.join(TRITON_CACHE))?;
    Ok(Shell::new()?.read_dir(cubins)?)
}

pub(super) fn flashinfer_wheel(folder: &Path) -> Result<PathBuf> {
    wheel(folder, "flashinfer_cubin", "0.6.13")
}

/// They are evenly spaced in the order of their paths.
fn flashinfer(folder: &Path) -> Result<Vec<PathBuf>> {
    let (shell, wheel) = (Shell::new()?, flashinfer_wheel(folder)?);
    let listed = cmd!(shell, "unzip -Z1 {wheel} '*.cubin'").read()?;
    let all = listed.lines().sorted().collect_vec();
    let spaced =
        (0..FLASHINFER_CUBINS).map(|index| all.get(index * all.len() / FLASHINFER_CUBINS).copied());
    let chosen = &spaced.collect::<Option<Vec<_>>>().context("FlashInfer's wheel has no cubins")?;
    cmd!(shell, "unzip -qn {wheel} {chosen...} -d {folder}").quiet().run()?;
    Ok(chosen.iter().map(|path| folder.join(path)).collect())
}
