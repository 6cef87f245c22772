//! The shapes that a kernel is run in, and the words that it finds in constant bank 0.

use itertools::{Itertools, iproduct};

use crate::attributes::KernelAttributes;
use crate::facts::program::Program;
use crate::facts::values::{BlockValues, Blocks, EventKind, Mbarrier, Op, Operation, Value};
use crate::limits;
use crate::undecided::Undecided;
use crate::{BlockShape, Launch};

/// The most registers that a block can have.
const BLOCK_REGISTERS: u32 = 1 << 16;

/// The clusters that are tried where the kernel does not fix one.
const CLUSTERS: [[u32; 3]; 9] = [
    [2, 1, 1],
    [1, 1, 1],
    [1, 2, 1],
    [2, 2, 1],
    [4, 1, 1],
    [1, 4, 1],
    [1, 1, 2],
    [4, 2, 1],
    [8, 1, 1],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub block: [u32; 3],
    /// In blocks.
    pub cluster: [u32; 3],
    /// The clusters of a small grid that is run whole. Without it, one cluster stands for any.
    pub grid: Option<[u32; 3]>,
    pub is_block_guessed: bool,
    pub is_cluster_guessed: bool,
    pub is_grid_guessed: bool,
    /// Whether `grid` is only the first clusters of the given grid, whose size they see.
    pub is_grid_partial: bool,
}

impl Shape {
    pub(crate) fn threads(self) -> u32 {
        self.block.iter().product()
    }

    pub(crate) fn warps(self) -> usize {
        self.threads().div_ceil(32) as usize
    }

    pub(crate) fn cluster_size(self) -> usize {
        volume(self.cluster) as usize
    }

    /// Those that are run.
    pub(crate) fn blocks(self) -> usize {
        self.cluster_size() * self.grid.map_or(1, volume) as usize
    }

    /// The one shape that the caller and the cubin leave, or else each that is worth trying.
    pub(super) fn candidates(
        program: &Program<'_>,
        block: Option<BlockShape>,
        launch: &Launch,
        attributes: &KernelAttributes,
        has_remote_accesses: bool,
    ) -> Result<Vec<Self>, Undecided> {
        let blocks = match block {
            Some(block) => vec![block.dimensions()],
            None => {
                let mut blocks = block_guesses(program, attributes.most_threads);
                let registers = attributes.registers.unwrap_or_default();
                let is_launchable =
                    |block: &[u32; 3]| volume(*block).saturating_mul(registers) <= BLOCK_REGISTERS;
                if blocks.iter().any(is_launchable) {
                    blocks.retain(is_launchable);
                }
                blocks
            }
        };
        let clusters = match launch.cluster.or(attributes.cluster) {
            Some(cluster) if !(1..=limits::CLUSTER_BLOCKS).contains(&volume(cluster)) => {
                let reason = format!("a cluster has from 1 to {} blocks", limits::CLUSTER_BLOCKS);
                return Err(Undecided::everywhere(reason));
            }
            Some(cluster) => vec![cluster],
            None if has_remote_accesses || uses_cluster(program) => {
                let divides = |cluster: &[u32; 3]| {
                    launch
                        .grid
                        .is_none_or(|grid| (0..3).all(|axis| grid[axis] % cluster[axis] == 0))
                };
                CLUSTERS.into_iter().filter(divides).collect()
            }
            None => vec![[1; 3]],
        };
        let (is_block_guessed, is_cluster_guessed) = (blocks.len() > 1, clusters.len() > 1);
        let shapes = iproduct!(blocks, clusters);
        Ok(shapes
            .map(|(block, cluster)| Self {
                block,
                cluster,
                grid: None,
                is_grid_guessed: false,
                is_grid_partial: false,
                is_block_guessed,
                is_cluster_guessed,
            })
            .collect())
    }
}

pub(super) fn volume(sides: [u32; 3]) -> u32 {
    sides.into_iter().fold(1, u32::saturating_mul)
}

