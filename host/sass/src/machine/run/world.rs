//! What the threads of a run find when they start: their indices, the arguments and memory.

use rustc_hash::FxHashMap;

use crate::Launch;
use crate::facts::values::{Op, Value};
use crate::hash::scramble;
use crate::machine::addresses::{ARGUMENTS_ADDRESS, symbol_address};
use crate::machine::arguments::Arguments;
use crate::machine::input::{Input, Scenario};
use crate::machine::launch::{DriverWord, Shape};
use crate::machine::slice::{Slice, Slot};
use crate::machine::term::{Concolic, Taint, Terms};
use crate::machine::vector::{LaneMask, Vector};
use crate::machine::{Pass, Setup};

/// The addresses of the stack, as local and as generic ones.
pub(super) const STACK: std::ops::Range<u32> = 0x00f8_0000..0x00ff_fc00;

pub(super) struct World<'a> {
    pub slice: &'a Slice<'a>,
    pub arguments: &'a Arguments<'a>,
    pub shape: Shape,
    pub terms: Terms,
    /// The work done so far.
    pub steps: u64,
    /// The addresses at which blocks look up their own entries of tables that were given.
    pub block_picks: Vec<Concolic>,
    pass: Pass,
    launch: &'a Launch,
    literals: &'a [u32],
    constants: &'a [u32],
    pub scenario: &'a Scenario,
    pub inputs: FxHashMap<Input, Concolic>,
    /// For each block, the [values that all its threads have](Slice::block_slots), once one has computed them.
    block_words: Vec<Option<Concolic>>,
}

impl<'a> World<'a> {
    pub(super) fn new(setup: &'a Setup<'a>, shape: Shape, scenario: &'a Scenario) -> Self {
        let (terms, steps, block_picks, inputs) = Default::default();
        let Setup { slice, subject, .. } = setup;
        let (arguments, launch, literals) =
            (&subject.arguments, subject.launch, subject.literals());
        let constants = subject.attributes.map_or(&[][..], |attributes| &attributes.constants);
        Self {
            slice,
            arguments,
            shape,
            terms,
            steps,
            block_picks,
            pass: setup.pass,
            launch,
            literals,
            constants,
            scenario,
            inputs,
            block_words: vec![None; shape.blocks() * slice.block_slots],
        }
    }

    /// Where a warp's block keeps a value, if all its threads have the same.
    pub(super) fn block_word(&mut self, warp: usize, slot: Slot) -> Option<&mut Option<Concolic>> {
        let count = self.slice.block_slots;
        (slot < count)
            .then(|| &mut self.block_words[warp / self.shape.warps() * count + slot.index()])
    }

    pub(super) fn input(&mut self, input: Input) -> Concolic {
        let taint = match input {
            Input::Unmodelled(_) => Taint::Unmodelled,
            Input::Data(_) | Input::Global(_) | Input::Shared(_) => Taint::Data,
            Input::Cluster(_) if self.arguments.are_all_given && self.launch.grid.is_some() => {
                Taint::Place
            }
            _ => Taint::Launch,
        };
        self.tainted_input(input, taint)
    }

    /// An input keeps the taint of its first use.
    pub(super) fn tainted_input(&mut self, input: Input, taint: Taint) -> Concolic {
        *self
            .inputs
            .entry(input)
            .or_insert_with(|| self.terms.input(input, self.scenario.value(input), taint))
    }

    /// Notes a look-up in a table that was given. If the block's index picks the entry, other blocks may do otherwise.
    pub(super) fn note_pick(&mut self, picker: Concolic) {
        if picker.taint == Taint::Place {
            self.block_picks.extend((self.block_picks.last() != Some(&picker)).then_some(picker));
        }
    }

    pub(super) fn apply(&mut self, op: Op, args: [Concolic; 3]) -> Concolic {
        match op {
            Op::IndexedParameter { bank } => {
                let entry = self.constant(bank, args[0].number);
                self.note_pick(args[0]);
                if bank == 3 && args[0].term.is_some() {
                    self.terms.entry(entry, args[0])
                } else {
                    entry
                }
            }
            // Floats are not computed: the same operands give the same made-up result. Their order is ignored, so that
            // the lanes of a butterfly reduction agree.
            Op::Other(name) => {
                let operands = args.map(|arg| scramble((arg.number, arg.sample())));
                let key = scramble((name, operands.into_iter().fold(0, u32::wrapping_add)));
                self.input(Input::Data(key))
            }
            _ => self.terms.apply(op, args),
        }
    }

