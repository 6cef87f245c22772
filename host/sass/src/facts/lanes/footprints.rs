//! Whether accesses by different thread blocks are to the same memory. Their addresses are evaluated in three
//! blocks of a sample launch.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools, iproduct};
use rustc_hash::FxHashMap;

use super::Lanes;
use super::thread_values::GRID_SIZE;
use crate::facts::program::Program;
use crate::facts::values::{EventId, Sources, Space, Value};
use crate::facts::words::Word;

/// The first, second and last blocks of a small grid.
const BLOCKS: [u32; 3] = [0, 1, GRID_SIZE - 1];

/// The addresses of one access in each sample block, in ascending order.
type Footprint = Rc<[Vec<u32>; BLOCKS.len()]>;

#[derive(Debug)]
pub(crate) struct Footprints<'a> {
    program: &'a Program<'a>,
    pub blocks: [Lanes<'a>; BLOCKS.len()],
    known: RefCell<FxHashMap<EventId, Footprint>>,
    /// For each address, the loads that it is computed from.
    index_loads: RefCell<FxHashMap<Value, Rc<[EventId]>>>,
}

impl<'a> Footprints<'a> {
    pub(crate) fn new(lanes: &Lanes<'a>) -> Self {
        let exact = Sources::SHAPE.and(Sources::BLOCK_INDEX).and(Sources::GRID_SIZE);
        let blocks = BLOCKS.map(|index| Lanes::build(lanes.program, lanes.shape, index, exact));
        let (known, index_loads) = Default::default();
        Self { program: lanes.program, blocks, known, index_loads }
    }

    /// Whether any thread of the sample block `BLOCKS[block]` reaches an event.
    pub(crate) fn reaches(&self, block: usize, event: EventId) -> bool {
        !self.blocks[block].threads(self.program.block_of(event)).is_clear()
    }

    /// The pairs of different sample blocks, as indices into [`BLOCKS`], in which the one's `first` and the
    /// other's `second` certainly touch the same memory.
    pub(crate) fn meetings(&self, first: EventId, second: EventId) -> Vec<(usize, usize)> {
        let program = self.program;
        let [a, b] = [first, second].map(|event| program.access(event));
        if self.is_picked_by_data(first)
            || self.is_picked_by_data(second)
            || !Word::of(program, a).shares_array_with(program, b)
        {
            return Vec::new();
        }
        let (size, [a, b]) = (a.size.max(b.size), [first, second].map(|event| self.of(event)));
        let meet = |&(one, other): &(usize, usize)| {
            let mut merged =
                a[one].iter().merge_join_by(&b[other], |a, b| (*a / size).cmp(&(*b / size)));
            one != other && merged.any(|it| matches!(it, EitherOrBoth::Both(..)))
        };
        program.spend(8);
        iproduct!(0..BLOCKS.len(), 0..BLOCKS.len()).filter(meet).collect()
    }

    /// Whether an access's address depends on data that was loaded from memory.
    pub(crate) fn is_picked_by_data(&self, event: EventId) -> bool {
        !self.index_loads(event).is_empty()
    }

    /// The loads of data that an access's address is computed from.
    fn index_loads(&self, event: EventId) -> Rc<[EventId]> {
        let (program, address) = (self.program, self.program.access(event).address);
        if !program.summaries.sources(address).has(Sources::MEMORY) {
            return Rc::default();
        }
        // A pointer that every thread loads from the same place counts as an argument, and not as data.
        let varies = Sources::THREAD.and(Sources::BLOCK_INDEX).and(Sources::PHI);
        let is_data = |&read: &EventId| {
            let access = program.access(read);
            access.is_atomic()
                || access.space != Space::Global
                || program.summaries.sources(access.address).has(varies)
        };
        let search = || {
            let parts = program.slice([address], |_| true).into_iter();
            parts.filter_map(|part| program.reader(part)).filter(is_data).dedup().collect()
        };
        self.index_loads.borrow_mut().entry(address).or_insert_with(search).clone()
    }

    fn of(&self, event: EventId) -> Footprint {
        let (address, block) = (self.program.access(event).address, self.program.block_of(event));
        let in_block = |lanes: &Lanes<'_>| {
            let numbers = lanes.thread_values.of(address);
            lanes
                .threads(block)
                .ones()
                .map(|thread| numbers[thread])
                .sorted_unstable()
                .dedup()
                .collect()
        };
        let mut known = self.known.borrow_mut();
        known.entry(event).or_insert_with(|| Rc::new(self.blocks.each_ref().map(in_block))).clone()
    }
}
