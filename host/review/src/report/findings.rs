//! Findings in the manner of rustc's diagnostics.

use std::{collections::HashMap, fmt::Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Message, Renderer, Snippet};
use itertools::Itertools;
use warplock_sass::{Finding, Instruction};

use super::one_line;
use crate::{
    KernelReview, Review,
    frames::Frames,
    names::shortened,
    review::gather,
    sources::{Place, Sources},
};

pub(super) const UNKNOWN_LABEL: &str = "this could not be decided";
const POINTER_HELP: &str =
    "check the linked binary, and name the functions that the pointer leads to with --callee";

/// A finding with the kernel and target that it is about.
pub(super) type Occurrence<'a> = (&'a KernelReview, &'a Finding);

/// Each finding once, however many targets share it, and then what could not be analysed or was assumed. What a
/// baseline accepts is left out.
pub fn findings(reviews: &[Review]) -> String {
    let mut text = String::new();
    let mut render =
        |groups: &[Group<'_>]| _ = writeln!(text, "{}\n", Renderer::styled().render(groups));
    for review in reviews {
        let sources = Sources::of(review);
        for kernels in review.by_kernel() {
            for mut occurrences in distinct_findings(kernels) {
                occurrences.retain(|(kernel, finding)| !kernel.is_accepted(Some(finding)));
                if !occurrences.is_empty() {
                    render(&diagnostic(review, &sources, &occurrences));
                }
            }
            let unknown =
                kernels.iter().filter_map(|kernel| Some((kernel.unknown_reason()?, kernel)));
            for (reason, kernels) in gather(unknown.filter(|(_, kernel)| !kernel.is_accepted(None)))
            {
                render(&undecided(review, &sources, reason, &kernels));
            }
        }
        let assumptions = review.kernels.iter().flat_map(|kernel| {
            kernel.assumptions().iter().map(move |assumption| (assumption, kernel))
        });
        for (assumption, kernels) in gather(assumptions) {
            let place = match kernels.iter().dedup_by(|a, b| a.subject() == b.subject()).count() {
                1 => whereabouts(review, &kernels),
                count => format!("in {count} kernels of {}", one_line(review.file.display())),
            };
            let title = Level::NOTE.with_name("assumed").primary_title(assumption);
            render(&[title.element(Level::NOTE.message(place))]);
        }
        for (reason, targets) in gather(review.unchecked().map(|(target, reason)| (reason, target)))
        {
            let note = format!(
                "in {}, on {}",
                one_line(review.file.display()),
                targets.iter().format(", ")
            );
            render(&[Level::NOTE
                .with_name("unsupported")
                .primary_title(one_line(reason))
                .element(Level::NOTE.message(note))]);
        }
    }
    text
}

/// The findings of one kernel, each with all the targets that have it.
pub(super) fn distinct_findings(kernels: &[KernelReview]) -> Vec<Vec<Occurrence<'_>>> {
    let keyed = kernels.iter().flat_map(|kernel| {
        let mut seen = HashMap::new();
        kernel.findings().iter().map(move |finding| {
            let instruction = kernel.labelled(finding).next().map(|(instruction, _)| instruction);
            let place = instruction.and_then(|instruction| Place::in_kernel(kernel, instruction));
            // Addresses differ between targets, so without source lines findings are paired in order.
            let nth = seen
                .entry((finding.rule(), finding.message()))
                .and_modify(|nth| *nth += 1)
                .or_insert(0);
            ((finding.rule(), finding.message(), place.ok_or(*nth)), (kernel, finding))
        })
    });
    gather(keyed).into_iter().map(|(_, occurrences)| occurrences).collect()
}

/// Which kernel, on which targets, from which assembler.
pub(super) fn whereabouts(review: &Review, kernels: &[&KernelReview]) -> String {
    let by_assembler =
        gather(kernels.iter().map(|kernel| (kernel.assembler(), kernel.target_name())));
    let targets = by_assembler.iter().map(|(assembler, targets)| {
        format!("{} (assembler: {assembler})", targets.iter().unique().format(", "))
    });
    let (name, file) = (review.title_of(kernels[0]), review.file.display());
    one_line(format_args!("in `{name}` of {file}, on {}", targets.format(" and ")))
}

