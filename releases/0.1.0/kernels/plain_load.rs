//! A wait on a plain load.
//!
//! The compiler may assume that no other thread writes the flag, so it reads it once. What is left of the
//! loop is a branch to itself, on every target. No store can end that, so this kernel is never run.

#![no_std]
#![feature(abi_ptx)]

/// Waits until `flag` is set, and then sets `seen`.
///
/// # Safety
///
/// Both must point to words of global memory. Setting `flag` meanwhile is a data race: the fault on show.
#[unsafe(no_mangle)]
#[expect(clippy::while_immutable_condition, reason = "clippy sees the fault too")]
pub unsafe extern "ptx-kernel" fn plain_load(flag: *const u32, seen: *mut u32) {
    // SAFETY: both pointers are valid.
    unsafe {
        while *flag == 0 {}
        *seen = 1;
    }
}
