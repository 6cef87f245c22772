//! All that a plain run needs of a kernel file, remembered until the file, the tools or this program change.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use anyhow::Result;
use fs_err as fs;
use itertools::Itertools;
use sass_snapshots::Snapshot;
use serde::{Deserialize, Serialize};
use warplock_review::{KernelReview, Review};
use warplock_toolchain::{Source, Target, Toolchain};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) rows: Vec<Row>,
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) warnings: String,
}

/// One kernel's line of the table.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) name: String,
    /// A target that is absent cannot express the kernel.
    pub(super) verdicts: BTreeMap<Target, String>,
    pub(super) rules: String,
}

impl Outcome {
    pub(super) fn of_reviews(sources: &[Source], reviews: &[Review]) -> Result<Vec<Self>> {
        sources.iter().zip(reviews).map(|(source, review)| Self::of(source, review)).collect()
    }

    fn of(source: &Source, review: &Review) -> Result<Self> {
        let kernels = review.kernels().chunk_by(|a, b| a.symbol() == b.symbol()).collect_vec();
        let name = |kernel: &KernelReview| match kernels.len() {
            1 => source.name().to_owned(),
            _ => format!("{}: {}", source.name(), kernel.name()),
        };
        Ok(Self {
            rows: kernels.iter().map(|targets| Row::new(name(&targets[0]), targets)).collect(),
            snapshots: sass_snapshots::take(source, review)?,
            warnings: review.compiler_warnings().concat(),
        })
    }

    /// The outcome of each source. Only those that have changed are reviewed.
    pub(super) fn remembered(sources: &[Source]) -> Result<Vec<Self>> {
        let memory = Memory::open()?;
        let known = sources.iter().map(|source| memory.recall(source)).collect_vec();
        let changed = sources.iter().zip(&known).filter(|(_, known)| known.is_none());
        let changed = changed.map(|(source, _)| source.clone()).collect_vec();

        let fresh = Self::of_reviews(&changed, &sass_snapshots::review(&changed)?)?;
        changed
            .iter()
            .zip(&fresh)
            .try_for_each(|(source, outcome)| memory.keep(source, outcome))?;
        let mut fresh = fresh.into_iter();
        Ok(known.into_iter().filter_map(|known| known.or_else(|| fresh.next())).collect())
    }
}

impl Row {
    fn new(name: String, targets: &[KernelReview]) -> Self {
        let verdicts = targets
            .iter()
            .filter_map(|kernel| Some((kernel.target()?, kernel.verdict().to_string())));
        let rules =
            targets.iter().flat_map(KernelReview::findings).map(warplock_sass::Finding::rule);
        Self { name, verdicts: verdicts.collect(), rules: rules.sorted().dedup().join(", ") }
    }
}

/// A file in `target/` for each source, with the key that it is valid for.
struct Memory {
    folder: PathBuf,
    /// The tools, and this program, which holds the library and the checker.
    context: String,
}

impl Memory {
    fn open() -> Result<Self> {
        let folder = crate::root().join("target/sass");
        fs::create_dir_all(&folder)?;
        let toolchain = Toolchain::new()?;
        let built = fs::metadata(std::env::current_exe()?)?.modified()?;
        Ok(Self {
            folder,
            context: format!(
                "{built:?} {} {}",
                toolchain.rustc()?,
                toolchain.cuda_tools()?.iter().format(" ")
            ),
        })
    }

    fn recall(&self, source: &Source) -> Option<Outcome> {
        let (key, outcome): (u64, _) =
            serde_json::from_slice(&fs::read(self.file(source)).ok()?).ok()?;
        (key == self.key(source)).then_some(outcome)
    }

    fn keep(&self, source: &Source, outcome: &Outcome) -> Result<()> {
        Ok(fs::write(self.file(source), serde_json::to_vec(&(self.key(source), outcome))?)?)
    }

    fn file(&self, source: &Source) -> PathBuf {
        self.folder.join(format!("{}.json", source.name()))
    }

    fn key(&self, source: &Source) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.context, source.text()).hash(&mut hasher);
        hasher.finish()
    }
}
