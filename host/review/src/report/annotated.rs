//! A kernel's SASS beside its source, with the parts of its locks marked.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use warplock_sass::{Kernel, Mark, Outline};

use super::{BOLD, DIM, columns, paint, style_of};
use crate::{
    KernelReview, Review,
    review::gather,
    sources::{Place, Sources},
};

/// How much of the code to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Control flow, convergence, atomics, fences and accesses to shared data.
    Skeleton,
    /// Every instruction.
    Full,
}

impl Detail {
    fn of(self, sass: &Kernel) -> Outline {
        match self {
            Self::Skeleton => sass.skeleton(),
            Self::Full => sass.full_listing(),
        }
    }
}

/// Each kernel's SASS beside its source lines, with the spin loop, the reconvergence point, the release and
/// the fences marked. Targets that agree are shown once, with the addresses of the first.
pub fn annotated(review: &Review, detail: Detail) -> String {
    let sources = Sources::of(review);
    let mut text = String::new();
    for targets in review.by_kernel() {
        let key = |kernel: &KernelReview| {
            (kernel.outcome(), kernel.sass().map(|sass| detail.of(sass).to_string()))
        };
        for ((outcome, _), kernels) in gather(targets.iter().map(|kernel| (key(kernel), kernel))) {
            let first = kernels[0];
            let names = kernels.iter().map(|kernel| kernel.target_name()).join(", ");
            let title = paint(BOLD, format!("{} on {names}:", first.name));
            _ = writeln!(text, "{title} {}", paint(style_of(first.verdict()), outcome));
            if let Some(sass) = first.sass() {
                _ = writeln!(text, "{}\n", listing(first, sass, &detail.of(sass), &sources));
            }
        }
    }
    for (reason, targets) in
        gather(review.unsupported.iter().map(|(target, reason)| (reason, target)))
    {
        _ = writeln!(
            text,
            "{} unsupported ({reason})\n",
            paint(BOLD, format!("{}:", targets.iter().format(", ")))
        );
    }
    text
}

fn listing(
    kernel: &KernelReview,
    sass: &Kernel,
    outline: &Outline,
    sources: &Sources<'_>,
) -> String {
    let mut table = columns();
    let mut previous = None;
    for line in outline.lines() {
        let Some(index) = line.instruction else {
            table.add_row([String::new(), paint(Style::new(), &line.text)]);
            continue;
        };
        let instruction = &sass.instructions()[index];
        let marks =
            kernel.analysis.marks(index).map(|mark| paint(style_of_mark(mark), mark)).join(", ");
        let place = Place::of(kernel, instruction);
        let source = place.as_ref().filter(|_| place != previous).map(|place| {
            let code = sources.line(place).unwrap_or_else(|| place.file.display().to_string());
            format!("{} {}", paint(DIM, format!("{:>3} |", place.line)), paint(Style::new(), code))
        });
        previous = place;
        let address = paint(DIM, format!("{:04x}", instruction.address()));
        table.add_row([
            address,
            paint(Style::new(), format!("  {}", line.text)),
            marks,
            source.unwrap_or_default(),
        ]);
    }
    table.trim_fmt()
}

fn style_of_mark(mark: Mark) -> Style {
    match mark {
        Mark::SpinLoop | Mark::Acquire => AnsiColor::Magenta.on_default(),
        Mark::Reconvergence => AnsiColor::Yellow.on_default(),
        Mark::Release => AnsiColor::Green.on_default(),
        Mark::Fence | Mark::Yield => AnsiColor::Cyan.on_default(),
        _ => Style::new(),
    }
}
