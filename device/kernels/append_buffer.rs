//! An array that threads append to.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{collections::AppendBuffer, ptx};

/// Every thread appends its rank, with one atomic for each warp.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn push(ranks: &AppendBuffer<u32>) {
    let _ = ranks.push(ptx::thread_rank());
}
