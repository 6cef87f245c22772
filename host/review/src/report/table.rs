//! Verdicts at a glance.

use std::collections::BTreeSet;

use itertools::Itertools;
use warplock_sass::{Finding, Verdict};
use warplock_toolchain::Target;

use super::{BOLD, DIM, PLAIN, columns, paint, style_of};
use crate::{KernelReview, Review};

/// A table with a row for each kernel, a column for each target, and the rules that fired.
pub fn table(reviews: &[Review]) -> String {
    let targets = reviews.iter().flat_map(|review| {
        let unsupported = review.unsupported.iter().map(|(target, _)| *target);
        review.kernels.iter().filter_map(|kernel| kernel.target).chain(unsupported)
    });
    let targets: BTreeSet<Target> = targets.collect();

    let mut table = columns();
    let mut add_heading = |title: &str, half: fn(Target) -> String, last: &str| {
        let halves = targets.iter().map(|&target| half(target));
        let cells = [title.to_owned()].into_iter().chain(halves).chain([last.to_owned()]);
        table.add_row(cells.map(|cell| paint(BOLD, cell)));
    };
    add_heading("PTX", |target| target.ptx().to_string(), "");
    add_heading("GPU", |target| target.sass().to_string(), "rules");

    for review in reviews {
        let is_alone = review.by_kernel().count() == 1;
        for kernels in review.by_kernel() {
            let file = review.file.file_stem().unwrap_or_default().to_string_lossy();
            let name = match (reviews.len(), is_alone) {
                (1, _) => kernels[0].name.clone(),
                (_, true) => file.into_owned(),
                (_, false) => format!("{file}: {}", kernels[0].name),
            };
            let cells = targets.iter().map(|&target| cell(review, kernels, target));
            let rules = kernels
                .iter()
                .flat_map(KernelReview::findings)
                .map(Finding::rule)
                .sorted()
                .dedup()
                .join(", ");
            table.add_row([paint(PLAIN, name)].into_iter().chain(cells).chain([rules]));
        }
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    table.trim_fmt() + "\n"
}

fn cell(review: &Review, kernels: &[KernelReview], target: Target) -> String {
    match kernels
        .iter()
        .filter(|kernel| kernel.target == Some(target))
        .map(KernelReview::verdict)
        .max()
    {
        Some(verdict) => paint(style_of(verdict), verdict),
        None if review.unsupported.iter().any(|(refuser, _)| *refuser == target) => {
            paint(DIM, "unsupported")
        }
        None => paint(DIM, "-"),
    }
}

/// One line that counts the verdicts and names the assemblers.
pub fn summary(reviews: &[Review]) -> String {
    let all = || reviews.iter().flat_map(|review| &review.kernels);
    let kernels: usize = reviews.iter().map(|review| review.by_kernel().count()).sum();
    let targets = all().map(|kernel| kernel.target).unique().count();
    let counts = all().map(KernelReview::verdict).counts();
    let verdicts = [Verdict::Error, Verdict::Warning, Verdict::Unknown, Verdict::Clean]
        .into_iter()
        .filter_map(|verdict| {
            Some(paint(style_of(verdict), format!("{} {verdict}", counts.get(&verdict)?)))
        })
        .join(", ");
    let assemblers = all().map(KernelReview::assembler).unique().join("; ");
    let plural = |count| if count == 1 { "" } else { "s" };
    format!(
        "{kernels} kernel{} on {targets} target{}: {verdicts} (assembler: {assemblers})\n",
        plural(kernels),
        plural(targets)
    )
}
