//! A kernel's code as rows to show, each tied to its source line.

use std::collections::HashMap;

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
            }
        });
        rows.collect()
    }

    fn ptx_rows(&self, ptx: &str) -> Vec<Row> {
        let files: HashMap<&str, &str> = ptx.lines().filter_map(file_directive).collect();
        let mut place = None;
        let rows = body(ptx, &self.symbol).filter_map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            match words[..] {
                // nvcc gives the line of a call ahead of the lines that were inlined there from a header.
                [".loc", file, line, ..] => {
                    let found = files.get(file).zip(line.parse().ok().filter(|&line| line > 0));
                    place = found
                        .and_then(|(file, line)| Place::outside_headers(self, file, line))
                        .or(place.take());
                    None
                }
                [] | [".reg", ..] => None,
                // These labels exist for debug information alone.
                [label] if label.starts_with("$L__tmp") || label.starts_with("$L__func_") => None,
                [label] if label.ends_with(':') => {
                    Some(Row { text: label.to_owned(), ..Row::default() })
                }
                _ => Some(Row {
                    text: format!("  {}", words.join(" ")),
                    place: place.clone(),
                    ..Row::default()
                }),
            }
        });
        rows.collect()
    }
}

/// The index and the path in `.file 1 "spin.rs"`.
fn file_directive(line: &str) -> Option<(&str, &str)> {
    let (index, rest) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    Some((index.trim(), rest.split('"').next()?))
}

/// The lines between the braces of a kernel, without comments.
fn body<'a>(ptx: &'a str, symbol: &'a str) -> impl Iterator<Item = &'a str> {
    let is_header = move |line: &str| {
        line.split_once(".entry")
            .is_some_and(|(_, rest)| rest.trim_start().split(['(', ' ']).next() == Some(symbol))
    };
    let lines = ptx.lines().map(|line| line.split("//").next().unwrap_or_default());
    let from_brace =
        lines.skip_while(move |line| !is_header(line)).skip_while(|line| !line.contains('{'));
    from_brace.skip(1).scan(1, |depth, line| {
        *depth += line.matches('{').count();
        *depth = depth.saturating_sub(line.matches('}').count());
        (*depth > 0).then_some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_its_own_kernels_with_inner_scopes() {
        let ptx = ".entry ab()\n{\nno;\n}\n.visible .entry a(\n.param .b64 p\n)\n{\n{ // call\nyes;\n}\nret;\n}\nno;\n";
        assert_eq!(body(ptx, "a").collect::<Vec<_>>(), ["{ ", "yes;", "}", "ret;"]);
    }
}
