//! A kernel's instructions, with those of the functions that it calls.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::demangle;
use crate::isa::{self, Class, Decoded};

/// One kernel for one architecture.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) symbol: String,
    pub(crate) architecture: u32,
    pub(crate) ptx_target: Option<u32>,
    pub(crate) instructions: Vec<Instruction>,
    /// The indices of those that wait for bulk stores [though their text does not say so](crate::scoreboards).
    pub(crate) bulk_store_waits: Vec<usize>,
}

/// One line of machine code.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Instruction {
    pub(crate) address: u32,
    pub(crate) text: Box<str>,
    pub(crate) class: Class,
    /// The instructions that it jumps to, calls, or names as a reconvergence point.
    pub(crate) targets: SmallVec<[u32; 2]>,
    pub(crate) source: Option<Arc<[SourceLine]>>,
    pub(crate) function: Option<Arc<str>>,
    /// Whether it is the last of its section, so that nothing follows it in memory.
    pub(crate) is_last: bool,
}

/// A line of the source, as the compiler recorded it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct SourceLine {
    pub(crate) file: Arc<str>,
    pub(crate) line: u32,
}

impl Kernel {
    /// The name in the binary.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The demangled name.
    pub fn name(&self) -> String {
        demangle(&self.symbol)
    }

    /// The SASS architecture: 75 for `sm_75`.
    pub fn architecture(&self) -> u32 {
        self.architecture
    }

    /// The PTX target, where the listing's header gives it.
    pub fn ptx_target(&self) -> Option<u32> {
        self.ptx_target
    }

    /// The kernel's code and then each callee's, without padding.
    ///
    /// Each separately compiled callee counts its addresses from zero, so the rest of the API
    /// names an instruction by its index here.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The index of the instruction at an offset of the kernel, or of a callee that has a section of its own.
    pub(crate) fn instruction_at(&self, symbol: &str, offset: u32) -> Option<usize> {
        let mut sections = self.instructions.split_inclusive(|instruction| instruction.is_last);
        let mut start = 0;
        let section = sections.find(|section| {
            let is_it = section[0].starts_function().unwrap_or(&self.symbol) == symbol;
            start += if is_it { 0 } else { section.len() };
            is_it
        })?;
        let index = section.partition_point(|instruction| instruction.address < offset);
        (index < section.len()).then_some(start + index)
    }

    /// The kernel's code, with the private callees that ptxas appended to it.
    pub(crate) fn own_section(&self) -> &[Instruction] {
        let mut sections = self.instructions.split_inclusive(|instruction| instruction.is_last);
        sections.next().unwrap_or_default()
    }

    /// The symbol of the kernel or callee whose section has this instruction.
    pub(crate) fn section_of(&self, index: usize) -> &str {
        let before = self.instructions[..index].iter().rposition(|instruction| instruction.is_last);
        before
            .and_then(|last| self.instructions[last + 1].starts_function())
            .unwrap_or(&self.symbol)
    }

    /// The instruction that runs after `index` when it does not jump.
    pub(crate) fn after(&self, index: usize) -> Option<usize> {
        (!self.instructions[index].is_last).then_some(index + 1)
    }
}

impl Instruction {
    /// The offset in bytes from the start of its section.
    pub fn address(&self) -> u32 {
        self.address
    }

    /// The predicate, opcode and operands as the disassembler wrote them.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its source line and then the calls that it was inlined at, innermost first.
    /// Empty if the listing has no line information.
    pub fn source(&self) -> &[SourceLine] {
        self.source.as_deref().unwrap_or_default()
    }

    /// The symbol of the callee that starts here, if one does.
    pub fn starts_function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The label or symbol that it names: `f` in ``CALL `(f)``.
    pub(crate) fn named_target(&self) -> Option<&str> {
        let (_, name) = self.text.rsplit_once("`(")?;
        name.strip_suffix(')')
    }

    /// Whether a predicate decides if it runs. `BRA` and `EXIT` may take one as an operand too.
    pub(crate) fn is_conditional(&self) -> bool {
        let mut words = self.text.split([' ', ',']);
        let is_test = |word: &str| {
            let word = word.trim_start_matches(['@', '!', 'U']);
            matches!(word.as_bytes(), [b'P', b'0'..=b'9'] | [b'C', b'C', b'.', ..])
        };
        if self.class.is_control() {
            words.any(|word| is_test(word) || word == "@!PT") || self.tests_convergence()
        } else {
            words.next().is_some_and(|word| word.starts_with('@'))
        }
    }

    /// Whether it is a call whose target is in a register.
    pub fn calls_through_pointer(&self) -> bool {
        self.class == Class::Call && Decoded::new(self).source(0).is_register()
    }

    /// Whether its pointer is an address, and no offset from the kernel's start.
    pub(crate) fn is_absolute_call(&self) -> bool {
        self.text.contains(".ABS") || isa::mnemonic(&self.text) == "JMX"
    }

    /// The address by which a jump leads here. On Maxwell that is of the scheduling word before it, if there is one.
    pub(crate) fn jump_address(&self) -> u32 {
        if self.address % 32 == 8 { self.address - 8 } else { self.address }
    }

    pub(crate) fn is_at(&self, address: u32) -> bool {
        [self.address, self.jump_address()].contains(&address)
    }

    /// Whether it is a branch on whether the warp has diverged.
    pub(crate) fn tests_convergence(&self) -> bool {
        self.text.contains("BRA.DIV") || self.text.contains("BRA.CONV")
    }

    /// Whether the next instruction can run after it.
    pub(crate) fn falls_through(&self) -> bool {
        !self.class.is_control() || self.class == Class::Call || self.is_conditional()
    }
}

impl SourceLine {
    /// The path as the compiler saw it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line number, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }
}
