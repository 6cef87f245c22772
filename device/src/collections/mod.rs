//! Collections that all threads of a GPU may use at once.
//!
//! | To | Use | Built on |
//! |---|---|---|
//! | count, sum or look up by key | [`Table`], or [`Set`] for keys alone | open addressing, lock-free |
//! | collect values for the next launch | [`AppendBuffer`] | one atomic for each warp, or each block |
//! | run any closure on a key's value, or remove keys | [`HashMap`] | a lock for each bucket |
//! | pass values between running threads | [`Queue`], first in and first out, and able to wait | a ring of slots |
//! | the same, last in and first out | [`Stack`] | an array, pushed and popped in batches |
//! | the same, with a length and iteration | [`List`] | one mutex |
//! | allocate values of one type | [`Pool`] | a bitmap, lock-free |
//!
//! Any set of lanes may call any method, on every target. The one exception is the queue's blocking
//! forms, which need `sm_70`. A collection has a fixed capacity, and hands a
//! value back in [`Full`] when it has no room. A value takes up room from the start of the call that adds it
//! to the end of the call that takes it out.
//!
//! The host makes one with `with_capacity`, and `warplock-gpu` moves it to the GPU and back. A kernel
//! takes it as a shared reference, such as `list: &List<u32>`. Values cross as bytes, so their types need
//! the same layout on both sides, as `#[repr(C)]` gives, and must not point to the other side's memory.

mod append_buffer;
mod bitmap;
mod counter;
mod full;
pub mod hash_map;
pub mod list;
mod node;
mod place;
mod pool;
pub mod queue;
mod region;
pub mod stack;
pub mod table;

pub use append_buffer::AppendBuffer;
pub use full::Full;
pub use pool::{Pool, Pooled};
#[cfg(not(target_arch = "nvptx64"))]
pub use region::Collection;
#[doc(inline)]
pub use {
    hash_map::HashMap,
    list::{Heap, List},
    queue::{Queue, WorkQueue},
    stack::Stack,
    table::{Set, Table},
};
