//! Which bytes of a value matter to a use of it. ptxas keeps a flag in a part of a register, and leaves whatever
//! was there in the rest.

use smallvec::{SmallVec, smallvec};

use super::{Graph, Node, Op, Value};

/// A set of the four bytes of a value, as bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bytes(u8);

impl Bytes {
    pub(crate) const ALL: Self = Self(0b1111);

    fn of(places: impl Iterator<Item = u32>) -> Self {
        Self(places.fold(0, |set, place| set | 1 << place))
    }

    fn places(self) -> impl Iterator<Item = u32> {
        (0..4).filter(move |place| self.0 >> place & 1 == 1)
    }
}

/// Where a permutation takes a byte from. 0 to 3 are its first operand's, 4 to 7 its last's, and 8 more is the sign.
fn origin(selector: u32, place: u32) -> u32 {
    selector >> (4 * place) & 0xf
}

impl Graph {
    /// The earliest value that has these bytes of `value` in the same places.
    pub(crate) fn narrowed(&self, value: Value, bytes: Bytes) -> Value {
        let earlier = |&value: &Value| {
            let Node { op: Op::Permute, args: [low, selector, high], .. } = self[value] else {
                return None;
            };
            let selector = self.as_const(selector)?;
            let is_kept = |first| bytes.places().all(|it| origin(selector, it) == first + it);
            is_kept(0).then_some(low).or_else(|| is_kept(4).then_some(high))
        };
        std::iter::successors(Some(value), earlier).last().unwrap_or(value)
    }

    /// The inputs that these bytes of `value` depend on, each with its bytes that they depend on.
    pub(crate) fn inputs_of(&self, value: Value, bytes: Bytes) -> SmallVec<[(Value, Bytes); 3]> {
        let Node { op, args: [a, b, c], .. } = self[value];
        let each = |bytes| self.inputs(value).map(|input| (input, bytes)).collect();
        let mut inputs: SmallVec<[(Value, Bytes); 3]> = match (op, self.as_const(b)) {
            (Op::And, Some(mask)) => {
                smallvec![(a, Bytes::of(bytes.places().filter(|it| mask >> (8 * it) & 0xff != 0)))]
            }
            (Op::Permute, Some(selector)) => {
                let taken = |first| {
                    let origins = bytes.places().map(|place| origin(selector, place));
                    Bytes::of(origins.filter(|it| it & 4 == first).map(|it| it & 3))
                };
                smallvec![(a, taken(0)), (c, taken(4))]
            }
            (Op::Select, _) if self.narrowed(b, bytes) == self.narrowed(c, bytes) => {
                smallvec![(b, bytes)]
            }
            (Op::Select, _) => smallvec![(a, Bytes::ALL), (b, bytes), (c, bytes)],
            (Op::Phi(_) | Op::And | Op::Or | Op::Xor, _) => each(bytes),
            // Carries only go upwards.
            (Op::Add | Op::Mul, _) => each(Bytes::of(bytes.places().flat_map(|it| 0..=it))),
            _ => each(Bytes::ALL),
        };
        inputs.retain(|(_, bytes)| bytes.0 != 0);
        inputs
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mask(bytes: Bytes) -> u32 {
        bytes.places().map(|place| 0xff << (8 * place)).sum()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn the_other_bytes_of_the_inputs_make_no_difference(
            op in prop::sample::select(&[Op::And, Op::Or, Op::Xor, Op::Add, Op::Mul, Op::Permute, Op::FunnelRight]),
            constant in prop_oneof![Just(0x7610), Just(0xff), 0..0x1_0000_u32, any::<u32>()],
            bytes in (1..16_u8).prop_map(Bytes),
            numbers: [u32; 2],
            noise: [u32; 2],
        ) {
            let mut graph = Graph::default();
            graph.reset();
            let leaves = [0, 1].map(|axis| graph.leaf(Op::Thread(axis)));
            let second = graph.constant(constant);
            let value = graph.share(op, [leaves[0], second, leaves[1]]);
            let result = |[a, c]: [u32; 2]| op.apply([a, constant, c]).unwrap() & mask(bytes);

            let inputs = graph.inputs_of(value, bytes);
            let used = |leaf| inputs.iter().find(|it| it.0 == leaf).map_or(0, |it| mask(it.1));
            let changed = [0, 1].map(|at| numbers[at] ^ noise[at] & !used(leaves[at]));
            prop_assert_eq!(result(changed), result(numbers));
            if let Some(at) = leaves.iter().position(|&leaf| leaf == graph.narrowed(value, bytes)) {
                prop_assert_eq!(numbers[at] & mask(bytes), result(numbers));
            }
        }
    }
}
