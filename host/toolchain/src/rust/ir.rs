//! Finds in LLVM's IR what it cannot compile, or compiles wrongly, and traces that to the user's line.

use std::{collections::HashMap, iter, path::Path};

use fs_err as fs;

use super::lines;
use crate::{
    Rejection, Result, Source,
    diagnostic::{Diagnostic, Place},
};

/// Refuses a run of rustc in which LLVM gave up or went wrong. `folder` has its IR, if it got that far.
///
/// Code that has lost an ordering is still worth checking and running, so its refusal is returned for later.
pub(super) fn inspect(
    folder: &Path,
    stderr: &str,
    source: &Source,
    source_folder: &Path,
) -> Result<Option<Rejection>> {
    let ir = Ir { text: latest(folder).unwrap_or_default(), source, source_folder };
    let fatal = stderr.lines().find_map(|line| line.split_once("LLVM ERROR: "));
    match fatal.map(|(_, message)| ir.fatal_error(message)).or_else(|| ir.float_remainder()) {
        Some(rejection) => Err(rejection.into()),
        None => Ok(ir.lost_ordering()),
    }
}

/// The IR keeps a temporary name if LLVM ends the process.
fn latest(folder: &Path) -> Option<String> {
    let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let modules = files.filter(|file| file.extension().is_some_and(|it| it == "ll"));
    fs::read_to_string(modules.max_by_key(|file| file.metadata().ok()?.modified().ok())?).ok()
}

/// The module as it goes to code generation.
struct Ir<'a> {
    text: String,
    source: &'a Source,
    source_folder: &'a Path,
}

impl Ir<'_> {
    /// LLVM computes `x % y` as `x - trunc(x / y) * y`, which makes `1e10 % 3.0` 256.
    fn float_remainder(&self) -> Option<Rejection> {
        let instruction = self.find_live(|it| it.contains(" = frem "))?;
        let title = "`%` on floats is wrong on the GPU when the quotient is large";
        let help = "import `warplock_device::math::Float`, and write `x.fmod(y)`";
        Some(self.rejection(title, title, self.place(instruction), help))
    }

    /// LLVM makes every `atomicrmw` relaxed on this target (rust-lang/rust#136480).
    fn lost_ordering(&self) -> Option<Rejection> {
        let is_ordered = |it: &str| it.contains(" = atomicrmw ") && !it.contains(" monotonic");
        let instruction = self.find_live(is_ordered)?;
        let title = "`swap` and `fetch_*` of `core::sync::atomic` lose their ordering on the GPU";
        let help = "use `warplock_device::atomic::Atomic`, which has the same methods";
        Some(self.rejection(title, title, self.place(instruction), help))
    }

    fn find_live(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        self.live_functions().into_iter().flat_map(str::lines).find(|line| is_wanted(line))
    }

    /// Explains the message with which LLVM ended the process.
    fn fatal_error(&self, message: &str) -> Rejection {
        let intrinsic = message.strip_prefix("Cannot select: intrinsic %").map(str::trim);
        let (title, instruction) = match intrinsic {
            Some(name) => (
                format!("the target lacks `{name}`"),
                self.instructions().find(|it| it.contains(&format!("@{name}"))),
            ),
            // What follows is LLVM's own node, with addresses that differ from run to run.
            None if message.starts_with("Cannot select") => {
                ("the target has no instruction for this operation".to_owned(), None)
            }
            None => {
                (message.to_owned(), self.ordered_access().filter(|_| message.contains("atomic")))
            }
        };
        let reason = if message.contains("0x") { &title } else { message };
        let help = "build for a later target, or put the code under `#[cfg(target_feature = \"sm_…\")]`; \
                    the atomics of warplock-device work on every target";
        let place = instruction.and_then(|instruction| self.place(instruction));
        self.rejection(
            reason,
            &title,
            place.or_else(|| lines::place_in(message, self.source_folder)),
            help,
        )
    }

    fn ordered_access(&self) -> Option<&str> {
        let is_access = |it: &&str| it.contains("load atomic") || it.contains("store atomic");
        self.instructions().filter(is_access).find(|it| !it.contains(" monotonic"))
    }

    fn rejection(&self, reason: &str, title: &str, place: Option<Place>, help: &str) -> Rejection {
        let diagnostic =
            Diagnostic { title: title.into(), place, notes: Vec::new(), help: help.into() };
        let diagnostics = diagnostic.render(Some(self.source));
        Rejection { tool: "rustc".into(), reason: reason.into(), diagnostics }
    }

    /// The functions that a kernel or a static can lead to. At `opt-level = 0` the module has all the others too.
    fn live_functions(&self) -> Vec<&str> {
        fn symbols(text: &str) -> impl Iterator<Item = &str> {
            text.split('@').skip(1).filter_map(|rest| rest.split(['(', ',', ')', ' ', '\n']).next())
        }
        let mut parts = self.text.split("\ndefine ");
        let statics = parts.next();
        let functions = parts.filter_map(|rest| rest.split("\n}").next());
        let (internal, mut live): (Vec<_>, Vec<_>) =
            functions.partition(|it| it.starts_with("internal "));
        let mut unseen: HashMap<_, _> =
            internal.into_iter().filter_map(|it| Some((symbols(it).next()?, it))).collect();
        let mut pending: Vec<_> = live.iter().copied().chain(statics).collect();
        while let Some(text) = pending.pop() {
            for function in symbols(text).filter_map(|symbol| unseen.remove(symbol)) {
                live.push(function);
                pending.push(function);
            }
        }
        live
    }

    fn instructions(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter(|line| line.starts_with("  "))
    }

    /// The innermost of the calls that lead to `instruction` that is in the user's code.
    fn place(&self, instruction: &str) -> Option<Place> {
        let innermost = self.node(instruction, "!dbg ");
        iter::successors(innermost, |location| self.node(location, "inlinedAt: ")).find_map(
            |location| {
                let file = self.node(self.node(location, "scope: ")?, "file: ")?;
                let name = file.split_once("filename: \"")?.1.split('"').next()?;
                let call = format!(
                    "{name}:{}:{}",
                    field(location, "line: ")?,
                    field(location, "column: ")?
                );
                lines::place_in(&call, self.source_folder)
            },
        )
    }

    /// The metadata that a field of `text` refers to.
    fn node(&self, text: &str, name: &str) -> Option<&str> {
        let start = format!("{} = ", field(text, name)?);
        self.text.lines().find(|line| line.starts_with(&start))
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_once(name)?.1.split([',', ')']).next()
}
