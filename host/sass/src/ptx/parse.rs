//! Splits PTX text into functions and statements.

/// Stands where nvcc's comment said that inline assembly starts.
const INLINE_ASM: char = '\u{b}';

/// A function with a body.
#[derive(Debug, Default)]
pub(super) struct Function<'a> {
    pub symbol: &'a str,
    pub is_kernel: bool,
    /// What stands between the name and the body: parameters and directives such as `.reqntid`.
    pub header: &'a str,
    pub statements: Vec<Statement<'a>>,
    /// Each label, with the index of the statement after it.
    pub labels: Vec<(&'a str, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Statement<'a> {
    /// The predicate register, without `@` or `!`.
    pub guard: Option<&'a str>,
    pub opcode: &'a str,
    pub operands: &'a str,
    pub is_inline_asm: bool,
}

impl<'a> Statement<'a> {
    pub(super) fn mnemonic(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub(super) fn has(&self, modifier: &str) -> bool {
        self.opcode.split('.').any(|part| part == modifier)
    }

    /// Whether a load or store must really happen each time.
    pub(super) fn is_ordered(&self) -> bool {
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

    pub(super) fn results(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        names(self.split().0)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        names(self.split().1).chain(self.guard)
    }

    pub(super) fn callee(&self) -> Option<&'a str> {
        let operands = (self.mnemonic() == "call").then_some(self.operands)?;
        let after_results =
            if operands.starts_with('(') { operands.split_once(')')?.1 } else { operands };
        names(after_results).next()
    }
}

/// The registers and symbols in `text`.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_$%.".contains(c)));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit() && c != '.'))
}

/// Calls `each` with every function, and returns the module's target.
pub(super) fn functions(text: &str, mut each: impl FnMut(&Function<'_>)) -> Option<u32> {
    let text = without_comments(text);
    let mut rest = text.as_str();
    while let Some(end) = rest.find(['{', ';']) {
        let (head, tail) = rest.split_at(end);
        let length = if tail.starts_with('{') { braced_length(tail) } else { 1 };
        if let Some(mut function) = declaration(head).filter(|_| length > 1) {
            read_body(&tail[..length], &mut function);
            each(&function);
        }
        rest = &tail[length..];
    }
    let (_, target) = text.split_once(".target")?;
    let (_, number) = target.split_once("sm_")?;
    number.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Also drops `.loc` and `.file`, the directives that end without a semicolon and may hold any text.
fn without_comments(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut in_comment = false;
    for mut line in text.lines() {
        if matches!(line.split_ascii_whitespace().next(), Some(".loc" | ".file")) {
            continue;
        }
        if line.ends_with("// begin inline asm") {
            kept.push(INLINE_ASM);
        }
        loop {
            if in_comment {
                let Some((_, after)) = line.split_once("*/") else { break };
                line = after;
            }
            let code = line.split("//").next().unwrap_or_default();
            let opening = code.find("/*");
            in_comment = opening.is_some();
            kept.push_str(&code[..opening.unwrap_or(code.len())]);
            let Some(opening) = opening else { break };
            line = &line[opening + 2..];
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

fn read_body<'a>(body: &'a str, function: &mut Function<'a>) {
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
        }
    }
}
