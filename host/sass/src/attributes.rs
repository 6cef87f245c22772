//! What a cubin records about each kernel's launch, in its `.nv.info` sections.
//!
//! A section is a list of records: a byte for the format, a byte for the attribute, and two for a value or,
//! in the format `SIZED`, for the length of the bytes that follow.

use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolIndex};
use rustc_hash::FxHashMap;

use crate::call_graph::CallGraph;
use crate::{BlockShape, PtxModule, names, scoreboards};

const SIZED: u8 = 4;

const MAX_THREADS: u8 = 0x05;
const REQNTID: u8 = 0x10;
const KPARAM_INFO: u8 = 0x17;
const REGCOUNT: u8 = 0x2f;
const CTA_PER_CLUSTER: u8 = 0x3d;
const KPARAM_INFO_V2: u8 = 0x45;

/// The launch bounds, cluster sizes, register counts and parameters of a cubin's kernels.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    kernels: FxHashMap<String, KernelAttributes>,
    pub(crate) calls: CallGraph,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KernelAttributes {
    pub required_block: Option<BlockShape>,
    pub most_threads: Option<u32>,
    pub cluster: Option<[u32; 3]>,
    /// For each thread, at the kernel's start.
    pub registers: Option<u32>,
    /// What it declares of shared memory. Listings do not say.
    pub shared_bytes: u32,
    /// From the symbols of a debug build or of linked code, or else from the PTX.
    pub shared_variables: Vec<SharedVariable>,
    /// The indices of the instructions that wait for bulk stores in their control bits.
    pub bulk_store_waits: Vec<usize>,
    /// In order.
    pub parameters: Vec<Parameter>,
    /// The words of constant bank 2, which has its jump tables and other numbers.
    pub literals: Vec<u32>,
    /// The first contents of constant bank 3, which has the `__constant__` variables of the whole cubin.
    pub constants: Arc<[u32]>,
    /// The constants that a debug build loads from global memory, by symbol. They are the whole cubin's.
    pub temporaries: Arc<[(String, Vec<u8>)]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedVariable {
    /// As the source has it.
    pub name: String,
    pub bytes: Range<u32>,
}

impl SharedVariable {
    pub(crate) fn new(symbol: &str, bytes: Range<u32>) -> Self {
        Self { name: names::variable_name(symbol), bytes }
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Parameter {
    pub offset: u32,
    pub size: u32,
}

/// The offset of a kernel's first parameter in constant bank 0. What lies before it is the driver's.
pub(crate) fn first_parameter(architecture: u32) -> u32 {
    match architecture {
        ..70 => 0x140,
        70..90 => 0x160,
        90..100 => 0x210,
        _ => 0x380,
    }
}

impl Attributes {
    /// Reads them from a cubin. What it does not understand it skips: the disassembler is the judge of validity.
    pub fn of_cubin(cubin: &[u8]) -> Self {
        let mut attributes = Self::default();
        let Ok(file) = object::File::parse(cubin) else { return attributes };
        for section in file.sections() {
            let (name, mut rest) =
                (section.name().unwrap_or_default(), section.data().unwrap_or_default());
            if let Some(kernel) = name.strip_prefix(".nv.constant2.") {
                attributes.kernels.entry(kernel.to_owned()).or_default().literals = words(rest);
            }
            if let Some(kernel) = name.strip_prefix(".text.")
                && let waits @ [_, ..] = &scoreboards::bulk_store_waits(rest)[..]
            {
                attributes.kernels.entry(kernel.to_owned()).or_default().bulk_store_waits =
                    waits.into();
            }
            if let Some(kernel) = name.strip_prefix(".nv.shared.") {
                attributes.kernels.entry(kernel.to_owned()).or_default().shared_bytes =
                    section.size() as u32;
            }
            let Some(kernel) = owner(name) else { continue };
            while let Some((&[format, attribute, low, high], after)) = rest.split_first_chunk() {
                let length = if format == SIZED { u16::from_le_bytes([low, high]) } else { 0 };
                let Some((bytes, after)) = after.split_at_checked(length.into()) else { break };
                let words = words(bytes);
                let first = words.first().map(|&index| SymbolIndex(index as usize));
                let named = || file.symbol_by_index(first?).ok()?.name().ok();
                attributes.note(kernel.or_else(named), attribute, &words);
                rest = after;
            }
        }
        // Until it is linked, no variable has an address.
        if file.kind() != ObjectKind::Relocatable {
            attributes.read_shared_variables(&file);
        }
        attributes.calls = CallGraph::of(&file).unwrap_or_default();
        let temporaries = temporaries(&file);
        let constants = file.section_by_name(".nv.constant3").and_then(|it| it.data().ok());
        let constants: Arc<[u32]> = words(constants.unwrap_or_default()).into();
        for kernel in attributes.kernels.values_mut() {
            (kernel.temporaries, kernel.constants) =
                (Arc::clone(&temporaries), Arc::clone(&constants));
        }
        attributes
    }

    fn read_shared_variables(&mut self, file: &object::File<'_>) {
        for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
            let section = symbol.section_index().and_then(|it| file.section_by_index(it).ok());
            let kernel = section.and_then(|it| it.name().ok()?.strip_prefix(".nv.shared."));
            if let (Some(kernel), Ok(name)) =
                (kernel.and_then(|it| self.kernels.get_mut(it)), symbol.name())
            {
                let start = symbol.address() as u32;
                let bytes = start..start.saturating_add(symbol.size() as u32);
                kernel.shared_variables.push(SharedVariable::new(name, bytes));
            }
        }
        // With `-lineinfo` a cubin has its PTX, with a zero for each line end.
        let lines = file.section_by_name(".nv_debug_ptx_txt").and_then(|it| it.data().ok());
        let text = String::from_utf8_lossy(lines.unwrap_or_default());
        if text.contains(".shared ") {
            self.name_shared_variables(&PtxModule::parse(&text.replace('\0', "\n")));
        }
    }

    /// Takes the names that the cubin lacks from the PTX that it was assembled from.
    pub fn name_shared_variables(&mut self, ptx: &PtxModule) {
        for (symbol, kernel) in &mut self.kernels {
            if kernel.shared_variables.is_empty() {
                kernel.shared_variables =
                    ptx.shared_variables(symbol, kernel.shared_bytes).unwrap_or_default();
            }
        }
    }

    /// Reads them from what nvdisasm prints without `--print-code`. Other listings have none.
    pub fn of_listing(listing: &str) -> Self {
        let mut attributes = Self::default();
        for section in listing.split(".section\t").skip(1) {
            let Some(kernel) = section.split(',').next().and_then(owner) else { continue };
            for record in section.split("//----- nvinfo").skip(1) {
                let named = || Some(record.split_once("index@(")?.1.split_once(')')?.0);
                if let [SIZED, attribute, _, _, bytes @ ..] = &assemble(record)[..] {
                    attributes.note(kernel.or_else(named), *attribute, &words(bytes));
                }
            }
        }
        attributes
    }

    /// The symbols of the functions that a kernel of linked code may call through pointers. It has to be
    /// [read with](crate::KernelEntry::read_with) them.
    pub fn pointees(&self, kernel: &str, callee: Option<&str>) -> Vec<&str> {
        self.calls.all_pointees(kernel, callee)
    }

    /// If those that `callee` names are too large to follow at once: the ones that the kernel itself points to, in
    /// parts that are not.
    pub fn pointees_in_parts(&self, kernel: &str, callee: &str) -> Vec<Vec<String>> {
        self.calls.parts(kernel, callee)
    }

    pub(crate) fn of(&self, symbol: &str) -> Option<&KernelAttributes> {
        self.kernels.get(symbol)
    }

    fn note(&mut self, symbol: Option<&str>, attribute: u8, words: &[u32]) {
        let Some(symbol) = symbol else { return };
        let kernel = self.kernels.entry(symbol.to_owned()).or_default();
        match (attribute, words) {
            (REQNTID, &[x, y, z]) => kernel.required_block = BlockShape::new(x, y, z).ok(),
            (MAX_THREADS, &[x, y, z]) => {
                kernel.most_threads = BlockShape::new(x, y, z).ok().map(BlockShape::threads);
            }
            (CTA_PER_CLUSTER, &[x, y, z]) => kernel.cluster = Some([x, y, z]),
            (REGCOUNT, &[_, count]) => kernel.registers = Some(count),
            (KPARAM_INFO | KPARAM_INFO_V2, &[_, place, size]) => {
                let size = if attribute == KPARAM_INFO { size >> 18 } else { size & 0xffff };
                kernel.parameters.push(Parameter { offset: place >> 16, size });
                kernel.parameters.sort_unstable();
                kernel.parameters.dedup();
            }
            _ => {}
        }
    }
}

/// nvcc ends their names with `$` and a number. The host can change any other variable.
fn temporaries(file: &object::File<'_>) -> Arc<[(String, Vec<u8>)]> {
    const LARGEST: u64 = 256;
    let temporaries = file.symbols().filter(|it| it.size() <= LARGEST).filter_map(|symbol| {
        let name = symbol.name().ok()?;
        name.rsplit_once('$')?.1.parse::<u32>().ok()?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let bytes = match section.name().ok()? {
            ".nv.global" => vec![0; symbol.size() as usize],
            ".nv.global.init" => {
                section.data_range(symbol.address(), symbol.size()).ok()??.to_vec()
            }
            _ => return None,
        };
        Some((name.to_owned(), bytes))
    });
    temporaries.collect()
}

/// Whether a section holds attributes, and if they are all one kernel's, then whose.
fn owner(section: &str) -> Option<Option<&str>> {
    Some(section.strip_prefix(".nv.info")?.strip_prefix('.'))
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The bytes of some data directives. What is not a number counts as zero.
fn assemble(text: &str) -> Vec<u8> {
    let directives =
        text.lines().filter_map(|line| line.split_once("*/")?.1.trim().split_once('\t'));
    let mut bytes = Vec::new();
    for (directive, items) in directives {
        let size = match directive {
            ".byte" => 1,
            ".short" => 2,
            _ => 4,
        };
        for item in items.split(',') {
            let number = u32::from_str_radix(item.trim().trim_start_matches("0x"), 16);
            bytes.extend(&number.unwrap_or_default().to_le_bytes()[..size]);
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_gives_the_bounds_the_registers_and_the_parameters() {
        let listing = "\t.section\t.nv.info,\"\"
            //----- nvinfo : EIATTR_REGCOUNT
            /*0000*/ \t.byte\t0x04, 0x2f\n/*0002*/ \t.short\t(.L_1 - .L_0)
            /*0004*/ \t.word\tindex@(k)\n/*0008*/ \t.word\t0x000000a8
            \t.section\t.nv.info.k,\"\"
            //----- nvinfo : EIATTR_KPARAM_INFO
            /*0008*/ \t.byte\t0x04, 0x17\n/*000a*/ \t.short\t(.L_3 - .L_2)\n/*000c*/ \t.word\t0x00000000
            /*0010*/ \t.short\t0x0001\n/*0012*/ \t.short\t0x0010\n/*0014*/ \t.byte\t0x00, 0xf0, 0x21, 0x00
            //----- nvinfo : EIATTR_MAX_THREADS
            /*0018*/ \t.byte\t0x04, 0x05\n/*001a*/ \t.short\t(.L_5 - .L_4)
            /*001c*/ \t.word\t0x00000180\n/*0020*/ \t.word\t0x00000001\n/*0024*/ \t.word\t0x00000001";
        let expected = KernelAttributes {
            most_threads: Some(384),
            registers: Some(168),
            parameters: vec![Parameter { offset: 16, size: 8 }],
            ..KernelAttributes::default()
        };
        for text in [listing.to_owned(), listing.replace('\n', "\r\n")] {
            assert_eq!(Attributes::of_listing(&text).of("k"), Some(&expected));
        }
    }
}
