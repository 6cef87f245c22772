//! Small grids for the unit tests.

use super::{DumpedRegisters, DumpedWarp, GlobalMemory, Grid, Lane, ResidentBlock};
use crate::BlockShape;

impl<'a> Grid<'a> {
    /// One block of the kernel `test`. Each warp is given as the index of its next instruction, and the
    /// registers of each of its lanes.
    pub(crate) fn of_warps(warps: &[(u64, &'a [u8])]) -> Self {
        let warp = |(number, &(next, general)): (u32, &(u64, &'a [u8]))| {
            let registers = DumpedRegisters { general, predicates: &[] };
            let lane = |lane| Lane {
                number: lane,
                thread: [32 * number + lane, 0, 0],
                exception: None,
                stack: [16 * next].into_iter().collect(),
                registers,
            };
            DumpedWarp {
                number,
                active: u32::MAX,
                is_halted: false,
                error_address: None,
                register_count: None,
                registers,
                lanes: (0..32).map(lane).collect(),
            }
        };
        Self {
            gpu: 0,
            id: 1,
            symbol: "test",
            cubin: &[],
            block: BlockShape::new(32 * warps.len() as u32, 1, 1).unwrap(),
            size: [1; 3],
            cluster: [1; 3],
            blocks: vec![ResidentBlock {
                index: [0; 3],
                shared_memory: &[],
                warps: (0..).zip(warps).map(warp).collect(),
            }],
            exceptions: Vec::new(),
            is_gpu_full: false,
            is_alone: true,
            code: vec![(0..u64::MAX, "test")],
            parameters: (0, &[]),
            banks: Vec::new(),
            shared_window: None,
            global_memory: GlobalMemory(std::rc::Rc::new(|_, _| None)),
        }
    }
}
