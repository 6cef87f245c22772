//! The float arithmetic that does the work of integer arithmetic.
//!
//! Division by a variable goes through a reciprocal, and so does a block's place in its cluster. With a
//! constant divisor, such as `warpSize`, all of it folds away.

use super::Lowering;
use crate::facts::values::{Float, Op, Value};
use crate::isa::Decoded;

impl Lowering<'_> {
    /// Runs an instruction, if it is one that is modelled.
    pub(super) fn float(&mut self, decoded: &Decoded<'_>) -> bool {
        let is_plain = decoded
            .sources()
            .iter()
            .all(|source| !source.negated && !source.absolute && source.suffix.is_empty());
        let [a, b] = self.read_sources(decoded);
        let words = match decoded.mnemonic {
            _ if !is_plain => return false,
            "I2F" | "I2FP" if decoded.has_only(&["F32", "U32", "S32", "U64", "RP"]) => {
                let signed = !decoded.has("U32") && !decoded.has("U64");
                let high = match (decoded.has("U64"), signed) {
                    (true, _) => self.read_part(decoded.source(0), 1),
                    (_, true) => self.graph().with_const(Op::ShiftRight { signed }, a, 31),
                    _ => Value::ZERO,
                };
                let operation = Float::FromInteger { signed, rounds_up: decoded.has("RP") };
                vec![self.graph().binary(Op::Float(operation), a, high)]
            }
            "MUFU" if decoded.has_only(&["RCP"]) => vec![self.unary_float(Float::Reciprocal, a)],
            "F2I"
                if decoded.has("TRUNC")
                    && decoded.has_only(&["FTZ", "F32", "U32", "U64", "TRUNC", "NTZ"]) =>
            {
                let parts: &[_] = match (decoded.has("U32"), decoded.has("U64")) {
                    (true, _) => &[None],
                    (_, true) => &[Some(0), Some(1)],
                    _ => return false,
                };
                parts.iter().map(|&part| self.unary_float(Float::Truncate { part }, a)).collect()
            }
            "FMUL"
                if decoded.has_only(&["FTZ"]) && [a, b].iter().any(|&it| self.is_converted(it)) =>
            {
                vec![self.graph().binary(Op::Float(Float::Multiply), a, b)]
            }
            _ => return false,
        };
        self.write_result(decoded, &words);
        true
    }

    fn unary_float(&mut self, operation: Float, value: Value) -> Value {
        self.graph().binary(Op::Float(operation), value, Value::ZERO)
    }

    fn is_converted(&self, value: Value) -> bool {
        matches!(self.values.graph[value].op, Op::Float(Float::FromInteger { .. }))
    }
}
