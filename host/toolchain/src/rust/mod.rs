//! Rust to PTX.
//!
//! `core` and the third-party crates are built once for all targets, `warplock-device` once for each PTX
//! target, and the user's code is joined to them by fat LTO. No linker takes part.

mod compiler;
mod diagnostics;
mod directives;
mod experiment;
mod inputs;
mod ir;
mod library;
mod lines;
mod package;
mod sysroot;

use std::{path::PathBuf, process::Command};

use compiler::Compiler;
pub(crate) use compiler::PINNED;
pub(crate) use inputs::Inputs;
use once_cell::sync::OnceCell;

use crate::{Arch, Ptx, Result, Source, Tool, cache::Cache, cuda::version};

const TRIPLE: &str = "nvptx64-nvidia-cuda";
const EDITION: &str = "--edition=2024";

/// What a panic does. Every crate must be built for the same, `core` included.
#[derive(Clone, Copy, Debug)]
enum Panic {
    /// It is a bare trap, so no handler or message reaches the SASS.
    Trap,
    /// It calls the handler of `warplock-device`, which tells the host.
    Report,
}

impl Panic {
    const REPORT_FEATURE: &str = "panic-report";

    /// A package may name the feature as its own, or as `warplock-device/panic-report`.
    fn of(features: &[String]) -> Self {
        let is_asked =
            features.iter().any(|it| it.rsplit('/').next() == Some(Self::REPORT_FEATURE));
        if is_asked { Self::Report } else { Self::Trap }
    }

    /// The flags for every crate.
    fn common_flags(self) -> [&'static str; 3] {
        let strategy = match self {
            Self::Trap => "-Cpanic=immediate-abort",
            Self::Report => "-Cpanic=abort",
        };
        ["-Cembed-bitcode=yes", "-Zunstable-options", strategy]
    }
}

/// LLVM would copy a call into both arms of a branch before it knows that the callee is convergent.
const KEEP_WARPS_WHOLE: &str = "-Cllvm-args=-callsite-splitting-duplication-threshold=0";

/// rustc would ask for numeric labels, which PTX lacks.
const ALLOW_LABELS: &str = "-Anamed_asm_labels";

/// For the crate that becomes the PTX module. `line-tables-only` would give PTX that ptxas rejects.
const MODULE_FLAGS: [&str; 3] =
    ["-Cdebuginfo=line-directives-only", "-Zverbose-asm", "--remap-path-scope=debuginfo"];

#[derive(Debug)]
pub(crate) struct Rust {
    cache: Cache,
    /// The rustup toolchain to use in place of the pinned one.
    choice: Option<String>,
    compiler: OnceCell<Compiler>,
}

impl Rust {
    pub(crate) fn new(cache: Cache, choice: Option<String>) -> Self {
        Self { cache, choice, compiler: OnceCell::new() }
    }

    fn compiler(&self) -> Result<&Compiler> {
        self.compiler.get_or_try_init(|| Compiler::find(self.choice.as_deref()))
    }

    pub(crate) fn describe(&self) -> Result<Tool> {
        let compiler = self.compiler()?;
        Ok(Tool {
            name: "rustc",
            version: compiler.release(),
            path: Some(compiler.program("rustc")),
        })
    }

    /// The flags that build a crate for `arch`.
    fn flags(&self, arch: Arch, panic: Panic) -> Result<Vec<String>> {
        self.compiler()?.ensure_supports(arch)?;
        let version = version::for_llvm(arch);
        // rustc sets no `cfg` for the newest architectures, which the library would take for legacy ones.
        let floor = match arch.number() {
            88 => ",+sm_87",
            100.. => ",+sm_90",
            _ => "",
        };
        let mut flags = self.portable_flags(panic)?;
        flags.extend([
            format!("-Ctarget-cpu={arch}"),
            format!("-Ctarget-feature=+ptx{version}{floor}"),
        ]);
        flags.extend([KEEP_WARPS_WHOLE, ALLOW_LABELS].map(String::from));
        Ok(flags)
    }

    /// The flags that build a crate for any target.
    fn portable_flags(&self, panic: Panic) -> Result<Vec<String>> {
        let sysroot = format!("--sysroot={}", self.sysroot(panic)?.display());
        Ok(panic.common_flags().into_iter().map(String::from).chain([sysroot]).collect())
    }

    pub(crate) fn cargo(&self, arch: Arch) -> Result<Command> {
        Ok(self.compiler()?.cargo(&self.flags(arch, Panic::Trap)?))
    }
}

/// Makes a module that ptxas takes out of rustc's output.
fn module(assembly: &str, source: &Source, source_folder: PathBuf, warnings: String) -> Ptx {
    // Comparing slices calls `memcmp`, and with no linker nothing else supplies it.
    const MEMCMP: &str = ".func  (.param .b32 func_retval0) memcmp\n";
    let mut text = lines::attribute_to_user(&directives::hoist(assembly));
    let declaration = format!(".extern {MEMCMP}");
    if text.contains(&declaration) {
        text = text.replace(&declaration, MEMCMP) + include_str!("memcmp.ptx");
    }
    // Round a call that does not return, ptxas saves no uniform register. The panic handler would overwrite those
    // of the warp's other lanes, which are still running.
    if text.contains("rust_begin_unwind") {
        text = text.replace("\n.noreturn", "\n");
    }
    Ptx { source_folder, warnings, ..Ptx::new(text, source.file().with_extension("ptx")) }
}
