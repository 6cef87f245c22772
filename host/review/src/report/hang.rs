//! What the threads of a kernel wait for, as text and as JSON.

use std::fmt;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use warplock_sass::{Hang, Instruction, Signal, ThreadGroup, Verdict};

use super::{BOLD, DIM, one_line, paint, style_of};
use crate::{
    KernelReview, Review,
    names::shortened,
    review::gather,
    sources::{Place, Sources},
};

/// The text names so many of the instructions that could end a wait. JSON has all.
const SIGNALS_SHOWN: usize = 4;

/// The hang of one kernel of a review. It displays as text for a terminal.
#[derive(Clone, Copy, Debug)]
pub struct HangReport<'a> {
    review: &'a Review,
    kernel: &'a KernelReview,
    hang: &'a Hang,
}

impl<'a> HangReport<'a> {
    /// `hang` is that of `kernel`, which is in `review`.
    pub fn new(review: &'a Review, kernel: &'a KernelReview, hang: &'a Hang) -> Self {
        Self { review, kernel, hang }
    }

    /// One for each kernel of an explained core dump.
    pub fn all(review: &'a Review) -> impl Iterator<Item = Self> {
        review.kernels.iter().filter_map(move |it| Some(Self::new(review, it, it.hang.as_ref()?)))
    }

    /// Whether any thread waits.
    pub fn has_waits(&self) -> bool {
        self.hang.groups.iter().any(|group| group.kind.is_some())
    }

    /// The kernel's entry in the JSON of `warplock why`.
    pub fn json(&self) -> Value {
        let (waits, running): (Vec<_>, Vec<_>) =
            self.hang.groups.iter().partition(|it| it.kind.is_some());
        let entries =
            |groups: Vec<_>| groups.into_iter().map(|it| self.group_entry(it)).collect_vec();
        json!({
            "name": self.kernel.name,
            "symbol": self.kernel.symbol,
            "input": self.review.file.display().to_string(),
            "launch": self.hang.launch,
            "waits": entries(waits),
            "running": entries(running),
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
        let sources = Sources::of(self.review);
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
        let (style, title) =
            if self.has_waits() { (style_of(Verdict::Error), "cause") } else { (BOLD, "note") };
        self.hang
            .causes
            .iter()
            .try_for_each(|cause| writeln!(f, "{}: {cause}", paint(style, title)))
    }
}
