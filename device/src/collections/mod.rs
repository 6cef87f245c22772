//! Collections that all threads of a GPU may use at once.
//!
//! | Type | Is | Built on |
//! |---|---|---|
//! | [`List`] | first in, first out, with a length and iteration | one mutex |
//! | [`Queue`] | first in, first out, and able to wait | a ring of slots |
//! | [`Stack`] | last in, first out | one tagged pointer, lock-free |
//! | [`HashMap`] | values of any size, by key | a mutex for each bucket |
//! | [`Pool`] | an allocator for one type | lock-free free lists |
//!
//! Any set of lanes may call any method, on every target. The one exception is the queue's blocking
//! forms, which need `sm_70`. A collection has a fixed capacity, and hands a
//! value back in [`Full`] when it has no room. A value takes up room from the start of the call that adds it
//! to the end of the call that takes it out.
//!
//! The host makes one with `with_capacity`, and `warplock-gpu` moves it to the GPU and back. A kernel
//! takes it as a shared reference, such as `list: &List<u32>`. Values cross as bytes, so their types need
//! the same layout on both sides, as `#[repr(C)]` gives, and must not point to the other side's memory.

mod counter;
mod full;
pub mod hash_map;
pub mod list;
mod pile;
mod pool;
pub mod queue;
mod region;
pub mod stack;

pub use full::Full;
pub use pool::{Pool, Pooled};
#[cfg(not(target_arch = "nvptx64"))]
pub use region::Collection;
#[doc(inline)]
pub use {
    hash_map::HashMap,
    list::{Heap, List},
    queue::Queue,
    stack::Stack,
};
