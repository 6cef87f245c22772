//! The language that a kernel was written in, whose words its remedies use.

use std::path::Path;

use crate::{Kernel, PtxModule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    Rust,
    Triton,
}

impl Language {
    /// Line tables tell. Without them, PTX from LLVM is most likely rustc's.
    pub(crate) fn of(kernel: &Kernel, ptx: Option<&PtxModule>) -> Self {
        let line = kernel.instructions.iter().find_map(|it| it.source.as_ref()?.first());
        match line.and_then(|line| Path::new(&*line.file).extension()?.to_str()) {
            Some("rs") => Self::Rust,
            Some("py") => Self::Triton,
            None if ptx.is_some_and(|ptx| ptx.is_from_llvm) => Self::Rust,
            _ => Self::Cuda,
        }
    }

    /// How to order what follows a read after it.
    pub(crate) fn acquire(self) -> &'static str {
        match self {
            Self::Cuda => "with acquire ordering, or put `__threadfence()` after that",
            Self::Rust => {
                "with `Acquire` on a `warplock_device` atomic, or put its `fence(Acquire, Device)` after that"
            }
            Self::Triton => "with an atomic that has `sem=\"acquire\"`",
        }
    }

    /// How to order what precedes a write before it.
    pub(crate) fn release(self) -> &'static str {
        match self {
            Self::Cuda => "with release ordering, or put `__threadfence()` before that",
            Self::Rust => {
                "with `Release` on a `warplock_device` atomic, or put its `fence(Release, Device)` before that"
            }
            Self::Triton => "with an atomic that has `sem=\"release\"`",
        }
    }

    pub(crate) fn full_fence(self) -> &'static str {
        match self {
            Self::Cuda => "`__threadfence()`",
            Self::Rust => "`fence(SeqCst, Device)`",
            Self::Triton => "an atomic with `sem=\"acq_rel\"`",
        }
    }

    pub(crate) fn barrier(self) -> &'static str {
        match self {
            Self::Cuda => "`__syncthreads()`",
            Self::Rust => "`ptx::sync_threads()`",
            Self::Triton => "`tl.debug_barrier()`",
        }
    }

    pub(crate) fn warp_sync(self) -> &'static str {
        match self {
            Self::Cuda => "`__syncwarp()`",
            Self::Rust => "`ptx::sync_warp()`",
            Self::Triton => self.barrier(),
        }
    }

    /// The remedy for a scope that reaches one block.
    pub(crate) fn wider_scope(self, is_grid_given: bool) -> String {
        let guess =
            if is_grid_given { "" } else { "; if the grid has one block, say so with --grid 1" };
        let scope = match self {
            Self::Cuda => "`thread_scope_device`, or the functions without `_block`",
            Self::Rust => "the scope `Device`",
            Self::Triton => "`scope=\"gpu\"`",
        };
        format!("use {scope}{guess}")
    }
}
