//! Machine code, in an ELF file.

use std::collections::HashSet;

use object::{
    File, FileFlags, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadRef,
    RelocationTarget, SymbolFlags, SymbolKind,
    elf::FileHeader64,
    read::elf::{FileHeader, ProgramHeader, SectionHeader},
};

/// How every ELF file starts, be it a cubin or the host's.
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Whether `head` starts an ELF file for NVIDIA's GPUs.
pub fn is_cubin(head: &[u8]) -> bool {
    const EM_CUDA: u16 = 190;
    head.starts_with(ELF_MAGIC) && head.get(18..20) == Some(&EM_CUDA.to_le_bytes())
}

/// Whether `head` starts a core dump of those GPUs.
pub fn is_core_dump(head: &[u8]) -> bool {
    const ET_CORE: u16 = 4;
    is_cubin(head) && head.get(16..18) == Some(&ET_CORE.to_le_bytes())
}

/// The length of the cubin that `bytes` start with, if all of it is there.
pub fn length(bytes: &[u8]) -> Option<usize> {
    /// Global, local and shared memory in relocatable code, which have a size and no contents.
    const UNSTORED: [u32; 3] = [0x7000_0007, 0x7000_0009, 0x7000_000a];
    let header = FileHeader64::<LittleEndian>::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, bytes).ok()?;
    let segments = header.program_headers(endian, bytes).ok()?;
    let tables = [
        (header.e_shoff(endian), size_of_val(sections) as u64),
        (header.e_phoff(endian), size_of_val(segments) as u64),
    ];
    let stored = sections.iter().filter(|it| !UNSTORED.contains(&it.sh_type(endian).0));
    let ends = (stored.filter_map(|section| section.file_range(endian)))
        .chain(segments.iter().map(|segment| segment.file_range(endian)))
        .chain(tables)
        .map(|(start, size)| start.saturating_add(size));
    usize::try_from(ends.max()?).ok().filter(|&end| end <= bytes.len())
}

/// What a cubin's header and symbols tell of it.
#[derive(Clone, Debug)]
pub struct Index {
    /// 90 for `sm_90` and `sm_90a`.
    pub architecture: u32,
    /// Whether it is marked as code for one chip, such as `sm_90a`, in the way that CUDA 13 marks that.
    pub is_for_one_chip: bool,
    /// That of the PTX that it was made from, which newer cubins do not give here.
    pub ptx_target: Option<u32>,
    /// Whether it is ready to load, and no part of a program built with `-rdc`.
    pub is_linked: bool,
    /// The symbol of each kernel, and the bytes of its own code.
    pub kernels: Vec<(String, u64)>,
}

impl Index {
    /// Reads none of the code.
    ///
    /// # Errors
    ///
    /// If `data` is not a whole ELF file.
    pub fn read<'a>(data: impl ReadRef<'a>) -> object::Result<Self> {
        /// The version of the ABI that moved the architecture to the second byte of the flags.
        const NEW_FLAGS: u8 = 8;
        let file = File::parse(data)?;
        let (architecture, ptx_target) = match file.flags() {
            FileFlags::Elf { abi_version, e_flags, .. } => match e_flags.0.to_le_bytes() {
                [_, sass, ..] if abi_version >= NEW_FLAGS => (sass.into(), None),
                [sass, _, ptx, _] => (sass.into(), Some(ptx.into())),
            },
            _ => (0, None),
        };
        let kernels = file.symbols().filter(is_kernel);
        let kernels = kernels.map(|kernel| Ok((kernel.name()?.to_owned(), kernel.size())));
        let compatibility = file.section_by_name(".nv.compat").map(|it| it.data()).transpose()?;
        Ok(Self {
            architecture,
            is_for_one_chip: compatibility.is_some_and(is_for_one_chip),
            ptx_target,
            is_linked: file.kind() != ObjectKind::Relocatable,
            kernels: kernels.collect::<object::Result<_>>()?,
        })
    }
}

/// A record is a format, an attribute, and either a value or, in the format `SIZED`, the length of what follows.
fn is_for_one_chip(mut records: &[u8]) -> bool {
    const SIZED: u8 = 4;
    const ACCELERATOR_TARGET: u8 = 9;
    while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
        if attribute == ACCELERATOR_TARGET {
            return low != 0;
        }
        let length = if format == SIZED { u16::from_le_bytes([low, high]) } else { 0 };
        records = rest.get(length.into()..).unwrap_or_default();
    }
    false
}

fn is_kernel<'a>(symbol: &impl ObjectSymbol<'a>) -> bool {
    const ENTRY: u8 = 0x10;
    symbol.is_definition()
        && matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other.0 & ENTRY != 0)
}

/// The symbol numbers of `functions` and of every function that their code names, at any remove.
///
/// # Errors
///
/// If `data` is not a whole ELF file.
pub fn with_callees<'a>(data: impl ReadRef<'a>, functions: &[&str]) -> object::Result<Vec<usize>> {
    let file = File::parse(data)?;
    let functions: HashSet<_> = functions.iter().copied().collect();
    let is_named = |symbol: &object::Symbol<'a, '_, _>| {
        symbol.kind() == SymbolKind::Text
            && symbol.name().is_ok_and(|name| functions.contains(name))
    };
    let mut pending: Vec<_> = file.symbols().filter(is_named).collect();
    let (mut numbers, mut sections) = (Vec::new(), HashSet::new());
    while let Some(function) = pending.pop() {
        let Some(section) = function.section_index().filter(|&it| sections.insert(it)) else {
            continue;
        };
        numbers.push(function.index().0);
        for (_, relocation) in file.section_by_index(section)?.relocations() {
            if let RelocationTarget::Symbol(symbol) = relocation.target() {
                let symbol = file.symbol_by_index(symbol)?;
                pending.extend((symbol.kind() == SymbolKind::Text).then_some(symbol));
            }
        }
    }
    numbers.sort_unstable();
    Ok(numbers)
}
