//! Bitwise operations, comparisons and predicates.

use super::Lowering;
use crate::facts::values::{Op, Relations, Value};
use crate::hash::scramble;
use crate::isa::{Decoded, Kind, Operand, Register};

impl Lowering<'_> {
    /// The result of a bitwise instruction, if it is one that is modelled.
    pub(super) fn bitwise(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let signed = || !decoded.has("U32");
        Some(match decoded.mnemonic {
            "LOP" | "LOP3" => self.logic(decoded)?,
            "SHF" | "SHL" | "SHR" => self.shift(decoded),
            "SEL" | "FSEL"
                if !decoded.sources().iter().any(|source| source.negated || source.absolute) =>
            {
                let [then, otherwise, condition] = self.read_sources(decoded);
                self.graph().select(condition, then, otherwise)
            }
            "ICMP" => {
                let [then, otherwise, tested] = self.read_sources(decoded);
                let condition = self.relate(relations(decoded)?, signed(), tested, Value::ZERO);
                self.graph().select(condition, then, otherwise)
            }
            "PRMT" if decoded.modifiers().next().is_none() => {
                let args = self.read_sources(decoded);
                self.graph().make(Op::Permute, args)
            }
            "POPC" => self.unary(Op::CountOnes, decoded),
            "BREV" => self.unary(Op::Reverse, decoded),
            "FLO" => {
                let position = self.unary(Op::LeadingOne, decoded);
                self.graph().with_const(Op::Xor, position, if decoded.has("SH") { 31 } else { 0 })
            }
            "BMSK" => {
                let [position, length] = self.read_sources(decoded);
                let mask = self.low_bits(length);
                self.graph().binary(Op::ShiftLeft, mask, position)
            }
            "SGXT" if decoded.modifiers().eq(["U32"]) => {
                let [value, length] = self.read_sources(decoded);
                let mask = self.low_bits(length);
                self.graph().binary(Op::And, value, mask)
            }
            "SGXT" | "BFE" => {
                let [value, field] = self.read_sources(decoded);
                let field = self.graph().as_const(field)?;
                let (position, length) =
                    if decoded.mnemonic == "BFE" { (field & 0xff, field >> 8) } else { (0, field) };
                let value =
                    if decoded.has("BREV") { self.unary(Op::Reverse, decoded) } else { value };
                self.extract(value, position, length, signed())
            }
            "I2I"
                if decoded.source(0).suffix.is_empty()
                    && !decoded.source(0).absolute
                    && !decoded.has("SAT") =>
            {
                let [value] = self.read_sources(decoded);
                let (sign, length) = decoded.modifiers().last()?.split_at_checked(1)?;
                self.extract(value, 0, length.parse().ok()?, sign == "S")
            }
            "P2R" | "P2UR" => self.pack_predicates(decoded)?,
            _ => return None,
        })
    }

    fn unary(&mut self, op: Op, decoded: &Decoded<'_>) -> Value {
        let [value] = self.read_sources(decoded);
        self.graph().binary(op, value, Value::ZERO)
    }

    fn low_bits(&mut self, count: Value) -> Value {
        let above = self.graph().binary(Op::ShiftLeft, Value::ONE, count);
        self.graph().with_const(Op::Add, above, u32::MAX)
    }

    pub(super) fn extract(
        &mut self,
        value: Value,
        position: u32,
        length: u32,
        signed: bool,
    ) -> Value {
        let (graph, spare) = (self.graph(), 32_u32.saturating_sub(length));
        let lowered = graph.with_const(Op::ShiftRight { signed }, value, position);
        if !signed {
            return graph.with_const(Op::And, lowered, u32::MAX.unbounded_shr(spare));
        }
        let raised = graph.with_const(Op::ShiftLeft, lowered, spare);
        graph.with_const(Op::ShiftRight { signed }, raised, spare)
    }

    fn logic(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let [a, b, c, table, other] = self.read_sources(decoded);
        let was_zero = if decoded.has("X") { self.get(Register::ZERO) } else { Value::ONE };
        let graph = self.graph();
        let result = match decoded.modifiers().next()? {
            "LUT" => {
                let ones = graph.constant(u32::MAX);
                graph.lookup(graph.as_const(table)?, &[a, b, c], ones)
            }
            "PASS_B" => b,
            name => {
                let op = connective(name)?;
                let result = graph.binary(op, a, b);
                if decoded.mnemonic == "LOP3" { graph.binary(op, result, c) } else { result }
            }
        };
        if decoded.results().len() > 1 {
            let is_zero = graph.binary(Op::Equal, result, Value::ZERO);
            let is_zero = graph.binary(Op::And, is_zero, was_zero);
            let test = if decoded.has("Z") { is_zero } else { graph.not(is_zero) };
            let test =
                graph.binary(if decoded.has("PAND") { Op::And } else { Op::Or }, test, other);
            self.write_predicates(decoded, &[test]);
        }
        Some(result)
    }

    fn shift(&mut self, decoded: &Decoded<'_>) -> Value {
        let [low, amount, high] = self.read_sources(decoded);
        // Maxwell's funnel shift to the left always gives the high word.
        let wants_high = decoded.has("HI") || self.kernel.architecture < 70 && decoded.has("L");
        let graph = self.graph();
        let amount =
            graph.with_const(Op::And, amount, if decoded.has("W") { 31 } else { u32::MAX });
        match (decoded.mnemonic, decoded.has("L"), wants_high) {
            ("SHL", ..) | (_, true, false) => graph.binary(Op::ShiftLeft, low, amount),
            ("SHR", ..) => {
                graph.binary(Op::ShiftRight { signed: !decoded.has("U32") }, low, amount)
            }
            (_, true, true) => graph.make(Op::FunnelLeft, [low, amount, high]),
            (_, false, true) => graph.binary(
                Op::ShiftRight { signed: decoded.has("S32") || decoded.has("S64") },
                high,
                amount,
            ),
            (_, false, false) => graph.make(Op::FunnelRight, [low, amount, high]),
        }
    }

    /// The predicates that `P2R` and `R2P` move, each with its bit in the register.
    fn packed(
        &mut self,
        decoded: &Decoded<'_>,
        byte: &str,
    ) -> Option<impl Iterator<Item = (Register, u32)> + use<>> {
        let mask = self.read(decoded.sources().last()?);
        let mask = self.graph().as_const(mask)?;
        let shift = byte
            .strip_prefix('B')
            .and_then(|byte| byte.parse::<u32>().ok())
            .map_or(0, |byte| byte % 4 * 8);
        let uniform = decoded.opcode.starts_with('U');
        let numbers = (0..7).filter(move |number| mask >> number & 1 == 1);
        Some(numbers.map(move |number| {
            (Register::predicate(number, uniform), 1 << u32::from(number) << shift)
        }))
    }

    fn pack_predicates(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let mut result = self.read(decoded.source(1));
        for (predicate, bit) in
            self.packed(decoded, decoded.modifiers().next().unwrap_or_default())?
        {
            let predicate = self.get(predicate);
            let graph = self.graph();
            let (others, bit) = (graph.with_const(Op::And, result, !bit), graph.constant(bit));
            let own = graph.select(predicate, bit, Value::ZERO);
            result = graph.binary(Op::Or, others, own);
        }
        Some(result)
    }

    /// Runs an instruction whose result is a truth value, if it is one that is modelled.
    pub(super) fn compare(&mut self, decoded: &Decoded<'_>) -> bool {
        let test = match decoded.mnemonic {
            "ISETP" | "ISET" => self.compare_integers(decoded),
            "FSETP" | "FSET" | "DSETP" | "DSET" | "HSETP2" => self.compare_floats(decoded),
            "PSETP" | "PSET" => {
                let [a, b] = self.read_sources(decoded);
                decoded.modifiers().find_map(connective).map(|op| self.graph().binary(op, a, b))
            }
            "PLOP3" => {
                let [a, b, c, tables @ ..] = self.read_sources::<5>(decoded);
                let graph = self.graph();
                let results = tables.map(|table| {
                    graph.lookup(graph.as_const(table).unwrap_or_default(), &[a, b, c], Value::ONE)
                });
                self.write_predicates(decoded, &results);
                return true;
            }
            "R2P" | "R2UP" => {
                let [packed] = self.read_sources(decoded);
                for (predicate, bit) in
                    self.packed(decoded, decoded.source(0).suffix).into_iter().flatten()
                {
                    let own = self.graph().with_const(Op::And, packed, bit);
                    let own = self.graph().with_const(Op::Equal, own, bit);
                    self.set(predicate, own);
                }
                return true;
            }
            _ => None,
        };
        test.is_some_and(|test| {
            self.write_test(decoded, test);
            true
        })
    }

    fn write_test(&mut self, decoded: &Decoded<'_>, test: Value) {
        let op = decoded.modifiers().filter_map(connective).last().unwrap_or(Op::And);
        let other = decoded.sources().iter().skip(2).find(|source| source.is_predicate());
        let other = other.map_or(Value::ONE, |other| self.read(other));
        let result = self.graph().binary(op, test, other);
        if !decoded.results().first().is_some_and(Operand::is_predicate) {
            let graph = self.graph();
            let truth = graph.constant(if decoded.has("BF") { 1_f32.to_bits() } else { u32::MAX });
            let result = graph.select(result, truth, Value::ZERO);
            self.write_result(decoded, &[result]);
        } else if decoded.results().last().is_some_and(|second| second.kind == Kind::True)
            || decoded.mnemonic == "HSETP2"
        {
            self.write_predicates(decoded, &[result, result]);
        } else {
            let opposite = self.graph().not(test);
            let opposite = self.graph().binary(op, opposite, other);
            self.write_predicates(decoded, &[result, opposite]);
        }
    }

    fn compare_integers(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let relations = relations(decoded)?;
        let signed = !decoded.has("U32") && !decoded.has("U64");
        let [mut a, mut b, _, mut low] = self.read_sources(decoded);
        if decoded.is_64_bit() {
            low = self.relate(relations, false, a, b);
            [a, b] = [0, 1].map(|position| self.read_part(decoded.source(position), 1));
        } else if decoded.has("X") {
            low = self.relate_flags(relations);
        } else if !decoded.has("EX") {
            return Some(self.relate(relations, signed, a, b));
        }
        self.values.compared_high_words.extend([a, b]);
        let high = self.relate(relations, signed, a, b);
        let graph = self.graph();
        Some(match relations {
            Relations { less: false, greater: false, .. } => graph.binary(Op::And, high, low),
            Relations { less: true, greater: true, .. } => graph.binary(Op::Or, high, low),
            _ => {
                let is_tie = graph.binary(Op::Equal, a, b);
                graph.select(is_tie, low, high)
            }
        })
    }

    fn relate(&mut self, relations: Relations, signed: bool, a: Value, b: Value) -> Value {
        let window_test = self.window_test(a, b);
        let graph = self.graph();
        let (test, holds) = match relations {
            Relations { less, greater, equal, .. } if less == greater => match window_test {
                Some(is_inside) => (Value::ONE, equal == is_inside),
                None => (graph.binary(Op::Equal, a, b), equal),
            },
            Relations { less, equal, .. } if less != equal => {
                (graph.binary(Op::Less { signed }, a, b), less)
            }
            Relations { greater, .. } => (graph.binary(Op::Less { signed }, b, a), greater),
        };
        if holds { test } else { graph.not(test) }
    }

    /// The relation between two low words, from the flags that subtracting them left.
    fn relate_flags(&mut self, relations: Relations) -> Value {
        let (zero, carry) = (self.get(Register::ZERO), self.get(Register::CARRY));
        let graph = self.graph();
        let [less, equal, greater] = [relations.less, relations.equal, relations.greater]
            .map(|holds| graph.constant(holds.into()));
        let unequal = graph.select(carry, greater, less);
        graph.select(zero, equal, unequal)
    }

    pub(super) fn condition_code(&mut self, test: &str) -> Value {
        let (zero, carry) = (self.get(Register::ZERO), self.get(Register::CARRY));
        let graph = self.graph();
        match test {
            "EQ" | "EQU" => zero,
            "NE" | "NEU" => graph.not(zero),
            _ => {
                let outcome = graph.binary(Op::Other(scramble(test)), zero, carry);
                graph.binary(Op::Less { signed: true }, outcome, Value::ZERO)
            }
        }
    }

    fn compare_floats(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let relations = relations(decoded)?;
        let [[a_low, a], [b_low, b]] = [0, 1].map(|position| {
            self.read_float(decoded.source(position), decoded.mnemonic.starts_with('D'))
        });
        let low = self.graph().binary(Op::Xor, a_low, b_low);
        Some(self.graph().make(Op::FloatCompare(relations), [a, b, low]))
    }

    /// A float as a pair whose high word has the sign and exponent.
    fn read_float(&mut self, operand: &Operand<'_>, is_double: bool) -> [Value; 2] {
        let [low, high] = match operand.kind {
            Kind::Float(number) if is_double => {
                [0, 32].map(|shift| self.graph().constant((number.to_bits() >> shift) as u32))
            }
            _ if is_double => self.read_pair(operand),
            _ => [Value::ZERO, self.read_part(operand, 0)],
        };
        let high = self.graph().with_const(Op::And, high, u32::MAX >> u32::from(operand.absolute));
        [low, self.graph().with_const(Op::Xor, high, u32::from(operand.negated) << 31)]
    }
}

fn connective(name: &str) -> Option<Op> {
    match name {
        "AND" => Some(Op::And),
        "OR" => Some(Op::Or),
        "XOR" => Some(Op::Xor),
        _ => None,
    }
}

fn relations(decoded: &Decoded<'_>) -> Option<Relations> {
    decoded.modifiers().find_map(|name| {
        let (less, equal, greater) = match name.strip_suffix('U').unwrap_or(name) {
            "LT" => (true, false, false),
            "LE" => (true, true, false),
            "EQ" => (false, true, false),
            "NE" => (true, false, true),
            "GE" => (false, true, true),
            "GT" => (false, false, true),
            "NUM" => (true, true, true),
            "NAN" => (false, false, false),
            _ => return None,
        };
        Some(Relations { less, equal, greater, unordered: name.ends_with('U') || name == "NAN" })
    })
}
