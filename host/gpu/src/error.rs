use std::time::Duration;

use cudarc::driver::{DriverError, sys::CUresult};
use warplock_device::sync::checked::Report;

use crate::Dim;

/// The result of anything that talks to the GPU.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the GPU could not do something. Each message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and its fields mean")]
pub enum Error {
    #[error(
        "no NVIDIA driver found (libcuda.so): running kernels needs an NVIDIA GPU and its driver"
    )]
    NoDriver,
    #[error(
        "the NVIDIA driver is for CUDA {major}.{minor}: update it to one for 12.4 (driver 550) or later"
    )]
    #[non_exhaustive]
    OldDriver { major: u32, minor: u32 },
    #[error("the NVIDIA driver sees no GPU: look at `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoGpu,
    #[error("this GPU (sm_{architecture}) cannot load the code: {}; build it for this GPU", describe(*.cause))]
    #[non_exhaustive]
    Load { architecture: u32, cause: DriverError },
    #[error("the code cannot be loaded: {reason}; build or copy it again")]
    #[non_exhaustive]
    BadImage { reason: &'static str },
    #[error("the module has no kernel `{0}`")]
    NoKernel(String),
    #[error("`{kernel}` takes {expected} argument(s), but {given} were given")]
    #[non_exhaustive]
    ArgumentCount { kernel: String, expected: usize, given: usize },
    #[error(
        "argument {position} of `{kernel}` has {given} bytes, but the kernel takes {expected} there"
    )]
    #[non_exhaustive]
    ArgumentSize { kernel: String, position: usize, expected: usize, given: usize },
    #[error(
        "the module's `{0}` is not a `#[kernel]` with the parameters that this program knows: build both again"
    )]
    OtherSignature(String),
    #[error(
        "argument {position} of `{kernel}` has {given} element(s), but the kernel takes {expected}"
    )]
    #[non_exhaustive]
    ArgumentLength { kernel: String, position: usize, expected: usize, given: usize },
    #[error(
        "argument {position} of `{kernel}` has {len} elements, which are not whole rows of {width}"
    )]
    #[non_exhaustive]
    ArgumentWidth { kernel: String, position: usize, len: usize, width: usize },
    #[error("`{0}` takes a block of any size: give one with `.block(threads)`")]
    NoBlock(String),
    #[error("`{kernel}` takes a block of {own}, not {given}")]
    #[non_exhaustive]
    WrongBlock { kernel: String, given: Dim, own: Dim },
    #[error(
        "the driver refuses a block of {given} for `{kernel}`: give it the block that it was compiled for"
    )]
    #[non_exhaustive]
    RefusedBlock { kernel: String, given: Dim },
    #[error("a {what} of {given} cannot be launched: each side must be from 1 up to {most}")]
    #[non_exhaustive]
    Shape { what: &'static str, given: Dim, most: Dim },
    #[error("`{kernel}` can have at most {most} threads in a block, not {given}")]
    #[non_exhaustive]
    BlockTooLarge { kernel: String, given: u64, most: u32 },
    #[error(
        "`{kernel}` can have at most {most} bytes of dynamic shared memory in a block, not {given}"
    )]
    #[non_exhaustive]
    SharedMemory { kernel: String, given: u32, most: u32 },
    #[error("`{kernel}` cannot be launched in clusters of {cluster}: {reason}")]
    #[non_exhaustive]
    Cluster { kernel: String, cluster: Dim, reason: String },
    #[error(
        "{blocks} blocks of `{kernel}` cannot be resident at once, as a cooperative launch needs: \
         the largest grid that can has {largest} blocks"
    )]
    #[non_exhaustive]
    NotResident { kernel: String, blocks: u64, largest: u32 },
    #[error("the GPU has no room for {len} elements of {size} bytes")]
    #[non_exhaustive]
    OutOfMemory { len: usize, size: usize },
    #[error("{len} bytes at offset {offset} do not fit a buffer of {size} bytes")]
    #[non_exhaustive]
    OutOfBounds { offset: usize, len: usize, size: usize },
    /// The kernel trapped or made a bad access. The driver then refuses the process any further work.
    /// There is a report if a build with the feature `checked` found a deadlock, or one with `panic-report` panicked.
    #[error("`{kernel}` failed: {}", .report.as_ref().map_or_else(|| describe_fault(*.cause), ToString::to_string))]
    #[non_exhaustive]
    Fault { kernel: String, cause: DriverError, report: Option<Box<Report>> },
    /// The kernel is still running. Unless it ends by itself, only the end of the process stops it.
    #[error("`{kernel}` is still running after {after:.1?}")]
    #[non_exhaustive]
    Deadline { kernel: String, after: Duration },
    #[error(
        "the GPU is still running a kernel that passed its deadline; ending the process stops it"
    )]
    Busy,
    #[error("`{0}` waits for its whole grid, which may need the room that a watchdog would take")]
    NeedsWholeGpu(String),
    #[error("the NVIDIA driver reports: {}", describe(*.0))]
    Driver(DriverError),
}

impl From<DriverError> for Error {
    fn from(cause: DriverError) -> Self {
        Self::Driver(cause)
    }
}

/// A panic is a trap, which the driver calls an unspecified launch failure.
fn describe_fault(error: DriverError) -> String {
    let hint = match error.0 {
        CUresult::CUDA_ERROR_LAUNCH_FAILED => {
            "; if it is Rust and panicked, the feature `panic-report` of warplock-device shows where and why"
        }
        _ => "",
    };
    describe(error) + hint
}

/// The driver's words for an error, and the name to search for.
fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} ({:?})", text.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