fn diagnostic<'a>(
    review: &Review,
    sources: &Sources<'_>,
    occurrences: &[Occurrence<'a>],
) -> [Group<'a>; 2] {
    let (kernel, finding) = occurrences[0];
    let level = match finding.level() {
        warplock_sass::Level::Error => Level::ERROR,
        warplock_sass::Level::Warning => Level::WARNING,
    };
    let kernels = occurrences.iter().map(|(kernel, _)| *kernel).collect_vec();
    // Remedies that differ only in naming the target say the same thing.
    let remedies = occurrences.iter().map(|(_, finding)| finding.remedy());
    let remedies = remedies.unique_by(|remedy| remedy.replace(|c: char| c.is_ascii_digit(), ""));

    let labels = kernel.labelled(finding).collect_vec();
    let in_source =
        Group::with_title(level.primary_title(finding.message()).id(finding.rule().name()))
            .elements(source_snippets(kernel, &labels, sources))
            .elements(chains(kernel, &labels, sources));
    let in_sass = in_sass(kernel)
        .elements(sass_snippet(kernel, &labels))
        .element(Level::NOTE.message(whereabouts(review, &kernels)))
        .elements(finding.notes().iter().map(|note| Level::NOTE.message(one_line(note))))
        .elements(remedies.map(|remedy| Level::HELP.message(one_line(remedy))));
    [in_source, in_sass]
}

fn undecided<'a>(
    review: &Review,
    sources: &Sources<'_>,
    reason: &str,
    kernels: &[&KernelReview],
) -> Vec<Group<'a>> {
    let (kernel, note) = (kernels[0], Level::NOTE.message(whereabouts(review, kernels)));
    let title =
        Group::with_title(Level::WARNING.with_name("unknown").primary_title(one_line(reason)));
    let Some(instruction) = kernel.unknown_place() else { return vec![title.element(note)] };
    let labels = [(instruction, UNKNOWN_LABEL)];
    let help = instruction.calls_through_pointer().then(|| Level::HELP.message(POINTER_HELP));
    vec![
        title
            .elements(source_snippets(kernel, &labels, sources))
            .elements(chains(kernel, &labels, sources)),
        in_sass(kernel).elements(sass_snippet(kernel, &labels)).element(note).elements(help),
    ]
}

fn in_sass<'a>(kernel: &KernelReview) -> Group<'a> {
    Group::with_title(
        Level::NOTE.secondary_title(format!("in the SASS for {}", kernel.target_name())),
    )
}

fn kind_of_label(index: usize) -> AnnotationKind {
    if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context }
}

fn source_snippets<'a>(
    kernel: &KernelReview,
    labels: &[(&Instruction, &'a str)],
    sources: &Sources<'_>,
) -> Vec<Snippet<'a, Annotation<'a>>> {
    let labels = labels.iter().enumerate().filter_map(|(index, &(instruction, text))| {
        Some((Frames::of(kernel, instruction).lead()?.clone(), kind_of_label(index), text))
    });
    let annotations = labels.unique_by(|(place, _, text)| (place.clone(), *text)).filter_map(
        |(place, kind, text)| {
            let (source, span) = sources.span(&place)?;
            Some(((place.file, source), kind.span(span).label(text)))
        },
    );
    let snippets = gather(annotations).into_iter().map(|((file, source), annotations)| {
        Snippet::source(source.to_string()).path(one_line(file.display())).annotations(annotations)
    });
    snippets.collect()
}

/// The inlined calls that lead to each label, unless its snippet of source shows all that there is.
fn chains<'a>(
    kernel: &KernelReview,
    labels: &[(&Instruction, &str)],
    sources: &Sources<'_>,
) -> Vec<Message<'a>> {
    let chains = labels.iter().filter_map(|&(instruction, text)| {
        let frames = Frames::of(kernel, instruction);
        if sources.line(frames.lead()?).is_some() && frames.0.len() == 1 {
            return None;
        }
        let with_code =
            |place: &Place| [place.to_string()].into_iter().chain(sources.line(place)).join(": ");
        let calls = frames.folded(with_code).into_iter().map(one_line).join("\n  inlined at ");
        Some(format!("{}\n  at {calls}", one_line(text)))
    });
    chains.unique().map(|chain| Level::NOTE.message(chain)).collect()
}

/// The labelled instructions, in the order of the code.
fn sass_snippet<'a>(
    kernel: &KernelReview,
    labels: &[(&Instruction, &'a str)],
) -> Option<Snippet<'a, Annotation<'a>>> {
    let labels = labels.iter().enumerate().map(|(index, &(instruction, text))| {
        let order = kernel.cited.values().position(|cited| std::ptr::eq(cited, instruction));
        (order, (instruction, kind_of_label(index), text))
    });
    let mut text = String::new();
    let mut annotations = Vec::new();
    for (_, labels) in gather(labels.sorted_by_key(|(place, _)| *place)) {
        let instruction = labels[0].0;
        _ = write!(text, "{:04x}  ", instruction.address());
        let code = one_line(shortened(instruction.text()));
        let span = text.len()..text.len() + code.len();
        _ = writeln!(text, "{code}");
        annotations.extend(
            labels.into_iter().map(|(_, kind, label)| kind.span(span.clone()).label(label)),
        );
    }
    (!text.is_empty()).then(|| Snippet::source(text).line_numbering(false).annotations(annotations))
}
