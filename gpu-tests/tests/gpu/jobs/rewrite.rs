use itertools::Itertools;
use warplock_device::{ptx::cpu, sync::Mutex};

use super::with_module;
use crate::harness::DEADLINE;

#[path = "../../../../examples/jobs/rewrite.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

use kernels::{Cell, splice, splice_by_trying};

/// A ring of cells that weigh 1, and all of them but every `gap`th.
fn ring(len: u32, gap: u32) -> (Vec<Mutex<Cell>>, Vec<u32>) {
    let cell = |index| Cell { neighbours: [(index + len - 1) % len, (index + 1) % len], weight: 1 };
    (
        (0..len).map(cell).map(Mutex::new).collect(),
        (0..len).filter(|index| index % gap != 0).collect(),
    )
}

fn check(cells: &[Cell], gap: u32) {
    let len = cells.len() as u32;
    for (index, cell) in (0..).zip(cells).step_by(gap as usize) {
        let neighbours = [(index + len - gap) % len, (index + gap) % len];
        assert_eq!(*cell, Cell { neighbours, weight: gap }, "{index}");
    }
}

#[test]
fn the_test_bed_cuts_neighbouring_cells_out_at_once() {
    for launch in [cpu::Launch::new(1, 36), cpu::Launch::new(1, 36).legacy()] {
        for tries in [false, true] {
            let (cells, doomed) = ring(39, 13);
            launch.run(if tries {
                splice_by_trying(&cells, &doomed)
            } else {
                splice(&cells, &doomed)
            });
            check(&cells.into_iter().map(Mutex::into_inner).collect_vec(), 13);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn neighbouring_cells_are_cut_out_at_once() {
    with_module("rewrite", |gpu, module| {
        for tries in [false, true] {
            let (cells, doomed) = ring(100_000, 50);
            let (cells, doomed) = (gpu.upload(cells)?, gpu.upload(doomed)?);
            let call =
                if tries { splice_by_trying(&cells, &doomed) } else { splice(&cells, &doomed) };
            module.launch(383, call)?.block(256).deadline(DEADLINE).run()?;
            check(&cells.to_vec()?, 50);
        }
        Ok(())
    });
}
