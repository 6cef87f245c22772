//! Collectives against a loop over the ranks.

use std::ops::Range;

use itertools::{Itertools, iproduct};
use warplock_device::{ptx::cpu, sync::Mutex};

use super::{Kernel, Machine, Record, Shape, random};

#[path = "../../../kernels/groups.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

on_both!("groups":
    a_block_of_any_shape_combines_in_order_of_rank,
    each_part_of_a_block_combines_its_own,
    raking_combines_in_order_of_rank,
    threads_that_have_returned_are_left_out,
    delegated_sections_run_one_at_a_time,
    dynamic_shared_memory_is_a_slice_of_zeroes,
    each_use_and_type_has_a_shared_variable_of_its_own
);

fn expected(group: &[u32], rank: usize) -> Record {
    let (warp, lane) = (group.chunks(32).nth(rank / 32).unwrap(), rank % 32);
    let reduce = |values: &[u32]| values.iter().copied().reduce(kernels::compose).unwrap();
    let from_initial = |values: &[u32]| values.iter().copied().fold(7 << 16, kernels::compose);
    let sum: u64 = group.iter().copied().map(u64::from).sum();
    let (xor, last) = (group.iter().fold(0, |a, b| a ^ b), group[group.len() - 1]);
    [
        reduce(group),
        reduce(&group[..=rank]),
        from_initial(&group[..rank]),
        from_initial(group),
        sum as u32,
        (sum >> 24) as u32,
        group.iter().map(|value| value % 256).sum(),
        u32::from_le_bytes([xor as u8, group[0] as u8, last as u8, 0]),
        last,
        group.iter().filter(|&value| value % 3 == 0).count() as u32,
        reduce(warp),
        from_initial(&warp[..lane]),
        from_initial(warp),
        warp[(lane + 1) % warp.len()],
        warp.iter().rfold(0, |lanes, value| lanes << 1 | u32::from(value % 3 == 0)),
        u32::from(warp.iter().any(|value| value % 32 == 0))
            + 2 * u32::from(warp.iter().all(|value| value % 32 != 1)),
    ]
}

fn check(records: &[Record], values: &[u32], sizes: &[usize]) {
    let mut first = 0;
    for size in sizes.iter().cycle() {
        let Some(group) = values.get(first..first + size) else { break };
        for rank in 0..group.len() {
            assert_eq!(records[first + rank], expected(group, rank), "rank {rank} of {size}");
        }
        first += size;
    }
    assert_eq!(first, records.len());
}

/// The records and the values of the first block. The others get the same values and must agree, since a record
/// takes as long to work out as its block is large.
fn run_alike(machine: &Machine<'_>, kernel: Kernel, shape: Shape) -> (Vec<Record>, Vec<u32>) {
    let values = random(shape.threads() / shape.grid as usize);
    let mut records = machine.run(kernel, shape, &values.repeat(shape.grid as usize));
    assert!(records.chunks(values.len()).all_equal(), "the blocks of `{}` differ", kernel.0);
    records.truncate(values.len());
    (records, values)
}

fn a_block_of_any_shape_combines_in_order_of_rank(machine: &Machine<'_>) {
    let large: &[_] = match machine {
        Machine::Gpu(_) => &[[32, 1, 1], [256, 1, 1], [511, 1, 1], [8, 8, 8]],
        Machine::TestBed { .. } => &[],
    };
    for &block in [[1, 1, 1], [21, 1, 1], [5, 7, 2]].iter().chain(large) {
        let shape = Shape { block, ..Shape::new(machine.grid(1), 0) };
        let (records, values) = run_alike(machine, named!(whole), shape);
        check(&records, &values, &[values.len()]);
    }
}

fn each_part_of_a_block_combines_its_own(machine: &Machine<'_>) {
    let (records, values) = run_alike(machine, named!(parts), Shape::new(machine.grid(1), 136));
    check(&records, &values, &[32, 64, 40]);
}

fn raking_combines_in_order_of_rank(machine: &Machine<'_>) {
    let kernels: [(Kernel, _); _] = [
        (named!(rake_32), 32),
        (named!(rake_96), 96),
        (named!(rake_256), 256),
        (named!(rake_512), 512),
    ];
    let fits = |&(_, size): &_| size < 256 || matches!(machine, Machine::Gpu(_));
    for (kernel, size) in kernels.into_iter().filter(fits) {
        let (records, block) = run_alike(machine, kernel, Shape::new(machine.grid(1), size));
        for (rank, record) in records.iter().enumerate() {
            let [whole, up_to, before, total, sum, _, bytes, ..] = expected(&block, rank);
            let wide: u64 = block[..=rank].iter().copied().map(u64::from).sum();
            let xor = block[..=rank].iter().fold(0, |a, b| a ^ b);
            assert_eq!(
                record[..5],
                [up_to, (wide >> 16) as u32, xor, before, total],
                "{rank} of {size}"
            );
            let in_first = if rank == 0 { [whole, sum, bytes] } else { [0; 3] };
            assert_eq!(record[5..8], in_first, "{rank} of {size}");
            assert_eq!(record[8..15], expected(&block, rank)[..7], "{rank} of {size}");
        }
    }
}

