//! A kernel's code beside its source, with the parts of its locks marked.

use std::fmt::Write;

use itertools::Itertools;

use super::{BOLD, DIM, PLAIN, columns, paint, paint_notes, style_of};
use crate::{
    KernelReview, Review,
    code::{Detail, Row},
    names::shortened,
    review::gather,
    sources::{Place, Sources},
};

/// The rows shown on each side of an address.
const CONTEXT: usize = 16;

/// Each kernel's code beside its source lines, with the spin loop, the reconvergence point, the release and
/// the fences marked. Targets that agree are shown once, with the addresses of the first.
pub fn annotated(review: &Review, detail: Detail) -> String {
    let sources = Sources::of(review);
    let mut text = String::new();
    for targets in review.by_kernel() {
        let code = |kernel: &KernelReview| {
            kernel.rows(detail).into_iter().map(|row| row.text).collect_vec()
        };
        for (_, kernels) in
            gather(targets.iter().map(|kernel| ((kernel.outcome(), code(kernel)), kernel)))
        {
            let listing = listing(&kernels[0].rows(detail), &sources, None);
            _ = writeln!(text, "{}\n{listing}\n", title(&kernels));
        }
    }
    for (reason, targets) in gather(review.unchecked().map(|(target, reason)| (reason, target))) {
        let targets = paint(BOLD, format!("{}:", targets.iter().format(", ")));
        _ = writeln!(text, "{targets} unsupported ({})\n", paint(PLAIN, reason));
    }
    text
}

/// The SASS around the instruction at `address`, if `kernel` has one there.
pub fn around(review: &Review, kernel: &KernelReview, address: u32) -> Option<String> {
    let rows = kernel.rows(Detail::Full);
    let at = rows.iter().position(|row| row.address == Some(address))?;
    let window = &rows[at.saturating_sub(CONTEXT)..rows.len().min(at + CONTEXT + 1)];
    let sources = Sources::of(review);
    let instruction = kernel.sass()?.instructions().iter().find(|it| it.address() == address)?;
    let calls = Place::chain(kernel, instruction).into_iter().enumerate().map(|(depth, place)| {
        let (verb, code) = (if depth == 0 { "at" } else { "inlined at" }, sources.line(&place));
        let code = code.map(|code| format!("  {code}")).unwrap_or_default();
        format!("  {}{}\n", paint(DIM, format!("{verb} {place}")), paint(PLAIN, code))
    });
    let listing = listing(window, &sources, Some(address));
    Some(format!("{}\n{}{listing}\n\n", title(&[kernel]), calls.format("")))
}

/// `kernels` are one kernel on targets that share its outcome.
fn title(kernels: &[&KernelReview]) -> String {
    let (first, targets) =
        (kernels[0], kernels.iter().map(|kernel| kernel.target_name()).join(", "));
    let outcome = paint(style_of(first.verdict()), first.outcome());
    format!("{} {outcome}", paint(BOLD, format!("{} on {targets}:", shortened(&first.title()))))
}

fn listing(rows: &[Row], sources: &Sources<'_>, here: Option<u32>) -> String {
    let mut table = columns();
    let mut previous = None;
    let has_one_file = rows.iter().filter_map(|row| Some(&row.place.as_ref()?.file)).all_equal();
    for row in rows {
        let address = match row.address {
            Some(address) if row.address == here => paint(BOLD, format!("=> {address:04x}")),
            Some(address) => paint(DIM, format!("   {address:04x}")),
            None => String::new(),
        };
        let source = row
            .place
            .as_ref()
            .filter(|&place| previous.replace(place) != Some(place))
            .map(|place| {
                let code = sources.line(place).unwrap_or_else(|| place.file.display().to_string());
                let line = match place.file.file_name().filter(|_| !has_one_file) {
                    Some(file) => format!("{}:{} |", file.display(), place.line),
                    None => format!("{:>3} |", place.line),
                };
                format!("{} {}", paint(DIM, line), paint(PLAIN, code))
            });
        table.add_row([
            address,
            paint(PLAIN, shortened(&row.text)),
            paint_notes(row),
            source.unwrap_or_default(),
        ]);
    }
    table.trim_fmt()
}