/// The largest comes first, as it shows the most of what the code does with the thread's index.
fn block_guesses(program: &Program<'_>, bound: Option<u32>) -> Vec<[u32; 3]> {
    let reads = |axis| program.graph().has_leaf(Op::Thread(axis));
    if !reads(1) && !reads(2) {
        let sizes = [1024, 256, 128].into_iter().chain((32..1024).step_by(32)).unique();
        return bound.map_or_else(|| sizes.map(|x| [x, 1, 1]).collect(), |x| vec![[x, 1, 1]]);
    }
    let has_columns = reads(0) || program.graph().has_leaf(Op::Lane);
    let depths: &[u32] = if reads(2) { &[2, 1] } else { &[1] };
    let totals = bound.map_or(vec![256, 1024, 128, 64], |bound| vec![bound]);
    let rows = totals.iter().map(|&total| [total, 1, 1]);
    let shapes = iproduct!(&totals, depths, [32, 16, 64, 8, 128, 4, 256, 2, 1]);
    let shapes = shapes.filter(|&(total, z, x)| total % (x * z) == 0 && (x > 1) == has_columns);
    let shapes = shapes.map(|(total, &z, x)| [x, total / (x * z), z]);
    let operands = program.events().flat_map(|(_, event)| event.kind.operands());
    // Cooperative groups find a block's first thread by the sum of all three indices.
    let choices =
        program.values.blocks.iter().filter_map(BlockValues::choice).filter(|_| !reads(2));
    let uses = operands.chain(choices).collect_vec();
    let is_row = is_only_flattened(program, &uses, Op::BlockSize(0), [1, 2].map(Op::Thread));
    let first = is_row.then(|| rows.clone()).into_iter().flatten();
    first.chain(shapes).chain(rows).unique().collect()
}

/// Whether `uses` take the `indices` along y and z only as multiples of the `width`. Cooperative groups and
/// CUB work out a rank like that in any block or grid, and then that is likeliest to be a row.
pub(super) fn is_only_flattened(
    program: &Program<'_>,
    uses: &[Value],
    width: Op,
    indices: [Op; 2],
) -> bool {
    let graph = program.graph();
    let is_scaled = |value| {
        let factors = || program.slice([value], |it| graph[it].op == Op::Mul);
        graph[value].op == Op::Mul && factors().iter().any(|&it| graph[it].op == width)
    };
    let parts = program.slice(uses.iter().copied(), |value| !is_scaled(value));
    !parts.iter().any(|&part| indices.contains(&graph[part].op))
}

fn uses_cluster(program: &Program<'_>) -> bool {
    program.events().any(|(_, event)| match event.kind {
        EventKind::ClusterArrive | EventKind::ClusterWait => true,
        EventKind::Mbarrier(Mbarrier { operation: Operation::TakeWork { .. }, .. }) => false,
        EventKind::Mbarrier(it) => matches!(it.blocks, Blocks::Mask(_) | Blocks::Pairs(_)),
        _ => false,
    })
}

/// What the driver puts into bank 0 about the launch.
#[derive(Clone, Copy, Debug)]
pub(super) enum DriverWord {
    IsExplicit,
    Side(u8),
    /// As a float, which a block's index is multiplied by.
    Reciprocal(u8),
    /// The clusters of the grid along an axis.
    Count(u8),
    Blocks,
    DynamicShared,
    /// The low or the high word of the arguments' generic address.
    ArgumentsAddress {
        is_high: bool,
    },
}

impl DriverWord {
    pub(super) fn at(architecture: u32, offset: u32) -> Option<Self> {
        match (architecture, offset) {
            (..70, 0xfc) | (70..100, 0x2c) | (100.., 0x2ac) => return Some(Self::DynamicShared),
            (90..100, 0x198 | 0x19c) | (100.., 0x348 | 0x34c) => {
                return Some(Self::ArgumentsAddress { is_high: offset % 8 == 4 });
            }
            _ => {}
        }
        let (explicit, sides, reciprocals, counts, blocks) = match architecture {
            ..90 => return None,
            90..100 => (0x140, 0x144, 0x150, 0x15c, 0x188),
            _ => (0x36c, 0x2a0, 0x2b0, 0x2c0, 0x2cc),
        };
        let axis = |first: u32| {
            (first..first + 12).contains(&offset).then(|| ((offset - first) / 4) as u8)
        };
        (offset == explicit)
            .then_some(Self::IsExplicit)
            .or((offset == blocks).then_some(Self::Blocks))
            .or(axis(sides).map(Self::Side))
            .or(axis(reciprocals).map(Self::Reciprocal))
            .or(axis(counts).map(Self::Count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::flow::{Flow, Pointees};
    use crate::testing::kernel;

    #[test]
    fn a_row_is_tried_first_if_y_only_serves_to_work_out_a_rank() {
        let first_guess = |address: &str| {
            let code = "S2R R0, SR_TID.X; S2R R1, SR_TID.Y; IMAD R2, R1, c[0x0][0x0], R0";
            let kernel = kernel(90, &format!("{code}; STS [{address}], R0; EXIT"));
            let program = Program::new(&kernel, Flow::new(&kernel, &Pointees::default()));
            block_guesses(&program, None)[0]
        };
        assert_eq!(["R2", "R1"].map(first_guess), [[256, 1, 1], [32, 8, 1]]);
    }
}
