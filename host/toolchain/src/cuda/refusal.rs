//! Explains what ptxas refuses: one error for each mistake, on the user's line, with its remedy.

use itertools::Itertools;

use crate::{Error, Ptx, Rejection, diagnostic::Diagnostic};

/// One line of ptxas's output.
#[derive(Clone, Copy)]
struct Complaint<'a> {
    /// The line of the PTX.
    line: Option<usize>,
    message: &'a str,
}

pub(super) fn explain(stderr: &str, ptx: &Ptx, version: &str) -> Error {
    let complaints = stderr.lines().filter_map(Complaint::parse).collect_vec();
    let reason = complaints.first().map_or(stderr.trim(), |complaint| complaint.message);
    if reason.contains("Unsupported .version") || reason.contains("for option 'gpu-name'") {
        return Error::TooNew(format!("ptxas {version} cannot assemble this PTX ({reason})"));
    }
    if stderr.contains("Parsing error near ''") {
        return Error::PtxCutShort(ptx.file.clone());
    }
    // The later complaints about a statement follow from the first, unless one finds a name unknown.
    let is_unknown = |it: &Complaint<'_>| it.message.starts_with("Unknown symbol");
    let causes = complaints.iter().sorted_by_key(|it| (it.line, !is_unknown(it)));
    let diagnostics = causes
        .dedup_by(|a, b| a.line.is_some() && a.line == b.line)
        .map(|cause| cause.diagnose(ptx, stderr))
        // Inlining copies a mistake.
        .unique_by(|it| (it.place.clone(), it.title.clone()))
        .map(|it| it.render(ptx.source.as_deref()))
        .join("\n\n");
    Rejection { tool: "ptxas".into(), reason: reason.into(), diagnostics }.into()
}

impl<'a> Complaint<'a> {
    /// Reads a line like "ptxas input.ptx, line 23; error   : text".
    fn parse(text: &'a str) -> Option<Self> {
        let (head, message) = text.split_once(": ")?;
        let line =
            head.split_once(", line ").and_then(|(_, it)| it.split(';').next()?.parse().ok());
        (!head.contains("warning") && !message.contains("aborted due to errors"))
            .then_some(Self { line, message: message.trim() })
    }

    fn diagnose(self, ptx: &Ptx, stderr: &str) -> Diagnostic {
        let (mistake, line) = self.classify(ptx, stderr);
        let (title, help) = mistake.wording(ptx.is_rust());
        let statement = line.and_then(|line| ptx.statement(line)).filter(|_| !ptx.is_the_source);
        let became = statement.map(|statement| format!("in the PTX, that is `{statement}`"));
        let said = title.is_some().then(|| format!("ptxas says: {}", self.message));
        // Every name of a copied block is defined twice, and the block is the one place for all.
        let place = match mistake {
            Mistake::Redefinition => line.map(|line| ptx.place(line)),
            _ => line.map(|line| ptx.exact_place(line)),
        };
        Diagnostic {
            title: title.unwrap_or_else(|| self.message.to_owned()),
            place,
            notes: became.into_iter().chain(said).collect(),
            help,
        }
    }

    /// The mistake, and the line of the PTX that has it.
    fn classify(self, ptx: &Ptx, stderr: &str) -> (Mistake<'a>, Option<usize>) {
        let says = |words| self.message.contains(words);
        let name = self.message.split('\'').nth(1).unwrap_or_default();
        let statement = self.line.and_then(|line| ptx.statement(line)).unwrap_or_default();
        let mistake = if says("Parsing error") {
            match self.line.and_then(|line| unterminated_before(line, ptx)) {
                Some(line) => return (Mistake::Semicolon, Some(line)),
                None if has_numeric_label(&statement) => Mistake::NumericLabel,
                None => Mistake::Other,
            }
        } else if says("Unresolved extern") {
            return (Mistake::Undefined(name), ptx.first_use(name));
        } else if says("32-Bit compilation") {
            let line = stderr.split_once("on line '").and_then(|(_, it)| it.split('\'').next());
            return (Mistake::Operands, line.and_then(|line| line.parse().ok()));
        } else if says("Unknown symbol") {
            Mistake::Undefined(name)
        } else if says("Duplicate definition") {
            Mistake::Redefinition
        } else if says("Arguments mismatch") || says("Predicate expression expected") {
            Mistake::Operands
        } else if let Some((_, needed)) = self.message.split_once("requires .target ") {
            Mistake::TooNew(needed.split(' ').next())
        } else if says("not supported on .target") {
            Mistake::TooNew(None)
        } else {
            Mistake::Other
        };
        (mistake, self.line)
    }
}

/// ptxas misses a semicolon only when it comes to the next statement.
fn unterminated_before(line: usize, ptx: &Ptx) -> Option<usize> {
    let mut earlier = (1..line).rev().filter_map(|line| Some((line, ptx.statement(line)?)));
    let (line, statement) = earlier.find(|(_, it)| !it.is_empty() && !it.starts_with(".loc "))?;
    let needs_one = !statement.starts_with('.') || statement.starts_with(".reg");
    (needs_one && !statement.ends_with([';', ':', ',', '{', '}', '(', ')'])).then_some(line)
}

fn has_numeric_label(statement: &str) -> bool {
    let mut names =
        statement.split([' ', ';', '{']).filter_map(|it| it.strip_suffix([':', 'b', 'f']));
    names.any(|name| name.parse::<u32>().is_ok())
}

#[derive(Clone, Copy)]
enum Mistake<'a> {
    Semicolon,
    NumericLabel,
    Redefinition,
    Operands,
    /// With the target that has the instruction, if ptxas names it.
    TooNew(Option<&'a str>),
    Undefined(&'a str),
    Other,
}

impl Mistake<'_> {
    /// A title, unless ptxas's own is as good, and the remedy.
    fn wording(self, is_rust: bool) -> (Option<String>, String) {
        let braces = if is_rust { "`{{` and `}}`" } else { "`{` and `}`" };
        let (title, help) = match self {
            Self::Semicolon => ("this statement does not end".into(), "add a `;` after it".into()),
            Self::NumericLabel => (
                "PTX has no numeric labels".into(),
                format!("give the label a name, and put the assembly between {braces} so that each copy has its own"),
            ),
            Self::Redefinition => (
                "a label or a register is defined twice".into(),
                format!("inlining and unrolling copy assembly; put it between {braces} so that each copy has its own names"),
            ),
            Self::Operands => (
                "the operands do not fit this instruction".into(),
                "a register must be as wide as the instruction's type, an address has 64 bits and stands in \
                 brackets, and a guard is a `.pred`"
                    .to_owned()
                    + if is_rust { "\n`reg16`, `reg32` and `reg64` become `%rs`, `%r` and `%rd`" } else { "" },
            ),
            Self::TooNew(Some(needed)) if is_rust => (
                format!("this instruction needs {needed}"),
                format!("build with `--target {needed}`, or put it under `#[cfg(target_feature = \"{needed}\")]`"),
            ),
            Self::TooNew(Some(needed)) => {
                (format!("this instruction needs {needed}"), format!("write the PTX for {needed} or later"))
            }
            Self::TooNew(None) => (
                "the target lacks this instruction".into(),
                "build for one that the PTX manual lists for it; some need a chip's own target, such as sm_90a".into(),
            ),
            Self::Undefined(name) => (
                format!("nothing defines `{name}`"),
                "check its spelling, or define it".to_owned()
                    + if is_rust { "; nothing is linked to Rust for the GPU, not even libdevice" } else { "" },
            ),
            Self::Other => return (None, "compare the statement with its form in the PTX manual".into()),
        };
        (Some(title), help)
    }
}
