//! Barriers, latches and pipelines, in hardware and in each fallback.

use itertools::iproduct;

use super::{Machine, Shape, random};

#[path = "../../../kernels/phases.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

on_both!("phases":
    a_barrier_stops_counting_on_a_thread_that_returns,
    a_phase_ends_at_its_last_arrival_and_not_before,
    a_pipeline_delivers_each_stage_until_either_side_returns,
    a_warp_that_never_comes_to_a_pipeline_holds_nobody_up
);

fn a_barrier_stops_counting_on_a_thread_that_returns(machine: &Machine<'_>) {
    let shape = Shape::new(machine.grid(1), 70);
    let rounds = Vec::from_iter(random(shape.threads()).iter().map(|random| random % 17));
    let records = machine.run(named!(participants), shape, &rounds);
    for (records, rounds) in records.chunks(70).zip(rounds.chunks(70)) {
        let came = |round| rounds.iter().filter(|&&own| round < own).count() as u32;
        for (record, &own) in records.iter().zip(rounds) {
            assert_eq!(record[..own as usize], Vec::from_iter((0..own).map(came)));
        }
    }
}

fn a_phase_ends_at_its_last_arrival_and_not_before(machine: &Machine<'_>) {
    let kernels: [super::Kernel; 2] = [named!(counted_in_block), named!(counted_in_device)];
    for kernel in kernels {
        for (rank, record) in
            machine.run(kernel, Shape::new(machine.grid(1), 96), &[0]).iter().enumerate()
        {
            let after_drops = if rank % 3 == 0 { 1320 } else { 0 };
            assert_eq!(record[..7], [0, 96, 192, 1192, 0, 1288, after_drops], "{}", kernel.0);
        }
    }
}

fn a_pipeline_delivers_each_stage_until_either_side_returns(machine: &Machine<'_>) {
    // Skipping 2 aligns the elements for the hardware's copy.
    for (len, skipped, most) in iproduct!([0, 3, 2057], [2, 3], [0, 4, 1000]) {
        let elements = random(len);
        let input = [&[most, skipped], &vec![0; skipped as usize][..], &elements].concat();
        let stages = (0..).zip(elements.chunks(kernels::STAGE - 4));
        let stages = Vec::from_iter(stages.map(|(number, tile)| [tile, &[number]].concat()));

        let records = machine.run(named!(stream), Shape::new(machine.grid(1), 96), &input);
        for (rank, record) in (0..96).cycle().zip(records) {
            let case = format!("rank {rank}, {len} elements from {skipped}, at most {most} stages");
            if rank < 64 {
                let taken = &stages[..stages.len().min(most as usize + rank % 2)];
                let own = taken.iter().flat_map(|stage| stage.iter().skip(rank).step_by(64));
                let hash = own.fold(0_u32, |hash, element| hash.rotate_left(5) ^ element);
                assert_eq!(record[..2], [taken.len() as u32, hash], "{case}");
            } else {
                // The producer is at most a ring ahead when the last consumer returns.
                let filled = [most + 1, most + 4].map(|count| count.min(stages.len() as u32));
                assert!((filled[0]..=filled[1]).contains(&record[2]), "{case}: {}", record[2]);
            }
        }
    }
}

fn a_warp_that_never_comes_to_a_pipeline_holds_nobody_up(machine: &Machine<'_>) {
    for (leaves, stages) in [([1, 0, 0], [0, 9, 9]), ([0, 0, 1], [0; 3]), ([1, 1, 1], [0; 3])] {
        let records = machine.run(named!(deserted), Shape::new(1, 96), &leaves);
        assert_eq!([0, 32, 64].map(|rank| records[rank][0]), stages, "{leaves:?}");
    }
}