    /// The value of a leaf for the warp with this number in the cluster.
    pub(super) fn given(&mut self, value: Value, warp: usize, lanes: LaneMask) -> Vector {
        let program = self.slice.program;
        let [rank, first] =
            [warp / self.shape.warps(), warp % self.shape.warps() * 32].map(|it| it as u32);
        Vector::Same(match program.graph()[value].op {
            Op::Thread(axis) => {
                return Vector::of(lanes, |lane| {
                    coordinate(self.shape.block, first + lane as u32, axis).into()
                });
            }
            Op::Lane => return Vector::of(lanes, |lane| (lane as u32).into()),
            Op::Const(number) => number.into(),
            Op::Parameter { bank, offset } => self.constant(bank, offset),
            Op::BlockSize(axis) => self.shape.block[usize::from(axis)].into(),
            Op::BlockIndex(axis) => self.block_index(rank, axis),
            Op::GridSize(axis) => {
                let clusters = self.clusters(axis);
                self.terms.binary(Op::Mul, clusters, self.shape.cluster[usize::from(axis)])
            }
            Op::ClusterRank => (rank % self.shape.cluster_size() as u32).into(),
            Op::Stack => STACK.end.into(),
            Op::LocalWindow | Op::SharedWindow => Concolic::default(),
            Op::Fetched => self.input(Input::Data(program.summaries.fingerprint(value))),
            _ => self.input(Input::Unmodelled(program.summaries.fingerprint(value))),
        })
    }

    pub(super) fn block_index(&mut self, rank: u32, axis: u8) -> Concolic {
        let size = self.shape.cluster_size() as u32;
        let cluster = match self.shape.grid {
            Some(grid) => coordinate(grid, rank / size, axis).into(),
            None => self.cluster_index(axis),
        };
        let first = self.terms.binary(Op::Mul, cluster, self.shape.cluster[usize::from(axis)]);
        self.terms.binary(Op::Add, first, coordinate(self.shape.cluster, rank % size, axis))
    }

    fn given_clusters(&self, axis: u8) -> Option<u32> {
        let axis = usize::from(axis);
        let given = || Some((self.launch.grid?[axis] / self.shape.cluster[axis]).max(1));
        self.shape
            .grid
            .filter(|_| !self.shape.is_grid_partial)
            .map(|grid| grid[axis])
            .or_else(given)
    }

    fn cluster_index(&mut self, axis: u8) -> Concolic {
        match self.given_clusters(axis) {
            Some(1) => Concolic::default(),
            Some(count) => {
                let index = self.input(Input::Cluster(axis));
                let is_inside = self.terms.binary(Op::Less { signed: false }, index, count);
                self.terms.apply(Op::Select, [is_inside, index, (count - 1).into()])
            }
            None => {
                let index = self.input(Input::Cluster(axis));
                // Every launch has a first block, so addresses that meet there do not meet by chance.
                if index.number == 0 && self.pass == Pass::Exchanges {
                    index.certain()
                } else {
                    index
                }
            }
        }
    }

    fn clusters(&mut self, axis: u8) -> Concolic {
        self.given_clusters(axis).map(Concolic::from).unwrap_or_else(|| {
            let (index, later) = (self.cluster_index(axis), self.input(Input::LaterClusters(axis)));
            let others = self.terms.binary(Op::Add, index, later);
            self.terms.binary(Op::Add, others, 1)
        })
    }

    fn constant(&mut self, bank: u8, offset: u32) -> Concolic {
        let side = |axis: u8| self.shape.cluster[usize::from(axis)];
        let word = DriverWord::at(self.slice.program.kernel.architecture, offset);
        match (bank, offset.checked_sub(self.arguments.start), word) {
            (0, Some(offset), _) => match self.arguments.word(offset) {
                Some(number) => number.into(),
                None if self.arguments.is_pointer(offset) => self.input(Input::Pointer(offset)),
                None => self.input(Input::Argument(offset)),
            },
            (0, _, Some(DriverWord::IsExplicit)) => {
                (self.shape.cluster_size() > 1 || self.shape.is_cluster_guessed).into()
            }
            (0, _, Some(DriverWord::Blocks)) => (self.shape.cluster_size() as u32).into(),
            (0, _, Some(DriverWord::Side(axis))) => side(axis).into(),
            // Rounded up, so that a multiple of the side is not truncated to one too few.
            (0, _, Some(DriverWord::Reciprocal(axis))) => {
                (side(axis) as f32).recip().next_up().to_bits().into()
            }
            (0, _, Some(DriverWord::Count(axis))) => self.clusters(axis),
            (0, _, Some(DriverWord::DynamicShared))
                if let Some(bytes) = self.launch.dynamic_shared =>
            {
                bytes.into()
            }
            (0, _, Some(DriverWord::ArgumentsAddress { is_high }))
                if self.arguments.are_all_given =>
            {
                if is_high { 0 } else { ARGUMENTS_ADDRESS }.into()
            }
            (2, ..) => match self.literals.get(offset as usize / 4) {
                Some(&number) => number.into(),
                None => self.input(Input::Unmodelled(offset)),
            },
            // The host fills in a `__constant__` variable that starts as zero.
            (3, ..) if let Some(&number @ 1..) = self.constants.get(offset as usize / 4) => {
                number.into()
            }
            // The address of a symbol, which only has to differ from the others.
            (4, ..) => symbol_address(offset << 16).into(),
            (u8::MAX, ..) => symbol_address(offset).into(),
            _ => self.input(Input::Constant { bank, offset }),
        }
    }
}

/// The index along an axis of the member with this rank.
fn coordinate([x, y, _]: [u32; 3], rank: u32, axis: u8) -> u32 {
    [rank % x, rank / x % y, rank / x / y][usize::from(axis)]
}
