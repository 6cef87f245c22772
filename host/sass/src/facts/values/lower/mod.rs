//! Turns one instruction into values and events.

mod barrier;
mod float;
mod integer;
mod logic;
mod memory;
mod sync;
mod transfer;

use rustc_hash::FxHashMap;

use super::{Event, EventKind, Graph, Node, Op, Pair, Relays, Selector, Value, Values};
use crate::Kernel;
use crate::facts::flow::{BlockId, Flow};
use crate::hash::scramble;
use crate::isa::{Address, Class, Decoded, Kind, Operand, Register};
use crate::undecided::Undecided;

/// One thread's registers and stack, holding values in place of numbers.
pub(super) struct Lowering<'a> {
    kernel: &'a Kernel,
    flow: &'a Flow,
    pub relays: &'a Relays,
    pub values: Values,
    pub block: BlockId,
    /// The registers, followed by the words of the stack that have been met.
    pub state: Vec<Value>,
    /// Each such word's place in the state, by its offset from the first stack pointer.
    stack: FxHashMap<u32, usize>,
    /// The registers that each callee writes, for those that are not followed.
    written_by: FxHashMap<u32, Vec<usize>>,
    instruction: usize,
    /// The predicate of the instruction being run, unless the flow branches on it.
    guard: Value,
    /// What is true in the threads that run the instruction.
    premise: Value,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(kernel: &'a Kernel, flow: &'a Flow, relays: &'a Relays) -> Self {
        let (values, state, stack, written_by) = Default::default();
        Self {
            kernel,
            flow,
            relays,
            values,
            block: BlockId::ENTRY,
            state,
            stack,
            written_by,
            instruction: 0,
            guard: Value::ONE,
            premise: Value::ONE,
        }
    }

    pub(super) fn reset(&mut self) {
        self.values.graph.reset();
        self.values.events.clear();
        self.values.blocks.clear();
        self.values.compared_high_words.clear();
        self.values.registers.clear();
        self.values.undecided = None;
    }

    pub(super) fn stack_size(&self) -> usize {
        self.stack.len()
    }

    pub(super) fn run(&mut self, index: usize, decoded: &Decoded<'_>) {
        self.instruction = index;
        self.premise = decoded.guard.as_ref().map_or(Value::ONE, |guard| self.read(guard));
        self.guard =
            if self.flow.blocks[self.block].is_predicated { Value::ONE } else { self.premise };
        if self.kernel.bulk_store_waits.binary_search(&index).is_ok() {
            self.wait_for_bulk_stores();
        }
        if matches!(decoded.class, Class::External | Class::Signal | Class::Idle)
            || decoded.mnemonic.ends_with("GMMA")
        {
            self.transfers(decoded);
            self.ordering(decoded);
        }
        match decoded.class {
            Class::Compute => self.compute(decoded),
            Class::Store if self.kernel.architecture >= 100 && self.init_by_store(decoded) => {}
            Class::Load | Class::Store | Class::Atomic => self.access(decoded),
            Class::Signal => self.signal(decoded),
            Class::External if decoded.opcode == "B2R.RESULT" => {
                let reduced = self.get(Register::REDUCED);
                let is_zero = self.graph().binary(Op::Equal, reduced, Value::ZERO);
                let truth = self.graph().not(is_zero);
                self.write_result(decoded, &[reduced]);
                self.write_predicates(decoded, &[truth]);
            }
            Class::External => self.write_unmodelled(decoded, true),
            Class::Unknown => self.unknown_instruction(decoded.mnemonic, decoded),
            _ => self.synchronise(decoded),
        }
        self.premise = Value::ONE;
    }

    fn unknown_instruction(&mut self, name: &str, decoded: &Decoded<'_>) {
        self.give_up(|| format!("the instruction {name} is not known"));
        self.write_unmodelled(decoded, true);
    }

    /// Where the jump through a table, or the call through a pointer, that ends the block has its target from.
    pub(super) fn selector(&mut self, decoded: &Decoded<'_>) -> Option<Selector> {
        let is_call = self.flow.blocks[self.block].enters_callee && decoded.source(0).is_register();
        let target = (decoded.class == Class::Table || is_call)
            .then(|| self.read_part(decoded.source(0), 0))?;
        let Node { op, args: [offset, ..], .. } = self.values.graph[target];
        match op {
            // A user's table of pointers may be in another bank than the compiler's.
            Op::IndexedParameter { bank } if !is_call || bank == 2 => Some(Selector::Entry(offset)),
            _ => is_call.then_some(Selector::Address(target)),
        }
    }

    /// When an instruction runs: its guard, and for a branch its predicate or condition code too.
    pub(super) fn condition(&mut self, decoded: &Decoded<'_>) -> Value {
        let operand = decoded.sources().first().filter(|_| decoded.class.is_control());
        let own = match operand {
            Some(operand) if operand.is_predicate() => self.read(operand),
            Some(Operand { kind: Kind::Name(name), .. }) if name.starts_with("CC.") => {
                self.condition_code(&name[3..])
            }
            _ => Value::ONE,
        };
        let guard = decoded.guard.as_ref().map_or(Value::ONE, |guard| self.read(guard));
        let condition = self.graph().binary(Op::And, guard, own);
        if decoded.mnemonic == "BRA" && decoded.has("ANY") {
            self.in_any_lane(condition)
        } else {
            condition
        }
    }

    fn compute(&mut self, decoded: &Decoded<'_>) {
        let result = match decoded.mnemonic {
            "LDC" | "LDCU" if decoded.size() < 4 => self.narrow_constant(decoded),
            "R2UR"
                if decoded.results().iter().any(Operand::is_predicate)
                    || self.broadcasts_a_load(decoded) =>
            {
                return self.take_first(decoded);
            }
            "MOV" | "LDC" | "LDCU" | "R2UR" | "S2R" | "S2UR" | "CS2R" | "CS2UR" => {
                return self.copy(decoded);
            }
            "QSPC" => return self.query_space(decoded),
            "HFMA2" => half_constant(decoded).map(|number| self.graph().constant(number)),
            "I2F" | "I2FP" | "MUFU" | "FMUL" | "F2I" if self.float(decoded) => return,
            _ if self.compare(decoded) || self.wide_integer(decoded) => return,
            _ => self.integer(decoded).or_else(|| self.bitwise(decoded)),
        };
        match result {
            Some(result) => self.write_result(decoded, &[result]),
            None => self.write_unmodelled(decoded, false),
        }
    }

    fn copy(&mut self, decoded: &Decoded<'_>) {
        let mut words = [Value::ZERO; 8];
        // Before Volta, a special register is read one word at a time.
        let is_narrow = decoded.mnemonic == "CS2R" && self.kernel.architecture < 70;
        let words = &mut words[..if is_narrow { 1 } else { decoded.result_width().into() }];
        for (part, word) in (0..).zip(words.iter_mut()) {
            *word = self.read_part(decoded.source(0), part);
        }
        self.write_result(decoded, words);
        self.write_predicates(decoded, &[Value::ZERO]);
    }

    fn narrow_constant(&mut self, decoded: &Decoded<'_>) -> Option<Value> {
        let Kind::Constant { bank, address } = decoded.source(0).kind else { return None };
        let offset = self.address(address);
        let aligned = self.graph().with_const(Op::And, offset, !3);
        let word = self.constant_word(bank, aligned);
        let graph = self.graph();
        let byte = graph.with_const(Op::And, offset, 3);
        let position = graph.with_const(Op::Mul, byte, 8);
        let field = graph.binary(Op::ShiftRight { signed: false }, word, position);
        Some(self.extract(field, 0, 8 * decoded.size(), decoded.is_signed_part()))
    }

    fn constant_word(&mut self, bank: u32, offset: Value) -> Value {
        match self.graph().as_const(offset) {
            Some(offset) => {
                let op = constant_leaf(self.kernel.architecture, bank, offset);
                self.graph().leaf(op)
            }
            None => {
                self.graph().binary(Op::IndexedParameter { bank: bank as u8 }, offset, Value::ZERO)
            }
        }
    }

    /// Makes each result some function of all the sources, or with `is_volatile` something new.
    fn write_unmodelled(&mut self, decoded: &Decoded<'_>, is_volatile: bool) {
        let is_wide = decoded.mnemonic.starts_with('D') || decoded.is_64_bit();
        let mut name = scramble(decoded.opcode);
        let mut args = [Value::ZERO; 3];
        let mut count = 0;
        for source in decoded.sources() {
            name =
                scramble((name, source.absolute, source.negated, source.inverted, source.suffix));
            for part in 0..=u16::from(is_wide && !source.is_predicate()) {
                if count == args.len() {
                    args = [self.graph().make(Op::Other(name), args), Value::ZERO, Value::ZERO];
                    count = 1;
                }
                args[count] = self.read_part(source, part);
                count += 1;
            }
        }
        let width = decoded.result_width();
        for (position, result) in decoded.results().iter().enumerate() {
            for part in 0..if result.is_predicate() { 1 } else { width } {
                let mut value = if is_volatile {
                    let is_fetch =
                        ["T", "LD", "SU"].iter().any(|family| decoded.mnemonic.starts_with(family));
                    self.fresh(if is_fetch { Op::Fetched } else { Op::Unmodelled }, args, false)
                } else {
                    self.graph().make(Op::Other(scramble((name, position, part))), args)
                };
                if result.is_predicate() {
                    value = self.graph().binary(Op::Less { signed: true }, value, Value::ZERO);
                }
                self.write(result, part, value);
            }
        }
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.values.graph
    }

    fn fresh(&mut self, op: Op, args: [Value; 3], is_boolean: bool) -> Value {
        self.values.graph.fresh(op, args, self.block, is_boolean)
    }

    fn emit(&mut self, kind: EventKind) {
        self.values.events.push(Event { block: self.block, instruction: self.instruction, kind });
    }

    fn give_up(&mut self, reason: impl FnOnce() -> String) {
        self.values.undecided.get_or_insert_with(|| Undecided::at(self.instruction, reason()));
    }

    /// An instruction sees what an earlier one with the same guard wrote, and not what that left in place.
    fn get(&self, register: Register) -> Value {
        let (graph, value) = (&self.values.graph, self.state[register.index()]);
        match graph[value] {
            _ if value == self.premise => Value::ONE,
            Node { op: Op::Select, args: [test, then, _], .. } if test == self.premise => then,
            Node { op: Op::Select, args: [test, _, otherwise], .. }
                if graph.negated(self.premise) == Some(test) =>
            {
                otherwise
            }
            _ => value,
        }
    }

    fn set(&mut self, register: Register, value: Value) {
        let (guard, old) = (self.guard, self.state[register.index()]);
        self.state[register.index()] =
            if guard == Value::ONE { value } else { self.graph().select(guard, value, old) };
    }

    /// An integer or predicate operand, with its sign or inversion applied.
    fn read(&mut self, operand: &Operand<'_>) -> Value {
        let value = self.read_part(operand, 0);
        if operand.negated {
            self.graph().with_const(Op::Mul, value, u32::MAX)
        } else if operand.inverted {
            self.graph().with_const(
                Op::Xor,
                value,
                if operand.is_predicate() { 1 } else { u32::MAX },
            )
        } else if operand.suffix == "SIGN" {
            self.graph().binary(Op::Less { signed: true }, value, Value::ZERO)
        } else {
            value
        }
    }

    fn read_sources<const N: usize>(&mut self, decoded: &Decoded<'_>) -> [Value; N] {
        std::array::from_fn(|position| self.read(decoded.source(position)))
    }

    fn read_pair(&mut self, operand: &Operand<'_>) -> Pair {
        [0, 1].map(|part| self.read_part(operand, part))
    }

    /// Word `part` of an operand, as it is stored.
    fn read_part(&mut self, operand: &Operand<'_>, part: u16) -> Value {
        match operand.kind {
            Kind::Register(register) | Kind::Predicate(register) => self.get(register.part(part)),
            Kind::Zero => Value::ZERO,
            Kind::True => Value::ONE,
            Kind::Integer(number) => {
                self.graph().constant(number.unbounded_shr(32 * u32::from(part)) as u32)
            }
            Kind::Float(number) => self.graph().constant((number as f32).to_bits()),
            Kind::Memory(address) => self.address(address),
            Kind::Constant { bank, mut address } => {
                address.offset = address.offset.wrapping_add(4 * u32::from(part));
                let offset = self.address(address);
                self.constant_word(bank, offset)
            }
            Kind::Name(name) if part > 0 && is_clock(name) => Value::ZERO,
            Kind::Name(name) => self.special(name),
        }
    }

    fn address(&mut self, address: Address) -> Value {
        let [base, uniform] = [address.base, address.uniform]
            .map(|register| register.map_or(Value::ZERO, |register| self.get(register)));
        let graph = self.graph();
        let scaled = graph.with_const(Op::Mul, base, address.scale.into());
        let sum = graph.binary(Op::Add, scaled, uniform);
        graph.with_const(Op::Add, sum, address.offset)
    }

    fn special(&mut self, name: &str) -> Value {
        let axis = name.bytes().last().map_or(0, |axis| axis.wrapping_sub(b'X') % 3);
        let op = match name.strip_prefix("SR_") {
            None if name == "SRZ" => return Value::ZERO,
            None => Op::Parameter { bank: u8::MAX, offset: scramble(name) },
            Some("TID.X" | "TID.Y" | "TID.Z") => Op::Thread(axis),
            Some("CTAID.X" | "CTAID.Y" | "CTAID.Z") => Op::BlockIndex(axis),
            Some("LANEID") => Op::Lane,
            Some("SWINHI" | "SWINLO") => Op::SharedWindow,
            Some("CgaCtaId") => Op::ClusterRank,
            // It picks the cluster's shape that was asked for, or the one to fall back on.
            Some("CgaSize") => return Value::ZERO,
            Some(mask @ ("EQMASK" | "LTMASK" | "LEMASK" | "GTMASK" | "GEMASK")) => {
                return self.lane_mask(&mask[..2]);
            }
            Some(_) if is_clock(name) => {
                let result = self.fresh(Op::Clock, [Value::ZERO; 3], false);
                self.emit(EventKind::Clock { result });
                return result;
            }
            Some(other) => Op::PerWarp(scramble(other)),
        };
        self.graph().leaf(op)
    }

    fn lane_mask(&mut self, relation: &str) -> Value {
        let graph = self.graph();
        let lane = graph.leaf(Op::Lane);
        let bits = graph.constant(match relation {
            "EQ" => 1,
            "GE" | "LT" => u32::MAX,
            _ => u32::MAX << 1,
        });
        let mask = graph.binary(Op::ShiftLeft, bits, lane);
        graph.with_const(Op::Xor, mask, if relation.starts_with('L') { u32::MAX } else { 0 })
    }

    fn write(&mut self, operand: &Operand<'_>, part: u16, value: Value) {
        if let Kind::Register(register) | Kind::Predicate(register) = operand.kind {
            self.set(register.part(part), value);
        }
        if operand.suffix == "CC" {
            let is_zero = self.graph().binary(Op::Equal, value, Value::ZERO);
            self.set(Register::ZERO, is_zero);
        }
    }

    /// Writes the result that is not a predicate.
    fn write_result(&mut self, decoded: &Decoded<'_>, words: &[Value]) {
        if let Some(result) = decoded.results().iter().find(|result| result.is_register()) {
            (0..).zip(words).for_each(|(part, &word)| self.write(result, part, word));
        }
    }

    /// Writes the results that are predicates, in order.
    fn write_predicates(&mut self, decoded: &Decoded<'_>, values: &[Value]) {
        for (result, &value) in
            decoded.results().iter().filter(|result| result.is_predicate()).zip(values)
        {
            self.write(result, 0, value);
        }
    }
}

