//! A ring of stages in shared memory, which one warp fills while the others read.
//!
//! ```
//! use warplock_device::atomic::{Atomic, Ordering::Relaxed};
//! use warplock_device::{group::ThreadBlock, kernel, pipeline::Pipeline, ptx};
//!
//! #[kernel]
//! pub fn sum(
//!     block: &mut ThreadBlock<64>,
//!     total: &Atomic<u32>,
//!     numbers: &[u32],
//!     #[shared] ring: Pipeline<u32, 128, 4>,
//! ) {
//!     ring.run(
//!         block,
//!         |producer, _| {
//!             for tile in numbers.chunks(128) {
//!                 let Some(mut stage) = producer.acquire() else { break };
//!                 stage.copy(tile);
//!             }
//!         },
//!         |consumer, group| {
//!             while let Some(stage) = consumer.wait() {
//!                 total.store_add(group.stride(stage.len()).map(|index| stage[index]).sum(), Relaxed);
//!             }
//!         },
//!     );
//! }
//!
//! let (total, numbers) = (Atomic::new(0), Vec::from_iter(1..=1000));
//! ptx::cpu::launch(1, 64, sum(&total, &numbers));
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
use ring::Ring;

/// A ring of `STAGES` stages of up to `LEN` elements each, which is a `#[shared]` parameter of a
/// [`kernel`](crate::kernel). It needs `sm_70`. The [module](self) has an example.
///
/// It lies in static shared memory, of which a kernel can have 48 KiB. The last warp of the block is the producer, and
/// the others are consumers. A thread that drops it, as at an early `return`, finishes its part at once.
#[derive(Debug)]
pub struct Pipeline<'a, T: Pod, const LEN: usize, const STAGES: usize> {
    ring: &'a Ring<T, LEN, STAGES>,
    stays_in_its_thread: PhantomData<*const ()>,
}

impl<'a, T: Pod, const LEN: usize, const STAGES: usize> Pipeline<'a, T, LEN, STAGES> {
    /// Runs `produce` in the producer's lanes and `consume` in the other threads, and then waits for the block.
    ///
    /// Either may return at any time. When `produce` has, the consumers get what it filled, and then `None`. A consumer
    /// that has returned lets each later stage pass, and when all have, the producer gets `None`.
    #[inline(always)]
    pub fn run<'source, const X: u32, const Y: u32, const Z: u32>(
        self,
        block: &mut ThreadBlock<X, Y, Z>,
        produce: impl FnOnce(&mut Producer<'a, 'source, T, LEN, STAGES>, &mut Warp<'_>),
        consume: impl FnOnce(&mut Consumer<'a, T, LEN, STAGES>, &mut Group),
    ) {
        let ring = ManuallyDrop::new(self).ring;
        block.split(
            consumers(),
            // SAFETY: this thread's pipeline is used up, and the consumers are the first part.
            |group| unsafe { Consumer::serve(ring, |consumer| consume(consumer, group)) },
            // SAFETY: likewise, and the producer is the rest.
            |group| unsafe {
                Producer::serve(ring, |producer| produce(producer, &mut group.warp()));
            },
        );
    }
}

impl<T: Pod, const LEN: usize, const STAGES: usize> Drop for Pipeline<'_, T, LEN, STAGES> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this thread's pipeline is used up, and the thread takes its own role.
        unsafe {
            match ptx::thread_rank() < consumers() {
                _ if ptx::is_unwinding() => {}
                true => Consumer::serve(self.ring, |_| ()),
                false => Producer::serve(self.ring, |_| ()),
            }
        }
    }
}

/// The number of threads before the block's last warp.
#[inline(always)]
fn consumers() -> u32 {
    ptx::block_dim().count() as u32 - WARP_SIZE
}

// SAFETY: the first thread initialises all but the stages, and each thread opens it once.
unsafe impl<'a, T: Pod, const LEN: usize, const STAGES: usize> Shared<'a>
    for Pipeline<'a, T, LEN, STAGES>
{
    type Storage = Ring<T, LEN, STAGES>;

    #[inline(always)]
    unsafe fn prepare(storage: *mut Self::Storage, (): ()) {
        let threads = ptx::block_dim().count() as u32;
        assert!(
            threads > WARP_SIZE && threads.is_multiple_of(WARP_SIZE),
            "a block with a pipeline has two or more whole warps"
        );
        // SAFETY: the caller's promise.
        unsafe { Ring::init(storage, consumers()) };
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Self::Storage, (): (), _: &'a ()) -> Self {
        // SAFETY: it has been initialised.
        Self { ring: unsafe { &*storage }, stays_in_its_thread: PhantomData }
    }
}
