//! A `Pipeline` of two stages, between two warps.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    group::ThreadBlock,
    kernel,
    pipeline::Pipeline,
};

/// Adds up the tiles.
#[kernel]
pub fn sum(
    block: &mut ThreadBlock<64>,
    total: &Atomic<u32>,
    tiles: &[[u32; 32]],
    #[shared] ring: Pipeline<u32, 32, 2>,
) {
    ring.run(
        block,
        |producer, _| {
            for tile in tiles {
                let Some(mut stage) = producer.acquire() else { break };
                stage.copy(tile);
            }
        },
        |consumer, group| {
            while let Some(stage) = consumer.wait() {
                total.store_add(stage[group.rank() as usize], Relaxed);
            }
        },
    );
}
