//! Which functions a linked cubin's calls through pointers can reach.
//!
//! Its `.nv.callgraph` section is a list of pairs of words. A pair that starts with zero says what those after it are.

use std::collections::HashMap;

use object::{File, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadRef, SymbolIndex};

/// The code that one function's pointers may reach, in bytes. nvdisasm takes 50 to 75 times as much memory.
pub const POINTEE_BYTES: u64 = 4 << 20;

/// Functions whose address is taken, each with its prototype.
const ADDRESS_TAKEN: u32 = -2_i32 as u32;
/// Functions that call through a pointer, each with the prototype of the call.
const CALLS_THROUGH_POINTER: u32 = -3_i32 as u32;

/// For each function that calls through pointers, those whose address is taken and whose prototype fits.
///
/// A function is left out if they exceed [`POINTEE_BYTES`]. Code that has yet to be linked has none, as other
/// units may add to them.
pub fn pointees<'a, R: ReadRef<'a>>(file: &File<'a, R>) -> HashMap<SymbolIndex, Vec<SymbolIndex>> {
    let is_linked = file.kind() != ObjectKind::Relocatable;
    let mut pointees = is_linked.then(|| read(file)).flatten().unwrap_or_default();
    let size = |&function: &_| file.symbol_by_index(function).map_or(0, |symbol| symbol.size());
    pointees.retain(|_, all| all.iter().map(size).fold(0, u64::saturating_add) <= POINTEE_BYTES);
    pointees
}

fn read<'a, R: ReadRef<'a>>(file: &File<'a, R>) -> Option<HashMap<SymbolIndex, Vec<SymbolIndex>>> {
    let graph = file.section_by_name(".nv.callgraph")?.data().ok()?;
    let strings = file.section_by_name(".strtab")?.data().ok()?;
    // What follows a bar is about registers.
    let prototype =
        |offset: u32| strings.get(offset as usize..)?.split(|byte| b"|\0".contains(byte)).next();

    let (mut list, mut taken, mut calls) = (0, HashMap::<_, Vec<_>>::new(), Vec::new());
    for pair in graph.as_chunks::<4>().0.as_chunks::<2>().0 {
        let [first, second] = pair.map(u32::from_le_bytes);
        let function = SymbolIndex(first as usize);
        match (first, list) {
            (0, _) => list = second,
            (_, ADDRESS_TAKEN) => taken.entry(prototype(second)?).or_default().push(function),
            (_, CALLS_THROUGH_POINTER) => calls.push((function, prototype(second)?)),
            _ => {}
        }
    }
    let mut pointees = HashMap::<_, Vec<_>>::new();
    for (caller, prototype) in calls {
        pointees.entry(caller).or_default().extend(taken.get(prototype).into_iter().flatten());
    }
    Some(pointees)
}
