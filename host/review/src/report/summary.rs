//! A review in one line.

use itertools::Itertools;
use warplock_sass::Verdict;

use super::{paint, style_of};
use crate::{KernelReview, Review};

/// One line that counts the verdicts and names the assemblers.
pub fn summary(reviews: &[Review]) -> String {
    let all = || reviews.iter().flat_map(|review| &review.kernels);
    let kernels: usize = reviews
        .iter()
        .map(|review| review.kernels.iter().map(KernelReview::symbol).dedup().count())
        .sum();
    let targets = all().map(|kernel| kernel.target).unique().count();
    let counts = all().map(KernelReview::verdict).counts();
    let unchecked = reviews.iter().flat_map(Review::unchecked).count();
    let verdicts = [Verdict::Error, Verdict::Warning, Verdict::Unknown, Verdict::Clean]
        .into_iter()
        .filter_map(|verdict| {
            Some(paint(style_of(verdict), format!("{} {verdict}", counts.get(&verdict)?)))
        })
        .chain((unchecked > 0).then(|| format!("{unchecked} unsupported")))
        .join(", ");
    let assemblers = all().map(KernelReview::assembler).unique().join("; ");
    let plural = |count| if count == 1 { "" } else { "s" };
    format!(
        "{kernels} kernel{} on {targets} target{}: {verdicts} (assembler: {assemblers})\n",
        plural(kernels),
        plural(targets)
    )
}
