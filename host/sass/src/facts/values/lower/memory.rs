//! Loads, stores and atomics, and the stack.

use itertools::Itertools;

use super::Lowering;
use crate::facts::values::{Access, Action, EventKind, Graph, Node, Op, Scope, Space, Value};
use crate::isa::{Class, Decoded, Kind, Register};
use crate::limits;

impl Lowering<'_> {
    pub(super) fn access(&mut self, decoded: &Decoded<'_>) {
        let Some((address, high_address, generic)) = self.locate(decoded) else {
            return self.write_unmodelled(decoded, true);
        };
        let space = match decoded.mnemonic {
            "LDS" | "STS" | "ATOMS" | "ARRIVES" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            "LDG" | "STG" => Space::Global,
            "ATOMG" | "REDG" if generic != Space::Local => Space::Global,
            _ => generic,
        };
        let size = decoded.size();
        if space == Space::Local && decoded.class != Class::Atomic {
            return self.access_stack(decoded, address, size);
        }
        let is_wide_atomic = size == 16 && decoded.class == Class::Atomic && space == Space::Global;
        let mut operand = |position| {
            let source = decoded.source(position);
            let [low, high] = self.read_pair(source);
            if is_wide_atomic {
                // Only 64 bits of a word are followed, so a change to either half must show in them.
                return [(low, 2), (high, 3)].map(|(lower, part)| {
                    let upper = self.read_part(source, part);
                    self.graph().binary(Op::Or, lower, upper)
                });
            }
            [low, if size > 4 { high } else { Value::ZERO }]
        };
        let (action, data) = if decoded.has("CAS") || decoded.has("CAST") {
            (
                Action::CompareAndSwap {
                    expected: operand(1),
                    reports_success: decoded.has("CAST"),
                },
                operand(2),
            )
        } else {
            (action(decoded), operand(1))
        };
        let read = self.write_read(decoded, address, action);
        let rest = (2..size.div_ceil(4) as u16).map(|part| match action {
            // A store of 32 bytes has a second group of four registers.
            Action::Store => self.read_part(decoded.source(1 + usize::from(part / 4)), part % 4),
            _ => read[usize::from(part)],
        });
        let access = Access {
            action,
            space,
            address,
            high_address,
            size,
            rest: rest.collect(),
            scope: scope(decoded),
            is_constant: decoded.has("CONSTANT") || decoded.has("CI"),
            is_generic: matches!(decoded.mnemonic, "LD" | "ST" | "ATOM" | "RED"),
            data,
            results: [read[0], read[1]],
        };
        self.relay(&access);
        self.emit(EventKind::Access(access));
    }

    fn relay(&mut self, access: &Access) {
        for &(part, register) in self.relays.words_at((self.block, self.instruction)) {
            let word = access.results().chain(access.written()).nth(part).unwrap_or_default();
            let stored = match access.action {
                Action::Load => {
                    let told = self.get(register);
                    self.graph().tell(word, told);
                    continue;
                }
                Action::Store => self.extract(word, 0, 8 * access.size.min(4), false),
                _ => self.graph().leaf(Op::Untold),
            };
            self.set(register, stored);
        }
    }

    /// The other value of a pointer that is null in some threads, which cannot be those that use it.
    fn non_null(&self, pointer: Register) -> Option<[Value; 2]> {
        let graph = &self.values.graph;
        let [low, high] = [pointer, pointer.part(1)].map(|half| {
            let value = self.get(half);
            let arms = match graph[value].op {
                Op::Select => graph[value].args[1..].to_vec(),
                _ => graph.phi(value)?.inputs.iter().map(|&(_, input)| input).collect(),
            };
            let set = arms.iter().copied().filter(|&arm| arm != Value::ZERO).all_equal_value().ok();
            set.filter(|_| arms.contains(&Value::ZERO))
        });
        Some([low?, high?])
    }

    /// An instruction's address, its high word, and the space that it is in if it is generic.
    fn locate(&mut self, decoded: &Decoded<'_>) -> Option<(Value, Option<Value>, Space)> {
        let Kind::Memory(operand) = decoded.source(0).kind else { return None };
        let pointer = operand.base.filter(|_| operand.uniform.is_none() && decoded.has("E"));
        let [address, high] = if let Some([low, high]) = pointer.and_then(|it| self.non_null(it)) {
            [self.graph().with_const(Op::Add, low, operand.offset), high]
        } else {
            let register = operand.base.or(operand.uniform);
            [self.address(operand), register.map_or(Value::ZERO, |it| self.get(it.part(1)))]
        };
        let is_shared = self.values.graph[high].window == Some(Space::Shared);
        Some((
            address,
            operand.base.xor(operand.uniform).map(|_| high),
            if is_shared { Space::Shared } else { space_of(&self.values.graph, address) },
        ))
    }

    /// `QSPC` picks between versions of one access for each space. Following one of them is enough.
    pub(super) fn query_space(&mut self, decoded: &Decoded<'_>) {
        self.write_unmodelled(decoded, false);
        if let Some((.., space)) = self.locate(decoded) {
            let is_in = match space {
                Space::Global => decoded.has("G"),
                // `D` is the shared memory of the whole cluster.
                Space::Shared => decoded.has("S") || decoded.has("D"),
                Space::Local => decoded.has("L"),
                Space::Tensor => false,
            };
            self.write_predicates(decoded, &[if is_in { Value::ONE } else { Value::ZERO }]);
        }
    }

    /// Maxwell makes that choice by comparing an address with the start of a window.
    pub(super) fn window_test(&self, a: Value, b: Value) -> Option<bool> {
        let graph = &self.values.graph;
        [(a, b), (b, a)].into_iter().find_map(|(address, window)| match graph[window].op {
            Op::LocalWindow => Some(space_of(graph, address) == Space::Local),
            Op::SharedWindow => Some(space_of(graph, address) == Space::Shared),
            _ => None,
        })
    }

    /// Gives the results their values, and returns what was read.
    fn write_read(&mut self, decoded: &Decoded<'_>, address: Value, action: Action) -> [Value; 8] {
        let mut words = [Value::ZERO; 8];
        if !decoded.results().is_empty() {
            let event = self.values.events.next_idx();
            let is_flag = matches!(action, Action::CompareAndSwap { reports_success: true, .. });
            let width = decoded.result_width().into();
            for (part, word) in (0..).zip(&mut words[..if is_flag { 1 } else { width }]) {
                *word = self.fresh(
                    Op::Read { event, part },
                    [address, Value::ZERO, Value::ZERO],
                    is_flag,
                );
            }
            let mut extended = words;
            if decoded.is_signed_part() {
                extended[0] = self.extract(words[0], 0, 8 * decoded.size(), true);
            }
            // A load of 32 bytes names two groups of four registers, the upper first.
            let groups = decoded.results().iter().filter(|result| !result.is_predicate());
            for (group, words) in groups.rev().zip(extended[..width].chunks(4)) {
                (0..).zip(words).for_each(|(part, &word)| self.write(group, part, word));
            }
            // Any other atomic's predicate says that it needed no fallback for shared memory.
            self.write_predicates(decoded, &[if is_flag { words[0] } else { Value::ONE }]);
        }
        words
    }

    fn access_stack(&mut self, decoded: &Decoded<'_>, address: Value, size: u32) {
        let (base, offset) = self.values.graph.without_offset(address);
        let is_fixed = is_frame(&self.values.graph, base);
        for part in 0..size.div_ceil(4) {
            let at = offset.wrapping_add(4 * part);
            let address = self.graph().with_const(Op::Add, address, 4 * part);
            let place = is_fixed.then(|| self.stack_place(at & !3)).flatten();
            let (position, length) = (at % 4 * 8, size.min(4) * 8);
            if decoded.class != Class::Store {
                let (word, position) = match place {
                    Some(place) => (self.state[place], position),
                    None => (self.load_private(address, length / 8), 0),
                };
                let value = self.extract(word, position, length, decoded.is_signed_part());
                let results = decoded.results().iter().filter(|result| result.is_register());
                results.for_each(|result| self.write(result, part as u16, value));
                continue;
            }
            let new = self.read_part(decoded.source(1), part as u16);
            let store =
                Access { data: [new, Value::ZERO], ..private(Action::Store, address, length / 8) };
            self.emit(EventKind::Private(store));
            if let Some(place) = place {
                let old = self.state[place];
                let (graph, mask) = (self.graph(), u32::MAX >> (32 - length) << position);
                let new = graph.with_const(Op::ShiftLeft, new, position);
                let (old, new) =
                    (graph.with_const(Op::And, old, !mask), graph.with_const(Op::And, new, mask));
                self.state[place] = graph.binary(Op::Or, new, old);
            }
        }
        if decoded.class == Class::Store && !is_fixed {
            self.reload_stack_from(offset);
        }
    }

    /// A store through an index may have changed any word of an array, which lies at or above `offset`.
    fn reload_stack_from(&mut self, offset: u32) {
        let above = self.stack.iter().filter(|(at, _)| at.wrapping_sub(offset).cast_signed() >= 0);
        for (place, at) in above.map(|(&at, &place)| (place, at)).sorted_unstable() {
            let stack = self.graph().leaf(Op::Stack);
            let address = self.graph().with_const(Op::Add, stack, at);
            self.state.resize(self.state.len().max(place + 1), Value::ZERO);
            self.state[place] = self.load_private(address, 4);
        }
    }

    fn load_private(&mut self, address: Value, size: u32) -> Value {
        let result = self.per_lane(Op::Private);
        let load =
            Access { results: [result, Value::ZERO], ..private(Action::Load, address, size) };
        self.emit(EventKind::Private(load));
        result
    }

    fn stack_place(&mut self, offset: u32) -> Option<usize> {
        let next = Register::COUNT + self.stack.len();
        let place = if self.stack.len() < limits::STACK_WORDS {
            *self.stack.entry(offset).or_insert(next)
        } else {
            *self.stack.get(&offset)?
        };
        if self.state.len() <= place {
            self.state.resize(place + 1, Value::ZERO);
        }
        Some(place)
    }

    /// Forgets the stack if a callee that is not followed gets a pointer into it.
    pub(super) fn lend_stack(&mut self, argument: Value) {
        if self.values.graph[argument].window == Some(Space::Local) {
            (Register::COUNT..Register::COUNT + self.stack.len())
                .for_each(|place| self.forget(place));
        }
    }

    pub(super) fn forget(&mut self, place: usize) {
        self.state.resize(self.state.len().max(place + 1), Value::ZERO);
        let unknown = self.per_lane(Op::Unmodelled);
        self.state[place] = if Register::holds_predicate(place) {
            self.graph().binary(Op::Equal, unknown, Value::ZERO)
        } else {
            unknown
        };
    }

    fn per_lane(&mut self, op: Op) -> Value {
        let lane = self.graph().leaf(Op::Lane);
        self.fresh(op, [lane, Value::ZERO, Value::ZERO], false)
    }
}

