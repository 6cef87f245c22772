//! A kernel's code as rows to show, each tied to its source line.

use std::collections::HashMap;

use itertools::Itertools;
use warplock_formats::ptx::{self, Location};
use warplock_sass::{Kernel, Mark, Outline};

use crate::{KernelReview, sources::Place};

/// Which code to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// The SASS's control flow, convergence, atomics, fences and accesses to shared data.
    Skeleton,
    /// Every instruction of the SASS.
    Full,
    /// The PTX.
    Ptx,
}

/// A label or an instruction.
#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// Indented, unless it is a label.
    pub(crate) text: String,
    /// `None` for a label, and in PTX.
    pub(crate) address: Option<u32>,
    pub(crate) marks: Vec<Mark>,
    /// The warps that run it, if it is a sync and they are known.
    pub(crate) role: Option<String>,
    pub(crate) place: Option<Place>,
    /// That line and the calls that it was inlined at, which tell the copies of a helper apart.
    #[cfg_attr(not(feature = "__html"), expect(dead_code, reason = "only the page shows it"))]
    pub(crate) chain: Vec<Place>,
}

impl KernelReview {
    /// Empty if that code is not at hand.
    pub(crate) fn rows(&self, detail: Detail) -> Vec<Row> {
        match (detail, self.sass(), self.ptx()) {
            (Detail::Skeleton, Some(sass), _) => {
                self.sass_rows(sass, &sass.skeleton_with_barriers())
            }
            (Detail::Full, Some(sass), _) => self.sass_rows(sass, &sass.full_listing()),
            (Detail::Ptx, _, Some(ptx)) => self.ptx_rows(ptx.text()),
            _ => Vec::new(),
        }
    }

    fn sass_rows(&self, sass: &Kernel, outline: &Outline) -> Vec<Row> {
        let rows = outline.lines().iter().map(|line| {
            let Some(index) = line.instruction else {
                return Row { text: line.text.clone(), ..Row::default() };
            };
            let instruction = &sass.instructions()[index];
            Row {
                text: format!("  {}", line.text),
                address: Some(instruction.address()),
                marks: self.analysis.marks(index).collect(),
                role: self.analysis.role(index).map(str::to_owned),
                place: Place::of(self, instruction),
                chain: Place::chain(self, instruction),
            }
        });
        rows.collect()
    }

    fn ptx_rows(&self, text: &str) -> Vec<Row> {
        let (files, mut body) = (ptx::files(text), 0..0);
        let (mut chains, mut chain) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        ptx::functions(text, |function| {
            if function.symbol == self.symbol {
                body = function.lines.clone();
            }
        });
        let rows = ptx::lines(text).take(body.end).skip(body.start).filter_map(|line| {
            // nvcc gives the line of a call ahead of the lines that were inlined there from a header.
            if let Some(location) = Location::on(&line) {
                let file = files.get(&location.file).filter(|_| location.line > 0);
                let own = file.and_then(|file| Place::outside_headers(self, file, location.line));
                let calls = Location::call_on(&line).and_then(|call| chains.get(&call));
                let found = own
                    .into_iter()
                    .chain(calls.into_iter().flatten().cloned())
                    .dedup()
                    .collect_vec();
                if !found.is_empty() {
                    chain.clone_from(&found);
                }
                chains.insert(location, found);
                return None;
            }
            let words: Vec<_> = line.split_whitespace().collect();
            match words[..] {
                [] | [".reg", ..] => None,
                // These labels exist for debug information alone.
                [label] if label.starts_with("$L__tmp") || label.starts_with("$L__func_") => None,
                [label] if label.ends_with(':') => {
                    Some(Row { text: label.to_owned(), ..Row::default() })
                }
                _ => Some(Row {
                    text: format!("  {}", words.join(" ")),
                    place: chain.first().cloned(),
                    chain: chain.clone(),
                    ..Row::default()
                }),
            }
        });
        rows.collect()
    }
}
