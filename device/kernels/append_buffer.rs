//! An array that threads append to.

#![no_std]

use warplock_device::{collections::AppendBuffer, kernel, ptx};

/// Every thread appends its rank, with one atomic for each warp.
#[kernel]
pub fn push(ranks: &AppendBuffer<u32>) {
    let _ = ranks.push(ptx::thread_rank());
}
