//! Whether the kernel before a dependent launch uses the memory that this one touches too early.

use rustc_hash::FxHashSet;
use warplock_formats::launch::Previous;
use warplock_formats::value::Pointer;

use crate::Kernel;
use crate::facts::flow::{Flow, Pointees};
use crate::facts::program::Program;
use crate::machine::arguments::{argument_bases, global_use};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Conflict {
    None,
    Possible,
    Certain,
}

/// The pointers that the kernel before goes through, by their offsets among its arguments.
#[derive(Debug)]
pub(super) struct Overlap<'a> {
    previous: &'a Previous,
    /// Those that it reads through, and those that it writes through.
    uses: [Uses; 2],
}

#[derive(Debug, Default)]
struct Uses {
    offsets: FxHashSet<u32>,
    /// Whether an address could not be traced to an argument, as when it is loaded.
    has_others: bool,
}

impl<'a> Overlap<'a> {
    pub(super) fn new(previous: &'a Previous, code: &Kernel) -> Self {
        let program = Program::new(code, Flow::new(code, &Pointees::default()));
        let mut uses: [Uses; 2] = Default::default();
        for (_, event) in program.events() {
            let Some((address, writes)) = global_use(&event.kind) else { continue };
            let own = &mut uses[usize::from(writes)];
            let offsets = argument_bases(&program, [address]);
            own.has_others |= offsets.is_empty() || program.undecided.get().is_some();
            own.offsets.extend(offsets);
        }
        Self { previous, uses }
    }

    /// An allocator hands out parts of one allocation, so only equal pointers are sure to lead to the same buffer.
    pub(super) fn conflict(&self, pointer: &Pointer, writes: bool) -> Conflict {
        let conflicting = &self.uses[usize::from(!writes)..];
        let others = self.previous.pointers.iter().filter(|(offset, other)| {
            other.to == pointer.to && conflicting.iter().any(|it| it.offsets.contains(offset))
        });
        let known = others.map(|(_, other)| {
            if other.offset == pointer.offset { Conflict::Certain } else { Conflict::Possible }
        });
        let is_unknown = self.previous.dependent || conflicting.iter().any(|it| it.has_others);
        known.max().unwrap_or(if is_unknown { Conflict::Possible } else { Conflict::None })
    }
}
