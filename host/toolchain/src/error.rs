//! What can go wrong. Each message names the cause and the remedy.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Arch, Target, rust::PINNED};

/// Why a job of the toolchain could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message of each variant documents it and its fields")]
pub enum Error {
    #[error(
        "warplock builds kernels on Linux x86-64 only, and this is {} {}; use a container or another machine",
        std::env::consts::OS,
        std::env::consts::ARCH
    )]
    UnsupportedHost,

    #[error("there is no home folder to keep the cache in; set WARPLOCK_CACHE to a folder")]
    NoCache,

    #[error(
        "cannot write to the cache ({0}); set WARPLOCK_CACHE to a folder that you can write to"
    )]
    UnwritableCache(std::io::Error),

    #[error("unknown target `{0}`; write sm_90, or compute_52:sm_75 for older PTX, with any of {known}", known = Arch::names())]
    UnknownTarget(String),

    #[error(
        "PTX for {ptx} cannot be assembled for {sass}; name a GPU that can run it, such as {ptx}"
    )]
    Incompatible { ptx: Arch, sass: Arch },

    #[error(
        "cannot download {package} ({reason}); check the network, or set WARPLOCK_MIRROR to a conda-forge mirror"
    )]
    Download { package: &'static str, reason: String },

    #[error(
        "{0} is needed, and warplock-toolchain was built without its feature `fetch`; switch that on, or run `rustup component add rust-src --toolchain {PINNED}` and, for a cubin, set WARPLOCK_CUDA"
    )]
    NotFetched(&'static str),

    #[error(
        "the download of {package} does not match its checksum, and was discarded; check the proxy or mirror and try again"
    )]
    Checksum { package: &'static str },

    #[error("the CUDA toolkit in {} has no bin/{tool}; name a whole toolkit, or none to have the tools fetched", .toolkit.display())]
    IncompleteToolkit { toolkit: PathBuf, tool: &'static str },

    #[error(
        "Rust {PINNED} is not installed; run `rustup toolchain install {PINNED} --profile minimal`"
    )]
    NoPinnedRust,

    #[error(
        "the Rust toolchain `{0}` is not installed; `rustup toolchain list` shows those that are"
    )]
    NoSuchRust(String),

    #[error(
        "the Rust toolchain `{0}` lacks the source of `core`; run `rustup component add rust-src --toolchain {0}`"
    )]
    NoRustSource(String),

    #[error("{} is not Rust with `#![no_std]`, CUDA C++ or PTX; name a file that holds GPU kernels", .0.display())]
    UnknownLanguage(PathBuf),

    #[error("{} is larger than the limit of {} MiB for a source file; split it", .0.display(), crate::Source::MAX_BYTES >> 20)]
    SourceTooLarge(PathBuf),

    #[error("{} has no library target; kernels belong in src/lib.rs of a package, not of a virtual workspace", .0.display())]
    NoLibrary(PathBuf),

    #[error("{} is not a `#![no_std]` library, so it is built for the host; name {}", .manifest.display(), kernel_crates(.kernels))]
    HostPackage { manifest: PathBuf, kernels: Vec<PathBuf> },

    #[error("neither warplock-device nor {} has a feature `{feature}`; warplock-device has `checked` and `panic-report`", .file.display())]
    UnknownFeature { feature: String, file: PathBuf },

    #[error("the PTX has no `.target` that is known here; it must name one of {known}", known = Arch::names())]
    NoPtxTarget,

    #[error("the PTX is for {found}, not for {}; PTX keeps its own `.target`, so name {found} or a later GPU", .wanted.ptx())]
    WrongPtxTarget { found: Arch, wanted: Target },

    #[error("nvcc would take part of {} for shell syntax; use a path without $, `, \" or \\", .0.display())]
    UnquotablePath(PathBuf),

    #[error("{} is a folder with no Cargo.toml; name a file, or the folder of a cargo package", .0.display())]
    NoManifest(PathBuf),

    #[error("{} is cut short; save or copy the whole PTX again", .0.display())]
    PtxCutShort(PathBuf),

    #[error("{0}; set WARPLOCK_CUDA to a newer CUDA toolkit")]
    TooNew(String),

    #[error("{} holds no GPU code; name the file that nvcc built", .0.display())]
    NoGpuCode(PathBuf),

    #[error("{} is not part of a bundle, and is in the way of one; move it, or name another folder", .0.display())]
    NotABundle(PathBuf),

    /// A compiler or the assembler refused the code.
    #[error(transparent)]
    Rejected(#[from] Rejection),

    #[error(
        "{tool} could not be run ({reason}); check that it is installed and that memory and disk are free, or have it fetched again with `warplock cache --clear`"
    )]
    BrokenTool { tool: String, reason: String },

    #[error(
        "cannot write to the temporary folder ({0}); free some space, or set TMPDIR to another"
    )]
    NoScratchSpace(std::io::Error),

    #[error("{} is cut short or damaged ({reason}); build or copy it again", .file.display())]
    DamagedBinary { file: PathBuf, reason: String },

    #[error("{tool} failed: {message}")]
    Tool { tool: String, message: String },

    #[error(transparent)]
    Io(#[from] std::io::Error),
}

fn kernel_crates(folders: &[PathBuf]) -> String {
    let folders = folders.iter().map(|folder| folder.display()).join(" or ");
    match folders.as_str() {
        "" => "the kernels' crate, or the program that was built".to_owned(),
        _ => format!("the kernels' crate, {folders}"),
    }
}

impl Error {
    pub(crate) fn tool(tool: impl Into<String>, message: impl std::fmt::Display) -> Self {
        Self::Tool { tool: tool.into(), message: format!("{message:#}") }
    }
}

/// A compiler's or the assembler's refusal of some code. It displays as the tool's own diagnostics.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{tool} rejected the code\n{diagnostics}")]
pub struct Rejection {
    pub(crate) tool: String,
    pub(crate) reason: String,
    pub(crate) diagnostics: String,
}

impl Rejection {
    /// The first error, in one line and without its place.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
