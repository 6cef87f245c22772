//! A kernel's code as rows to show, each tied to its source line.

use std::collections::HashMap;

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
    /// The kernel's own line that it was inlined into, which tells the copies of a helper apart.
    pub(crate) call: Option<Place>,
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
                call: Place::in_kernel(self, instruction),
            }
        });
        rows.collect()
    }

    fn ptx_rows(&self, text: &str) -> Vec<Row> {
        let (files, mut body, mut place) = (ptx::files(text), 0..0, None);
        let (mut outermost, mut call) = (HashMap::new(), None);
        ptx::functions(text, |function| {
            if function.symbol == self.symbol {
                body = function.lines.clone();
            }
        });
        let rows = ptx::lines(text).take(body.end).skip(body.start).filter_map(|line| {
            // nvcc gives the line of a call ahead of the lines that were inlined there from a header.
            if let Some(location) = Location::on(&line) {
                let caller = Location::call_on(&line).map(|it| *outermost.get(&it).unwrap_or(&it));
                let root = caller.unwrap_or(location);
                outermost.insert(location, root);
                let file_of = |it: Location| files.get(&it.file).filter(|_| it.line > 0);
                let own = file_of(location)
                    .and_then(|it| Place::outside_headers(self, it, location.line));
                place = own.or(place.take());
                call = file_of(root).map(|it| Place::new(self, it, root.line)).or(call.take());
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
                    place: place.clone(),
                    call: call.clone(),
                    ..Row::default()
                }),
            }
        });
        rows.collect()
    }
}
