//! The findings and undecided kernels that a team has accepted for now, so that only new ones fail its CI.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use warplock_formats::text;
use warplock_toolchain::files;

use crate::{Error, KernelReview, Result, Review, fingerprint::Identity, names::shortened};

const FORMAT: u32 = 1;

/// A baseline file.
#[derive(Debug)]
pub struct Baseline {
    file: PathBuf,
    /// By fingerprint.
    entries: BTreeMap<String, Entry>,
}

#[derive(Deserialize, Serialize)]
struct Document<E> {
    #[serde(rename = "warplock-baseline")]
    format: u32,
    accepted: Vec<E>,
}

/// Only the fingerprint and the targets are compared. The rest is for people.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Entry {
    kernel: String,
    rule: String,
    code: String,
    fingerprint: String,
    targets: BTreeSet<String>,
    #[serde(default)]
    reason: String,
}

impl Entry {
    /// The name of its kernel.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} in `{}`)", self.fingerprint, self.rule, shortened(&self.kernel))
    }
}

impl Baseline {
    /// Reads `file`. One that `may_be_new` starts empty if it does not exist.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or is not a baseline.
    pub fn open(file: &Path, may_be_new: bool) -> Result<Self> {
        let bad = |reason: String| Error::BadBaseline { file: file.to_owned(), reason };
        let entries = match text::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_be_new => Vec::new(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(bad("does not exist; write it with --update-baseline".into()));
            }
            text => parse(&text?).map_err(bad)?,
        };
        let entries = entries.into_iter().map(|entry| (entry.fingerprint.clone(), entry));
        Ok(Self { file: file.to_owned(), entries: entries.collect() })
    }

    /// Marks what it lists as accepted.
    pub fn accept(&self, reviews: &mut [Review]) {
        for kernel in reviews.iter_mut().flat_map(|review| &mut review.kernels) {
            let target = kernel.target_name();
            for identity in &mut kernel.identities {
                let entry = self.entries.get(&identity.fingerprint);
                let entry = entry.filter(|entry| entry.targets.contains(&target));
                identity.accepted = entry.map(|entry| entry.reason.clone());
            }
        }
    }

    /// The entries that nothing in `reviews` matches.
    pub fn unmatched(&self, reviews: &[Review]) -> impl Iterator<Item = &Entry> + use<'_> {
        let found: HashSet<_> =
            identities(reviews).map(|(.., it)| it.fingerprint.clone()).collect();
        self.entries.values().filter(move |entry| !found.contains(&entry.fingerprint))
    }

    /// Writes the file with all that `reviews` have. Reasons are kept, and so are the entries that `is_out_of_scope`.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. It is then as it was.
    pub fn update(
        &mut self,
        reviews: &[Review],
        is_out_of_scope: impl Fn(&Entry) -> bool,
    ) -> Result<()> {
        let mut old = std::mem::take(&mut self.entries);
        self.entries.extend(old.extract_if(.., |_, entry| is_out_of_scope(entry)));
        for (review, kernel, Identity { rule, fingerprint, code, .. }) in identities(reviews) {
            let entry = self.entries.entry(fingerprint.clone()).or_insert_with(|| Entry {
                kernel: review.name_in_baseline(kernel),
                rule: (*rule).to_owned(),
                code: code.clone(),
                fingerprint: fingerprint.clone(),
                targets: BTreeSet::new(),
                reason: old.remove(fingerprint).map(|entry| entry.reason).unwrap_or_default(),
            });
            entry.targets.insert(kernel.target_name());
        }
        let mut accepted = Vec::from_iter(self.entries.values());
        accepted.sort();
        let text = serde_json::to_string_pretty(&Document { format: FORMAT, accepted });
        Ok(files::replace(&self.file, text.map_err(io::Error::from)? + "\n")?)
    }
}

fn parse(text: &str) -> std::result::Result<Vec<Entry>, String> {
    match serde_json::from_str(text) {
        Ok(Document { format: FORMAT, accepted }) => Ok(accepted),
        Ok(Document { format, .. }) => Err(format!("is in format {format}; use a later warplock")),
        Err(error) => Err(format!("is not a baseline ({error}); mend it, or name another file")),
    }
}

fn identities(reviews: &[Review]) -> impl Iterator<Item = (&Review, &KernelReview, &Identity)> {
    let kernels =
        reviews.iter().flat_map(|review| review.kernels.iter().map(move |it| (review, it)));
    kernels
        .flat_map(|(review, kernel)| kernel.identities.iter().map(move |it| (review, kernel, it)))
}
