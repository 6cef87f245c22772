//! Alias analysis for the words that threads synchronise on, and the effect of an access on such a word.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::facts::flow::BlockId;
use crate::facts::paths::{Facts, KnownBits};
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Node, Op, Pair, Scope, Space, Value};

/// Two addresses whose fingerprints are closer than this are taken to differ by a constant, as two fields of a
/// struct do.
const FIELD_DISTANCE: u32 = 1 << 16;

/// The memory that an access touches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    pub address: Value,
    pub space: Space,
    pub size: u32,
    fingerprint: u32,
}

/// How the memory of two accesses by one thread is related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// They share at least a byte.
    Certain,
    /// They index the same array.
    Possible,
    /// They are a fixed distance apart, or in different spaces.
    Never,
    /// They come from different pointers, which are taken not to alias.
    Unrelated,
}

impl Word {
    pub(crate) fn of(program: &Program<'_>, access: &Access) -> Self {
        let Access { address, space, size, .. } = *access;
        Self { address, space, size, fingerprint: program.summaries.fingerprint(address) }
    }

    /// Equal for words that start at the same address.
    pub(crate) fn key(&self) -> (Space, u32) {
        (self.space, self.fingerprint)
    }

    /// Whether `access` certainly shares a byte with this word.
    pub(crate) fn is_touched_by(&self, program: &Program<'_>, access: &Access) -> bool {
        let ahead = program.summaries.fingerprint(access.address).wrapping_sub(self.fingerprint);
        access.space == self.space && (ahead < self.size || ahead.wrapping_neg() < access.size)
    }

    /// The access that an event makes, if it certainly shares a byte with this word.
    pub(crate) fn access_at<'p>(
        &self,
        program: &'p Program<'_>,
        id: EventId,
    ) -> Option<&'p Access> {
        program.event(id).access().filter(|access| self.is_touched_by(program, access))
    }

    pub(crate) fn overlap(&self, program: &Program<'_>, access: &Access) -> Overlap {
        let distance = program.summaries.fingerprint(access.address).wrapping_sub(self.fingerprint);
        if self.is_touched_by(program, access) {
            Overlap::Certain
        } else if access.space != self.space
            || distance.cast_signed().unsigned_abs() < FIELD_DISTANCE
        {
            Overlap::Never
        } else if self.shares_array_with(program, access) {
            Overlap::Possible
        } else {
            Overlap::Unrelated
        }
    }

    pub(crate) fn shares_array_with(&self, program: &Program<'_>, access: &Access) -> bool {
        let share_a_base = || {
            let other = arrays(program, access.address);
            arrays(program, self.address).iter().any(|array| other.contains(array))
        };
        self.space == access.space && (self.space == Space::Shared || share_a_base())
    }

    /// Whether the address changes from one iteration to the next of the loop that starts at `header`.
    pub(crate) fn moves_in(&self, program: &Program<'_>, header: BlockId) -> bool {
        let graph = program.graph();
        let is_inside = |value| graph[value].defined_in >= header;
        let is_plain_load = |value| {
            program.reader(value).is_some_and(|event| program.access(event).scope == Scope::Thread)
        };
        let slice = program.slice([self.address], is_inside);
        slice.into_iter().any(|value| {
            is_inside(value) && graph[value].op.apply([0; 3]).is_none() && !is_plain_load(value)
        })
    }

    /// Simulates an access to this word while it holds `contents`, and records what the access reads in
    /// `facts`. Returns the new contents. `None` stands for unknown contents.
    pub(crate) fn execute(
        &self,
        program: &Program<'_>,
        access: &Access,
        contents: Option<u64>,
        facts: &mut Facts,
    ) -> Option<u64> {
        let offset = program.summaries.fingerprint(access.address).wrapping_sub(self.fingerprint);
        let is_whole = offset == 0 && access.size == self.size && self.size <= 16;
        let is_inside = offset < 8 && offset + access.size <= self.size;
        let Some(old) =
            contents.filter(|_| is_inside).map(|old| truncate(old >> (8 * offset), access.size))
        else {
            access
                .results
                .into_iter()
                .for_each(|result| facts.pin(program, result, KnownBits::LOST));
            return contents.filter(|_| !access.writes());
        };
        let expected = access.expected().and_then(|expected| facts.number(program, expected));
        let result = match access.action {
            Action::CompareAndSwap { reports_success: true, .. } => (expected == Some(old)).into(),
            _ => old,
        };
        let new = if access.writes() {
            facts.number(program, access.data).and_then(|data| apply(access, old, data, expected))
        } else {
            contents
        };
        facts.pin(program, access.results[0], KnownBits::trial(result as u32));
        facts.pin(program, access.results[1], KnownBits::trial((result >> 32) as u32));
        if access.is_atomic() {
            access.rest.iter().for_each(|&upper| facts.pin(program, upper, KnownBits::trial(0)));
        }
        new.filter(|_| is_whole || !access.writes()).map(|new| truncate(new, self.size))
    }
}

