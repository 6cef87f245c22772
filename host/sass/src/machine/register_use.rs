//! What each instruction does with registers, for following a loaded value through them.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::Kernel;
use crate::isa::{Class, Decoded, Register};

/// An instruction's predicate, and whether it is inverted.
pub(super) type Guard = (Register, bool);

#[derive(Clone, Debug)]
pub(super) struct RegisterUse {
    pub read: SmallVec<[Register; 8]>,
    pub written: SmallVec<[Register; 8]>,
    pub guard: Option<Guard>,
    /// Whether it does more with what it reads than to compute those that it writes.
    pub has_effect: bool,
    pub is_move: bool,
}

/// Each is decoded when it is first asked for.
#[derive(Debug)]
pub(super) struct RegisterUses<'a> {
    kernel: &'a Kernel,
    uses: Vec<OnceCell<RegisterUse>>,
}

impl<'a> RegisterUses<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, uses: vec![OnceCell::new(); kernel.instructions.len()] }
    }

    pub(super) fn of(&self, instruction: usize) -> &RegisterUse {
        self.uses[instruction].get_or_init(|| {
            let decoded = Decoded::new(&self.kernel.instructions[instruction]);
            RegisterUse {
                read: decoded.read().collect(),
                written: decoded.written().collect(),
                guard: decoded.guard.and_then(|it| Some((it.registers(1).next()?, it.inverted))),
                has_effect: decoded.class != Class::Compute || decoded.opcode.contains("MMA"),
                is_move: decoded.opcode.contains("MOV"),
            }
        })
    }
}
