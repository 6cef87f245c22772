//! The kernel's arguments: those that were given, and which of the others are pointers.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use warplock_formats::value::{Leaf, Pointer, Value};

use super::addresses::{
    ARGUMENTS_ADDRESS, Allocations, POINTER_SPACING, pointer_address, symbol_address,
};
use super::input::Input;
use crate::Launch;
use crate::attributes::{KernelAttributes, Parameter, first_parameter};
use crate::facts::program::Program;
use crate::facts::values::{self, Access, EventKind, Op, Space, Transfer};
use crate::facts::words;
use crate::hash::scramble;
use crate::launch::{SLICE_BYTES, misfit};
use crate::limits;
use crate::undecided::Undecided;

/// Offsets count from the first argument.
#[derive(Debug)]
pub(crate) struct Arguments<'a> {
    /// Where they start in bank 0.
    pub(super) start: u32,
    pub(super) are_all_given: bool,
    pub parameters: Vec<Parameter>,
    /// The numbers that were given, and that the search is to vary all the same, by offset.
    pub(super) varied: BTreeMap<u32, u32>,
    given: FxHashMap<u32, u32>,
    given_pointers: BTreeMap<u32, &'a Pointer>,
    /// What one copy moves, by the offset of its tensor map.
    boxes: FxHashMap<u32, u32>,
    /// Those that the code reads or writes through.
    pointers: FxHashSet<u32>,
    /// Those of 64-bit numbers.
    pub(super) high_words: FxHashSet<u32>,
    memory: Allocations<'a>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        program: &Program<'_>,
        launch: &'a Launch,
        attributes: Option<&'a KernelAttributes>,
        high_words: &FxHashSet<Op>,
    ) -> Result<Self, Undecided> {
        let start = first_parameter(program.kernel.architecture);
        let given = &launch.arguments;
        let parameters = attributes.map_or_else(|| lay_out(given), |it| it.parameters.clone());
        if let Some(reason) = misfit(launch, &parameters) {
            let remedy = "give one --arg for each parameter, and --kernel";
            return Err(Undecided::everywhere(format!("it {reason}: {remedy}")));
        }
        let mut memory = Allocations::of(launch);
        for (name, bytes) in attributes.iter().flat_map(|it| it.temporaries.iter()) {
            let address = symbol_address(scramble(format!("32@lo({name})").as_str()));
            memory.fill(address, bytes.len() as u64, bytes.clone());
        }
        let of_fields = high_words.iter().filter_map(|word| match word {
            Op::Parameter { offset, .. } => offset.checked_sub(start),
            _ => None,
        });
        let of_numbers = parameters.iter().filter(|it| it.size == 8).map(|it| it.offset + 4);
        let (varied, words, given_pointers, boxes) = Default::default();
        let mut arguments = Self {
            start,
            are_all_given: attributes.is_some() && given.len() == parameters.len(),
            pointers: pointers(program),
            high_words: of_numbers.chain(of_fields).collect(),
            parameters,
            varied,
            given: words,
            given_pointers,
            boxes,
            memory,
        };
        for (index, argument) in given.iter().enumerate() {
            arguments.pass(arguments.parameters[index], argument);
        }
        Ok(arguments)
    }

    fn pass(&mut self, Parameter { offset, size }: Parameter, argument: &'a Value) {
        self.write(offset, &vec![0; size as usize]);
        for (at, leaf) in argument.layout().leaves {
            let at = offset + at as u32;
            match leaf {
                Leaf::Bytes(bytes) => self.write(at, &bytes),
                Leaf::Zeros(_) => {}
                Leaf::Unknown(length) => {
                    self.are_all_given = false;
                    self.given.retain(|word, _| !(at..at + length).contains(word));
                }
                Leaf::Pointer(pointer) => {
                    self.write(at, &self.memory.address(pointer).to_le_bytes());
                    self.given_pointers.insert(at, pointer);
                    if let Some(len) = pointer.len.filter(|_| (at, size) == (offset, SLICE_BYTES)) {
                        self.write(at + 8, &len.to_le_bytes());
                    }
                }
                Leaf::Box(bytes) => _ = self.boxes.insert(at, bytes),
            }
        }
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        for (at, &byte) in (offset..).zip(bytes) {
            *self.given.entry(at & !3).or_default() |= u32::from(byte) << (at % 4 * 8);
        }
    }

    /// Lets the search vary the parameters that are one integer each. It cannot vary a structure's fields, which the host
    /// derives from each other.
    pub(super) fn vary_numbers(&mut self) {
        for &Parameter { offset, size } in &self.parameters {
            let is_number = matches!(size, 4 | 8)
                && !self.pointers.contains(&offset)
                && !self.given_pointers.contains_key(&offset);
            self.varied.extend(is_number.then(|| self.given.remove_entry(&offset)).flatten());
        }
    }

    /// The word at an offset, unless it is to be made up. A made-up pointer has no high word.
    pub(super) fn word(&self, offset: u32) -> Option<u32> {
        let is_high = offset.checked_sub(4).is_some_and(|low| self.is_pointer(low));
        self.given.get(&offset).copied().or(is_high.then_some(0))
    }

    /// Whether an input is a word of a structure, and not a number, a pointer or a slice of its own.
    pub(super) fn is_field(&self, input: Input) -> bool {
        self.size_around(input) > SLICE_BYTES
    }

    /// Whether an input is a word of a structure so large that the host derives many of its fields from the others. A
    /// small one is only a list of arguments.
    pub(super) fn is_derived(&self, input: Input) -> bool {
        self.size_around(input) > limits::PLAIN_STRUCTURE_BYTES
    }

    pub(super) fn has_fields(&self) -> bool {
        self.largest_size() > SLICE_BYTES
    }

    pub(super) fn has_derived(&self) -> bool {
        self.largest_size() > limits::PLAIN_STRUCTURE_BYTES
    }

    /// The size of the parameter that an input is a word of, or else zero.
    fn size_around(&self, input: Input) -> u32 {
        let (Input::Argument(offset) | Input::Pointer(offset)) = input else { return 0 };
        self.parameter_at(offset).map_or(0, |(_, parameter)| parameter.size)
    }

    fn largest_size(&self) -> u32 {
        self.parameters.iter().map(|parameter| parameter.size).max().unwrap_or_default()
    }

    /// The parameter that has the byte at an offset, with its position from 1.
    pub(super) fn parameter_at(&self, offset: u32) -> Option<(usize, Parameter)> {
        let mut parameters = (1..).zip(self.parameters.iter().copied());
        parameters.find(|(_, it)| (it.offset..it.offset + it.size).contains(&offset))
    }

    pub(super) fn is_pointer(&self, offset: u32) -> bool {
        self.pointers.contains(&offset)
    }

    pub(super) fn given_pointer(&self, offset: u32) -> Option<&'a Pointer> {
        self.given_pointers.get(&offset).copied()
    }

    /// What one copy moves with the tensor map at an address, if that was given.
    pub(super) fn box_bytes(&self, address: impl FnOnce() -> u32) -> Option<u32> {
        (!self.boxes.is_empty()).then_some(())?;
        self.boxes.get(&address().checked_sub(ARGUMENTS_ADDRESS)?).copied()
    }

    /// The word at an address, if it was given or is a constant of the compiler's.
    pub(super) fn contents(&self, address: u32) -> Option<u32> {
        let argument = address.checked_sub(ARGUMENTS_ADDRESS).and_then(|it| self.given.get(&it));
        argument.copied().or_else(|| self.memory.word(address))
    }

    /// Whether an address is among given contents that are not all zeros.
    pub(super) fn is_in_table(&self, address: u32) -> bool {
        self.memory.is_in_table(address)
    }

    /// The offset of the pointer that an address is near, and how far past it that is.
    pub(crate) fn pointer_to(&self, address: u32) -> Option<(u32, u32)> {
        let distances = self.pointers.iter().filter_map(|&offset| {
            let start = self.word(offset).unwrap_or_else(|| pointer_address(offset));
            Some((address.checked_sub(start)?, offset))
        });
        let (distance, offset) = distances.min()?;
        (distance < POINTER_SPACING).then_some((offset, distance))
    }
}

