//! Loads, stores and atomics, and the stack.

use super::Machine;
use crate::isa::{Class, Decoded, Kind, Register};
use crate::values::{Access, Action, EventKind, Graph, Node, Op, Scope, Space, Value};

/// The most words of the stack whose values are followed.
const STACK_LIMIT: usize = 512;
/// How deep in an address its base is looked for.
const TERM_DEPTH: u32 = 6;

impl Machine<'_> {
    pub(super) fn access(&mut self, decoded: &Decoded<'_>) {
        let Some((address, generic)) = self.locate(decoded) else {
            return self.write_unmodelled(decoded, true);
        };
        let space = match decoded.mnemonic {
            "LDS" | "STS" | "ATOMS" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            "LDG" | "STG" => Space::Global,
            "ATOMG" | "REDG" if generic != Space::Local => Space::Global,
            _ => generic,
        };
        let size = match decoded
            .modifiers()
            .find_map(|modifier| modifier.strip_prefix(['U', 'S', 'B'])?.parse::<u32>().ok())
        {
            Some(bits @ (8 | 16)) => bits / 8,
            _ => 4 * u32::from(decoded.result_width()),
        };
        if space == Space::Local && decoded.class != Class::Atomic {
            return self.access_stack(decoded, address, size);
        }
        let mut operand = |position| {
            let [low, high] = self.read_pair(decoded.source(position));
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
        let results = self.write_read(decoded, address, action);
        let is_constant = decoded.has("CONSTANT") || decoded.has("CI");
        self.emit(EventKind::Access(Access {
            action,
            space,
            address,
            size,
            scope: scope(decoded),
            is_constant,
            data,
            results,
        }));
    }

    /// An instruction's address, and the space that it is in if it is generic.
    fn locate(&mut self, decoded: &Decoded<'_>) -> Option<(Value, Space)> {
        let Kind::Memory(operand) = decoded.source(0).kind else { return None };
        let address = self.address(operand);
        let high = operand
            .base
            .or(operand.uniform)
            .map_or(Value::ZERO, |register| self.get(register.part(1)));
        let is_shared = has_term(&self.values.graph, high, Op::SharedWindow, TERM_DEPTH);
        Some((
            address,
            if is_shared { Space::Shared } else { space_of(&self.values.graph, address) },
        ))
    }

    /// `QSPC` picks between versions of one access for each space. Following one of them is enough.
    pub(super) fn query_space(&mut self, decoded: &Decoded<'_>) {
        self.write_unmodelled(decoded, false);
        if let Some((_, space)) = self.locate(decoded) {
            let letter = match space {
                Space::Global => "G",
                Space::Shared => "S",
                Space::Local => "L",
            };
            self.write_predicates(
                decoded,
                &[if decoded.has(letter) { Value::ONE } else { Value::ZERO }],
            );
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

    /// Gives the results their values, and returns the first two.
    fn write_read(&mut self, decoded: &Decoded<'_>, address: Value, action: Action) -> [Value; 2] {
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
            self.write_result(decoded, &words[..width]);
            // Any other atomic's predicate says that it needed no fallback for shared memory.
            self.write_predicates(decoded, &[if is_flag { words[0] } else { Value::ONE }]);
        }
        [words[0], words[1]]
    }

    fn access_stack(&mut self, decoded: &Decoded<'_>, address: Value, size: u32) {
        let (base, offset) = self.values.graph.without_offset(address);
        let is_fixed = is_frame(&self.values.graph, base);
        if decoded.class == Class::Store && !is_fixed {
            // An index into an array, which lies at or above the offset.
            let mut places: Vec<_> = self
                .stack
                .iter()
                .filter(|(at, _)| at.wrapping_sub(offset).cast_signed() >= 0)
                .map(|(_, &place)| place)
                .collect();
            places.sort_unstable();
            return places.into_iter().for_each(|place| self.forget(place));
        }
        for part in 0..size.div_ceil(4) {
            let at = offset.wrapping_add(4 * part);
            let place = is_fixed.then(|| self.stack_place(at & !3)).flatten();
            let (position, length) = (at % 4 * 8, size.min(4) * 8);
            match (decoded.class, place) {
                (Class::Store, None) => {}
                (Class::Store, Some(place)) => {
                    let (old, new) =
                        (self.state[place], self.read_part(decoded.source(1), part as u16));
                    let (graph, mask) = (self.graph(), u32::MAX >> (32 - length) << position);
                    let new = graph.with_const(Op::ShiftLeft, new, position);
                    let (old, new) = (
                        graph.with_const(Op::And, old, !mask),
                        graph.with_const(Op::And, new, mask),
                    );
                    self.state[place] = graph.binary(Op::Or, new, old);
                }
                (_, place) => {
                    let value = match place {
                        Some(place) => self.extract(
                            self.state[place],
                            position,
                            length,
                            decoded.has("S8") || decoded.has("S16"),
                        ),
                        None => self.per_lane_unknown(),
                    };
                    decoded
                        .results()
                        .iter()
                        .filter(|result| result.is_register())
                        .for_each(|result| self.write(result, part as u16, value));
                }
            }
        }
    }

    fn stack_place(&mut self, offset: u32) -> Option<usize> {
        let next = Register::COUNT + self.stack.len();
        let place = if self.stack.len() < STACK_LIMIT {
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
        if has_term(&self.values.graph, argument, Op::Stack, TERM_DEPTH) {
            (Register::COUNT..Register::COUNT + self.stack.len())
                .for_each(|place| self.forget(place));
        }
    }

    pub(super) fn forget(&mut self, place: usize) {
        self.state.resize(self.state.len().max(place + 1), Value::ZERO);
        let unknown = self.per_lane_unknown();
        self.state[place] = if Register::holds_predicate(place) {
            self.graph().binary(Op::Equal, unknown, Value::ZERO)
        } else {
            unknown
        };
    }

    fn per_lane_unknown(&mut self) -> Value {
        let lane = self.graph().leaf(Op::Lane);
        self.fresh(Op::Volatile, [lane, Value::ZERO, Value::ZERO], false)
    }
}

fn space_of(graph: &Graph, address: Value) -> Space {
    if has_term(graph, address, Op::Stack, TERM_DEPTH) {
        Space::Local
    } else if has_term(graph, address, Op::SharedWindow, TERM_DEPTH) {
        Space::Shared
    } else {
        Space::Global
    }
}

/// Whether `term` is added into `value`, within `depth` steps.
fn has_term(graph: &Graph, value: Value, term: Op, depth: u32) -> bool {
    let Node { op, args: [a, b, _], .. } = graph[value];
    let within = |part| depth > 0 && has_term(graph, part, term, depth - 1);
    match op {
        Op::Add | Op::Or => within(a) || within(b),
        Op::And => within(a),
        Op::Phi(_) => graph.inputs(value).next().is_some_and(within),
        _ => op == term,
    }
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

fn action(decoded: &Decoded<'_>) -> Action {
    let signed = decoded.has("S32") || decoded.has("S64");
    let named = |modifier| match modifier {
        "EXCH" => Some(Action::Exchange),
        "ADD" => Some(Action::Add),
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
        _ if decoded.has("POPC")
            || decoded.modifiers().any(|modifier| modifier.starts_with(['F', 'B'])) =>
        {
            Action::Other
        }
        _ => decoded.modifiers().find_map(named).unwrap_or(Action::Other),
    }
}

fn scope(decoded: &Decoded<'_>) -> Scope {
    // Turing writes a weak access as `.SYS`, and Maxwell a volatile one as `.CV` or `.WT`.
    if decoded.class != Class::Atomic
        && !["STRONG", "MMIO", "CV", "WT"].iter().any(|modifier| decoded.has(modifier))
    {
        Scope::Thread
    } else if decoded.has("SM") || decoded.has("CTA") {
        Scope::Block
    } else {
        Scope::Device
    }
}
