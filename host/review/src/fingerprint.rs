//! Names for a kernel's findings that survive a rebuild, moved lines, and edits elsewhere in the kernel.
//!
//! A fingerprint is a hash of the kernel's name, the rule, and the text of the user's lines that lead to the finding's
//! first instruction. Where that text cannot be read, the instruction's opcode stands in for it. Findings that agree
//! in all of this are numbered in the order of their lines. Baselines store fingerprints, so the recipe must not change.

use std::collections::HashMap;

use itertools::Itertools;
use sha2::{Digest, Sha256};
use warplock_sass::{Finding, Instruction};

use crate::{KernelReview, Review, frames::Frames, sources::Sources};

/// What `unknown` goes by where a rule's name is expected.
pub(crate) const UNKNOWN: &str = "unknown";

/// A finding, or the fact that the kernel is `unknown`, as a baseline sees it.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) rule: &'static str,
    pub(crate) fingerprint: String,
    /// The line that it is reported on, or else its opcode.
    pub(crate) code: String,
    /// The reason that the baseline gives for it, if the baseline lists it.
    pub(crate) accepted: Option<String>,
}

impl Review {
    /// Gives each finding and each `unknown` its identity.
    pub(crate) fn identify(&mut self) {
        let sources = Sources::of(self);
        let all =
            self.kernels.iter().map(|kernel| identities(self, kernel, &sources)).collect_vec();
        self.kernels.iter_mut().zip(all).for_each(|(kernel, own)| kernel.identities = own);
    }

    /// What a baseline knows a kernel by. Code that was not read has no name but its file's.
    pub(crate) fn name_in_baseline(&self, kernel: &KernelReview) -> String {
        match kernel.target {
            Some(_) => kernel.title(),
            None => format!(
                "{} in {}",
                kernel.title(),
                self.file.file_name().unwrap_or_default().display()
            ),
        }
    }
}

impl KernelReview {
    /// That of one of its findings, or without one, that of its being `unknown`.
    pub(crate) fn identity(&self, finding: Option<&Finding>) -> &Identity {
        let findings = self.findings();
        &self.identities
            [finding.and_then(|it| findings.element_offset(it)).unwrap_or(findings.len())]
    }

    /// Whether a baseline lists this finding of its own, or without one, its being `unknown`.
    #[doc(hidden)]
    pub fn is_accepted(&self, finding: Option<&Finding>) -> bool {
        self.identity(finding).accepted.is_some()
    }
}

/// One for each finding, and then one if the kernel is `unknown`.
fn identities(review: &Review, kernel: &KernelReview, sources: &Sources<'_>) -> Vec<Identity> {
    let findings = kernel.findings().iter().map(|finding| {
        let instructions = kernel.labelled(finding).map(|(instruction, _)| instruction);
        (finding.rule().name(), instructions.collect_vec())
    });
    let unknown =
        kernel.unknown_reason().map(|_| (UNKNOWN, Vec::from_iter(kernel.unknown_place())));

    let described = findings.chain(unknown).map(|(rule, instructions)| {
        let (code, text) =
            instructions.first().map(|it| describe(kernel, it, sources)).unwrap_or_default();
        let position = instructions.iter().map(|it| position(kernel, it)).collect_vec();
        ((rule, text), position, code)
    });
    let described = described.collect_vec();
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (key, position, _) in described.iter().sorted().dedup() {
        positions.entry(key).or_default().push(position);
    }

    let name = review.name_in_baseline(kernel);
    let identity =
        |(key @ (rule, text), position, code): &((&'static str, String), Vec<_>, String)| {
            let number = positions[key].partition_point(|&earlier| earlier < position);
            let hash = Sha256::digest(format!("{name}\n{rule}\n{text}\n{number}"));
            let fingerprint = hash[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            Identity { rule, fingerprint, code: code.clone(), accepted: None }
        };
    described.iter().map(identity).collect()
}

/// An instruction's code as people see it, and as it is hashed.
fn describe(
    kernel: &KernelReview,
    instruction: &Instruction,
    sources: &Sources<'_>,
) -> (String, String) {
    let frames = Frames::of(kernel, instruction);
    let lines: Option<Vec<_>> = frames.own().map(|place| sources.line(place)).collect();
    match frames.lead().and_then(|lead| sources.line(lead)).zip(lines) {
        Some((lead, lines)) => {
            (lead, lines.iter().map(|it| it.split_whitespace().join("")).join("\n"))
        }
        None => {
            let word = instruction.text().split_whitespace().find(|word| !word.starts_with('@'));
            let opcode = word.unwrap_or_default().split('.').next().unwrap_or_default();
            (opcode.to_owned(), opcode.to_owned())
        }
    }
}

/// Its lines from the outermost, which the copies that unrolling makes share. Without lines, its address.
fn position(kernel: &KernelReview, instruction: &Instruction) -> Vec<u32> {
    let lines =
        Frames::of(kernel, instruction).0.iter().rev().map(|it| it.place.line).collect_vec();
    if lines.is_empty() { vec![instruction.address()] } else { lines }
}
