//! What is known of each value at a glance.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Access, EventId, Node, Op, Scope, Value, Values};
use crate::facts::flow::Flow;
use crate::hash::scramble;

/// The lane of the thread that [`Summaries::sample`] speaks for.
pub(crate) const SAMPLE_LANE: u32 = 13;

/// The kinds of input that a value depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sources(u16);

impl Sources {
    pub(crate) const THREAD: Self = Self(1);
    pub(crate) const BLOCK_INDEX: Self = Self(1 << 1);
    pub(crate) const BLOCK_SIZE: Self = Self(1 << 2);
    pub(crate) const GRID_SIZE: Self = Self(1 << 3);
    pub(crate) const PARAMETER: Self = Self(1 << 4);
    pub(crate) const STACK: Self = Self(1 << 5);
    pub(crate) const MEMORY: Self = Self(1 << 6);
    pub(crate) const PHI: Self = Self(1 << 7);
    pub(crate) const VOTE: Self = Self(1 << 8);
    /// Anything whose number is made up: a clock, float arithmetic.
    pub(crate) const OPAQUE: Self = Self(1 << 9);
    pub(crate) const COMPARISON: Self = Self(1 << 10);
    pub(crate) const CLUSTER_RANK: Self = Self(1 << 11);
    /// What follows from the launch shape and a thread's place in it.
    pub(crate) const SHAPE: Self = Self::THREAD.and(Self::BLOCK_SIZE).and(Self::COMPARISON);
    /// What is settled before the kernel starts.
    pub(crate) const LAUNCH: Self = Self::SHAPE
        .and(Self::BLOCK_INDEX)
        .and(Self::CLUSTER_RANK)
        .and(Self::GRID_SIZE)
        .and(Self::PARAMETER);

    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub(crate) fn is_within(self, allowed: Self) -> bool {
        self.0 & !allowed.0 == 0
    }