/// Where the arguments go if each is aligned to its size.
fn lay_out(arguments: &[Value]) -> Vec<Parameter> {
    let places = arguments.iter().scan(0_u32, |end, argument| {
        let size = argument.layout().size as u32;
        let offset = end.next_multiple_of(size.clamp(1, 8));
        *end = offset + size;
        Some(Parameter { offset, size })
    });
    places.collect()
}

/// The address of an event in global memory, and whether it writes there.
pub(super) fn global_use(kind: &EventKind) -> Option<(values::Value, bool)> {
    match *kind {
        EventKind::Access(ref access @ Access { space: Space::Global, .. }) => {
            Some((access.address, access.writes()))
        }
        EventKind::Transfer(Transfer { space: Space::Global, address, writes, .. }) => {
            Some((address, writes))
        }
        _ => None,
    }
}

/// The offsets of the arguments that the code reads or writes through. A count of bytes is added to a pointer too, but is
/// also multiplied or divided.
fn pointers(program: &Program<'_>) -> FxHashSet<u32> {
    let graph = program.graph();
    let is_scaling = |&it: &values::Value| match graph[it].op {
        Op::Mul => graph.as_const(graph[it].args[1]) != Some(u32::MAX),
        op => matches!(op, Op::MulHigh { .. } | Op::ShiftRight { .. } | Op::FunnelRight),
    };
    let scaled = graph.values().filter(is_scaling).map(|it| graph[it].args[0]);
    let numbers = argument_bases(program, scaled);
    let addresses = || program.events().filter_map(|(_, event)| Some(global_use(&event.kind)?.0));
    let is_lone_base =
        |offset: u32| addresses().any(|it| argument_bases(program, [it]) == [offset]);
    let bases = argument_bases(program, addresses()).into_iter();
    bases.filter(|it| !numbers.contains(it) || is_lone_base(*it)).collect()
}

/// The offsets of the arguments of 64 bits that addresses are made from by adding.
pub(super) fn argument_bases(
    program: &Program<'_>,
    addresses: impl IntoIterator<Item = values::Value>,
) -> Vec<u32> {
    let (graph, start) = (program.graph(), first_parameter(program.kernel.architecture));
    let offsets =
        words::bases(program, addresses).into_iter().filter_map(|base| match graph[base].op {
            Op::Parameter { bank: 0, offset } => {
                let has_high_word = graph.has_leaf(Op::Parameter { bank: 0, offset: offset + 4 });
                offset.checked_sub(start).filter(|_| offset % 8 == 0 && has_high_word)
            }
            _ => None,
        });
    offsets.collect()
}
