//! Convergence, fences, warp operations and calls.

use super::Machine;
use crate::isa::{Class, Decoded, Kind, Operand, Register};
use crate::names::stable_name;
use crate::values::{EventKind, Op, ReconvergencePoint, Scope, Value};

/// What the driver supplies. None of these waits for the caller's threads.
const DRIVER_FUNCTIONS: [&str; 8] =
    ["vprintf", "malloc", "free", "__assertfail", "__cuda", "__profile", "cuda", "cnp"];

impl Machine<'_> {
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
            (Class::Yield, _) => EventKind::Yield,
            // `.VC` only flushes for the debugger.
            (Class::Fence, _) if decoded.has("VC") => return,
            (Class::Fence, _) if decoded.has("CTA") => EventKind::Fence(Scope::Block),
            (Class::Fence, _) => EventKind::Fence(Scope::Device),
            (Class::CacheControl, _) if decoded.has("IVALL") => EventKind::Invalidate,
            (Class::Barrier, _) if !decoded.has("ARV") => {
                let counts = decoded.sources().iter().filter(|source| !source.is_predicate());
                EventKind::Barrier { is_partial: counts.count() > 1 }
            }
            (Class::WarpSync, _) if decoded.has("ALL") => {
                EventKind::WarpSync { mask: self.graph().constant(u32::MAX) }
            }
            (Class::WarpSync, _) => EventKind::WarpSync { mask: self.read(decoded.source(0)) },
            (Class::Collective, _) => EventKind::Collective { result: self.collective(decoded) },
            _ => return,
        };
        self.emit(kind);
    }

    fn collective(&mut self, decoded: &Decoded<'_>) -> Value {
        let [first, second, clamp] = self.read_sources(decoded);
        let only_first = [first, Value::ZERO, Value::ZERO];
        let (word, predicate) = match decoded.mnemonic {
            "VOTE" | "VOTEU" => (
                self.fresh(Op::Ballot, only_first, false),
                self.fresh(Op::Vote { all: decoded.has("ALL") }, only_first, true),
            ),
            "SHFL" => {
                let indexed = decoded.has("IDX") && self.graph().as_const(clamp) == Some(31);
                (
                    self.fresh(Op::Shuffle { indexed }, [first, second, Value::ZERO], false),
                    self.flag(Op::Shuffle { indexed }),
                )
            }
            "MATCH" => (self.fresh(Op::Match, only_first, false), self.flag(Op::Reduce)),
            "ELECT" => (
                self.fresh(Op::Volatile, only_first, false),
                self.fresh(Op::Elect, only_first, true),
            ),
            _ => (self.fresh(Op::Reduce, only_first, false), Value::ONE),
        };
        self.write_result(decoded, &[word]);
        self.write_predicates(decoded, &[predicate]);
        word
    }

    /// A predicate about which nothing is known but how it can differ between lanes.
    fn flag(&mut self, op: Op) -> Value {
        let unknown = self.fresh(Op::Volatile, [Value::ZERO; 3], true);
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
            (_, Some(name)) if DRIVER_FUNCTIONS.iter().any(|prefix| name.starts_with(prefix)) => {}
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
        let Some(&callee) = code[self.instruction]
            .targets
            .first()
            .filter(|_| !code[self.instruction].text.contains("ABS"))
        else {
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
