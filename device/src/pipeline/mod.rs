//! A ring of stages in shared memory, which one warp fills while the others read.
//!
//! ```
//! use warplock_device::atomic::{Atomic, Ordering::Relaxed};
//! use warplock_device::{kernel, pipeline::Pipeline, ptx};
//!
//! kernel! {
//!     pub fn sum(total: &Atomic<u32>, numbers: &[u32]) where threads = 64 {
//!         group block;
//!         shared ring: Pipeline<u32, 128, 4>;
//!
//!         ring.run(
//!             block,
//!             |producer, _| {
//!                 for tile in numbers.chunks(128) {
//!                     let Some(mut stage) = producer.acquire() else { break };
//!                     stage.copy(tile);
//!                 }
//!             },
//!             |consumer, group| {
//!                 while let Some(stage) = consumer.wait() {
//!                     total.store_add(group.stride(stage.len()).map(|index| stage[index]).sum(), Relaxed);
//!                 }
//!             },
//!         );
//!     }
//! }
//!
//! let (total, numbers) = (Atomic::new(0), Vec::from_iter(1..=1000));
//! // SAFETY: each thread calls the kernel once, with the same arguments.
//! ptx::cpu::launch(1, 64, || unsafe { sum(&total, &numbers) });
//! assert_eq!(total.into_inner(), 500_500);
//! ```
//!
//! Nothing is left for the two sides to agree on. A stage carries its length, and the end of the stream is a stage
//! too, so the consumers need no count of tiles. A copy counts its own bytes. Each thread keeps its own phase, and
//! moves on only by dropping a stage.
//!
//! | Target | A stage's two barriers | [`copy`](Filling::copy) |
//! |---|---|---|
//! | `sm_70`, `sm_75` | atomics | loads and stores |
//! | `sm_80` to `sm_89` | mbarriers | `cp.async`, 16 bytes a lane |
//! | from `sm_90` | mbarriers | one `cp.async.bulk` |

mod consumer;
mod copy;
mod producer;
mod ring;

use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use bytemuck::Pod;

use crate::entry::Shared;
use crate::group::{Group, ThreadBlock, Warp};
use crate::ptx::{self, WARP_SIZE};
pub use consumer::{Consumer, Stage};
pub use producer::{Filling, Producer};
pub use ring::Pipeline;

/// One thread's place at a [`Pipeline`], as `shared name: Pipeline<…>;` gives it in a [`kernel!`](crate::kernel!).
///
/// The last warp of the block is the producer, and the others are consumers. A seat that is dropped, as at an early
/// `return`, finishes its part at once.
#[derive(Debug)]
pub struct Seat<'a, T: Pod, const LEN: usize, const STAGES: usize> {
    pipeline: &'a Pipeline<T, LEN, STAGES>,
    stays_in_its_thread: PhantomData<*const ()>,
}

impl<'a, T: Pod, const LEN: usize, const STAGES: usize> Seat<'a, T, LEN, STAGES> {
    /// Runs `produce` in the producer's lanes and `consume` in the other threads, and then waits for the block.
    ///
    /// Either may return at any time. When `produce` has, the consumers get what it filled, and then `None`. A consumer
    /// that has returned lets each later stage pass, and when all have, the producer gets `None`.
    #[inline(always)]
    pub fn run<'source>(
        self,
        block: &mut ThreadBlock,
        produce: impl FnOnce(&mut Producer<'a, 'source, T, LEN, STAGES>, &mut Warp<'_>),
        consume: impl FnOnce(&mut Consumer<'a, T, LEN, STAGES>, &mut Group),
    ) {
        let pipeline = ManuallyDrop::new(self).pipeline;
        block.split(
            consumers(),
            // SAFETY: the seat is used up, and the consumers are the first part.
            |group| unsafe { Consumer::serve(pipeline, |consumer| consume(consumer, group)) },
            // SAFETY: likewise, and the producer is the rest.
            |group| unsafe {
                Producer::serve(pipeline, |producer| produce(producer, &mut group.warp()));
            },
        );
    }
}

impl<T: Pod, const LEN: usize, const STAGES: usize> Drop for Seat<'_, T, LEN, STAGES> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the seat is used up, and the thread takes its own role.
        unsafe {
            match ptx::thread_rank() < consumers() {
                _ if ptx::is_unwinding() => {}
                true => Consumer::serve(self.pipeline, |_| ()),
                false => Producer::serve(self.pipeline, |_| ()),
            }
        }
    }
}

/// The number of threads before the block's last warp.
#[inline(always)]
fn consumers() -> u32 {
    ptx::block_dim().count() as u32 - WARP_SIZE
}

// SAFETY: the first thread initialises all but the stages, and each thread opens one seat.
unsafe impl<T: Pod, const LEN: usize, const STAGES: usize> Shared for Pipeline<T, LEN, STAGES> {
    type Storage = Self;
    type Handle<'a> = Seat<'a, T, LEN, STAGES>;

    #[inline(always)]
    unsafe fn prepare(storage: *mut Self, (): ()) {
        let threads = ptx::block_dim().count() as u32;
        assert!(
            threads > WARP_SIZE && threads.is_multiple_of(WARP_SIZE),
            "a block with a pipeline has two or more whole warps"
        );
        // SAFETY: the caller's promise.
        unsafe { Self::init(storage, consumers()) };
    }

    #[inline(always)]
    unsafe fn open<'a>(storage: *mut Self) -> Self::Handle<'a> {
        // SAFETY: it has been initialised.
        Seat { pipeline: unsafe { &*storage }, stays_in_its_thread: PhantomData }
    }
}
