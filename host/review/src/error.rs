//! Why a review could not be done. Each message names the cause and the remedy.

use std::path::PathBuf;

use crate::{
    input::{MAX_DEPTH, MAX_UNPACKED_BYTES},
    names::{shortened, some_of},
};

/// Why a review could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message of each variant documents it and its fields")]
pub enum Error {
    #[error("{} is empty; name a file that holds GPU kernels", .0.display())]
    Empty(PathBuf),

    #[error("{} is not a regular file; save the input and name that file", .0.display())]
    NotAFile(PathBuf),

    #[error(
        "{} is no cubin, binary, SASS listing, PTX, CUDA C++ or `#![no_std]` Rust; name a file that is one of these, or say which with `--as`",
        .0.display()
    )]
    Foreign(PathBuf),

    #[error("{} is over the limit of {} GiB for its kind; check the objects or cubins that it was made from", .file.display(), .limit >> 30)]
    TooLarge { file: PathBuf, limit: u64 },

    #[error("{} is cut short, damaged or too new ({reason}); build it again, or set WARPLOCK_CUDA to the toolkit that built it", .file.display())]
    Damaged { file: PathBuf, reason: String },

    #[error("{} is cut short or damaged ({reason}); copy or download it again", .file.display())]
    DamagedArchive { file: PathBuf, reason: String },

    #[error("{} {reason}", .file.display())]
    Unopened { file: PathBuf, reason: String },

    #[error("{} {reason}", .file.display())]
    BadDump { file: PathBuf, reason: String },

    #[error("{} {reason}", .file.display())]
    BadRecording { file: PathBuf, reason: String },

    #[error("the baseline {} {reason}", .file.display())]
    BadBaseline { file: PathBuf, reason: String },

    #[error("no kernel was running when {} was taken; if the program is stuck, look at its host threads", .0.display())]
    NothingRunning(PathBuf),

    #[error("{} takes the input past the limit of {} GiB unpacked; unpack it and name its parts", .0.display(), MAX_UNPACKED_BYTES >> 30)]
    UnpacksTooLarge(PathBuf),

    #[error("{} is past the limit of {MAX_DEPTH} archives within each other; unpack the outer ones", .0.display())]
    NestedTooDeep(PathBuf),

    #[error("{} holds no GPU code that is built; {}", .file.display(), sources_or_kinds(.sources))]
    NothingBuilt { file: PathBuf, sources: Vec<PathBuf> },

    #[error("{}: {reason}", .file.display())]
    Listing { file: PathBuf, reason: warplock_sass::ParseError },

    #[error(
        "{} has no kernels; a kernel is `__global__` in CUDA C++, and `#[unsafe(no_mangle)] pub extern \"ptx-kernel\"` in Rust, and other functions are checked in the kernels that call them",
        .0.display()
    )]
    NoKernels(PathBuf),

    #[error("there is no kernel `{wanted}`; the kernels are {}", some_of(.found))]
    NoSuchKernel { wanted: String, found: Vec<String> },

    #[error("{} has no code for that target; it has code for {}", .file.display(), some_of(.found))]
    NoSuchTarget { file: PathBuf, found: Vec<String> },

    #[error("`{}` {reason}; give one --arg for each parameter, in order, and name the kernel with --kernel", shortened(.kernel))]
    Misfit { kernel: String, reason: String },

    #[error("the stored snapshot is not what {} gives now; take a new snapshot, and review its diff", .0.display())]
    StaleSnapshot(PathBuf),

    #[error("the driver could not assemble the PTX ({0}); leave out the JIT to use ptxas")]
    Jit(Box<dyn std::error::Error + Send + Sync>),

    #[error(transparent)]
    Toolchain(#[from] warplock_toolchain::Error),

    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Whether the input is sound and merely has no kernels, like most objects of a program.
    pub fn is_lack_of_kernels(&self) -> bool {
        matches!(
            self,
            Self::NoKernels(_) | Self::Toolchain(warplock_toolchain::Error::NoGpuCode(_))
        )
    }
}

fn sources_or_kinds(sources: &[PathBuf]) -> String {
    match sources {
        [] => "name one that has cubins, PTX or programs, or a Cargo.toml".to_owned(),
        _ => format!(
            "name its source to have that built: {}",
            some_of(sources.iter().map(|it| it.display()))
        ),
    }
}
