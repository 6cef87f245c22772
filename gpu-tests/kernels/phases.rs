//! Barriers, latches and pipelines. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use core::time::Duration;

use warplock_device::{
    atomic::{Atomic, Block, Device, Ordering::Relaxed, Scope},
    group::ThreadBlock,
    kernel,
    memory::Output,
    pipeline::Pipeline,
    ptx,
    sync::Participant,
    sync::{Barrier, Latch},
};

/// Each thread stays for its own number of rounds, and notes how many came to each.
#[kernel]
pub fn participants(
    mut records: Output<[u32; 16]>,
    rounds: &[u32],
    #[shared] mut barrier: Participant,
    #[shared] came: &[Atomic<u32, Block>; 16],
) {
    let record = records.first_mut().unwrap();
    for round in 0..rounds[ptx::grid_thread_rank()] as usize {
        came[round].store_add(1, Relaxed);
        barrier.sync();
        record[round] = came[round].load(Relaxed);
    }
}

/// The barrier and the latch count the threads of a block of whole warps.
#[inline(always)]
fn each_way<S: Scope>(
    barrier: &Barrier<S>,
    latch: &Latch<S>,
    count: &Atomic<u32, Block>,
    mut sync_warp: impl FnMut(),
) -> [u32; 7] {
    let (rank, add) = (ptx::thread_rank(), || count.store_add(1, Relaxed));
    let look = || {
        let seen = count.load(Relaxed);
        barrier.arrive_and_wait();
        seen
    };
    let was_open = latch.try_wait();
    add();
    let arrival = barrier.arrive();
    while !arrival.wait_timeout(Duration::from_micros(1)) {}
    let after_arrivals = look();

    add();
    sync_warp();
    if ptx::lane_id() == 0 {
        barrier.arrive_many(32);
    }
    barrier.phase(false).wait();
    let after_warps = look();

    barrier.arrive_and_complete(|| count.store(count.load(Relaxed) + 1000, Relaxed));
    let after_completion = look();
    let has_ended_early = barrier.phase(true).wait_timeout(Duration::from_micros(20));

    add();
    latch.arrive_and_wait(1);
    let after_latch = look();
    let mut after_drops = 0;
    if rank % 3 == 0 {
        add();
        barrier.arrive_and_wait();
        after_drops = look();
    } else {
        barrier.arrive_and_drop();
    }
    let (was_open, has_ended_early) = (was_open.into(), has_ended_early.into());
    [
        was_open,
        after_arrivals,
        after_warps,
        after_completion,
        has_ended_early,
        after_latch,
        after_drops,
    ]
}

macro_rules! counted {
    ($name:ident, $S:ty) => {
        #[kernel]
        pub fn $name(
            block: &mut ThreadBlock<96>,
            mut records: Output<[u32; 16]>,
            _values: &[u32],
            #[shared(count = 96)] barrier: &Barrier<$S>,
            #[shared(count = 96)] latch: &Latch<$S>,
            #[shared(count = 0)] open: &Latch<$S>,
            #[shared] count: &Atomic<u32, Block>,
        ) {
            open.wait();
            let record = each_way(barrier, latch, count, || block.warp().sync());
            records.first_mut().unwrap()[..7].copy_from_slice(&record);
        }
    };
}
counted!(counted_in_block, Block);
counted!(counted_in_device, Device);

/// The elements in a stage of [`stream`], with the one that the producer adds.
pub const STAGE: usize = 104;

/// The input is how many stages the first consumer takes, how many elements to skip, and then the elements. Every
/// other consumer takes one stage more. Each notes its number of stages, and a hash of its share of them.
#[kernel]
pub fn stream(
    block: &mut ThreadBlock<96>,
    mut records: Output<[u32; 16]>,
    input: &[u32],
    #[shared] ring: Pipeline<u32, STAGE, 3>,
) {
    let (most, elements) = (input[0] + block.rank() % 2, &input[2 + input[1] as usize..]);
    let (mut filled, mut taken, mut hash) = (0, 0, 0_u32);
    ring.run(
        block,
        |producer, _| {
            for tile in elements.chunks(STAGE - 4) {
                let Some(mut stage) = producer.acquire() else { break };
                stage.copy(tile);
                stage.fill(1, |_| filled);
                filled += 1;
            }
        },
        |consumer, group| {
            while taken < most
                && let Some(stage) = consumer.wait()
            {
                hash = group
                    .stride(stage.len())
                    .fold(hash, |hash, index| hash.rotate_left(5) ^ stage[index]);
                taken += 1;
            }
        },
    );
    records.first_mut().unwrap()[..3].copy_from_slice(&[taken, hash, filled]);
}

/// The warps that the input names leave before they come to the pipeline. The others note their stages.
#[kernel]
pub fn deserted(
    block: &mut ThreadBlock<96>,
    mut records: Output<[u32; 16]>,
    leaves: &[u32],
    #[shared] ring: Pipeline<u32, 4, 2>,
) {
    if leaves[block.rank() as usize / 32] != 0 {
        return;
    }
    let stages = core::cell::Cell::new(0);
    ring.run(
        block,
        |producer, _| {
            while stages.get() < 9 && producer.acquire().is_some() {
                stages.update(|stages| stages + 1);
            }
        },
        |consumer, _| {
            while consumer.wait().is_some() {
                stages.update(|stages| stages + 1);
            }
        },
    );
    records.first_mut().unwrap()[0] = stages.get();
}
