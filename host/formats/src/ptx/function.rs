//! Splits PTX text into functions and statements.

use std::{collections::HashMap, ops::Range};

use super::{Scope, SharedVariable, is_line_table, lines, shared};

/// Stands where nvcc's comment said that inline assembly starts.
const INLINE_ASM: char = '\u{b}';

/// A function with a body.
#[derive(Debug, Default)]
pub struct Function<'a> {
    /// Its name.
    pub symbol: &'a str,
    /// Whether it is an `.entry`.
    pub is_kernel: bool,
    /// What stands between the name and the body: parameters and directives such as `.reqntid`.
    pub header: &'a str,
    /// The indices of the module's lines that lie between its braces.
    pub lines: Range<usize>,
    /// Its instructions.
    pub statements: Vec<Statement<'a>>,
    /// Each label, with the index of the statement after it.
    pub labels: Vec<(&'a str, usize)>,
    /// The shared variables that its instructions name.
    pub shared: Vec<SharedVariable>,
}

/// The shared variables that have been declared so far.
#[derive(Default)]
struct Declarations {
    by_symbol: HashMap<String, SharedVariable>,
    count: usize,
}

impl Declarations {
    fn read(&mut self, statement: &str, scope: Scope) {
        for variable in shared::declared(statement, scope, self.count) {
            self.count += 1;
            self.by_symbol.insert(variable.symbol.clone(), variable);
        }
    }

    /// Takes those that a function names, and ends the scope of its own.
    fn leave(&mut self, function: &mut Function<'_>) {
        let statements = function.statements.iter().filter(|_| !self.by_symbol.is_empty());
        let symbols =
            statements.flat_map(|it| names(it.operands)).filter(|it| !it.starts_with('%'));
        let mut named: Vec<_> = symbols.filter_map(|symbol| self.by_symbol.get(symbol)).collect();
        named.sort_by_key(|it| it.position);
        named.dedup();
        function.shared = named.into_iter().cloned().collect();
        self.by_symbol.retain(|_, it| it.scope != Scope::Function);
    }
}

impl<'a> Function<'a> {
    /// The names of its parameters.
    pub fn parameters(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let list = self.header.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
        list.unwrap_or_default().0.split(',').filter_map(|parameter| names(parameter).last())
    }
}

/// An instruction.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    /// The predicate register, without `@` or `!`.
    pub guard: Option<&'a str>,
    /// With its modifiers: `ld.acquire.gpu.u32`.
    pub opcode: &'a str,
    /// All that follows it.
    pub operands: &'a str,
    /// Whether it is the first of a block of inline assembly.
    pub is_inline_asm: bool,
}

impl<'a> Statement<'a> {
    /// The opcode without its modifiers.
    pub fn mnemonic(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// Whether the opcode has this modifier.
    pub fn has(&self, modifier: &str) -> bool {
        self.opcode.split('.').any(|part| part == modifier)
    }

    /// Whether a load or store must really happen each time.
    pub fn is_ordered(&self) -> bool {
        ["volatile", "relaxed", "acquire", "release", "mmio"].iter().any(|order| self.has(order))
    }

    /// The registers that it writes, and the rest of its operands.
    fn split(&self) -> (&'a str, &'a str) {
        let end = if self.operands.starts_with('{') { '}' } else { ',' };
        self.operands
            .split_once(end)
            .filter(|_| !self.operands.starts_with('['))
            .unwrap_or(("", self.operands))
    }

    /// The registers that it writes.
    pub fn results(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        names(self.split().0)
    }

    /// The registers and symbols that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        names(self.split().1).chain(self.guard)
    }

    /// The function or the register that it calls.
    pub fn callee(&self) -> Option<&'a str> {
        let operands = (self.mnemonic() == "call").then_some(self.operands)?;
        let after_results =
            if operands.starts_with('(') { operands.split_once(')')?.1 } else { operands };
        names(after_results).next()
    }
}

/// The registers and symbols in `text`.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_$%.".contains(c)));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit() && c != '.'))
}

/// Calls `each` with every function that has a body.
pub fn functions(text: &str, mut each: impl FnMut(&Function<'_>)) {
    let text = statements_only(text);
    let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    let (mut rest, mut line) = (text.as_str(), 0);
    let mut declarations = Declarations::default();
    while let Some(end) = rest.find(['{', ';']) {
        let (head, tail) = rest.split_at(end);
        let (body, after) =
            tail.split_at(if tail.starts_with('{') { braced_length(tail) } else { 1 });
        let opening = line + line_ends(head);
        (rest, line) = (after, opening + line_ends(body));
        if let Some(mut function) = declaration(head).filter(|_| body.len() > 1) {
            function.lines = line.min(opening + 1)..line;
            read_body(body, &mut function, &mut declarations);
            declarations.leave(&mut function);
            each(&function);
        } else if !head.contains('(') {
            declarations.read(head, Scope::Module);
        }
    }
}

/// The same lines, without comments or the line table.
fn statements_only(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for (line, code) in text.lines().zip(lines(text)) {
        if line.ends_with("// begin inline asm") {
            kept.push(INLINE_ASM);
        }
        if !is_line_table(&code) {
            kept.push_str(&code);
        }
        kept.push('\n');
    }
    kept
}

fn braced_length(text: &str) -> usize {
    let mut depth = 0_usize;
    let close = text.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        depth == 0
    });
    close.map_or(text.len(), |at| at + 1)
}

fn declaration(head: &str) -> Option<Function<'_>> {
    let kernel = head.split_once(".entry");
    let header = kernel.or_else(|| head.split_once(".func"))?.1.trim_start();
    let header = if header.starts_with('(') { header.split_once(')')?.1 } else { header };
    Some(Function {
        symbol: names(header).next()?,
        is_kernel: kernel.is_some(),
        header,
        ..Function::default()
    })
}

fn read_body<'a>(body: &'a str, function: &mut Function<'a>, declarations: &mut Declarations) {
    for mut text in body.split(';') {
        let is_inline_asm = text.contains(INLINE_ASM);
        loop {
            text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '}');
            match text.split_once(':') {
                Some((label, rest))
                    if !rest.starts_with(':') && names(label).next() == Some(label.trim_end()) =>
                {
                    function.labels.push((label.trim_end(), function.statements.len()));
                    text = rest;
                }
                _ => break,
            }
        }
        let (guard, text) =
            match text.strip_prefix('@').and_then(|rest| rest.split_once(char::is_whitespace)) {
                Some((guard, rest)) => (Some(guard.trim_start_matches('!')), rest.trim_start()),
                None => (None, text),
            };
        let (opcode, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        if opcode.starts_with(|c: char| c.is_ascii_lowercase()) {
            function.statements.push(Statement {
                guard,
                opcode,
                operands: operands.trim(),
                is_inline_asm,
            });
        } else {
            declarations.read(text, Scope::Function);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_has_its_own_lines_with_inner_scopes() {
        let ptx =
            ".func f();\n.entry a()\n{\nno;\n}\n.entry b(\n)\n{\n.loc 1 2 3\n{ // }\nyes;\n}\n}\n";
        let mut found = Vec::new();
        functions(ptx, |it| {
            found.push((it.symbol.to_owned(), it.lines.clone(), it.statements.len()));
        });
        assert_eq!(found, [("a".into(), 3..4, 1), ("b".into(), 8..12, 1)]);
    }
}
