//! What a rule reports.

use std::borrow::Cow;

use crate::{Kernel, Level, Rule, wording};

/// One fault in one kernel.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    rule: Rule,
    level: Level,
    message: String,
    /// Never empty.
    labels: Vec<Label>,
    notes: Vec<String>,
    remedy: String,
    /// The position, from 1, of the parameter for which it can be allowed alone.
    pub(crate) parameter: Option<usize>,
}

/// An instruction that plays a part in a finding.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Label {
    instruction: usize,
    address: u32,
    text: Cow<'static, str>,
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        message: impl Into<String>,
        primary: Label,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            level: rule.level(),
            message: message.into(),
            labels: vec![primary],
            notes: Vec::new(),
            remedy: remedy.into(),
            parameter: None,
        }
    }

    pub(crate) fn with(mut self, labels: impl IntoIterator<Item = Label>) -> Self {
        self.labels.extend(labels);
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Makes a hang at a lock that several can hold into one that needs the others to be shut out.
    pub(crate) fn conditional_unless(self, is_exclusive: bool) -> Self {
        let condition = "several threads can hold this lock, so it hangs only once its permits run out or a writer is waiting";
        if is_exclusive { self } else { self.conditional(condition) }
    }

    pub(crate) fn conditional(self, condition: &str) -> Self {
        Self { rule: Rule::ConditionalDeadlock, level: Level::Warning, ..self }.note(condition)
    }

    pub(crate) fn about_parameter(self, parameter: Option<usize>) -> Self {
        Self { parameter, ..self }
    }

    pub(crate) fn error_if(self, is_certain: bool) -> Self {
        if is_certain { Self { level: Level::Error, ..self } } else { self }
    }

    pub(crate) fn warning_unless(self, is_certain: bool) -> Self {
        if is_certain { self } else { Self { level: Level::Warning, ..self } }
    }

    pub(crate) fn name_parameters(&mut self, names: &[Option<String>]) {
        for text in self.notes.iter_mut().chain([&mut self.message]) {
            *text = wording::with_parameter_names(text, names);
        }
    }

    /// The rule that found it.
    pub fn rule(&self) -> Rule {
        self.rule
    }

    /// An error where the fault is certain, and otherwise a warning.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The address of the first label.
    pub fn address(&self) -> u32 {
        self.labels[0].address
    }

    /// What is wrong. It holds no address of code, so targets that share a fault share its message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The instructions involved. There is at least one, and the first is the primary.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// What else there is to know, such as the launch and the values that show the fault.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl Label {
    pub(crate) fn new(
        kernel: &Kernel,
        instruction: usize,
        text: impl Into<Cow<'static, str>>,
    ) -> Self {
        let address = kernel.instructions()[instruction].address();
        Self { instruction, address, text: text.into() }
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
        &self.text
    }
}
