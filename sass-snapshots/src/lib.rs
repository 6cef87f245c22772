//! The reviewed SASS of the built-in kernels, for the tests here and for `cargo xtask sass`.
//!
//! `snapshots/NAME.snap` is the folded snapshot of `device/kernels/NAME.rs`. A small kernel also
//! has `NAME.full.snap`, with every instruction as the disassembler printed it.

mod store;

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use warplock_review::{Input, Review, Reviewer};
use warplock_toolchain::{Source, Target, Toolchain};

pub use store::{Change, Store};

/// The files that show the library's code, each for one primitive.
const PRIMITIVES: &[&str] = &[
    "block_barrier",
    "block_scan",
    "blocking_queue",
    "distributed",
    "grid_barrier",
    "guards",
    "mutex",
    "pipeline",
    "queue",
    "rwlock",
    "saturating_byte",
    "semaphore",
    "stack",
    "table",
];

/// The two ways of scheduling a warp, on the GPU that the tests run on.
const PRIMITIVE_TARGETS: [&str; 2] = ["compute_52:sm_90", "sm_90"];

/// The files that would show that code again. They keep their counts and verdicts.
const USERS_OF_PRIMITIVES: &[&str] = &[
    "any_op",
    "hash_map",
    "linked_list",
    "list",
    "litmus",
    "mutex_forms",
    "mutex_shared",
    "warp_deadlock",
];

/// The same GPU from old and new PTX: the pair that shows a hazard.
const FULL_TARGETS: [&str; 2] = ["compute_52:sm_75", "sm_75"];

/// Nobody reads a longer listing, and every hazard fits.
const MAX_FULL_INSTRUCTIONS: usize = 100;

/// What a kernel's code is now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// The file's name, without `.snap`.
    pub name: String,
    /// The text.
    pub text: String,
}

fn package() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files of `device/kernels`, as they are on disk now.
///
/// # Errors
///
/// If one cannot be read.
pub fn kernels() -> Result<Vec<Source>> {
    let folder = package().with_file_name("device").join("kernels");
    let mut files: Vec<PathBuf> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
    files.sort();
    files.iter().map(|file| Ok(Source::read(file)?)).collect()
}

/// Reviews `sources` on every target of the matrix.
///
/// # Errors
///
/// If one builds for none.
pub fn review(sources: &[Source]) -> Result<Vec<Review>> {
    let inputs: Vec<_> = sources.iter().cloned().map(Input::from).collect();
    let reviews = Reviewer::new(Toolchain::new()?).show_progress().review_each(&inputs)?;
    Ok(reviews.into_iter().collect::<Result<_, _>>()?)
}

/// The snapshots of `source`, whose review this is.
///
/// # Errors
///
/// If it no longer builds.
pub fn take(source: &Source, review: &Review) -> Result<Vec<Snapshot>> {
    let toolchain = Toolchain::new()?;
    let text = review.folded_snapshot(&shown_targets(source.name())?);
    let skeleton = Snapshot { name: source.name().to_owned(), text };
    let mut full = format!("{}\n", heading(&skeleton.text));
    let mut instructions = 0;
    for target in FULL_TARGETS {
        let target = target.parse()?;
        if review.unsupported().iter().all(|(refuser, _)| *refuser != target) {
            let code = plain_code(&toolchain.disassemble(&toolchain.build(source, target)?)?);
            instructions = instructions.max(code.matches(';').count());
            full += &format!("\n## {target}\n{code}");
        }
    }
    let is_small = (1..=MAX_FULL_INSTRUCTIONS).contains(&instructions);
    let full = is_small.then(|| Snapshot { name: format!("{}.full", skeleton.name), text: full });
    Ok([skeleton].into_iter().chain(full).collect())
}

/// The targets on which a file's snapshot has its code.
fn shown_targets(name: &str) -> Result<Vec<Target>> {
    if PRIMITIVES.contains(&name) {
        PRIMITIVE_TARGETS.iter().map(|target| Ok(target.parse()?)).collect()
    } else if USERS_OF_PRIMITIVES.contains(&name) {
        Ok(Vec::new())
    } else {
        Ok(Target::MATRIX.to_vec())
    }
}

/// The first line, which names the format and the tools.
fn heading(snapshot: &str) -> &str {
    snapshot.lines().next().unwrap_or_default()
}

/// A listing's labels and instructions. It does without the parser, whose mistakes it is there to expose.
fn plain_code(listing: &str) -> String {
    let lines = listing.lines().map(str::trim).filter_map(|line| match line.split_once("*/") {
        Some((_, instruction)) => {
            Some(format!("    {}\n", instruction.trim())).filter(|line| line != "    NOP;\n")
        }
        None => (line.starts_with(".L") && line.ends_with(':')).then(|| format!("{line}\n")),
    });
    lines.collect()
}
