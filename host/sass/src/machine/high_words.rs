//! Which inputs are the high words of 64-bit numbers. A made-up value there would make a size billions.

use rustc_hash::FxHashSet;

use crate::facts::program::Program;
use crate::facts::values::{Float, Node, Op, Value};

/// The arguments and loaded words that are the high half of a number which is compared, divided or shifted.
pub(super) fn high_words(program: &Program<'_>) -> FxHashSet<Op> {
    let graph = program.graph();
    let mut pending = program.values.compared_high_words.clone();
    // The high word of a product also has the low words as factors.
    let mut low_factors = FxHashSet::<Value>::default();
    for value in graph.values() {
        let Node { op, args: [a, b, c], .. } = graph[value];
        match op {
            Op::MulHigh { .. } => low_factors.extend([a, b]),
            Op::Float(Float::FromInteger { .. }) => pending.push(b),
            Op::FunnelRight if a != c => pending.push(c),
            _ => {}
        }
    }

    let (mut seen, mut leaves) = (FxHashSet::default(), FxHashSet::default());
    while let Some(value) = pending.pop() {
        let Node { op, args: [a, b, c], .. } = graph[value];
        match op {
            _ if !seen.insert(value) => {}
            Op::Parameter { bank: 0, offset } if offset % 8 == 4 => _ = leaves.insert(op),
            Op::Read { part, .. } if part % 2 == 1 => _ = leaves.insert(op),
            Op::Add | Op::And | Op::Or | Op::Xor | Op::Phi(_) => {
                pending.extend(graph.inputs(value));
            }
            Op::Mul => pending.extend([a, b].into_iter().filter(|it| !low_factors.contains(it))),
            Op::Select => pending.extend([b, c]),
            Op::FunnelLeft => pending.push(c),
            Op::Shuffle { .. } => pending.push(a),
            // A shift by 31 extends the sign of a low word.
            Op::ShiftRight { .. } if graph.as_const(b) != Some(31) => pending.push(a),
            _ => {}
        }
    }
    leaves
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{kernel, program};

    #[test]
    fn tells_the_high_word_of_a_size_from_the_integer_that_it_is_multiplied_by() {
        let kernel = kernel(
            90,
            "LDC R0, c[0x0][0x214]; LDC.64 R2, c[0x0][0x218]; SHF.R.S32.HI R1, RZ, 0x1f, R0;
             IMAD R6, R3, R0, RZ; IMAD R6, R2, R1, R6; IMAD.WIDE.U32 R4, R2, R0, RZ; IADD3 R5, R5, R6, RZ;
             ISETP.GT.U32.AND P0, PT, R4, 0x7, PT; ISETP.GT.AND.EX P0, PT, R5, RZ, PT, P0; @P0 EXIT; BAR.SYNC 0x0; EXIT",
        );
        let found = Vec::from_iter(high_words(&program(&kernel)));
        assert_eq!(found, [Op::Parameter { bank: 0, offset: 0x21c }]);
    }
}
