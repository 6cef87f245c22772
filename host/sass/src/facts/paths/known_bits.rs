//! Partial knowledge of a number.

use crate::facts::values::Op;

/// What a value is on some path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KnownBits {
    /// Where a bit is not known, it is the sample thread's.
    pub bits: u32,
    pub known: u32,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Plain,
    /// It is what a vote gives a lane that is alone in its warp.
    Solo,
    /// It follows from the contents that a word is supposed to have. Whatever it is combined with is
    /// taken to be the sample, so that "is this my ticket?" has an answer.
    Witness,
    /// It depends on such contents in a way that was lost.
    Mixed,
}

impl KnownBits {
    pub(crate) const MIXED: Self = Self { bits: 0, known: 0, origin: Origin::Mixed };

    pub(crate) fn witness(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::Witness }
    }

    pub(super) fn solo(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::Solo }
    }

    pub(super) fn is_solo(self) -> bool {
        self.origin == Origin::Solo
    }

    pub(super) fn exact(bits: u32) -> Self {
        Self { bits, known: u32::MAX, origin: Origin::Plain }
    }

    pub(super) fn unknown(sample: u32) -> Self {
        Self { bits: sample, known: 0, origin: Origin::Plain }
    }

    pub(crate) fn value(self) -> Option<u32> {
        (self.known == u32::MAX).then_some(self.bits)
    }

    pub(crate) fn is_witness(self) -> bool {
        self.origin == Origin::Witness
    }

    pub(super) fn is_mixed(self) -> bool {
        self.origin == Origin::Mixed
    }

    /// Whether it says any more than that the value is the sample.
    pub(super) fn is_telling(self) -> bool {
        self.known != 0 || self.is_mixed()
    }

    /// What holds of both.
    pub(super) fn meet(self, other: Self) -> Self {
        let known = self.known & other.known & !(self.bits ^ other.bits);
        Self { bits: self.bits, known, origin: self.origin.max(other.origin) }.settled()
    }

    /// Like [`Self::meet`], but forgets whole bytes, so that a loop settles in a few rounds.
    pub(super) fn widen(self, other: Self) -> Self {
        let met = self.meet(other);
        let lost =
            (met.known ^ self.known).to_le_bytes().map(|byte| if byte == 0 { 0 } else { u8::MAX });
        let lost = u32::from_le_bytes(lost);
        // A number that changes in its low byte is a counter or a mask, and the rest will follow.
        let known = if lost & 0xff == 0 { met.known & !lost } else { 0 };
        Self { known, ..met }.settled()
    }

    /// Takes the bits that are not known from `sample`.
    pub(super) fn or_sample(self, sample: u32) -> Self {
        Self { bits: self.bits & self.known | sample & !self.known, ..self }
    }

    fn settled(self) -> Self {
        match (self.origin, self.known) {
            (Origin::Mixed, u32::MAX) => Self::witness(self.bits),
            (Origin::Witness, known) if known != u32::MAX => Self { origin: Origin::Mixed, ..self },
            (Origin::Solo, known) if known != u32::MAX => Self { origin: Origin::Plain, ..self },
            _ => self,
        }
    }

    /// Applies a pure operation. Truth values are never stood in for by their samples.
    pub(super) fn apply(op: Op, args: [Self; 3], joins_truths: bool) -> Self {
        let bits = op.apply(args.map(|arg| arg.bits)).unwrap_or_default();
        let origin = args.iter().map(|arg| arg.origin).max().unwrap_or(Origin::Plain);
        if origin == Origin::Witness && !joins_truths {
            return Self::witness(bits);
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
        Self { bits, known, origin }.settled()
    }

    /// Notes that it is 0 or 1.
    pub(super) fn narrowed_to_truth(self) -> Self {
        Self { bits: self.bits & 1, known: self.known | !1, ..self }.settled()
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
    fn a_witness_decides_a_comparison_but_not_a_conjunction() {
        let args =
            [KnownBits::witness(1), KnownBits::unknown(1).narrowed_to_truth(), KnownBits::exact(0)];
        assert_eq!(KnownBits::apply(Op::Equal, args, false).value(), Some(1));
        assert_eq!(KnownBits::apply(Op::And, args, true).value(), None);
    }
}
