//! Hashes a cubin function by function, so that an edit to one kernel leaves the others' hashes as they were.

use std::collections::{BTreeSet, HashMap};

use object::{
    File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section, SectionKind, SymbolKind,
};
use sha2::{Digest, Sha256};

type Hash = [u8; 32];

/// The prefixes of the sections that are left out. The tables of symbols and relocations are hashed by name where they
/// are used, attributes are the caller's to add, and `.nv.merc` is another encoding of the same code.
const UNHASHED: [&str; 9] = [
    ".symtab",
    ".strtab",
    ".shstrtab",
    ".rel",
    ".nv.rel",
    ".nv.info",
    ".nv.callgraph",
    ".nv.merc",
    ".nv.capmerc",
];

/// The sections that the disassembler takes source lines from.
const LINE_TABLES: [&str; 2] = [".debug_line", ".debug_str"];

#[derive(Default)]
struct Function<'a> {
    /// Its code, its constants and its shared memory.
    hash: Sha256,
    callees: Vec<&'a str>,
}

pub(super) struct Digests<'a> {
    /// By symbol.
    functions: HashMap<&'a str, Function<'a>>,
    /// The header, and the data that any function may read.
    shared: Sha256,
    lines: Hash,
}

impl<'a> Digests<'a> {
    pub(super) fn of(cubin: &'a [u8]) -> object::Result<Self> {
        let file = File::parse(cubin)?;
        let function_of = |section: &Section<'a, '_>| section.name().ok()?.strip_prefix(".text.");
        let symbols = file.sections().filter_map(|section| function_of(&section));
        let mut functions: HashMap<_, _> = symbols.map(|it| (it, Function::default())).collect();
        let (mut shared, mut lines) = (Function::default(), Function::default());
        shared.hash.update(format!("{:?} {:?}", file.flags(), file.kind()));

        for section in file.sections() {
            let name = section.name()?;
            if UNHASHED.iter().any(|prefix| name.starts_with(prefix)) {
                continue;
            }
            // A function's sections end in its symbol, which may have dots of its own.
            let mut endings = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
            let owner = endings.find(|ending| functions.contains_key(ending));
            let owner = match owner.and_then(|symbol| functions.get_mut(symbol)) {
                Some(function) => function,
                None if LINE_TABLES.contains(&name) => &mut lines,
                None if name.contains("debug") => continue,
                None => &mut shared,
            };
            owner.hash.update(format!("{name} {}", section.size()));
            if section.kind() != SectionKind::UninitializedData {
                // Shared memory in relocatable code has a size and no contents.
                owner.hash.update(section.data().unwrap_or_default());
            }
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
                let symbol = file.symbol_by_index(symbol)?;
                let target = (symbol.name()?, symbol.address(), relocation.addend());
                owner.hash.update(format!("{offset} {:?} {target:?}", relocation.flags()));
                if let (SymbolKind::Text, Some(index)) = (symbol.kind(), symbol.section_index()) {
                    owner.callees.extend(function_of(&file.section_by_index(index)?));
                }
            }
        }
        Ok(Self { functions, shared: shared.hash, lines: lines.hash.finalize().into() })
    }

    /// That of a kernel and all that it calls by name.
    pub(super) fn code(&self, kernel: &str) -> Option<Hash> {
        let (mut hash, mut seen) = (self.shared.clone(), BTreeSet::new());
        let mut pending = vec![kernel];
        while let Some(symbol) = pending.pop() {
            if seen.insert(symbol) {
                let function = self.functions.get(symbol)?;
                hash.update(function.hash.clone().finalize());
                pending.extend(&function.callees);
            }
        }
        Some(hash.finalize().into())
    }

    /// That of the line tables, which all its functions share.
    pub(super) fn lines(&self) -> Hash {
        self.lines
    }
}
