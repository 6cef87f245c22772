//! Integer arithmetic.

use super::Lowering;
use crate::facts::values::{Op, Value};
use crate::isa::{Decoded, Operand, Register};

const UNSIGNED_LESS: Op = Op::Less { signed: false };

impl Lowering<'_> {
    /// The 32-bit result of an arithmetic instruction, if it is one that is modelled.
    pub(super) fn integer(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let signed = !decoded.has("U32");
        Some(match decoded.mnemonic {
            _ if decoded.is_64_bit() => return None,
            "IADD" | "IADD3" | "VIADD" if decoded.modifiers().all(|modifier| modifier == "X") => {
                self.add(decoded)
            }
            "IADD3" if decoded.opcode == "IADD3.RS" => {
                let [a, b, c] = self.read_sources(decoded);
                let graph = self.graph();
                let (sum, shift) = (graph.binary(Op::Add, a, b), graph.constant(16));
                let carry = graph.binary(UNSIGNED_LESS, sum, a);
                let upper = graph.make(Op::FunnelRight, [sum, shift, carry]);
                self.sum(decoded, &[upper, c])
            }
            "IMAD" if decoded.has("HI") && self.kernel.architecture >= 70 => {
                self.wide_multiply_add(decoded)[1]
            }
            "IMAD" | "IMUL" => {
                let [a, b, c, carry] = self.read_sources(decoded);
                let is_high = decoded.has("HI");
                let product = self.graph().binary(
                    if is_high { Op::MulHigh { signed } } else { Op::Mul },
                    a,
                    b,
                );
                self.sum(decoded, &[product, c, carry])
            }
            "VIADDMNMX" if decoded.has_only(&["U32", "S32", "RELU"]) => {
                let [a, b, c, wants_least] = self.read_sources(decoded);
                let sum = self.graph().binary(Op::Add, a, b);
                self.extreme(decoded, [sum, c], wants_least)
            }
            "VIMNMX3" if decoded.has_only(&["U32", "S32", "RELU"]) => {
                let [a, b, c, wants_least] = self.read_sources(decoded);
                let first = self.extreme(decoded, [a, b], wants_least);
                self.extreme(decoded, [first, c], wants_least)
            }
            "LEA" | "ISCADD" => self.scaled_add(decoded),
            "IABS" => self.absolute(decoded),
            "I2I"
                if decoded.source(0).absolute
                    && decoded.modifiers().all(|modifier| modifier == "S32") =>
            {
                self.absolute(decoded)
            }
            "XMAD" => self.short_multiply_add(decoded),
            "IMNMX" | "VIMNMX" if decoded.has_only(&["U32", "S32", "RELU"]) => {
                let [a, b, wants_least] = self.read_sources(decoded);
                self.extreme(decoded, [a, b], wants_least)
            }
            _ => return None,
        })
    }

    fn extreme(&mut self, decoded: &Decoded<'_>, [a, b]: [Value; 2], wants_least: Value) -> Value {
        let graph = self.graph();
        let is_less = graph.binary(Op::Less { signed: !decoded.has("U32") }, a, b);
        let takes_b = graph.binary(Op::Xor, is_less, wants_least);
        let mut result = graph.select(takes_b, b, a);
        if decoded.has("RELU") {
            let is_negative = graph.binary(Op::Less { signed: true }, result, Value::ZERO);
            result = graph.select(is_negative, Value::ZERO, result);
        }
        self.write_predicates(decoded, &[is_less]);
        result
    }

    fn absolute(&mut self, decoded: &Decoded<'_>) -> Value {
        let value = self.read_part(decoded.source(0), 0);
        let graph = self.graph();
        let is_negative = graph.binary(Op::Less { signed: true }, value, Value::ZERO);
        let negated = graph.with_const(Op::Mul, value, u32::MAX);
        graph.select(is_negative, negated, value)
    }

    /// Runs an instruction with a 64-bit result, if it is one that is modelled.
    pub(super) fn wide_integer(&mut self, decoded: &Decoded<'_>) -> bool {
        let words = match decoded.mnemonic {
            "IMAD" if decoded.has("WIDE") => {
                let words = self.wide_multiply_add(decoded);
                self.write_result(decoded, &words);
                return true;
            }
            "IADD" | "IADD3" if decoded.has("64") => {
                let terms = decoded.sources().iter().filter(|term| !term.is_predicate());
                terms.fold([Value::ZERO; 2], |sum, term| self.add_pair(sum, term))
            }
            "IMNMX" | "VIMNMX" if decoded.is_64_bit() => {
                let [a, b] = [0, 1].map(|position| self.read_pair(decoded.source(position)));
                let wants_least = self.read(decoded.source(2));
                let graph = self.graph();
                let (low, is_tie) =
                    (graph.binary(UNSIGNED_LESS, a[0], b[0]), graph.binary(Op::Equal, a[1], b[1]));
                let high = graph.binary(Op::Less { signed: decoded.has("S64") }, a[1], b[1]);
                let is_less = graph.select(is_tie, low, high);
                let takes_b = graph.binary(Op::Xor, is_less, wants_least);
                [0, 1].map(|part| graph.select(takes_b, b[part], a[part]))
            }
            "SEL" if decoded.has("64") => {
                let [then, otherwise] =
                    [0, 1].map(|position| self.read_pair(decoded.source(position)));
                let condition = self.read(decoded.source(2));
                [0, 1].map(|part| self.graph().select(condition, then[part], otherwise[part]))
            }
            _ => return false,
        };
        if decoded.results().len() > 1 {
            let carry = self.graph().binary(Op::Less { signed: true }, words[1], Value::ZERO);
            self.write_predicates(decoded, &[carry]);
        }
        self.write_result(decoded, &words);
        true
    }

    /// Writes the carry, and returns the 64 bits.
    fn wide_multiply_add(&mut self, decoded: &Decoded<'_>) -> [Value; 2] {
        let [a, b, _, carry] = self.read_sources(decoded);
        let high = Op::MulHigh { signed: !decoded.has("U32") };
        let product = [Op::Mul, high].map(|op| self.graph().binary(op, a, b));
        let [low, high] = self.add_pair(product, decoded.source(2));
        let graph = self.graph();
        let low = graph.binary(Op::Add, low, carry);
        let ripples = graph.binary(UNSIGNED_LESS, low, carry);
        let high = graph.binary(Op::Add, high, ripples);
        if wants_carry(decoded) {
            // A product's high word is never all ones, so only the addend's can make the sum wrap.
            let addend = self.read_part(decoded.source(2), 1);
            let carry = self.graph().binary(UNSIGNED_LESS, high, addend);
            self.write_carries(decoded, &[carry]);
        }
        [low, high]
    }

    fn add_pair(&mut self, [low, high]: [Value; 2], term: &Operand<'_>) -> [Value; 2] {
        let [other_low, other_high] = self.read_pair(term);
        let graph = self.graph();
        let sign = if term.negated { u32::MAX } else { 1 };
        let addend = graph.with_const(Op::Mul, other_low, sign);
        let new_low = graph.binary(Op::Add, low, addend);
        let carry = if term.negated {
            graph.binary(UNSIGNED_LESS, low, other_low)
        } else {
            graph.binary(UNSIGNED_LESS, new_low, other_low)
        };
        let addend = graph.binary(Op::Add, other_high, carry);
        let addend = graph.with_const(Op::Mul, addend, sign);
        [new_low, graph.binary(Op::Add, high, addend)]
    }

    fn add(&mut self, decoded: &Decoded<'_>) -> Value {
        let mut terms: [Value; 5] = self.read_sources(decoded);
        let negated = decoded.sources().iter().take(3).position(|term| term.negated);
        let Some(negated) = negated else { return self.sum(decoded, &terms) };
        let subtrahend = self.read_part(decoded.source(negated), 0);
        if decoded.has("X") {
            // Maxwell's minus sign means inversion when a carry comes in.
            terms[negated] = self.graph().with_const(Op::Xor, subtrahend, u32::MAX);
            return self.sum(decoded, &terms);
        }
        let difference = self.sum(decoded, &terms);
        if wants_carry(decoded) {
            let others = terms.into_iter().enumerate().filter(|&(position, _)| position != negated);
            let (minuend, mut carries) = self.add_up(others.map(|(_, term)| term));
            let borrows = self.graph().binary(UNSIGNED_LESS, minuend, subtrahend);
            carries.push(self.graph().not(borrows));
            self.write_carries(decoded, &carries);
        }
        difference
    }

    /// Adds the terms and Maxwell's incoming carry, and writes the outgoing carry.
    fn sum(&mut self, decoded: &Decoded<'_>, terms: &[Value]) -> Value {
        let carry =
            (self.kernel.architecture < 70 && decoded.has("X")).then(|| self.get(Register::CARRY));
        let terms = terms.iter().copied().chain(carry);
        if !wants_carry(decoded) {
            return terms.fold(Value::ZERO, |sum, term| self.graph().binary(Op::Add, sum, term));
        }
        let (sum, carries) = self.add_up(terms);
        self.write_carries(decoded, &carries);
        sum
    }

    /// The sum, and the carry out of each addition.
    fn add_up(&mut self, terms: impl Iterator<Item = Value>) -> (Value, Vec<Value>) {
        let mut sum = Value::ZERO;
        let carries = terms.map(|term| {
            let graph = self.graph();
            let before = sum;
            sum = graph.binary(Op::Add, sum, term);
            graph.binary(UNSIGNED_LESS, sum, before)
        });
        let carries = carries.collect();
        (sum, carries)
    }

    /// Three terms can carry twice, so there are two predicates: for once, and for twice.
    fn write_carries(&mut self, decoded: &Decoded<'_>, carries: &[Value]) {
        let graph = self.graph();
        let (carry, twice) =
            carries.iter().fold((Value::ZERO, Value::ZERO), |(once, twice), &next| {
                let again = graph.binary(Op::And, once, next);
                (graph.binary(Op::Or, once, next), graph.binary(Op::Or, twice, again))
            });
        if self.kernel.architecture >= 70 {
            self.write_predicates(decoded, &[carry, twice]);
        } else {
            self.set(Register::CARRY, carry);
            // Maxwell's `LEA` tells whether an address is outside shared memory. Where it is not,
            // the code does the same to the same word by another instruction.
            self.write_predicates(decoded, &[Value::ONE]);
        }
    }

    fn scaled_add(&mut self, decoded: &Decoded<'_>) -> Value {
        let [a, b, third, fourth, fifth] = self.read_sources(decoded);
        let graph = self.graph();
        let (scaled, carry) = if !decoded.has("HI") {
            (graph.binary(Op::ShiftLeft, a, third), fourth)
        } else if decoded.has("SX32") {
            let sign = graph.with_const(Op::ShiftRight { signed: true }, a, 31);
            (graph.make(Op::FunnelLeft, [a, third, sign]), fourth)
        } else {
            (graph.make(Op::FunnelLeft, [a, fourth, third]), fifth)
        };
        self.sum(decoded, &[scaled, b, carry])
    }

    /// Maxwell multiplies 16 bits at a time.
    fn short_multiply_add(&mut self, decoded: &Decoded<'_>) -> Value {
        const HIGH_HALF: Op = Op::ShiftRight { signed: false };
        let [a, b, c] = self.read_sources(decoded);
        let graph = self.graph();
        if b == Value::ONE && decoded.opcode == "XMAD.PSL.CLO" {
            // It only puts two halves together, which is how 16-bit values share a register.
            let halves =
                graph.constant(if decoded.source(0).suffix == "H1" { 0x7610 } else { 0x5410 });
            return graph.make(Op::Permute, [c, halves, a]);
        }
        let [x, y] =
            [(a, 0), (b, 1)].map(|(value, position)| match decoded.source(position).suffix {
                "H1" => graph.with_const(HIGH_HALF, value, 16),
                _ => graph.with_const(Op::And, value, 0xffff),
            });
        let product = graph.binary(Op::Mul, x, y);
        let product =
            graph.with_const(Op::ShiftLeft, product, if decoded.has("PSL") { 16 } else { 0 });
        let b_raised = graph.with_const(Op::ShiftLeft, b, 16);
        let addend = match decoded.modifiers().find(|modifier| modifier.starts_with('C')) {
            Some("CLO") => graph.with_const(Op::And, c, 0xffff),
            Some("CHI") => graph.with_const(HIGH_HALF, c, 16),
            Some("CBCC") => graph.binary(Op::Add, c, b_raised),
            _ => c,
        };
        let sum = self.sum(decoded, &[product, addend]);
        if !decoded.has("MRG") {
            return sum;
        }
        let low = self.graph().with_const(Op::And, sum, 0xffff);
        self.graph().binary(Op::Or, low, b_raised)
    }
}

fn wants_carry(decoded: &Decoded<'_>) -> bool {
    decoded.results().iter().any(|result| {
        result.suffix == "CC" || matches!(result.kind, crate::isa::Kind::Predicate(_))
    })
}
