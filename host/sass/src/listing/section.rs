//! Reads the lines of one function.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::isa::{self, Class};
use crate::{Instruction, SourceLine};

/// A function starts at a multiple of this. On Maxwell its first listed address is 8 bytes later, because the
/// first slot holds scheduling information.
const ALIGNMENT: u32 = 32;

/// A function's instructions, with the jumps inside it resolved.
pub(super) fn read(body: &str) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    let mut labels = FxHashMap::default();
    let mut tables = Vec::new();
    let mut source = SourceTracker::default();
    let (mut function, mut start) = (None, None);
    for line in body.lines().map(str::trim_ascii) {
        if let Some((address, text, table)) = instruction_line(line) {
            let class = match isa::classify(text) {
                // Before Volta, only nvdisasm's note tells a call through a pointer from a jump table.
                Class::Table if line.contains("\"INDIRECT_CALL\"") => Class::Call,
                class => class,
            };
            tables.extend(table.map(|table| (instructions.len(), table)));
            instructions.push(Instruction {
                address: address.wrapping_sub(*start.get_or_insert(address - address % ALIGNMENT)),
                class,
                text: text.into(),
                targets: SmallVec::new(),
                source: source.current(),
                function: function.take().filter(|_| !instructions.is_empty()),
                is_last: false,
            });
        } else if let Some(comment) = line.strip_prefix("//## File ") {
            source.read(comment);
        } else if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, instructions.len());
            if !label.starts_with('.') {
                function = Some(Arc::from(label));
            }
        }
    }
    let count = instructions.len();
    let find = |label: &str| labels.get(label).filter(|&&at| at < count).map(|&at| at as u32);
    for index in 0..count {
        let instruction = &instructions[index];
        if instruction.class.has_target() {
            let target = match instruction.named_target() {
                Some(label) => find(label),
                None => numeric_target(instruction, &instructions),
            };
            instructions[index].targets.extend(target);
        }
    }
    for (index, table) in tables {
        let targets: Option<_> = table.split(',').map(|label| find(label.trim_ascii())).collect();
        instructions[index].targets = targets.unwrap_or_default();
    }
    instructions
}

/// The address, the text and nvdisasm's list of branch targets.
pub(super) fn instruction_line(line: &str) -> Option<(u32, &str, Option<&str>)> {
    let (address, rest) = line.strip_prefix("/*")?.split_once("*/")?;
    // Code from a core dump may have the addresses that it was loaded at.
    let address = u64::from_str_radix(address, 16).ok()? as u32;
    // Maxwell's dual issue is written as a pair in braces.
    let text = rest.split([';', '}', '/']).next()?.trim_ascii().trim_start_matches(['{', ' ']);
    let (text, note) = text.split_once("(*").unwrap_or((text, ""));
    let table = note.strip_prefix("\"BRANCH_TARGETS").and_then(|table| table.split('"').next());
    (!text.is_empty() && !text.starts_with('.')).then_some((address, text.trim_ascii(), table))
}

/// The target of a jump in cuobjdump's output, which prints addresses and not labels. An absolute call has
/// none, since its address is filled in at load time.
fn numeric_target(instruction: &Instruction, all: &[Instruction]) -> Option<u32> {
    let text = &instruction.text;
    let is_relative_call =
        text.contains("CAL ") && !text.contains("JCAL") || text.contains("CALL.REL");
    if instruction.class == Class::Call && (!is_relative_call || text.contains(" R")) {
        return None;
    }
    let digits = text.rsplit([' ', ',']).next()?.strip_prefix("0x")?;
    let address = u32::from_str_radix(digits, 16).ok()?;
    let index = all.partition_point(|other| other.address < address);
    all.get(index)?.is_at(address).then_some(index as u32)
}

/// Follows the `//## File "a.cu", line 2 inlined at "a.cu", line 4` comments.
#[derive(Default)]
struct SourceTracker<'a> {
    files: FxHashMap<&'a str, Arc<str>>,
    pending: Vec<SourceLine>,
    current: Option<Arc<[SourceLine]>>,
}

impl<'a> SourceTracker<'a> {
    fn read(&mut self, comment: &'a str) {
        for (position, place) in comment.split(" inlined at ").enumerate() {
            let Some((file, line)) = place.rsplit_once("\", line ") else { continue };
            let Ok(line) = line.trim_ascii().parse() else { continue };
            let file = file.trim_start_matches('"');
            let file = self.files.entry(file).or_insert_with(|| file.into()).clone();
            let place = SourceLine { file, line };
            // Each comment of a chain starts with the place that the one before it ended with.
            if position > 0 || self.pending.last() != Some(&place) {
                self.pending.push(place);
            }
        }
    }

    fn current(&mut self) -> Option<Arc<[SourceLine]>> {
        if !self.pending.is_empty() {
            self.current = Some(self.pending.drain(..).collect());
        }
        self.current.clone()
    }
}