/// The number in a pair of registers, for the sample thread.
pub(crate) fn sample(program: &Program<'_>, pair: Pair) -> u64 {
    let [low, high] = pair.map(|value| u64::from(program.summaries.sample(value)));
    high << 32 | low
}

pub(crate) fn truncate(number: u64, size: u32) -> u64 {
    number & u64::MAX >> (64 - 8 * size.min(8))
}

/// The value that an access leaves in place of `old`. `None` for float arithmetic, and for a CAS whose expected
/// value is unknown.
pub(crate) fn apply(access: &Access, old: u64, data: u64, expected: Option<u64>) -> Option<u64> {
    let order = |signed: bool| {
        move |number: &u64| number ^ u64::from(signed) << (8 * access.size.min(8) - 1)
    };
    Some(match access.action {
        Action::Load => old,
        Action::Store | Action::Exchange => data,
        Action::CompareAndSwap { .. } => {
            if expected? == old {
                data
            } else {
                old
            }
        }
        Action::Add => old.wrapping_add(data),
        Action::Increment => {
            if old >= data {
                0
            } else {
                old + 1
            }
        }
        Action::Decrement => {
            if old == 0 || old > data {
                data
            } else {
                old - 1
            }
        }
        Action::And => old & data,
        Action::Or => old | data,
        Action::Xor => old ^ data,
        Action::Min { signed } => std::cmp::min_by_key(old, data, order(signed)),
        Action::Max { signed } => std::cmp::max_by_key(old, data, order(signed)),
        Action::Count => old.wrapping_add(1),
        // The high half counts arrivals, and its top bit is the phase. When the count overflows into that bit,
        // it starts again from the low half.
        Action::Arrive => match old.wrapping_add(1 << 32) {
            new if new << 1 >> 33 == 0 => new | (new & 0x3fff_ffff | 0x4000_0000) << 32,
            new => new,
        },
        Action::Other => return None,
    })
}

/// Names for the arrays that `address` may lie in.
pub(crate) fn arrays(program: &Program<'_>, address: Value) -> Vec<u32> {
    bases(program, [address]).into_iter().map(|it| program.summaries.fingerprint(it)).collect()
}

/// The base pointers that `addresses` may be derived from.
pub(crate) fn bases(
    program: &Program<'_>,
    addresses: impl IntoIterator<Item = Value>,
) -> Vec<Value> {
    let graph = program.graph();
    let (mut bases, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending: SmallVec<[Value; 8]> = addresses.into_iter().collect();
    while let Some(value) = pending.pop() {
        let Node { op, args: [a, b, c], .. } = graph[value];
        match op {
            _ if !seen.insert(value) => {}
            Op::Add | Op::Or => pending.extend([a, b]),
            Op::And | Op::Shuffle { .. } => pending.push(a),
            Op::Select => pending.extend([b, c]),
            Op::Phi(_) => pending.extend(graph.inputs(value).filter(|&input| input < value)),
            Op::Parameter { .. }
            | Op::IndexedParameter { .. }
            | Op::Read { .. }
            | Op::Private
            | Op::Fetched
            | Op::Unmodelled => {
                bases.push(value);
            }
            _ => {}
        }
    }
    bases
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{kernel, program};

    #[test]
    fn relates_addresses_however_they_are_computed() {
        let kernel = kernel(
            90,
            "S2R R0, SR_TID.X; LDC.64 R2, c[0x0][0x210]; LDC.64 R4, c[0x0][0x218];
             IMAD.WIDE R6, R0, 0x4, R2; STG.E [R6+0x4], RZ;
             IADD3 R8, R0, 0x1, RZ; LEA R8, P0, R8, R2, 0x2; STG.E [R8], RZ;
             STG.E.U8 [R6+0x7], RZ; STG.E [R6], RZ; STG.E [R2], RZ; STG.E [R4], RZ; STS [R6+0x4], RZ; EXIT",
        );
        let program = program(&kernel);
        let word = Word::of(&program, program.access(0.into()));
        let overlaps: Vec<_> =
            program.accesses().skip(1).map(|(_, access)| word.overlap(&program, access)).collect();
        use Overlap::*;
        assert_eq!(overlaps, [Certain, Certain, Never, Possible, Unrelated, Never]);
    }

    #[test]
    fn a_reloaded_pointer_is_the_same_unless_it_was_overwritten() {
        for (between, expected) in
            [("STG.E [R2+0x8], RZ", Overlap::Certain), ("STG.E [R2], RZ", Overlap::Unrelated)]
        {
            let load = "LDG.E.64 R4, [R2]; ATOM.E.EXCH PT, RZ, [R4], RZ";
            let kernel =
                kernel(90, &format!("LDC.64 R2, c[0x0][0x210]; {load}; {between}; {load}; EXIT"));
            let program = program(&kernel);
            assert_eq!(
                Word::of(&program, program.access(1.into()))
                    .overlap(&program, program.access(4.into())),
                expected
            );
        }
    }
}
