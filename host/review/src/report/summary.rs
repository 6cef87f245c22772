//! The last lines of a report.

use itertools::Itertools;
use warplock_sass::Verdict;

use super::{Report, one_line, paint, style_of};
use crate::{KernelReview, Review, names::some_of, review::gather};

/// A line each on the inputs that failed, those that were skipped, the verdicts and the baseline.
pub(super) fn summary(report: Report<'_>) -> String {
    let omitted = report.omissions.iter().filter_map(|it| Some((it.outcome(), it.input.as_ref()?)));
    let omitted = gather(omitted).into_iter().map(|(outcome, inputs)| {
        let inputs = some_of(inputs.iter().map(|input| input.display()).map(one_line).unique());
        format!("{outcome}: {inputs}\n")
    });
    let verdicts = (!report.reviews.is_empty()).then(|| verdicts(report.reviews));
    omitted
        .chain(verdicts)
        .chain(report.has_baseline.then(|| against_baseline(report.reviews)))
        .collect()
}

fn against_baseline(reviews: &[Review]) -> String {
    let identities =
        reviews.iter().flat_map(|review| &review.kernels).flat_map(|it| &it.identities);
    let distinct = identities.map(|it| (it.accepted.is_some(), &it.fingerprint)).unique();
    let (accepted, new): (Vec<_>, Vec<_>) = distinct.partition(|&(is_accepted, _)| is_accepted);
    format!("baseline: {} new, {} accepted\n", new.len(), accepted.len())
}

/// Counts the verdicts and names the assemblers.
fn verdicts(reviews: &[Review]) -> String {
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
