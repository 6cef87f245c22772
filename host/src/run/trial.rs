//! One kernel on one target: the prediction beside the observation, as text and as JSON.

use std::fmt;

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use itertools::Itertools;
use serde_json::{Value, json};
use warplock_review::report::HangReport;
use warplock_sass::Hang;

use super::{
    checked::Checked,
    observation::{Behaviour, Observation},
};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Debug)]
pub(super) struct Trial {
    pub(super) name: String,
    pub(super) checked: Checked,
    pub(super) expected: Behaviour,
    pub(super) observed: Observation,
    pub(super) printed: String,
    /// If it stalled, what it waited for or why that is not known.
    pub(super) hang: Option<anyhow::Result<Hang>>,
    /// Whether the prediction was met.
    pub(super) is_ok: bool,
}

impl Trial {
    fn target(&self) -> String {
        self.checked.kernel().target().map(|target| target.to_string()).unwrap_or_default()
    }

    fn hang_report(&self) -> Option<Result<HangReport<'_>, &anyhow::Error>> {
        let report = |hang| HangReport::new(self.checked.review(), self.checked.kernel(), hang);
        Some(self.hang.as_ref()?.as_ref().map(report))
    }

    pub(super) fn json(&self) -> Value {
        let kernel = self.checked.kernel();
        let findings = kernel.findings().iter().map(|finding| {
            json!({
                "rule": finding.rule().name(),
                "level": finding.level().name(),
                "address": finding.address(),
                "message": finding.message(),
            })
        });
        json!({
            "name": self.name,
            "target": self.target(),
            "verdict": kernel.verdict().name(),
            "findings": findings.collect_vec(),
            "expected": self.expected.to_string(),
            "observed": self.observed.summary,
            "details": self.observed.details,
            "printed": self.printed,
            "why": self.hang_report().and_then(Result::ok).map(|report| report.json()),
            "ok": self.is_ok,
        })
    }

    fn cells(&self) -> [String; 6] {
        let kernel = self.checked.kernel();
        let rules =
            kernel.findings().iter().map(|finding| finding.rule().name()).unique().join(", ");
        [
            self.name.clone(),
            self.target(),
            if rules.is_empty() { kernel.verdict().name().into() } else { rules },
            self.expected.to_string(),
            self.observed.summary.clone(),
            if self.is_ok {
                format!("{GOOD}ok{GOOD:#}")
            } else {
                format!("{BAD}UNEXPECTED{BAD:#}")
            },
        ]
    }
}

/// What the checker found and what the GPU did, under the target's name.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = self.checked.kernel();
        writeln!(f, "  {}", self.target())?;
        for finding in kernel.findings() {
            writeln!(
                f,
                "    checker  {}[{}]: {}",
                finding.level().name(),
                finding.rule().name(),
                finding.message()
            )?;
        }
        match kernel.unknown_reason() {
            Some(reason) => writeln!(f, "    checker  unknown: {reason}")?,
            None if kernel.findings().is_empty() => writeln!(f, "    checker  clean")?,
            None => {}
        }
        writeln!(f, "    GPU      {}", self.observed.summary)?;
        for detail in &self.observed.details {
            writeln!(f, "             {detail}")?;
        }
        match self.hang_report() {
            Some(Ok(report)) => writeln!(
                f,
                "    why      {}",
                report.to_string().lines().format("\n             ")
            )?,
            Some(Err(reason)) => writeln!(f, "    why      not known: {reason:#}")?,
            None => {}
        }
        if self.observed.behaviour == Behaviour::Stalled && !self.printed.is_empty() {
            writeln!(f, "    printed  (by its end, so also during the rescue)")?;
        }
        self.printed.lines().try_for_each(|line| writeln!(f, "    printed  {line}"))
    }
}

pub(super) fn table(trials: &[Trial]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([
        "kernel",
        "target",
        "checker",
        "predicted",
        "observed",
        "",
    ]);
    table.add_rows(trials.iter().map(Trial::cells));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub(super) fn document(device: &str, results: impl IntoIterator<Item = Value>) -> String {
    format!("{:#}", json!({ "schema": 1, "device": device, "results": Value::from_iter(results) }))
}
