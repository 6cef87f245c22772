//! Memory that safe code could not reach through a plain reference.

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
pub(crate) mod departures;
mod distributed;
mod output;

pub use distributed::{ClusterWide, Distributed};
pub use output::Output;
