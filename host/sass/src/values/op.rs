//! The operations that values are made of, and what they compute.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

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
    Thread(u8),
    Lane,
    BlockIndex(u8),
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
    /// Differs each time: a clock, or the result of something that is not modelled.
    Volatile,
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
    /// Some other function of its arguments.
    Other(u32),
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
            Self::Other(_) => scramble((self, a, b, c)),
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
        !matches!(self, Self::Other(_) | Self::FloatCompare(_))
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

/// A number that looks random and is the same on every run.
pub(crate) fn scramble(seed: impl std::hash::Hash) -> u32 {
    let hash = FxBuildHasher.hash_one(seed);
    ((hash ^ hash >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
