//! The front of the crate.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use fs_err as fs;

use crate::{
    Bundle, Cubin, Embedded, Error, Language, Package, Ptx, Result, Source, Target, Wanted,
    cache::{self, Cache},
    cuda::{Cuda, Program},
    process,
    rust::Rust,
};

/// The compilers, the assembler and the disassembler. Each is found or fetched when first used.
///
/// Every method fails if a tool that it needs cannot be found, fetched or run.
#[derive(Debug)]
pub struct Toolchain {
    cache: Cache,
    cuda: Cuda,
    rust: Rust,
    /// What the pinned tools built beforehand.
    bundle: Option<Bundle>,
}

impl Toolchain {
    /// The pinned tools, or those that the [environment](crate) names. This fetches nothing.
    ///
    /// # Errors
    ///
    /// If the host is not Linux on x86-64, or there is no place for the cache.
    pub fn new() -> Result<Self> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Error::UnsupportedHost);
        }
        let cache = Cache::of_user()?;
        let toolkit = process::setting("WARPLOCK_CUDA").map(PathBuf::from);
        Ok(Self {
            bundle: Bundle::beside_executable().filter(|_| toolkit.is_none()),
            cuda: Cuda::new(cache.clone(), toolkit),
            rust: Rust::new(cache.clone(), None),
            cache,
        })
    }

    /// Uses the CUDA toolkit in this folder.
    #[must_use]
    pub fn with_cuda(self, toolkit: impl Into<PathBuf>) -> Self {
        Self { cuda: Cuda::new(self.cache.clone(), Some(toolkit.into())), bundle: None, ..self }
    }

    /// Uses this rustup toolchain, which must have the `rust-src` component.
    #[must_use]
    pub fn with_rust(self, toolchain: impl Into<String>) -> Self {
        Self { rust: Rust::new(self.cache.clone(), Some(toolchain.into())), bundle: None, ..self }
    }

    /// The cache's folder. It can be deleted whenever nothing is running.
    #[doc(hidden)]
    pub fn cache(&self) -> &Path {
        self.cache.root()
    }

    /// The bytes that each kind of entry takes in the cache.
    #[doc(hidden)]
    pub fn cache_usage(&self) -> Vec<(&'static str, u64)> {
        self.cache.usage()
    }

    /// Removes every entry of the cache, and nothing else in its folder.
    #[doc(hidden)]
    pub fn clear_cache(&self) -> Result<()> {
        self.cache.clear()
    }

    /// Keeps a verdict of the checker's in the cache. `key` is all that it depends on.
    #[doc(hidden)]
    pub fn remember(&self, key: &str, verdict: &[u8]) -> Result<()> {
        self.cache
            .file("verdicts", &cache::key([key]), |file| Ok(fs::write(file, verdict)?))
            .map(drop)
    }

    /// The verdict that was [kept](Self::remember) under `key`.
    #[doc(hidden)]
    pub fn recall(&self, key: &str) -> Option<Vec<u8>> {
        fs::read(self.cache.existing_file("verdicts", &cache::key([key]))?).ok()
    }

    /// The bundle beside the running program, if it has one and the tools are the pinned ones.
    #[doc(hidden)]
    pub fn bundle(&self) -> Option<&Bundle> {
        self.bundle.as_ref()
    }

    /// The Rust compiler.
    ///
    /// # Errors
    ///
    /// If it is not installed.
    #[doc(hidden)]
    pub fn rustc(&self) -> Result<Tool> {
        self.rust.describe()
    }

    /// ptxas, nvdisasm and cuobjdump, in that order. This fetches nothing.
    ///
    /// # Errors
    ///
    /// If the user's toolkit lacks one.
    #[doc(hidden)]
    pub fn cuda_tools(&self) -> Result<[Tool; 3]> {
        let [ptxas, nvdisasm, cuobjdump] = Program::ALL.map(|program| self.cuda.describe(program));
        Ok([ptxas?, nvdisasm?, cuobjdump?])
    }

    /// Compiles `source` for the PTX half of `target`. PTX is returned as it is, and that of Rust has the
    /// oldest version that its code needs.
    ///
    /// # Errors
    ///
    /// [`Error::Rejected`] if the compiler refuses the code.
    pub fn compile(&self, source: &Source, target: Target) -> Result<Ptx> {
        if let Some(ptx) = self.bundle().and_then(|bundle| bundle.ptx(source, target)) {
            return ptx;
        }
        let ptx = match source.language() {
            Language::Rust => self.rust.compile_file(source, target.ptx())?,
            Language::Cargo => self.rust.compile_package(source, target.ptx())?,
            Language::Cuda => self.cuda.compile(source, target.ptx())?,
            Language::Ptx => {
                Ptx { is_the_source: true, ..Ptx::new(source.text().to_owned(), source.file()) }
            }
        };
        let mut ptx = Ptx { source: Some(source.clone().into()), ..ptx };
        match ptx.is_rust().then(|| self.cuda.lower_version(&mut ptx)) {
            // Rust builds without NVIDIA's tools, and then keeps LLVM's version.
            None | Some(Ok(()) | Err(Error::Download { .. } | Error::NotFetched(_))) => Ok(ptx),
            Some(Err(error)) => Err(error),
        }
    }

    /// Compiles CUDA C++ for whatever its flags ask nvcc for, and returns what a program would hold.
    ///
    /// # Errors
    ///
    /// [`Error::Rejected`] if nvcc refuses the code.
    #[doc(hidden)]
    pub fn compile_as_configured(&self, source: &Source) -> Result<Embedded> {
        self.cuda.compile_as_configured(source)
    }

    /// Assembles `ptx` for the SASS half of `target`. What is too new for the pinned ptxas goes to the one beside
    /// the `nvcc` on the `PATH`, or else to that of CUDA 13.
    ///
    /// # Errors
    ///
    /// If the PTX is not for `target`, is [too new](Error::TooNew) for ptxas, or is [rejected](Error::Rejected).
    pub fn assemble(&self, ptx: &Ptx, target: Target) -> Result<Cubin> {
        self.bundle()
            .and_then(|bundle| bundle.cubin(ptx, target))
            .map_or_else(|| self.cuda.assemble(ptx, target), Ok)
    }

    /// Compiles and assembles.
    ///
    /// # Errors
    ///
    /// As [`compile`](Self::compile) and [`assemble`](Self::assemble).
    pub fn build(&self, source: &Source, target: Target) -> Result<Cubin> {
        self.assemble(&self.compile(source, target)?, target)
    }

    /// nvdisasm's listing of a cubin, with source lines where it has them.
    ///
    /// # Errors
    ///
    /// If the file is not a whole cubin.
    pub fn disassemble(&self, cubin: &Cubin) -> Result<String> {
        self.bundle()
            .and_then(|bundle| bundle.listing(cubin))
            .map_or_else(|| self.cuda.disassemble(cubin, None), Ok)
    }

    /// The listing of these kernels alone, with the functions that they call by name.
    #[doc(hidden)]
    pub fn disassemble_only(&self, cubin: &Cubin, kernels: &[&str]) -> Result<String> {
        self.cuda.disassemble(cubin, Some(kernels))
    }

    /// Takes the `wanted` GPU code out of a fatbin, an object, a static or shared library, or an executable, where nvcc
    /// put it or where it lies as data.
    ///
    /// # Errors
    ///
    /// If the file is damaged or [holds none](Error::NoGpuCode).
    #[doc(hidden)]
    pub fn extract(&self, binary: &Path, wanted: Wanted<'_>) -> Result<Embedded> {
        self.cuda.extract(binary, wanted)
    }

    /// Unpacks `package` into the cache, once, and returns its folder.
    #[doc(hidden)]
    pub fn fetch(&self, package: Package, terms: &str) -> Result<PathBuf> {
        crate::package::install(&self.cache, package.name, &[package], terms)
    }

    /// NVIDIA's library for tools that listen to the driver.
    #[doc(hidden)]
    pub fn cupti(&self) -> Result<PathBuf> {
        self.cuda.cupti()
    }

    /// Puts a shared library where other processes can load it, for as long as they run.
    #[doc(hidden)]
    pub fn install_library(&self, library: &[u8]) -> Result<PathBuf> {
        let name = format!("{}.so", cache::key([library]));
        self.cache.file("library", &name, |file| Ok(fs::write(file, library)?))
    }

    /// A `cargo` that builds for `target`, to which the caller adds a subcommand such as `clippy`.
    ///
    /// # Errors
    ///
    /// If `core` cannot be built.
    #[doc(hidden)]
    pub fn cargo(&self, target: Target) -> Result<Command> {
        self.rust.cargo(target.ptx())
    }
}

/// One of the programs of a [`Toolchain`]. It displays as its name and version.
#[derive(Clone, Debug)]
pub struct Tool {
    pub(crate) name: &'static str,
    pub(crate) version: String,
    pub(crate) path: Option<PathBuf>,
}

impl Tool {
    /// Where it is, unless it has yet to be fetched.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{} {}", self.name, self.version))
    }
}
