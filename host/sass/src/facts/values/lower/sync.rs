//! Convergence, fences, warp operations and calls.

use itertools::Itertools;

use super::{Lowering, memory};
use crate::facts::values::{
    Action, Collective, EventKind, Exchange, Op, ReconvergencePoint, Scope, Shuffle, Value, Vote,
};
use crate::isa::{Class, Decoded, Kind, Operand, Register};
use crate::limits;
use crate::names::{is_from_driver, stable_name};

impl Lowering<'_> {
    pub(super) fn synchronise(&mut self, decoded: &Decoded<'_>) {
        let instruction = &self.kernel.instructions[self.instruction];
        let copy = self.flow.blocks[self.block].copy;
        let point =
            instruction.targets.first().map(|&target| ReconvergencePoint(copy, target as usize));
        // Before Volta, a return waits for every lane that made the call.
        let meets_at_return = self.kernel.architecture < 70;
        let kind = match (decoded.class, point) {
            (Class::Open, Some(point)) => EventKind::Open(point),
            (Class::Leave, Some(point)) => EventKind::Join(point),
            (Class::Join, _) => EventKind::Join(ReconvergencePoint(copy, self.instruction + 1)),
            (Class::Call, _) if !self.flow.blocks[self.block].enters_callee => {
                return self.skip_call(decoded);
            }
            (Class::Call, _) if meets_at_return => {
                let callee = self.flow.blocks[self.block].successors[0];
                EventKind::Open(ReconvergencePoint(self.flow.blocks[callee].copy, usize::MAX))
            }
            (Class::Return, _) if meets_at_return => {
                EventKind::Join(ReconvergencePoint(copy, usize::MAX))
            }
            (Class::Exit, _) => EventKind::Exit,
            (Class::Yield, _) => {
                // A sleep on an mbarrier ends when its phase does.
                let time = self.read(decoded.source(0));
                let time = self.graph().as_const(time).filter(|_| !decoded.has("SYNCS"));
                EventKind::Yield { nanoseconds: time.unwrap_or_default() }
            }
            // `.VC` only flushes for the debugger.
            (Class::Fence, _) if decoded.has("VC") => return,
            (Class::Fence, _) if decoded.has("CTA") => EventKind::Fence(Scope::Block),
            (Class::Fence, _) => EventKind::Fence(Scope::Device),
            (Class::CacheControl, _) if decoded.has("IVALL") => EventKind::Invalidate,
            (Class::Barrier, _) => self.barrier(decoded),
            (Class::WarpSync, _) => {
                let everyone = self.graph().constant(u32::MAX);
                let mask = if decoded.has("ALL") { everyone } else { self.read(decoded.source(0)) };
                EventKind::WarpSync { mask, is_collective: decoded.has("COLLECTIVE") }
            }
            (Class::Collective, _) => EventKind::Collective(self.collective(decoded)),
            _ => return,
        };
        self.emit(kind);
    }

    fn collective(&mut self, decoded: &Decoded<'_>) -> Collective {
        let [first, second, clamp] = self.read_sources(decoded);
        let only_first = [first, Value::ZERO, Value::ZERO];
        let is_wide = decoded.mnemonic == "MATCH" && decoded.is_64_bit();
        let high = if is_wide { self.read_part(decoded.source(0), 1) } else { Value::ZERO };
        let all = decoded.has("ALL");
        let (exchange, result, predicate) = match decoded.mnemonic {
            "VOTE" | "VOTEU" => (
                Exchange::Vote(match (all, decoded.has("EQ")) {
                    (true, _) => Vote::All,
                    (_, true) => Vote::Same,
                    _ => Vote::Any,
                }),
                self.fresh(Op::Ballot, only_first, false),
                self.fresh(Op::Vote { all }, only_first, true),
            ),
            "SHFL" => {
                let mode = match decoded.modifiers().next() {
                    Some("UP") => Shuffle::Up,
                    Some("DOWN") => Shuffle::Down,
                    Some("BFLY") => Shuffle::Butterfly,
                    _ => Shuffle::Index,
                };
                let indexed = mode == Shuffle::Index && self.graph().as_const(clamp) == Some(31);
                (
                    Exchange::Shuffle { mode, lane: second, clamp },
                    self.fresh(Op::Shuffle { indexed }, [first, second, Value::ZERO], false),
                    self.flag(Op::Shuffle { indexed }),
                )
            }
            "MATCH" => (
                Exchange::Match { all },
                self.fresh(Op::Match, only_first, false),
                self.flag(Op::Reduce),
            ),
            "ELECT" => (
                Exchange::Elect,
                self.fresh(Op::Outcome, only_first, false),
                self.fresh(Op::Elect, only_first, true),
            ),
            _ => {
                // With no operation named, it is `AND`.
                let is_named = !decoded.has_only(&["U32", "S32"]);
                let action = if is_named { memory::action(decoded) } else { Action::And };
                (Exchange::Reduce(action), self.fresh(Op::Reduce, only_first, false), Value::ONE)
            }
        };
        self.write_result(decoded, &[result]);
        self.write_predicates(decoded, &[predicate]);
        Collective { exchange, input: [first, high], result, predicate }
    }

    /// Whether an `R2UR` gives all lanes what the one lane that runs it has just read, as in cuBLAS's own SASS.
    pub(super) fn broadcasts_a_load(&mut self, decoded: &Decoded<'_>) -> bool {
        if self.guard == Value::ONE {
            return false;
        }
        let own = self.read(decoded.source(0));
        let graph = &self.values.graph;
        // An access with a predicate is a branch, after which a phi has its result.
        let mut parts = vec![own];
        for _ in 0..limits::GUARD_DEPTH {
            let is_sum = |&part: &Value| matches!(graph[part].op, Op::Add | Op::Phi(_));
            if parts.iter().any(|&part| matches!(graph[part].op, Op::Read { .. })) {
                return true;
            }
            parts =
                parts.into_iter().filter(is_sum).flat_map(|it| graph.inputs(it)).unique().collect();
        }
        false
    }

    /// `R2UR` from the first lane that runs it. With a predicate as a result, it starts a round of a loop that serves each
    /// of the lanes' values in turn.
    pub(super) fn take_first(&mut self, decoded: &Decoded<'_>) {
        let (mut own, guard) = (self.read(decoded.source(0)), self.guard);
        if let [Operand { kind: Kind::Register(kept), .. }] = *decoded.results() {
            let kept = self.state[kept.index()];
            own = self.graph().select(guard, own, kept);
        }
        let result =
            self.fresh(Op::Shuffle { indexed: true }, [own, Value::ZERO, Value::ZERO], false);
        let predicate = self.flag(Op::Shuffle { indexed: false });
        self.write_predicates(decoded, &[predicate]);
        // The lanes share a uniform register, whatever their guards.
        self.guard = Value::ONE;
        self.write_result(decoded, &[result]);
        self.emit(EventKind::Collective(Collective {
            exchange: Exchange::First,
            input: [own, guard],
            result,
            predicate,
        }));
    }

    pub(super) fn in_any_lane(&mut self, condition: Value) -> Value {
        let args = [condition, Value::ZERO, Value::ZERO];
        let (result, predicate) =
            (self.fresh(Op::Ballot, args, false), self.fresh(Op::Vote { all: false }, args, true));
        let input = [condition, Value::ZERO];
        self.emit(EventKind::Collective(Collective {
            exchange: Exchange::Vote(Vote::Any),
            input,
            result,
            predicate,
        }));
        predicate
    }

    /// A predicate about which nothing is known but how it can differ between lanes.
    fn flag(&mut self, op: Op) -> Value {
        let unknown = self.fresh(Op::Outcome, [Value::ZERO; 3], true);
        self.fresh(op, [unknown, Value::ZERO, Value::ZERO], true)
    }

    /// A call whose callee is not followed.
    fn skip_call(&mut self, decoded: &Decoded<'_>) {
        let instruction = &self.kernel.instructions[self.instruction];
        let is_in_listing = !instruction.targets.is_empty();
        match (decoded.source(0), instruction.named_target()) {
            // The driver's functions are called through its table in bank 4.
            (operand @ Operand { kind: Kind::Register(_), .. }, _) => {
                let callee = self.read(operand);
                if !matches!(self.graph()[callee].op, Op::Parameter { bank: 4, .. }) {
                    self.give_up(|| "it calls a function through a pointer".to_owned());
                }
            }
            _ if is_in_listing => {}
            (_, Some(name)) if is_from_driver(name) => {}
            (_, Some(name)) => self.give_up(|| {
                format!(
                    "it calls `{}`, which is not in this binary: check the linked program",
                    stable_name(name)
                )
            }),
            _ => self.give_up(|| {
                "the listing does not name a callee: check the binary, or nvdisasm's listing"
                    .to_owned()
            }),
        }
        if is_in_listing {
            (4..16).for_each(|number| self.lend_stack(self.get(Register::general(number))));
        }
        for place in self.clobbered() {
            self.forget(place);
        }
    }

    /// The places that the current call may change.
    fn clobbered(&mut self) -> Vec<usize> {
        let code = &self.kernel.instructions;
        let by_convention = (3..16).map(|number| Register::general(number).index());
        let call = &code[self.instruction];
        let is_private = !call.is_absolute_call() && !call.calls_through_pointer();
        let Some(&callee) = call.targets.first().filter(|_| is_private) else {
            return by_convention.collect();
        };
        // ptxas's private subroutines follow no convention, so look at what they write.
        let places = self.written_by.entry(callee).or_insert_with(|| {
            let body = code[callee as usize..]
                .iter()
                .enumerate()
                .take_while(|(at, next)| *at == 0 || next.function.is_none());
            let mut places = Vec::new();
            for decoded in body.map(|(_, instruction)| Decoded::new(instruction)) {
                for result in decoded.results() {
                    match result.kind {
                        Kind::Register(register) => places.extend(
                            (0..decoded.result_width()).map(|part| register.part(part).index()),
                        ),
                        Kind::Predicate(register) => places.push(register.index()),
                        _ => {}
                    }
                }
            }
            places.sort_unstable();
            places.dedup();
            places.retain(|&place| place != Register::general(1).index());
            places
        });
        places.clone()
    }
}
