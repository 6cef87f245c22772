//! Memory that safe code could not reach through a plain reference.
//!
//! | To | Take |
//! |---|---|
//! | write one element for each thread, or a few | [`Output`] |
//! | write a row of a matrix with each block | [`OutputRows`] |
//! | write a small rectangle of a matrix with each thread | [`OutputTiles`] |
//! | write anywhere | a slice of [atomics](crate::atomic), whose relaxed stores are plain ones |
//! | fill an array in shared memory, and then read it | [`Tile`] |
//! | reach the shared memory of other blocks | [`Distributed`] |

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
pub(crate) mod departures;
mod distributed;
mod matrix;
mod output;
mod tile;

pub use distributed::{ClusterWide, Distributed};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use matrix::Matrix;
pub use matrix::{OutputRows, OutputTiles};
pub use output::Output;
pub use tile::{Numbers, Slot, Tile};
