//! Copies, matrix instructions and tensor memory, and the instructions that wait for them. NVIDIA does not document
//! these: `docs/reading-sass.md` pairs each with the PTX that it comes from.

use super::Lowering;
use crate::facts::values::{
    EventKind, Extent, MatrixRows, Op, Ordering, Queue, Space, Transfer, Value,
};
use crate::isa::{Class, Decoded, Kind, Operand, Register};

impl Lowering<'_> {
    /// Emits the transfers of an instruction, if it has any. It must run before the results are written.
    pub(super) fn transfers(&mut self, decoded: &Decoded<'_>) {
        let [first, second] = [0, 1].map(|position| decoded.source(position));
        match decoded.mnemonic {
            "LDSM" | "STSM" => {
                let matrices = decoded.modifiers().last().and_then(|count| count.parse().ok());
                let extent = Extent::PerLane { lanes: 8 * matrices.unwrap_or(1), bytes: 16 };
                self.transfer(Space::Shared, first, extent, decoded.mnemonic == "STSM", None);
            }
            "LDGSTS" => {
                let extent = Extent::PerLane { lanes: 32, bytes: decoded.size() };
                // A lane whose last operand is false reads nothing, and gets zeros.
                let own = decoded.sources().last().filter(|last| last.is_predicate());
                let own = own.map_or(Value::ONE, |own| self.read(own));
                let guard = self.guard;
                self.guard = self.graph().binary(Op::And, guard, own);
                self.transfer(Space::Global, second, extent, false, Some(Queue::Copies));
                self.guard = guard;
                self.transfer(Space::Shared, first, extent, true, Some(Queue::Copies));
            }
            "UTMALDG" => self.transfer(Space::Global, second, Extent::Tile(None), false, None),
            "UTMASTG" | "UTMAREDG" => {
                let map = moves_box(decoded).then(|| self.read(second));
                self.bulk_store([second, first], Extent::Tile(map));
            }
            "UBLKCP" | "UBLKRED" => {
                let extent = Extent::Bytes(self.bulk_bytes(decoded));
                match decoded.modifiers().take(2).collect::<Vec<_>>()[..] {
                    ["G", "S"] => self.bulk_store([first, second], extent),
                    ["S", "G"] => self.transfer(Space::Global, second, extent, false, None),
                    _ => {}
                }
            }
            "LDTM" | "LDT" | "STTM" | "STT" => {
                let extent = Extent::Columns { count: columns(decoded), in_all_lanes: false };
                self.transfer(
                    Space::Tensor,
                    first,
                    extent,
                    decoded.mnemonic.starts_with('S'),
                    None,
                );
            }
            name if name.ends_with("GMMA") => self.warpgroup_mma(decoded),
            name if name.starts_with("UTC") && name.ends_with("MMA") => {
                self.tensor_core_operand(first, false);
                self.tensor_core_operand(second, false);
                self.tensor_core_operand(decoded.source(2), true);
            }
            "UTCCP" => {
                self.tensor_core_operand(second, false);
                self.tensor_core_operand(first, true);
            }
            _ => {}
        }
    }

    /// Emits the ordering that an instruction stands for, if any.
    pub(super) fn ordering(&mut self, decoded: &Decoded<'_>) {
        let pending = || match decoded.source(1).kind {
            Kind::Integer(count) => count as u32,
            _ => 0,
        };
        match decoded.mnemonic {
            "NOP" => self.order(Ordering::LaneFence),
            "ACQBULK" => self.order(Ordering::DependencyWait),
            "FENCE" if decoded.has("ASYNC") && !decoded.has("G") && !decoded.has("T") => {
                self.order(Ordering::ProxyFence);
            }
            "LDGDEPBAR" => self.order(Ordering::Commit(Queue::Copies)),
            // There an mbarrier is a plain word, which the arrival changes at once. So the copies must be over too.
            "ARRIVES" if self.kernel.architecture < 90 => {
                self.order(Ordering::Commit(Queue::Copies));
                self.order(Ordering::Wait(Queue::Copies, 0));
            }
            "UTMACMDFLUSH" => {
                self.order(Ordering::Commit(Queue::BulkStores));
                self.order(Ordering::Commit(Queue::BulkWrites));
            }
            // A listing does not show which scoreboard a commit counts on, so this is taken to wait for both.
            "DEPBAR" if self.kernel.architecture >= 80 => {
                self.order(Ordering::Wait(Queue::Copies, pending()));
                self.order(Ordering::Wait(Queue::BulkStores, pending()));
                if self.invalidates_next() {
                    self.order(Ordering::Wait(Queue::BulkWrites, pending()));
                }
            }
            "WARPGROUP" if decoded.has("DEPBAR") => {
                self.order(Ordering::Wait(Queue::WarpgroupMma, pending()));
            }
            _ => {}
        }
    }

    /// A warp waits in the control bits of an instruction, whatever that one's predicate.
    pub(super) fn wait_for_bulk_stores(&mut self) {
        for queue in [Queue::BulkStores, Queue::BulkWrites] {
            self.emit(EventKind::Ordering {
                guard: Value::ONE,
                ordering: Ordering::Wait(queue, 0),
            });
        }
    }

    /// `cp.async.bulk.wait_group` empties L1 after its wait. With `.read` it does not, and promises nothing of the writes.
    fn invalidates_next(&self) -> bool {
        let mut rest = self.kernel.instructions[self.instruction + 1..].iter();
        rest.find(|it| it.class != Class::Compute).is_some_and(|it| it.class == Class::CacheControl)
    }

    /// A bulk copy counts in units of 16 bytes. The high half of that register is its mask of blocks.
    pub(super) fn bulk_bytes(&mut self, decoded: &Decoded<'_>) -> Value {
        let size = self.read(decoded.source(2));
        let units = self.graph().with_const(Op::And, size, 0xffff);
        self.graph().with_const(Op::Mul, units, 16)
    }

    fn bulk_store(&mut self, [destination, source]: [&Operand<'_>; 2], extent: Extent) {
        self.transfer(Space::Global, destination, extent, true, Some(Queue::BulkWrites));
        self.transfer(Space::Shared, source, extent, false, Some(Queue::BulkStores));
    }

    /// `gdesc[UR4]` has A's descriptor in UR4 and UR5, unless A is in registers, and B's in UR6 and UR7.
    fn warpgroup_mma(&mut self, decoded: &Decoded<'_>) {
        let sources = decoded.sources();
        let descriptors = sources.iter().find_map(|it| Some((descriptor(it)?, it.suffix)));
        if let Some((first, transposed)) = descriptors {
            let columns =
                decoded.modifiers().find_map(|shape| shape.split('x').nth(1)?.parse().ok());
            // The rows of a transposed operand lie otherwise, so only its start is taken to be read.
            let groups = columns.filter(|_| !transposed.contains("tnspB")).unwrap_or(8_u32) / 8;
            if !decoded.source(0).is_register() {
                let is_transposed = transposed.contains("tnspA");
                let rows = if is_transposed { MatrixRows::First(1) } else { MatrixRows::Own };
                self.matrix(first, rows, Queue::WarpgroupMma);
            }
            self.matrix(first.part(2), MatrixRows::First(groups), Queue::WarpgroupMma);
        }
        if sources.last().is_some_and(|last| last.kind == Kind::Name("gsb0")) {
            self.order(Ordering::Commit(Queue::WarpgroupMma));
        }
    }

    /// The shape is in a descriptor of its own, so only the start of an operand is taken to be used.
    fn tensor_core_operand(&mut self, operand: &Operand<'_>, writes: bool) {
        if let Some(first) = descriptor(operand) {
            self.matrix(first, MatrixRows::First(1), Queue::TensorCore);
        } else {
            let extent = Extent::Columns { count: 1, in_all_lanes: true };
            self.transfer(Space::Tensor, operand, extent, writes, Some(Queue::TensorCore));
        }
    }

    fn matrix(&mut self, descriptor: Register, rows: MatrixRows, queue: Queue) {
        self.emit(EventKind::Transfer(Transfer {
            guard: self.guard,
            space: Space::Shared,
            address: self.get(descriptor),
            extent: Extent::Matrix { high: self.get(descriptor.part(1)), rows },
            writes: false,
            queue: Some(queue),
        }));
    }

    fn transfer(
        &mut self,
        space: Space,
        operand: &Operand<'_>,
        extent: Extent,
        writes: bool,
        queue: Option<Queue>,
    ) {
        let Kind::Memory(address) = operand.kind else { return };
        let (guard, address) = (self.guard, self.address(address));
        self.emit(EventKind::Transfer(Transfer { guard, space, address, extent, writes, queue }));
    }

    fn order(&mut self, ordering: Ordering) {
        self.emit(EventKind::Ordering { guard: self.guard, ordering });
    }
}

/// Whether a tensor copy moves the box of its tensor map, and not rows that it gathers or scatters.
pub(super) fn moves_box(decoded: &Decoded<'_>) -> bool {
    !decoded
        .modifiers()
        .any(|it| ["IM2COL", "GATHER", "SCATTER"].iter().any(|mode| it.contains(mode)))
}

/// The first register of `gdesc[UR4]`.
fn descriptor(operand: &Operand<'_>) -> Option<Register> {
    let Kind::Memory(address) = operand.kind else { return None };
    address.uniform.filter(|_| operand.prefix == "gdesc")
}

/// `.x4` repeats a shape such as `.16dp256bit`, and a column has 32 bits.
fn columns(decoded: &Decoded<'_>) -> u32 {
    let number = |pick: fn(&str) -> Option<&str>| {
        decoded.modifiers().find_map(|modifier| pick(modifier)?.parse::<u32>().ok())
    };
    let bits = number(|shape| shape.split_once("dp")?.1.strip_suffix("bit"));
    number(|repeats| repeats.strip_prefix('x')).unwrap_or(1) * bits.unwrap_or(32) / 32
}
