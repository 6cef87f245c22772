//! Our side of the `pipeline/…` workloads. `pipeline.cu` has the peers.

#![no_std]

use bytemuck::{Pod, Zeroable};
use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    group::ThreadBlock,
    kernel,
    memory::Output,
    pipeline::Pipeline,
    ptx,
};

/// What a thread reads at once.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Quad([u32; 4]);

/// Makes the data: each word is its index.
#[kernel]
pub fn number(mut quads: Output<Quad>) {
    for (index, quad) in quads.iter_mut() {
        quad.0 = core::array::from_fn(|word| (4 * index + word) as u32);
    }
}

macro_rules! sums {
    ($($name:ident: $len:literal, $stages:literal;)*) => {$(
        /// Adds up the words. The blocks take turns at the tiles, and the last may be short.
        #[kernel]
        pub fn $name(
            block: &mut ThreadBlock<160>,
            total: &Atomic<u32>,
            quads: &[Quad],
            #[shared] ring: Pipeline<Quad, $len, $stages>,
        ) {
            ring.run(
                block,
                |producer, _| {
                    let mut first = ptx::block_rank() * $len;
                    while first < quads.len() && let Some(mut stage) = producer.acquire() {
                        let rest = &quads[first..];
                        stage.copy(&rest[..rest.len().min($len)]);
                        first += ptx::grid_dim().count() * $len;
                    }
                },
                |consumer, group| {
                    let mut own = 0;
                    while let Some(stage) = consumer.wait() {
                        for index in group.stride(stage.len()) {
                            own = stage[index].0.into_iter().fold(own, u32::wrapping_add);
                        }
                    }
                    let sum = group.sum(own);
                    if group.rank() == 0 {
                        total.store_add(sum, Relaxed);
                    }
                },
            );
        }
    )*};
}

sums! {
    sum_4k: 256, 8;
    sum_16k: 1024, 2;
}
