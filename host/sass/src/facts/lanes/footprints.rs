//! Whether accesses by different thread blocks are to the same memory. Their addresses are evaluated in three
//! blocks of a sample launch.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools, iproduct};
use rustc_hash::FxHashMap;

use super::Lanes;
use super::thread_values::GRID_SIZE;
use crate::facts::program::Program;
use crate::facts::values::{EventId, Node, Op, Sources, Space, Value};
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

    /// Whether one thread block's `first` may touch the same memory as another's `second`.
    ///
    /// An index that is loaded from memory, or computed in a way that is not modelled, may select any element.
    /// But if a thread selects the same element or record for both accesses, that is taken to be its own,
    /// unless it is used atomically.
    pub(crate) fn may_meet(&self, first: EventId, second: EventId) -> bool {
        let program = self.program;
        let is_unknown = |event| {
            self.is_picked_by_data(event)
                || program.summaries.sources(program.access(event).address).has(Sources::OPAQUE)
        };
        if !is_unknown(first) && !is_unknown(second) {
            return !self.meetings(first, second).is_empty();
        }
        let [a, b] = [first, second].map(|event| program.access(event));
        let word = Word::of(program, a);
        if word.is_touched_by(program, b) {
            return a.is_atomic() || b.is_atomic();
        }
        if !a.is_signal() && !b.is_signal() && self.are_of_one_record(first, second) {
            return false;
        }
        let [(stride, offset), (other_stride, other_offset)] =
            [a, b].map(|it| field(program, it.address));
        let stride = i64::from(gcd(stride, other_stride).max(1));
        let ahead = (i64::from(other_offset) - i64::from(offset)).rem_euclid(stride);
        word.shares_array_with(program, b)
            && (ahead < a.size.into() || stride - ahead < b.size.into())
    }

    /// Whether an access's address depends on data that was loaded from memory.
    pub(crate) fn is_picked_by_data(&self, event: EventId) -> bool {
        !self.index_loads(event).is_empty()
    }

    /// Whether both addresses are computed from the same loads of input data, as all elements of a row are from
    /// its row number.
    fn are_of_one_record(&self, first: EventId, second: EventId) -> bool {
        let is_input = |&read: &EventId| {
            let access = self.program.access(read);
            access.space == Space::Global && !access.is_signal()
        };
        let index_loads = self.index_loads(first);
        !index_loads.is_empty()
            && index_loads == self.index_loads(second)
            && index_loads.iter().all(is_input)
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

/// Splits an address into the stride of its index, which is zero if it has none, and a constant offset.
fn field(program: &Program<'_>, address: Value) -> (u32, i32) {
    let graph = program.graph();
    let (mut stride, mut offset, mut pending) = (0, 0_i32, vec![address]);
    while let Some(value) = pending.pop().filter(|_| program.spend(1)) {
        let Node { op, args: [a, b, _], .. } = graph[value];
        match (op, graph.as_const(b)) {
            (Op::Const(number), _) => offset = offset.wrapping_add(number.cast_signed()),
            (Op::Add, _) => pending.extend([a, b]),
            (Op::Mul, Some(factor)) => stride = gcd(stride, factor.cast_signed().unsigned_abs()),
            (Op::Phi(_), _) => pending.extend(graph.inputs(value).find(|&input| input < value)),
            _ => {}
        }
    }
    (stride, offset)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
