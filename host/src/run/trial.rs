//! One kernel on one target: the prediction beside the observation, as text and as JSON.

use std::fmt;

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use itertools::Itertools;
use serde_json::{Value, json};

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
}

impl Trial {
    /// A kernel that is not run has met its prediction only if the checker sees why it should not be.
    pub(super) fn is_ok(&self) -> bool {
        match self.observed.behaviour {
            Behaviour::NotRun => self.checked.prediction().is_some(),
            observed => observed == self.expected,
        }
    }

    pub(super) fn json(&self) -> Value {
        let analysis = &self.checked.analysis;
        let findings = analysis.findings().iter().map(|finding| {
            json!({
                "rule": finding.rule().name(),
                "level": finding.level().name(),
                "address": finding.address(),
                "message": finding.message(),
            })
        });
        json!({
            "name": self.name,
            "target": self.checked.target,
            "verdict": analysis.verdict().name(),
            "findings": findings.collect_vec(),
            "expected": self.expected.to_string(),
            "observed": self.observed.summary,
            "details": self.observed.details,
            "printed": self.printed,
            "ok": self.is_ok(),
        })
    }

    fn cells(&self) -> [String; 6] {
        let analysis = &self.checked.analysis;
        let rules =
            analysis.findings().iter().map(|finding| finding.rule().name()).unique().join(", ");
        [
            self.name.clone(),
            self.checked.target.to_string(),
            if rules.is_empty() { analysis.verdict().name().into() } else { rules },
            self.expected.to_string(),
            self.observed.summary.clone(),
            if self.is_ok() {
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
        let analysis = &self.checked.analysis;
        writeln!(f, "  {}", self.checked.target)?;
        for finding in analysis.findings() {
            writeln!(
                f,
                "    checker  {}[{}]: {}",
                finding.level().name(),
                finding.rule().name(),
                finding.message()
            )?;
        }
        match analysis.unknown_reason() {
            Some(reason) => writeln!(f, "    checker  unknown: {reason}")?,
            None if analysis.findings().is_empty() => writeln!(f, "    checker  clean")?,
            None => {}
        }
        writeln!(f, "    GPU      {}", self.observed.summary)?;
        for detail in &self.observed.details {
            writeln!(f, "             {detail}")?;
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
