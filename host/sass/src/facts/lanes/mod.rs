//! Which threads reach each basic block, and how values differ between threads.
//!
//! A condition on the thread index is evaluated for every thread of a sample thread block, so it does not
//! matter how the condition is written.

mod election;
mod footprints;
mod thread_values;
mod uniformity;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use election::Crowd;
pub(crate) use footprints::Footprints;
pub(crate) use thread_values::ThreadValues;
pub(crate) use uniformity::Uniformity;

use crate::BlockShape;
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Sources, Value};
use crate::limits;

/// Thread-block indices that are far enough apart to expose an address that wraps around.
const DISTANT_BLOCKS: [u32; 6] = [0, 1, 2, 1 << 4, 1 << 8, 105 << 14];

/// The dimensions of a thread block. If the user gave none, they are guessed from the axes of `threadIdx` that
/// the kernel reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockLayout {
    pub sizes: [u32; 3],
    pub is_given: bool,
}

impl BlockLayout {
    pub(crate) fn new(program: &Program<'_>, given: Option<BlockShape>) -> Self {
        let reads = |axis| program.graph().has_leaf(Op::Thread(axis));
        let assumed = || match (reads(1), reads(2)) {
            (_, true) => [8, 8, 8],
            (true, _) => [16, 16, 1],
            _ => [1024, 1, 1],
        };
        Self {
            sizes: given.map_or_else(assumed, BlockShape::dimensions),
            is_given: given.is_some(),
        }
    }

    /// Shrinks a guess to the kernel's launch bound, though not below a warp.
    pub(crate) fn within(mut self, most_threads: Option<u32>) -> Self {
        let most = most_threads.filter(|_| !self.is_given).unwrap_or(u32::MAX).max(32);
        while self.sizes.iter().product::<u32>() > most {
            self.sizes = match self.sizes {
                [_, 1, 1] => [most, 1, 1],
                [x, y, 1] => [x, y / 2, 1],
                [x, y, z] => [x, y, z / 2],
            };
        }
        self
    }

