//! The operations that values are made of, and what they compute.

use crate::hash::scramble;
use std::cmp::Ordering;

use super::EventId;

/// An operation on 32-bit words. A predicate is the word 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Const(u32),
    /// A word of a constant bank, which holds the kernel's arguments and the addresses of symbols.
    Parameter {
        bank: u8,
        offset: u32,
    },
    /// The word of a constant bank at the offset that is its argument.
    IndexedParameter {
        bank: u8,
    },
    Thread(u8),
    Lane,
    BlockIndex(u8),
    /// The block's place in its cluster.
    ClusterRank,
    BlockSize(u8),
    GridSize(u8),
    /// The stack pointer at entry.
    Stack,
    /// The generic address at which local memory starts.
    LocalWindow,
    /// The generic address at which shared memory starts, or its high word.
    SharedWindow,
    /// A special register that stays the same for a warp, such as its id.
    PerWarp(u32),
    /// Takes one of several values, by the edge that its block was entered through.
    Phi(u32),
    /// Word `part` of what the access `event` read from the address that is the first argument.
    Read {
        event: EventId,
        part: u8,
    },
    /// What a relay holds until this thread stores to it.
    Untold,
    Clock,
    /// The answer of a barrier or an mbarrier.
    Outcome,
    /// What the thread's own memory holds, where that is not followed.
    Private,
    /// Data from a texture, a surface, tensor memory or a matrix load.
    Fetched,
    /// The result of something else that is not modelled, such as a callee.
    Unmodelled,
    Ballot,
    /// Whether the argument is true for all the lanes, or else for any.
    Vote {
        all: bool,
    },
    /// A reduction over the lanes.
    Reduce,
    Match,
    /// The first argument as another lane has it. The second is that lane, if `indexed`.
    Shuffle {
        indexed: bool,
    },
    Elect,
    Add,
    Mul,
    MulHigh {
        signed: bool,
    },
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    /// The high word of `third:first << second`.
    FunnelLeft,
    /// The low word of `third:first >> second`.
    FunnelRight,
    Permute,
    CountOnes,
    LeadingOne,
    Reverse,
    Equal,
    Less {
        signed: bool,
    },
    /// Compares the high words of two floats. The third argument is zero if their low words agree.
    FloatCompare(Relations),
    Select,
    Float(Float),
    /// Some other function of its arguments.
    Other(u32),
}

/// The float operations that compilers make integer division of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Float {
    /// From the 64 bits of the first two arguments.
    FromInteger {
        signed: bool,
        rounds_up: bool,
    },
    Reciprocal,
    Multiply,
    /// To an unsigned integer of 32 bits or, with a `part`, to that word of one of 64.
    Truncate {
        part: Option<u8>,
    },
}

impl Float {
    fn apply(self, a: u32, b: u32) -> u32 {
        let (x, whole) = (f32::from_bits(a), u64::from(b) << 32 | u64::from(a));
        match self {
            Self::FromInteger { signed, rounds_up } => {
                let exact = if signed { i128::from(whole.cast_signed()) } else { whole.into() };
                let nearest = exact as f32;
                let is_short = rounds_up && (nearest as i128) < exact;
                if is_short { nearest.next_up() } else { nearest }.to_bits()
            }
            Self::Reciprocal => x.recip().to_bits(),
            Self::Multiply => (x * f32::from_bits(b)).to_bits(),
            Self::Truncate { part: None } => x as u32,
            Self::Truncate { part: Some(part) } => (x as u64 >> (32 * part)) as u32,
        }
    }
}

/// The outcomes for which a float comparison is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Relations {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Op {
    /// The result, if the operation is a function of its arguments alone.
    #[inline(always)]
    pub(crate) fn apply(self, [a, b, c]: [u32; 3]) -> Option<u32> {
        let pair = u64::from(c) << 32 | u64::from(a);
        Some(match self {
            Self::Const(value) => value,
            Self::Add => a.wrapping_add(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh { signed: false } => ((u64::from(a) * u64::from(b)) >> 32) as u32,
            Self::MulHigh { signed: true } => {
                ((i64::from(a.cast_signed()) * i64::from(b.cast_signed())) >> 32) as u32
            }
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.unbounded_shl(b),
            Self::ShiftRight { signed: false } => a.unbounded_shr(b),
            Self::ShiftRight { signed: true } => a.cast_signed().unbounded_shr(b).cast_unsigned(),
            Self::FunnelLeft => (pair.unbounded_shl(b) >> 32) as u32,
            Self::FunnelRight => pair.unbounded_shr(b) as u32,
            Self::Permute => permute(pair, b),
            Self::CountOnes => a.count_ones(),
            Self::LeadingOne => a.checked_ilog2().unwrap_or(u32::MAX),
            Self::Reverse => a.reverse_bits(),
            Self::Equal => (a == b).into(),
            Self::Less { signed: false } => (a < b).into(),
            Self::Less { signed: true } => (a.cast_signed() < b.cast_signed()).into(),
            Self::FloatCompare(relations) => {
                match f32::from_bits(a).total_cmp(&f32::from_bits(b)).then(c.cmp(&0)) {
                    Ordering::Less => relations.less.into(),
                    Ordering::Equal => relations.equal.into(),
                    Ordering::Greater => relations.greater.into(),
                }
            }
            Self::Select if a != 0 => b,
            Self::Select => c,
            Self::Float(operation) => operation.apply(a, b),
            Self::Other(_) | Self::IndexedParameter { .. } => scramble((self, a, b, c)),
            _ => return None,
        })
    }

    pub(crate) fn is_comparison(self) -> bool {
        matches!(self, Self::Equal | Self::Less { .. } | Self::FloatCompare(_))
    }

    pub(crate) fn is_commutative(self) -> bool {
        matches!(
            self,
            Self::Add
                | Self::Mul
                | Self::MulHigh { .. }
                | Self::And
                | Self::Or
                | Self::Xor
                | Self::Equal
        )
    }

    /// Whether its result is not stood in for by a made-up number.
    pub(crate) fn is_exact(self) -> bool {
        !matches!(self, Self::Other(_) | Self::IndexedParameter { .. } | Self::FloatCompare(_))
    }

    /// Whether it is a function of its arguments that only the machine looks into.
    pub(crate) fn is_opaque(self) -> bool {
        matches!(self, Self::Other(_) | Self::IndexedParameter { .. } | Self::Float(_))
    }

    /// Whether it can give another result each time, for the same arguments and memory.
    pub(crate) fn is_volatile(self) -> bool {
        matches!(self, Self::Clock | Self::Outcome) || self.is_unmodelled()
    }

    /// Whether nothing is known of its result, not even that it will change.
    pub(crate) fn is_unmodelled(self) -> bool {
        matches!(self, Self::Private | Self::Fetched | Self::Unmodelled)
    }
}

/// `PRMT`: each digit of `selector` picks a byte, or with its top bit set that byte's sign.
fn permute(bytes: u64, selector: u32) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|position| {
        let digit = selector >> (4 * position);
        let byte = bytes.to_le_bytes()[digit as usize & 7];
        if digit & 8 == 0 { byte } else { (byte.cast_signed() >> 7).cast_unsigned() }
    }))
}