fn is_clock(name: &str) -> bool {
    ["SR_CLOCK", "SR_GLOBALTIMER", "SR_PM"].iter().any(|counter| name.starts_with(counter))
}

/// The driver keeps the launch shape and the address windows at the start of bank 0.
fn constant_leaf(architecture: u32, bank: u32, offset: u32) -> Op {
    let (block, grid, shared, local, stack) = match architecture {
        ..70 => (0x8, 0x14, 0x0, 0x4, 0x20),
        70..100 => (0x0, 0xc, 0x18, 0x20, 0x28),
        _ => (0x360, 0x370, 0x2f0, 0x2f8, 0x37c),
    };
    match (bank, [block, grid].map(|first| offset.wrapping_sub(first))) {
        (0, [at @ 0..12, _]) => Op::BlockSize(at as u8 / 4),
        (0, [_, at @ 0..12]) => Op::GridSize(at as u8 / 4),
        (0, _) if offset == shared => Op::SharedWindow,
        (0, _) if offset == local => Op::LocalWindow,
        (0, _) if offset == stack => Op::Stack,
        _ => Op::Parameter { bank: bank as u8, offset },
    }
}

/// ptxas loads a constant with `HFMA2 R0, -RZ, RZ, high, low` when the other pipes are busy.
fn half_constant(decoded: &Decoded<'_>) -> Option<u32> {
    let [a, b, high, low] = decoded.sources() else { return None };
    let bits = |operand: &Operand<'_>| match operand.kind {
        Kind::Float(number) => Some(u32::from(half::f16::from_f64(number).to_bits())),
        _ => None,
    };
    (a.kind == Kind::Zero && b.kind == Kind::Zero).then_some(bits(high)? << 16 | bits(low)?)
}
