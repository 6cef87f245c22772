//! Reads the output of nvdisasm and cuobjdump.
//!
//! [`Listing::parse`] only finds where each function starts. A kernel's instructions are read when
//! it is asked for, so a large listing costs little more memory than its text.

mod integrity;
mod link;
mod section;

use rustc_hash::FxHashMap;

use crate::isa::Class;
use crate::{Instruction, Kernel, demangle};

/// The functions in a disassembly.
#[derive(Debug)]
pub struct Listing<'a> {
    text: &'a str,
    sections: Vec<Section<'a>>,
    /// The index of each device function's section, by its cubin's number and its symbol.
    by_symbol: FxHashMap<(usize, &'a str), usize>,
}

/// The text of one function. It includes the local functions that ptxas placed in the same ELF section.
#[derive(Clone, Copy, Debug)]
struct Section<'a> {
    symbol: &'a str,
    body: &'a str,
    header: Header,
    is_kernel: bool,
}

/// What the lines above a function say about its cubin.
#[derive(Clone, Copy, Debug, Default)]
struct Header {
    cubin: usize,
    architecture: Option<u32>,
    /// The `a` of `sm_90a`.
    variant: Option<char>,
    ptx_target: Option<u32>,
}

/// A kernel of a [`Listing`] whose instructions have not been read yet.
#[derive(Clone, Copy, Debug)]
pub struct KernelEntry<'a> {
    listing: &'a Listing<'a>,
    index: usize,
}

/// Why a text is not a usable listing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// Nothing in it looks like a disassembler's output.
    #[error("this is not a SASS listing: save the whole output of `nvdisasm` or `cuobjdump -sass`")]
    NotAListing,
    /// The lines that name the architecture were cut off.
    #[error("the listing does not name its architecture: keep the lines above the first function")]
    NoArchitecture,
    /// It has passed through a terminal or a web page.
    #[error(
        "the listing holds colour codes or no-break spaces: save the disassembler's output as plain text"
    )]
    NotPlainText,
    /// It ends in the middle of a function.
    #[error("the listing ends in the middle of `{0}`: save the disassembler's whole output")]
    Truncated(String),
    /// A function lacks a line, or has one that is broken.
    #[error("lines of `{0}` are missing or wrapped: save the disassembler's output as it is")]
    Incomplete(String),
    /// The line that starts a function is missing.
    #[error("the listing has code outside any function: save the disassembler's output as it is")]
    Headless,
}

/// Whether `text` starts like the output of nvdisasm or `cuobjdump -sass`.
pub fn is_listing(text: &str) -> bool {
    const LINES_SEARCHED: usize = 2000;
    let mut has_target = false;
    lines(text).take(LINES_SEARCHED).any(|(_, line)| {
        // PTX has `.target` too, but none of the others.
        has_target |= line.starts_with(".target");
        line.starts_with(".headerflags")
            || line.starts_with("code for sm_")
            || has_target && line.starts_with(".elftype")
            || function_symbol(line).is_some()
    })
}

/// Whether a line of `text` is an instruction as the disassemblers print it.
pub fn has_instructions(text: &str) -> bool {
    lines(text).any(|(_, line)| line.contains(';') && section::instruction_line(line).is_some())
}

impl<'a> Listing<'a> {
    /// Finds the functions in `text`, which may hold several cubins.
    ///
    /// # Errors
    /// If it is not a plain listing, or its start or end is missing.
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let is_odd = |text: &str| text.contains('\u{1b}') || text.contains('\u{a0}');
        // A source file's name may have anything in it.
        if is_odd(text) && lines(text).any(|(_, line)| !line.starts_with("//") && is_odd(line)) {
            return Err(ParseError::NotPlainText);
        }
        let sections = find_sections(text);
        if sections.is_empty() && !is_listing(text) {
            return Err(ParseError::NotAListing);
        }
        if sections.iter().any(|section| section.header.architecture.is_none()) {
            return Err(ParseError::NoArchitecture);
        }
        if let Some(last) = sections.last().filter(|last| is_cut_short(last.body)) {
            return Err(ParseError::Truncated(demangle(last.symbol)));
        }
        let mut by_symbol = FxHashMap::default();
        for (index, section) in
            sections.iter().enumerate().filter(|(_, section)| !section.is_kernel)
        {
            by_symbol.insert((section.header.cubin, section.symbol), index);
        }
        Ok(Self { text, sections, by_symbol })
    }

    /// The kernels, in the listing's order. Device functions are read as part of their callers.
    pub fn kernels(&self) -> impl Iterator<Item = KernelEntry<'_>> {
        let indices = (0..self.sections.len()).filter(|&index| self.sections[index].is_kernel);
        indices.map(|index| KernelEntry { listing: self, index })
    }
}

impl<'a> KernelEntry<'a> {
    fn section(&self) -> &'a Section<'a> {
        &self.listing.sections[self.index]
    }

