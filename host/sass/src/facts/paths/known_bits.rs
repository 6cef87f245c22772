//! The abstract domain of the path analysis: a 32-bit number of which some bits are known.
//!
//! It is concolic. Every unknown bit still has a concrete value, which is the one that it has in the *sample
//! thread*: one arbitrary thread of an arbitrary launch. To find out what a loop does, the checker supposes
//! that the word which it polls holds a *trial value*, and [`Origin`] tracks what depends on that.

use crate::facts::values::Op;

/// What is known of a value on one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KnownBits {
    /// The value. Its unknown bits are those of the sample thread.
    pub bits: u32,
    /// The mask of the known bits.
    pub known: u32,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// It follows from the code and the path alone.
    Code,
    /// It is the result of a vote, supposing that the lane is alone in its warp.
    SingleLane,
    /// It follows from the trial value. Unknown operands that it is combined with are taken at their sample
    /// values, so that a test such as "is this my ticket?" has an answer.
    Trial,
    /// It depends on the trial value, but how is no longer known.
    Lost,
}

impl KnownBits {
    pub(crate) const LOST: Self = Self { bits: 0, known: 0, origin: Origin::Lost };

    pub(crate) fn trial(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::Trial }
    }

    pub(super) fn single_lane(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::SingleLane }
    }

    pub(super) fn is_single_lane(self) -> bool {
        self.origin == Origin::SingleLane
    }

    pub(super) fn exact(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::Code }
    }

    pub(super) fn unknown(sample: u32) -> Self {
        Self { bits: sample, known: 0, origin: Origin::Code }
    }

    pub(crate) fn value(self) -> Option<u32> {
        (self.known == u32::MAX).then_some(self.bits)
    }

    pub(crate) fn is_from_trial(self) -> bool {
        self.origin == Origin::Trial
    }

    pub(super) fn is_lost(self) -> bool {
        self.origin == Origin::Lost
    }

    /// Whether it says more than that the value is unknown.
    pub(super) fn is_informative(self) -> bool {
        self.known != 0 || self.is_lost()
    }

    /// What is known of a value that may be either.
    pub(super) fn meet(self, other: Self) -> Self {
        let known = self.known & other.known & !(self.bits ^ other.bits);
        Self { bits: self.bits, known, origin: self.origin.max(other.origin) }.normalised()
    }

    /// Like [`Self::meet`], but forgets whole bytes at a time, so that a loop reaches its fixed point in a few
    /// iterations.
    pub(super) fn widen(self, other: Self) -> Self {
        let met = self.meet(other);
        let lost =
            (met.known ^ self.known).to_le_bytes().map(|byte| if byte == 0 { 0 } else { u8::MAX });
        let lost = u32::from_le_bytes(lost);
        // A number whose low byte changes is a counter or a mask. Its other bytes will change too, so forget
        // them now.
        let known = if lost & 0xff == 0 { met.known & !lost } else { 0 };
        Self { known, ..met }.normalised()
    }

    /// Takes the bits that are not known from `sample`.
    pub(super) fn or_sample(self, sample: u32) -> Self {
        Self { bits: self.bits & self.known | sample & !self.known, ..self }
    }

    /// Makes the origin agree with how much is known.
    fn normalised(self) -> Self {
        match (self.origin, self.known) {
            (Origin::Lost, u32::MAX) => Self::trial(self.bits),
            (Origin::Trial, known) if known != u32::MAX => Self { origin: Origin::Lost, ..self },
            (Origin::SingleLane, known) if known != u32::MAX => {
                Self { origin: Origin::Code, ..self }
            }
            _ => self,
        }
    }

    /// Applies a pure operation. With `joins_truths` it combines conditions, and an unknown condition is then
    /// not replaced by its sample value.
    pub(super) fn apply(op: Op, args: [Self; 3], joins_truths: bool) -> Self {
        let bits = op.apply(args.map(|arg| arg.bits)).unwrap_or_default();
        let origin = args.iter().map(|arg| arg.origin).max().unwrap_or(Origin::Code);
        if origin == Origin::Trial && !joins_truths {
            return Self::trial(bits);
        }
        let [a, b, c] = args;
        let (ones, zeros) = (|x: Self| x.known & x.bits, |x: Self| x.known & !x.bits);
        let known = match (op, b.value()) {
            _ if a.known & b.known & c.known == u32::MAX => u32::MAX,
            (Op::And, _) => a.known & b.known | zeros(a) | zeros(b),
            (Op::Or, _) => a.known & b.known | ones(a) | ones(b),
            (Op::Xor, _) => a.known & b.known,
            (Op::Add, _) => !u32::MAX.unbounded_shl((a.known & b.known).trailing_ones()),
            (Op::Mul, Some(factor)) if factor.is_power_of_two() => !(!a.known).wrapping_mul(factor),
            (Op::ShiftRight { .. } | Op::Permute, Some(constant)) => {
                !op.apply([!a.known, constant, !c.known]).unwrap_or(u32::MAX)
            }
            (Op::Equal, _) if a.known & b.known & (a.bits ^ b.bits) != 0 => u32::MAX,
            _ => 0,
        };
        Self { bits, known, origin }.normalised()
    }

    /// Adds the knowledge that it is 0 or 1.
    pub(super) fn narrowed_to_truth(self) -> Self {
        Self { bits: self.bits & 1, known: self.known | !1, ..self }.normalised()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_in_half_a_register_is_known() {
        let zero = KnownBits::exact(0);
        let packed = KnownBits::apply(
            Op::Permute,
            [KnownBits::exact(1), KnownBits::exact(0x7610), KnownBits::unknown(7)],
            false,
        );
        assert_eq!(packed.value(), None);
        assert_eq!(
            KnownBits::apply(Op::And, [packed, KnownBits::exact(0xff), zero], false).value(),
            Some(1)
        );
    }

    #[test]
    fn a_trial_value_decides_a_comparison_but_not_a_conjunction() {
        let args =
            [KnownBits::trial(1), KnownBits::unknown(1).narrowed_to_truth(), KnownBits::exact(0)];
        assert_eq!(KnownBits::apply(Op::Equal, args, false).value(), Some(1));
        assert_eq!(KnownBits::apply(Op::And, args, true).value(), None);
    }
}
