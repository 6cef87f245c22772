//! `--baseline` and `--update-baseline`.

use std::path::PathBuf;

use anstream::eprintln;
use anyhow::{Result, anyhow};
use warplock_review::{Baseline, Review, printable};
use warplock_sass::is_called;

use crate::omissions::Omissions;

#[derive(Debug, clap::Args)]
pub(super) struct BaselineArgs {
    /// Pass the findings and undecided kernels that this file lists, and fail on any other
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write that file with all that is found now. Its reasons are kept
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
}

impl BaselineArgs {
    pub(super) fn is_given(&self) -> bool {
        self.baseline.is_some()
    }

    pub(super) fn open(&self) -> Result<Option<Baseline>> {
        let open = |file: &PathBuf| Baseline::open(file, self.update_baseline);
        Ok(self.baseline.as_ref().map(open).transpose()?)
    }

    /// `kernels` are the patterns that the check was limited to. The entries of other kernels are left alone.
    pub(super) fn apply(
        &self,
        mut baseline: Baseline,
        reviews: &mut [Review],
        kernels: &[String],
        omissions: &mut Omissions,
    ) {
        let is_in_scope =
            |name: &str| kernels.is_empty() || kernels.iter().any(|it| is_called(name, name, it));
        // The entries of an input that failed would seem to be gone.
        let is_complete = omissions.failures().next().is_none();
        for entry in
            baseline.unmatched(reviews).filter(|it| is_complete && is_in_scope(it.kernel()))
        {
            let remedy =
                if self.update_baseline { "it is removed" } else { "--update-baseline removes it" };
            eprintln!("note: the baseline's entry {} matches nothing; {remedy}", printable(entry));
        }
        let updated = match (self.update_baseline, is_complete) {
            (false, _) => Ok(()),
            (true, true) => {
                baseline.update(reviews, |it| !is_in_scope(it.kernel())).map_err(Into::into)
            }
            (true, false) => Err(anyhow!("the baseline is left as it was, since an input failed")),
        };
        if let Err(error) = updated {
            omissions.fail(None, &error);
        }
        baseline.accept(reviews);
    }
}
