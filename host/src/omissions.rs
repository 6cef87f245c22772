//! The inputs that a command could not use. One of them does not hide what the others gave.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::eprintln;
use anyhow::anyhow;
use warplock_review::{Error, Input, printable, report::Omission, some_of};

use crate::output;

#[derive(Debug, Default)]
pub(crate) struct Omissions(Vec<Omission>);

impl Omissions {
    pub(crate) fn all(&self) -> &[Omission] {
        &self.0
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|it| it.has_failed).map(|it| it.reason.as_str())
    }

    /// Without an `input`, it is the whole job that failed.
    pub(crate) fn fail(&mut self, input: Option<&Path>, error: &anyhow::Error) {
        let (input, reason) = (input.map(Path::to_owned), format!("{error:#}"));
        self.0.push(Omission { input, reason, has_failed: true });
    }

    pub(crate) fn skip(&mut self, files: Vec<PathBuf>, reason: &str) {
        if !files.is_empty() {
            eprintln!(
                "note: {reason}: {}",
                printable(some_of(files.iter().map(|it| it.display())))
            );
        }
        let skipped =
            |file| Omission { input: Some(file), reason: reason.into(), has_failed: false };
        self.0.extend(files.into_iter().map(skipped));
    }

    /// Keeps the outcomes of `inputs` that are good. To have no kernels is a failure only if no input has any.
    pub(crate) fn sift<'a, T>(
        &mut self,
        inputs: &'a [Input],
        outcomes: Vec<Result<T, Error>>,
    ) -> Vec<(&'a Path, T)> {
        let has_kernels = outcomes.iter().any(Result::is_ok);
        let (mut kept, mut without_kernels) = (Vec::new(), Vec::new());
        for (file, outcome) in inputs.iter().map(Input::file).zip(outcomes) {
            match outcome {
                Ok(outcome) => kept.push((file, outcome)),
                Err(error) if has_kernels && error.is_lack_of_kernels() => {
                    without_kernels.push(file.to_owned());
                }
                Err(error) => self.fail(Some(file), &error.into()),
            }
        }
        self.skip(without_kernels, "there are no kernels in it");
        kept
    }

    /// Prints the failures. One of those outweighs what the other inputs gave.
    pub(crate) fn conclude(&self, is_well: bool) -> ExitCode {
        self.failures().for_each(|reason| output::print_error(&anyhow!("{reason}")));
        match (self.failures().next(), is_well) {
            (Some(_), _) => ExitCode::from(crate::NOT_DONE),
            (None, false) => ExitCode::FAILURE,
            (None, true) => ExitCode::SUCCESS,
        }
    }
}
