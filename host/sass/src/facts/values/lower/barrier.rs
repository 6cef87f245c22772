//! Named barriers, mbarriers and the copies that complete on them, the cluster's barrier and the
//! register pool. NVIDIA does not document these instructions: `docs/reading-sass.md` pairs each with
//! the PTX that it comes from.

use super::Lowering;
use crate::facts::values::{
    Access, Action, Barrier, Blocks, Event, EventKind, Mbarrier, Op, Operation, Pair, Queue,
    Reduction, Space, TensorMemory, Tracked, Value,
};
use crate::isa::{Class, Decoded, Kind, Operand, Register};

/// An mbarrier is made from this, less its count.
const COUNT_BASE: u32 = 1 << 20;

impl Lowering<'_> {
    pub(super) fn barrier(&mut self, decoded: &Decoded<'_>) -> EventKind {
        if decoded.mnemonic == "UCGABAR_WAIT" {
            return EventKind::ClusterWait;
        }
        let mut numbers = decoded.sources().iter().filter(|source| !source.is_predicate());
        let (first, second) = (numbers.next().unwrap_or(&Operand::ZERO), numbers.next());
        let (id, mut count) = (self.read(first), second.map(|count| self.read(count)));
        // Where both are variables, they share a register.
        if first.is_register() && second.is_some_and(|second| second.kind == first.kind) {
            count = Some(self.shifted_right(id, 16));
        }
        let reduction = decoded.has("RED").then(|| {
            let predicate = self.read(decoded.sources().last().unwrap_or(&Operand::ZERO));
            let (result, counts_false) = (self.outcome(false), decoded.has("AND"));
            let is_none = self.graph().binary(Op::Equal, result, Value::ZERO);
            let truth = if counts_false { is_none } else { self.graph().not(is_none) };
            self.set(Register::REDUCED, if decoded.has("POPC") { result } else { truth });
            if self.relays.has_vote_at((self.block, self.instruction)) && !decoded.has("POPC") {
                let own = if counts_false { self.graph().not(predicate) } else { predicate };
                self.graph().tell(result, own);
            }
            Reduction { predicate, result, counts_false }
        });
        let id = self.graph().with_const(Op::And, id, 0xf);
        EventKind::Barrier(Barrier { id, count, waits: !decoded.has("ARV"), reduction })
    }

    /// Runs an instruction of [`Class::Signal`].
    pub(super) fn signal(&mut self, decoded: &Decoded<'_>) {
        let kind = match decoded.mnemonic {
            "UCGABAR_ARV" => EventKind::ClusterArrive,
            "WARPGROUP" if decoded.has("ARRIVE") || decoded.has("WAIT") => {
                EventKind::WarpgroupSync { is_barrier: decoded.has("WAIT") }
            }
            "WARPGROUP" => return,
            "SYNCS" if decoded.has("IVALL") => {
                let is_init = |event: &Event| {
                    matches!(
                        event.kind,
                        EventKind::Mbarrier(Mbarrier { operation: Operation::Init { .. }, .. })
                    )
                };
                if !self.values.events.iter().any(is_init) {
                    self.give_up(|| "the store that makes an mbarrier was not found".to_owned());
                }
                return;
            }
            "USETMAXREG" => {
                // The event waits, so the loop that tries again is not needed.
                self.write_predicates(decoded, &[Value::ONE]);
                EventKind::SetRegisters { count: self.read(decoded.source(0)) }
            }
            "UTCATOMSWS" => {
                let operand = self.read(decoded.source(0));
                EventKind::TensorMemory(if decoded.has("FIND_AND_SET") {
                    // The event waits, as for registers.
                    let result = self.outcome(false);
                    self.write_result(decoded, &[result]);
                    self.write_predicates(decoded, &[Value::ONE]);
                    TensorMemory::Allocate {
                        units: operand,
                        result,
                        is_for_pair: decoded.has("2CTA"),
                    }
                } else {
                    TensorMemory::Free { kept: operand }
                })
            }
            // Before sm_90, an mbarrier is a word like any other.
            "ARRIVES" if self.kernel.architecture < 90 => return self.access(decoded),
            // A copy to global memory completes on no mbarrier.
            "UBLKCP" | "UBLKRED" if decoded.modifiers().next() != Some("S") => return,
            _ => match self.mbarrier(decoded) {
                Some(mbarrier) => EventKind::Mbarrier(mbarrier),
                None => return self.unknown_instruction(decoded.opcode, decoded),
            },
        };
        self.emit(kind);
    }

    fn mbarrier(&mut self, decoded: &Decoded<'_>) -> Option<Mbarrier> {
        let Kind::Memory(place) = decoded.source(0).kind else { return None };
        let is_uniform = decoded.mnemonic.starts_with('U') || decoded.has("EXCH");
        // A copy has the mbarrier in the register after that of its destination.
        let beside = self.get(place.base.or(place.uniform).unwrap_or(Register::ZERO).part(1));
        let [own, second, third] = self.read_sources(decoded);
        let update =
            |arrivals, bytes| Operation::Update { arrivals, bytes, drops: false, token: None };
        let (address, operation, mask) = match decoded.mnemonic {
            "SYNCS" => {
                let blocks = if decoded.has("RED") { Blocks::Addressed } else { Blocks::Own };
                let operation = self.mbarrier_operation(decoded, second)?;
                return Some(Mbarrier {
                    address: own,
                    operation,
                    blocks,
                    is_uniform,
                    tracks: None,
                });
            }
            "ARRIVES" if decoded.has("ARVCNT") => (own, update(Value::ONE, Value::ZERO), third),
            "ARRIVES" => (own, update(Value::ZERO, self.negative(Value::ONE)), third),
            "STAS" | "REDAS" => {
                if decoded.mnemonic == "STAS" {
                    self.deliver(decoded, own);
                }
                let bytes = self.graph().constant(4 * u32::from(decoded.result_width()));
                (beside, update(Value::ZERO, self.negative(bytes)), third)
            }
            "UBLKCP" | "UBLKRED" => {
                let bytes = self.bulk_bytes(decoded);
                (beside, update(Value::ZERO, self.negative(bytes)), self.shifted_right(third, 16))
            }
            "UTMALDG" => {
                let map = super::transfer::moves_box(decoded).then_some(second);
                (beside, Operation::TensorCopy { map }, self.shifted_right(third, 16))
            }
            "UTCBAR" => (own, update(Value::ONE, Value::ZERO), third),
            "UGETNEXTWORKID" => {
                (second, Operation::TakeWork { response: own }, self.graph().constant(u32::MAX))
            }
            _ => return None,
        };
        let blocks = match (decoded.has("MULTICAST") || decoded.has("BROADCAST"), operation) {
            (true, Operation::TensorCopy { .. }) if decoded.has("2CTA") => Blocks::Pairs(mask),
            (true, _) => Blocks::Mask(mask),
            (false, _) if decoded.mnemonic == "ARRIVES" => Blocks::Own,
            (false, _) => Blocks::Addressed,
        };
        let tracks = match decoded.mnemonic {
            "ARRIVES" => Some(Tracked::Queue(Queue::Copies)),
            "UTCBAR" => Some(Tracked::Queue(Queue::TensorCore)),
            "UTMALDG" => Some(Tracked::Tile { destination: own, map: second }),
            "STAS" | "UBLKCP" => {
                let source = (decoded.modifiers().nth(1) == Some("S")).then_some(second);
                Some(Tracked::Copy { destination: own, source, is_bulk: is_uniform })
            }
            _ => None,
        };
        Some(Mbarrier { address, operation, blocks, is_uniform, tracks })
    }

    /// The value that an `st.async` leaves in a block of the cluster. Its mbarrier's event answers for its order.
    fn deliver(&mut self, decoded: &Decoded<'_>, address: Value) {
        for part in 0..decoded.result_width() {
            let address = self.graph().with_const(Op::Add, address, 4 * u32::from(part));
            let data = [self.read_part(decoded.source(1), part), Value::ZERO];
            let store = super::memory::private(Action::Store, address, 4);
            self.emit(EventKind::Private(Access {
                space: Space::Shared,
                is_generic: true,
                data,
                ..store
            }));
        }
    }

    fn mbarrier_operation(&mut self, decoded: &Decoded<'_>, operand: Value) -> Option<Operation> {
        Some(match decoded.modifiers().next()? {
            "EXCH" => {
                let words = self.read_pair(decoded.source(1));
                self.init(words)
            }
            "CCTL" => Operation::Invalidate,
            "PHASECHK" => {
                let result = self.outcome(true);
                self.write_predicates(decoded, &[result]);
                Operation::Test { parity: operand, result }
            }
            "ARRIVE" => {
                // `A1T0` is one arrival and no bytes. `R` takes the operand, and `X` gives it back.
                let form =
                    decoded.modifiers().find(|form| form.len() == 4 && form.starts_with('A'));
                let [_, arrivals, _, bytes] = *form.unwrap_or("A1TR").as_bytes() else {
                    return None;
                };
                let [arrivals, bytes] = [arrivals, bytes].map(|amount| match amount {
                    b'0' => Value::ZERO,
                    b'1' => Value::ONE,
                    b'X' => self.negative(operand),
                    _ => operand,
                });
                let is_kept = decoded.results().iter().any(|result| result.kind != Kind::Zero);
                let token = is_kept.then(|| self.outcome(false));
                self.write_result(decoded, &[Value::ZERO, token.unwrap_or_default()]);
                Operation::Update { arrivals, bytes, drops: decoded.has("OPTOUT"), token }
            }
            _ => return None,
        })
    }

    /// From `sm_100` on, lanes make mbarriers of their own with a plain store, and then drop the cached ones.
    /// Runs a store if it is such a one.
    pub(super) fn init_by_store(&mut self, decoded: &Decoded<'_>) -> bool {
        let rest = self.kernel.instructions[self.instruction + 1..].iter();
        let mut rest =
            rest.take_while(|next| !next.class.is_control() && next.class != Class::Barrier);
        if decoded.opcode != "STS.64" || !rest.any(|next| next.text.ends_with("SYNCS.CCTL.IVALL")) {
            return false;
        }
        let [low, high] = self.read_pair(decoded.source(1));
        // The count is in both words.
        let [first, second] = [low, high].map(|word| self.values.graph.as_const(word));
        if first.map(|first| first << 10) != second || first == Some(0) {
            return false;
        }
        let (address, operation) = (self.read(decoded.source(0)), self.init([low, high]));
        self.emit(EventKind::Mbarrier(Mbarrier {
            address,
            operation,
            blocks: Blocks::Own,
            is_uniform: false,
            tracks: None,
        }));
        true
    }

    fn init(&mut self, [low, high]: Pair) -> Operation {
        let stored = self.shifted_right(low, 1);
        let count = self.negative(stored);
        Operation::Init {
            count: self.graph().with_const(Op::And, count, COUNT_BASE - 1),
            parity: high,
        }
    }

    fn outcome(&mut self, is_boolean: bool) -> Value {
        self.fresh(Op::Outcome, [Value::ZERO; 3], is_boolean)
    }

    fn negative(&mut self, value: Value) -> Value {
        self.graph().with_const(Op::Mul, value, u32::MAX)
    }

    fn shifted_right(&mut self, value: Value, bits: u32) -> Value {
        self.graph().with_const(Op::ShiftRight { signed: false }, value, bits)
    }
}
