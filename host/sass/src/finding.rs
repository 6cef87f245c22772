//! What a rule reports.

use crate::{Kernel, Level, Rule};

/// One fault in one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    rule: Rule,
    message: String,
    /// Never empty.
    labels: Vec<Label>,
    remedy: String,
}

/// An instruction that plays a part in a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    instruction: usize,
    address: u32,
    text: &'static str,
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        message: impl Into<String>,
        primary: Label,
        remedy: impl Into<String>,
    ) -> Self {
        Self { rule, message: message.into(), labels: vec![primary], remedy: remedy.into() }
    }

    pub(crate) fn with(mut self, labels: impl IntoIterator<Item = Label>) -> Self {
        self.labels.extend(labels);
        self
    }

    /// The rule that found it.
    pub fn rule(&self) -> Rule {
        self.rule
    }

    /// The rule's level.
    pub fn level(&self) -> Level {
        self.rule.level()
    }

    /// The address of the first label.
    pub fn address(&self) -> u32 {
        self.labels[0].address
    }

    /// What is wrong. It holds no address, so targets that share a fault share its message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The instructions involved. There is at least one, and the first is the primary.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl Label {
    pub(crate) fn new(kernel: &Kernel, instruction: usize, text: &'static str) -> Self {
        let address = kernel.instructions()[instruction].address();
        Self { instruction, address, text }
    }

    /// The index into [`Kernel::instructions`].
    pub fn instruction(&self) -> usize {
        self.instruction
    }

    /// The instruction's address within its function.
    pub fn address(&self) -> u32 {
        self.address
    }

    /// The part that it plays, such as "the holder waits here".
    pub fn text(&self) -> &str {
        self.text
    }
}