    fn of(op: Op) -> Self {
        match op {
            Op::Thread(_) | Op::Lane => Self::THREAD,
            Op::BlockIndex(_) => Self::BLOCK_INDEX,
            Op::ClusterRank => Self::CLUSTER_RANK,
            Op::BlockSize(_) => Self::BLOCK_SIZE,
            Op::GridSize(_) => Self::GRID_SIZE,
            Op::Parameter { .. } | Op::SharedWindow => Self::PARAMETER,
            Op::Stack | Op::LocalWindow => Self::STACK,
            Op::Read { .. } => Self::MEMORY,
            Op::Phi(_) => Self::PHI,
            Op::Ballot
            | Op::Match
            | Op::Vote { .. }
            | Op::Reduce
            | Op::Shuffle { .. }
            | Op::Elect => Self::VOTE,
            Op::PerWarp(_) | Op::FloatCompare(_) => Self::OPAQUE,
            _ if op.is_volatile() || op.is_opaque() => Self::OPAQUE,
            Op::Equal | Op::Less { .. } => Self::COMPARISON,
            _ => Self::default(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Summaries {
    sources: Vec<Sources>,
    fingerprints: Vec<u32>,
    samples: Vec<u32>,
    tested: FixedBitSet,
}

impl Summaries {
    pub(crate) fn new(flow: &Flow, values: &Values) -> Self {
        let mut summaries = Self {
            sources: sources(values),
            fingerprints: Vec::new(),
            samples: Vec::new(),
            tested: tested(values),
        };
        summaries.fingerprint_all(values, &vec![0; values.events.len()]);
        summaries.fingerprint_all(values, &summaries.versions(flow, values));
        summaries.sample_all(values);
        summaries
    }

    /// Through phis, it follows only the way into a loop.
    pub(crate) fn sources(&self, value: Value) -> Sources {
        self.sources[value.index()]
    }

    /// The value with a random number for everything but sums and products. Two ways of computing
    /// one address give one fingerprint, and two fields of a struct differ by their distance.
    pub(crate) fn fingerprint(&self, value: Value) -> u32 {
        self.fingerprints[value.index()]
    }

    /// What the value is for one made-up thread, launch and memory.
    pub(crate) fn sample(&self, value: Value) -> u32 {
        self.samples[value.index()]
    }

    /// Whether a branch, or what a CAS expects, depends on it.
    pub(crate) fn is_tested(&self, value: Value) -> bool {
        self.tested.contains(value.index())
    }

    /// For each event, a number that two loads of one word share if the thread does not write it in between.
    fn versions(&self, flow: &Flow, values: &Values) -> Vec<u32> {
        let mut next_write = FxHashMap::default();
        let mut versions = vec![0; values.events.len()];
        for (id, event) in values.events.iter().enumerate().rev() {
            let Some(access) = event.access() else { continue };
            let address = self.fingerprint(access.address);
            if let Some(&(write, block)) = next_write.get(&address) {
                // In a loop with the write, it is also the last write.
                versions[id] = scramble((
                    write,
                    flow.loops_around(event.block).find(|&around| flow.is_inside(block, around)),
                ));
            }
            next_write.extend(access.writes().then_some((address, (id, event.block))));
        }
        versions
    }

    fn fingerprint_all(&mut self, values: &Values, versions: &[u32]) {
        self.fingerprints.clear();
        for value in values.graph.values() {
            let Node { op, args, .. } = values.graph[value];
            let numbers =
                if let Op::Const(_) = op { [0; 3] } else { args.map(|arg| self.fingerprint(arg)) };
            let is_plain_load = |event: EventId| {
                values.events[event].access().is_some_and(|access| access.scope == Scope::Thread)
            };
            self.fingerprints.push(match op {
                Op::Const(_) | Op::Add | Op::Mul => op.apply(numbers).unwrap_or_default(),
                Op::SharedWindow | Op::ClusterRank => 0,
                // The word that holds a byte stands for the byte.
                Op::And if numbers[1] | 3 == u32::MAX => numbers[0],
                Op::Read { event, part } if is_plain_load(event) => scramble((
                    numbers[0].wrapping_add(4 * u32::from(part)),
                    versions[event.index()],
                )),
                _ if values.graph[value].defined_in != 0 && op.apply(numbers).is_none() => {
                    scramble((op, value))
                }
                _ => scramble((op, numbers)),
            });
        }
    }

    fn sample_all(&mut self, values: &Values) {
        for value in values.graph.values() {
            let Node { op, args, is_boolean, .. } = values.graph[value];
            let numbers =
                if let Op::Const(_) = op { [0; 3] } else { args.map(|arg| self.sample(arg)) };
            let sample = op.apply(numbers).unwrap_or_else(|| match op {
                Op::Thread(0) => 96 + SAMPLE_LANE,
                Op::Lane => SAMPLE_LANE,
                Op::ClusterRank => 0,
                Op::Shuffle { .. } | Op::Reduce | Op::Vote { .. } => numbers[0],
                Op::Ballot | Op::Match => 1 << SAMPLE_LANE,
                _ if is_boolean => self.fingerprint(value) & 1,
                // Small enough to be positive in 16 bits, and unlike the constants that programs use.
                _ => 0x1000 + self.fingerprint(value) % 0x3000,
            });
            self.samples.push(sample);
        }
    }
}

fn sources(values: &Values) -> Vec<Sources> {
    let mut sources: Vec<Sources> = Vec::with_capacity(values.graph.len());
    for value in values.graph.values() {
        let earlier = values.graph.inputs(value).filter(|&input| input < value);
        sources.push(earlier.fold(Sources::of(values.graph[value].op), |all, input| {
            all.and(sources[input.index()])
        }));
    }
    sources
}

fn tested(values: &Values) -> FixedBitSet {
    let mut tested = FixedBitSet::with_capacity(values.graph.len());
    let mut pending: Vec<Value> =
        values.blocks.iter().filter_map(|block| block.condition).collect();
    while let Some(value) = pending.pop() {
        if !tested.put(value.index()) {
            pending.extend(values.graph.inputs(value).chain(values.graph.told(value)));
            if let Op::Read { event, .. } = values.graph[value].op {
                pending
                    .extend(values.events[event].access().into_iter().flat_map(Access::operands));
            }
        }
    }
    tested.set(Value::ZERO.index(), false);
    tested
}