    /// The same number of threads, arranged with 32 along x.
    pub(crate) fn in_rows(self) -> Self {
        let [x, y, z] = self.sizes;
        Self { sizes: [32, x * y / 32, z], ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Lanes<'a> {
    program: &'a Program<'a>,
    pub shape: BlockLayout,
    pub thread_values: ThreadValues<'a>,
    /// A condition that depends only on these has the same per-thread values in the real launch as in the
    /// sample.
    exact: Sources,
    distant_blocks: [ThreadValues<'a>; DISTANT_BLOCKS.len()],
    threads: OnceCell<IndexVec<BlockId, Rc<FixedBitSet>>>,
    /// A cache for [`Self::let_through`], by basic block and by the address of a set in `threads`.
    let_through: RefCell<FxHashMap<(BlockId, usize), Crowd>>,
}

impl<'a> Lanes<'a> {
    /// Gives answers that hold for every thread block of the grid.
    pub(crate) fn new(program: &'a Program<'a>, shape: BlockLayout) -> Self {
        Self::build(program, shape, 1, Sources::SHAPE)
    }

    fn build(program: &'a Program<'a>, shape: BlockLayout, index: u32, exact: Sources) -> Self {
        let thread_values = ThreadValues::new(program, shape.sizes, index);
        Self {
            program,
            shape,
            thread_values,
            exact,
            distant_blocks: DISTANT_BLOCKS
                .map(|index| ThreadValues::new(program, shape.sizes, index)),
            threads: OnceCell::new(),
            let_through: RefCell::default(),
        }
    }

    fn find_threads(&self) -> IndexVec<BlockId, Rc<FixedBitSet>> {
        let mut everyone = FixedBitSet::with_capacity(self.thread_values.thread_count());
        everyone.insert_range(..);
        let mut threads = index_vec![Rc::new(everyone)];
        for block in self.program.flow.blocks.indices().skip(1) {
            let arrivals = self.program.flow.entries(block).iter().map(|&from| {
                let allowed = self
                    .program
                    .edge_condition(from, block)
                    .and_then(|(condition, truth)| self.allowed(condition, truth, 0));
                allowed.map_or_else(
                    || threads[from].clone(),
                    |allowed| Rc::new(&allowed & &threads[from]),
                )
            });
            let arrived =
                arrivals.reduce(|a, b| if b.is_subset(&a) { a } else { Rc::new(&*a | &*b) });
            threads.push(arrived.unwrap_or_default());
        }
        threads
    }

    /// The threads that may reach `block`, by their linear index.
    pub(crate) fn threads(&self, block: BlockId) -> &FixedBitSet {
        &self.threads.get_or_init(|| self.find_threads())[block]
    }

    /// The threads for which `condition` may be `truth`, or `None` if that could be any.
    fn allowed(&self, condition: Value, truth: bool, depth: u32) -> Option<FixedBitSet> {
        let sources = self.program.summaries.sources(condition);
        let Node { op, args: [a, b, c], .. } = self.program.graph()[condition];
        // A guessed block size cannot decide a test of `blockDim` alone.
        let rests_on_assumption = !self.shape.is_given
            && sources.has(Sources::BLOCK_SIZE)
            && !sources.has(Sources::THREAD);
        if sources.is_within(self.exact) && !rests_on_assumption
            || self.selects_same_threads(condition)
        {
            let numbers = self.thread_values.of(condition);
            let mut allowed = FixedBitSet::with_capacity(numbers.len());
            allowed.extend((0..numbers.len()).filter(|&thread| (numbers[thread] != 0) == truth));
            return Some(allowed);
        }
        if depth == limits::GUARD_DEPTH || !sources.has(Sources::THREAD.and(Sources::BLOCK_INDEX)) {
            return None;
        }
        let allowed = |value, truth| self.allowed(value, truth, depth + 1);
        let both = |x: Option<FixedBitSet>, y: Option<FixedBitSet>| {
            x.into_iter().chain(y).reduce(|x, y| &x & &y)
        };
        match op {
            Op::Xor if b == Value::ONE => allowed(a, !truth),
            Op::And | Op::Or if truth == (op == Op::And) => {
                both(allowed(a, truth), allowed(b, truth))
            }
            Op::And | Op::Or => Some(&allowed(a, truth)? | &allowed(b, truth)?),
            Op::Select => Some(
                &both(allowed(a, true), allowed(b, truth))?
                    | &both(allowed(a, false), allowed(c, truth))?,
            ),
            _ => None,
        }
    }

    /// Whether the threads that reach `block` all have different values of `address`: within one thread block
    /// or, if `is_global`, across the grid.
    pub(crate) fn is_private(&self, address: Value, block: BlockId, is_global: bool) -> bool {
        if self.hidden_uniformity(address) > Uniformity::Block
            || !self.keeps_apart_in_loops(address)
        {
            return false;
        }
        let mut seen = FxHashSet::default();
        self.distant_blocks.iter().take(if is_global { usize::MAX } else { 1 }).all(|values| {
            let numbers = values.of(address);
            self.threads(block).ones().all(|thread| seen.insert(numbers[thread]))
        })
    }

    /// Whether `address` is determined by `blockIdx`, and differs between thread blocks.
    pub(crate) fn is_own_to_block(&self, address: Value) -> bool {
        let sources = self.program.summaries.sources(address);
        sources.has(Sources::BLOCK_INDEX)
            && sources.is_within(Sources::LAUNCH.and(Sources::PHI))
            && self.distant_blocks.iter().map(|values| values.of(address)[0]).all_unique()
    }

    /// Whether a test of the global thread index selects the same threads in every thread block, as
    /// `index % 4 == 0` does.
    fn selects_same_threads(&self, test: Value) -> bool {
        let (graph, sources) = (self.program.graph(), self.program.summaries.sources(test));
        let Node { op, args: [remainder, ..], .. } = graph[test];
        op == Op::Equal
            && graph[remainder].op == Op::And
            && sources.has(Sources::THREAD)
            && sources.is_within(Sources::SHAPE.and(Sources::BLOCK_INDEX))
            && (self.distant_blocks.iter().map(|values| values.of(test)).all_equal_value())
                .is_ok_and(|picked| !picked.iter().all_equal())
    }

    /// Whether every loop that changes `address` is a grid-stride or block-stride loop, which keeps threads on
    /// different elements.
    fn keeps_apart_in_loops(&self, address: Value) -> bool {
        let (graph, summaries) = (self.program.graph(), &self.program.summaries);
        let slice = self.program.slice([address], |_| true);
        let sizes = Sources::GRID_SIZE.and(Sources::BLOCK_SIZE);
        let strides = |phi: Value, input: Value| {
            let step = self.program.slice([input], |value| value != phi);
            step.iter().any(|&value| {
                value != phi && graph[value].defined_in == 0 && summaries.sources(value).has(sizes)
            })
        };
        slice
            .iter()
            .filter(|&&value| graph.phi(value).is_some())
            .all(|&phi| graph.inputs(phi).all(|input| input <= phi || strides(phi, input)))
    }
}

#[cfg(test)]
mod tests;
