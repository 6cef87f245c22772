//! PTX to cubin.

use std::path::Path;

use fs_err as fs;
use itertools::Itertools;
use xshell::cmd;

use super::{Cuda, Program};
use crate::{Cubin, Error, Ptx, Rejection, Result, Target, cache, process};

const INPUT: &str = "input.ptx";

impl Cuda {
    pub(crate) fn assemble(&self, ptx: &Ptx, target: Target) -> Result<Cubin> {
        let found = ptx.arch()?;
        if found != target.ptx() {
            return Err(Error::WrongPtxTarget { found, wanted: target });
        }
        let key = cache::key([&ptx.key(), &target.to_string(), self.version(Program::Ptxas)?]);
        let path = self
            .cache
            .file("code", &format!("{key}.cubin"), |cubin| self.run_ptxas(ptx, target, cubin))?;
        Ok(Cubin::cached(path, key))
    }

    fn run_ptxas(&self, ptx: &Ptx, target: Target, cubin: &Path) -> Result<()> {
        let ptxas = self.path(Program::Ptxas)?;
        let scratch = tempfile::tempdir()?;
        // ptxas takes only ASCII, even in a comment. Anywhere else a `?` is still an error.
        let text = ptx.text().replace('\u{a0}', " ").replace(|c: char| !c.is_ascii(), "?");
        fs::write(scratch.path().join(INPUT), text)?;
        let shell = process::shell()?;
        shell.change_dir(scratch.path());

        let gpu = target.sass().to_string();
        // What nvcc passes for `-G` and for `-lineinfo`.
        let debug: &[_] = if ptx.is_debug() {
            &["-g", "--dont-merge-basicblocks", "--return-at-end"]
        } else {
            &["-lineinfo"]
        };
        let run = |link: Option<&str>| {
            process::run(cmd!(shell, "{ptxas} -arch {gpu} {debug...} {link...} -o {cubin} {INPUT}"))
        };
        let mut finished = run(None)?;
        if finished.stderr.contains("Unresolved extern") {
            // One part of a program built with `-rdc`.
            finished = run(Some("--compile-only"))?;
        }

        match finished.status.code() {
            Some(0) => Ok(()),
            Some(_) => Err(refusal(&finished.stderr, ptx, self.version(Program::Ptxas)?)),
            None => finished.succeeded().map(drop),
        }
    }
}

/// Turns lines like "ptxas input.ptx, line 23; error   : text" into an error at the user's own line.
fn refusal(stderr: &str, ptx: &Ptx, version: &str) -> Error {
    let errors = stderr.lines().filter_map(|line| {
        let (head, message) =
            line.split_once(": ").filter(|(head, _)| !head.contains("warning"))?;
        let number =
            head.split_once(", line ").and_then(|(_, rest)| rest.split(';').next()?.parse().ok());
        (!message.contains("aborted due to errors")).then_some((number, message.trim()))
    });
    let errors: Vec<(Option<usize>, &str)> = errors.collect();
    let reason = errors.first().map_or(stderr.trim(), |(_, message)| message);

    if reason.contains("Unsupported .version") || reason.contains("for option 'gpu-name'") {
        return Error::TooNew(format!("ptxas {version} cannot assemble this PTX ({reason})"));
    }
    if stderr.contains("Parsing error near ''") {
        return Error::PtxCutShort(ptx.file.clone());
    }
    let render = |(number, message): &(Option<usize>, &str)| match number {
        Some(number) => format!("error: {message}\n --> {}", ptx.place(*number)),
        None => format!("error: {message}"),
    };
    let diagnostics = errors.iter().map(render).unique().join("\n");
    Rejection { tool: "ptxas".into(), reason: reason.into(), diagnostics }.into()
}