fn threads_that_have_returned_are_left_out(machine: &Machine<'_>) {
    let tests: [fn(usize) -> bool; _] =
        [|rank| rank < 96, |rank| rank < 41, |rank| rank == 77, |rank| rank > 35 && rank % 3 != 0];
    for stays in tests {
        let shape = Shape::new(machine.grid(1), 128);
        let mark = |(rank, value): (usize, u32)| value >> 1 | u32::from(!stays(rank)) << 31;
        let values = random(128).into_iter().enumerate().map(mark).collect_vec();
        let records = machine.run(named!(survivors), shape, &values.repeat(shape.grid as usize));
        assert!(records.chunks(128).all_equal());

        let live = |ranks: Range<usize>| {
            values[ranks]
                .iter()
                .copied()
                .filter(|&value| !kernels::returns_early(value))
                .collect_vec()
        };
        for (place, rank) in (0..128).filter(|&rank| stays(rank)).enumerate() {
            let [whole, up_to, before, total, sum, _, bytes, ..] = expected(&live(0..128), place);
            let first = rank / 32 * 32;
            let [warp, _, before_in_warp, warp_total, ..] =
                expected(&live(first..first + 32), live(first..rank).len());
            let in_first = if place == 0 { sum } else { 0 };
            assert_eq!(records[rank][..6], [whole, up_to, before, total, sum, bytes], "{rank}");
            assert_eq!(records[rank][6..9], [warp, before_in_warp, warp_total], "{rank}");
            assert_eq!(records[rank][9..12], [up_to, before, in_first], "{rank}");
        }
    }
}

/// The records of `delegate_48` in a block of that size, and of `delegate_any` in any other.
fn delegate(machine: &Machine<'_>, grid: u32, block: u32, values: &[u32]) -> Vec<Record> {
    match *machine {
        Machine::TestBed { is_legacy } => {
            let mut records = vec![Record::default(); values.len()];
            let (small, large) = (Mutex::default(), Mutex::default());
            let launch = cpu::Launch::new(grid, block);
            let launch = if is_legacy { launch.legacy() } else { launch };
            launch.run(match block {
                48 => kernels::delegate_48(&mut records, values, &small, &large),
                _ => kernels::delegate_any(&mut records, values, &small, &large),
            });
            records
        }
        Machine::Gpu(rig) => {
            let records = rig.gpu.zeroed::<Record>(values.len()).unwrap();
            let values = rig.gpu.upload(values.to_vec()).unwrap();
            let [small, large] = [(); 2].map(|()| rig.gpu.zeroed::<[u64; 6]>(1).unwrap());
            let name = if block == 48 { "delegate_48" } else { "delegate_any" };
            let launch = rig.launch(name, grid, block).slice(&records).slice(&values);
            // SAFETY: these are both kernels' parameters, and either mutex fits its zeroes.
            unsafe { launch.buffer(&small).buffer(&large).run() }.unwrap();
            records.into_vec().unwrap()
        }
    }
}

fn delegated_sections_run_one_at_a_time(machine: &Machine<'_>) {
    let grid = if matches!(machine, Machine::Gpu(_)) { 150 } else { 2 };
    let fits = |&block: &u32| block < 256 || matches!(machine, Machine::Gpu(_));
    for block in [1, 35, 48, 512].into_iter().filter(fits) {
        // Some threads of the first block return.
        let mark =
            |(thread, value)| value >> 1 | u32::from(thread < block && thread % 3 == 0) << 31;
        let values = (0..).zip(random((grid * block) as usize)).map(mark).collect_vec();
        let records = delegate(machine, grid, block, &values);
        let live = (0..values.len()).filter(|&thread| !kernels::returns_early(values[thread]));
        for mutex in [0, 2] {
            let turn = |(thread, round): (usize, usize)| {
                let record = &records[thread][4 * round + mutex..];
                (record[0], record[1], thread)
            };
            let turns = iproduct!(live.clone(), 0..2).map(turn).sorted().collect_vec();
            let mut state = 0;
            for (expected, &(count, after, thread)) in (1..).zip(&turns) {
                state = kernels::compose(state, values[thread]);
                assert_eq!(
                    (count, after),
                    (expected, state),
                    "thread {thread} in blocks of {block}"
                );
            }
            for ((.., before), (.., thread)) in turns.into_iter().tuple_windows() {
                let follows = thread >= block as usize && thread % block as usize != 0;
                assert!(!follows || before + 1 == thread, "{thread} came after {before}");
            }
        }
    }
}

fn dynamic_shared_memory_is_a_slice_of_zeroes(machine: &Machine<'_>) {
    // More than a kernel gets without asking, and no whole number of elements.
    let shape = Shape { shared_memory: 50_003, ..Shape::new(machine.grid(2), 40) };
    let values = random(shape.threads());
    let mirrored = values.chunks(40).flat_map(|block| block.iter().rev());
    for (record, &value) in machine.run(named!(reverse), shape, &values).iter().zip(mirrored) {
        assert_eq!(record[..3], [value, 0, 12_500]);
    }
}

fn each_use_and_type_has_a_shared_variable_of_its_own(machine: &Machine<'_>) {
    assert_eq!(machine.run(named!(variables), Shape::new(1, 1), &[0])[0][..5], [1, 2, 3, 5, 5]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_driver_refuses_a_block_that_the_kernel_does_not_take() {
    crate::harness::on_each_target("groups", |rig| {
        let (records, values) =
            (rig.gpu.zeroed::<Record>(256).unwrap(), rig.gpu.zeroed::<u32>(256).unwrap());
        for (kernel, block) in [("parts", [128, 1]), ("parts", [68, 2]), ("reverse", [13, 5])] {
            let launch = rig.launch(kernel, 1, block).shared_memory(1024);
            // SAFETY: these are the kernel's parameters.
            let error = unsafe { launch.slice(&records).slice(&values).run() }.unwrap_err();
            assert!(error.to_string().contains("block"), "{error}");
            assert!(records.to_vec().unwrap().iter().all(|record| *record == [0; 16]), "{error}");
        }
    });
}