pub(super) fn private(action: Action, address: Value, size: u32) -> Access {
    let (data, results, rest) = Default::default();
    let (space, scope) = (Space::Local, Scope::Thread);
    Access {
        action,
        space,
        address,
        high_address: None,
        size,
        scope,
        is_constant: false,
        is_generic: false,
        data,
        results,
        rest,
    }
}

fn space_of(graph: &Graph, address: Value) -> Space {
    graph[address].window.unwrap_or(Space::Global)
}

/// Whether `base` is the first stack pointer, as a local or a generic address.
fn is_frame(graph: &Graph, base: Value) -> bool {
    let Node { op, args: [a, b, _], .. } = graph[base];
    op == Op::Stack
        || matches!(
            (op, graph[a].op, graph[b].op),
            (Op::Add | Op::Or, Op::Stack, Op::LocalWindow)
                | (Op::Add | Op::Or, Op::LocalWindow, Op::Stack)
        )
}

pub(super) fn action(decoded: &Decoded<'_>) -> Action {
    let signed = decoded.has("S32") || decoded.has("S64");
    let named = |modifier| match modifier {
        "EXCH" => Some(Action::Exchange),
        "ADD" | "SUM" => Some(Action::Add),
        "INC" => Some(Action::Increment),
        "DEC" => Some(Action::Decrement),
        "AND" => Some(Action::And),
        "OR" => Some(Action::Or),
        "XOR" => Some(Action::Xor),
        "MIN" => Some(Action::Min { signed }),
        "MAX" => Some(Action::Max { signed }),
        _ => None,
    };
    match decoded.class {
        Class::Load => Action::Load,
        Class::Store => Action::Store,
        _ if decoded.has("ARRIVE") || decoded.mnemonic == "ARRIVES" => Action::Arrive,
        _ if decoded.has("POPC") => Action::Count,
        _ if decoded.modifiers().any(|modifier| modifier.starts_with(['F', 'B'])) => Action::Other,
        _ => decoded.modifiers().find_map(named).unwrap_or(Action::Other),
    }
}

fn scope(decoded: &Decoded<'_>) -> Scope {
    // Turing writes a weak access as `.SYS`. Maxwell writes a volatile one as `.CV` or `.WT`, and as `.CG`
    // one that goes round L1, which later GPUs call `.STRONG`.
    if decoded.class != Class::Atomic
        && !["STRONG", "MMIO", "CV", "WT", "CG"].iter().any(|modifier| decoded.has(modifier))
    {
        Scope::Thread
    } else if decoded.has("SM") || decoded.has("CTA") {
        Scope::Block
    } else {
        Scope::Device
    }
}