    /// The name in the binary.
    pub fn symbol(&self) -> &'a str {
        self.section().symbol
    }

    /// The demangled name.
    pub fn name(&self) -> String {
        demangle(self.symbol())
    }

    /// The SASS architecture: 75 for `sm_75`.
    pub fn architecture(&self) -> u32 {
        self.section().header.architecture.unwrap_or_default()
    }

    /// The architecture's whole name, such as `sm_90a`.
    pub fn architecture_name(&self) -> String {
        format!("sm_{}{}", self.architecture(), String::from_iter(self.section().header.variant))
    }

    /// The PTX target, where the header gives it. nvdisasm leaves it out from `sm_100` on.
    pub fn ptx_target(&self) -> Option<u32> {
        self.section().header.ptx_target
    }

    /// Reads its instructions and those of its callees.
    pub fn read(&self) -> Kernel {
        self.read_with(&[])
    }

    /// Like [`read`](Self::read), and also reads `functions`, which the kernel calls through pointers.
    pub fn read_with(&self, functions: &[&str]) -> Kernel {
        let cubin = self.section().header.cubin;
        let callee = |symbol: &str| {
            let index = self.listing.by_symbol.get(&(cubin, symbol))?;
            Some(&self.listing.sections[*index])
        };
        Kernel {
            bulk_store_waits: Vec::new(),
            symbol: self.symbol().to_owned(),
            architecture: self.architecture(),
            ptx_target: self.ptx_target(),
            instructions: link::link(self.section(), functions, callee),
        }
    }
}

/// Each line, trimmed, with the offset at which it starts.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |offset, line| {
        let start = std::mem::replace(offset, *offset + line.len());
        Some((start, line.trim_start_matches('\u{feff}').trim_ascii()))
    })
}

fn function_symbol(line: &str) -> Option<&str> {
    if let Some(symbol) = line.strip_prefix("Function : ") {
        return Some(symbol.trim_ascii());
    }
    let name = line.strip_prefix(".section")?.trim_ascii().strip_prefix(".text.")?;
    name.split(',').next()
}

fn find_sections(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut header = Header::default();
    let mut open: Option<(&str, usize)> = None;
    let mut in_cuobjdump = false;
    // A sentinel line closes the last function.
    for (offset, line) in lines(text).chain([(text.len(), ".section .end")]) {
        if line.starts_with("/*") {
            continue;
        }
        let symbol = function_symbol(line);
        let names_target = line.starts_with(".headerflags") || line.starts_with(".target");
        in_cuobjdump |= line.starts_with("code for") || line.starts_with("Function : ");
        // cuobjdump repeats the header inside each function, where nvdisasm starts a cubin with it.
        let starts_cubin = line.starts_with("code for") || names_target && !in_cuobjdump;
        let ends_code =
            line.starts_with(".....") || line.split_ascii_whitespace().next() == Some(".section");
        if (symbol.is_some() || starts_cubin || ends_code)
            && let Some((symbol, start)) = open.take()
        {
            let body = &text[start..offset];
            sections.push(Section {
                symbol,
                body,
                header,
                is_kernel: is_kernel(body, in_cuobjdump),
            });
        }
        if starts_cubin {
            header = Header { cubin: header.cubin + 1, ..Header::default() };
        }
        if starts_cubin || names_target && (open.is_some() || !in_cuobjdump) {
            let (real, virtual_) = line.split_once("VIRTUAL_SM(").unwrap_or((line, ""));
            let architecture =
                number_after(real, "EF_CUDA_SM").or_else(|| number_after(real, "sm_"));
            header.architecture = architecture.or(header.architecture);
            header.variant = variant(real).or(header.variant);
            header.ptx_target = number_after(virtual_, "EF_CUDA_SM").or(header.ptx_target);
        }
        if let Some(symbol) = symbol {
            open = Some((symbol, offset));
        }
    }
    sections
}

/// Whether a function's text ends early: it runs off its last instruction, or jumps to a label that is missing.
fn is_cut_short(body: &str) -> bool {
    let code = section::read(body);
    let is_lost = |line: &Instruction| {
        matches!(line.class, Class::Branch | Class::Open) && line.targets.is_empty()
    };
    code.iter().any(is_lost)
        || code
            .iter()
            .rfind(|line| !line.text.starts_with("NOP"))
            .is_none_or(Instruction::falls_through)
}

fn variant(header: &str) -> Option<char> {
    let suffix = || header.split_once("sm_")?.1.chars().find(|c| !c.is_ascii_digit());
    let is_for_one_chip = header.contains("EF_CUDA_ACCELERATORS");
    is_for_one_chip.then_some('a').or_else(suffix).filter(|suffix| matches!(suffix, 'a' | 'f'))
}

fn number_after(text: &str, prefix: &str) -> Option<u32> {
    let (_, rest) = text.split_once(prefix)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// nvdisasm marks kernels. In cuobjdump's output, a device function is one that returns, and
/// neither exits nor sets up the stack pointer.
fn is_kernel(body: &str, in_cuobjdump: bool) -> bool {
    if in_cuobjdump {
        let sets_stack = |line: &str| line.contains(" R1, ") && line.contains("c[0x0]");
        body.lines().take(64).any(sets_stack) || body.contains(" EXIT") || !body.contains(" RET")
    } else {
        let mut directives = lines(body).take_while(|(_, line)| !line.starts_with("/*"));
        let first = lines(body).find_map(|(_, line)| section::instruction_line(line));
        directives.any(|(_, line)| line.contains("STO_CUDA_ENTRY"))
            || first.is_some_and(|(_, text, _)| {
                text.split(' ').nth(1) == Some("R1,") && text.contains("c[0x0]")
            })
            || !body.contains(" RET") && !body.contains("@function")
    }
}

#[cfg(test)]
mod tests;
