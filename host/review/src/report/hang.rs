//! What the threads of a kernel wait for, as text and as JSON.

use std::{fmt, path::Path};

use itertools::Itertools;
use serde_json::{Map, Value, json};
use warplock_sass::{Hang, Instruction, LaunchState, Signal, ThreadGroup, Verdict};

use super::{BOLD, DIM, one_line, paint, style_of};
use crate::{
    KernelReview, Review,
    names::shortened,
    review::gather,
    sources::{Place, Sources},
};

/// The text shows at most this many of the instructions that could end a wait. JSON has them all.
const SIGNALS_SHOWN: usize = 4;

/// What one launch was doing. It displays as text for a terminal.
#[derive(Clone, Copy, Debug)]
pub struct HangReport<'a> {
    file: &'a Path,
    /// The review that `kernel` is from, unless it is from a core dump.
    review: Option<&'a Review>,
    kernel: &'a KernelReview,
    hang: &'a Hang,
}

impl<'a> HangReport<'a> {
    /// `hang` is that of `kernel`, which is in `review`.
    pub fn new(review: &'a Review, kernel: &'a KernelReview, hang: &'a Hang) -> Self {
        Self { file: &review.file, review: Some(review), kernel, hang }
    }

    pub(crate) fn of_dump(file: &'a Path, kernel: &'a KernelReview, hang: &'a Hang) -> Self {
        Self { file, review: None, kernel, hang }
    }

    /// The kernel's entry in the JSON of `warplock why`.
    pub fn json(&self) -> Value {
        let has_faulted = self.hang.state == LaunchState::Faulted;
        let entries = |is_wanted: &dyn Fn(&&ThreadGroup) -> bool| {
            self.hang.groups.iter().filter(is_wanted).map(|it| self.group_entry(it)).collect_vec()
        };
        json!({
            "name": self.kernel.name,
            "symbol": self.kernel.symbol,
            "input": self.file.display().to_string(),
            "launch": self.hang.launch,
            "state": self.hang.state.name(),
            "faults": entries(&|_| has_faulted),
            "waits": entries(&|it| !has_faulted && it.kind.is_some()),
            "running": entries(&|it| it.kind.is_none()),
            "causes": self.hang.causes,
        })
    }

    fn group_entry(&self, group: &ThreadGroup) -> Map<String, Value> {
        let signal = |Signal { place, groups }: &Signal| {
            let mut entry = self.place_entry(place);
            entry.insert("groups".into(), groups.iter().map(|index| index + 1).collect());
            entry
        };
        let own = [("threads", json!(group.threads)), ("message", json!(group.message))];
        let as_wait = group.kind.map(|kind| {
            [("kind", json!(kind)), ("signals", group.signals.iter().map(signal).collect())]
        });
        let figures = group.figures.iter().map(|(name, number)| (*name, json!(number)));
        let fields = own.into_iter().chain(as_wait.into_iter().flatten()).chain(figures);
        fields
            .map(|(name, value)| (name.to_owned(), value))
            .chain(self.place_entry(&group.place))
            .collect()
    }

    fn place_entry(&self, path: &[usize]) -> Map<String, Value> {
        let (lines, own) = self.lines(path);
        let line = |place: &Place| {
            [("file", json!(place.file.display().to_string())), ("line", json!(place.line))]
        };
        let code = self.instructions(path).next().map(|instruction| {
            let inlined = lines.iter().map(|place| Value::from_iter(line(place))).collect();
            [
                ("address", json!(instruction.address())),
                ("instruction", json!(instruction.text())),
                ("calls", inlined),
            ]
        });
        let fields = code.into_iter().flatten().chain(own.iter().flat_map(line));
        fields.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn instructions(&self, path: &[usize]) -> impl Iterator<Item = &'a Instruction> {
        let code = self.kernel.sass();
        path.iter().filter_map(move |&index| code?.instructions().get(index))
    }

    /// The lines that lead to an instruction, innermost first, and the first of them in the kernel's own file.
    fn lines(&self, path: &[usize]) -> (Vec<Place>, Option<Place>) {
        let lines = self
            .instructions(path)
            .flat_map(|it| Place::chain(self.kernel, it))
            .dedup()
            .collect_vec();
        let own =
            lines.iter().find(|line| Some(&line.file) == lines.last().map(|it| &it.file)).cloned();
        (lines, own)
    }

    fn write_signals(
        &self,
        f: &mut fmt::Formatter<'_>,
        sources: &Sources<'_>,
        signals: &[Signal],
    ) -> fmt::Result {
        // Unrolling copies a line.
        let distinct =
            signals.iter().unique_by(|it| (&it.groups, self.lines(&it.place).1.ok_or(&it.place)));
        let shown = distinct.take(SIGNALS_SHOWN).map(|it| ((&it.groups, it.place.is_empty()), it));
        for ((groups, is_nowhere), signals) in gather(shown) {
            let names = groups.iter().map(|index| format!("[{}]", index + 1)).join(", ");
            match (names.is_empty(), is_nowhere) {
                (true, _) => writeln!(f, "    no thread that is left comes to what could end it:")?,
                (_, true) => writeln!(f, "    it needs {names} to go on")?,
                _ => writeln!(f, "    {names} could end it, on coming to:")?,
            }
            signals.iter().try_for_each(|signal| self.write_place(f, sources, &signal.place))?;
        }
        Ok(())
    }

    fn write_place(
        &self,
        f: &mut fmt::Formatter<'_>,
        sources: &Sources<'_>,
        path: &[usize],
    ) -> fmt::Result {
        let (lines, own) = self.lines(path);
        for line in lines.iter().rev() {
            let name = if Some(line) == own.as_ref() { paint(BOLD, line) } else { one_line(line) };
            let code = sources.line(line).map(|code| format!(": {}", one_line(code)));
            writeln!(f, "      {name}{}", code.unwrap_or_default())?;
        }
        self.instructions(path).take(1).try_for_each(|it| {
            writeln!(
                f,
                "      {}",
                paint(DIM, format_args!("{:04x}  {}", it.address(), shortened(it.text())))
            )
        })
    }
}

impl fmt::Display for HangReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = self.review.map(Sources::of).unwrap_or_default();
        writeln!(
            f,
            "{}: {}",
            paint(BOLD, format_args!("`{}`", shortened(&self.kernel.name))),
            self.hang.launch
        )?;
        for (number, group) in (1..).zip(&self.hang.groups) {
            writeln!(f, "{} {}", paint(BOLD, format_args!("[{number}]")), group.message)?;
            self.write_place(f, &sources, &group.place)?;
            self.write_signals(f, &sources, &group.signals)?;
        }
        let (style, title) = if self.hang.state.is_healthy() {
            (BOLD, "note")
        } else {
            (style_of(Verdict::Error), "cause")
        };
        self.hang
            .causes
            .iter()
            .try_for_each(|cause| writeln!(f, "{}: {cause}", paint(style, title)))
    }
}
