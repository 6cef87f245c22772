//! Reads rustc's messages.

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};

use crate::{Rejection, Result, process::Finished};

/// The warnings of a run of rustc that succeeded, or else its errors.
pub(super) fn of_rustc(finished: Finished) -> Result<String> {
    let messages =
        finished.stderr.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    judge(messages, finished)
}

/// The same for a run of cargo.
pub(super) fn of_cargo(finished: Finished) -> Result<String> {
    let messages = finished.stdout.lines().filter_map(|line| match serde_json::from_str(line) {
        Ok(cargo_metadata::Message::CompilerMessage(message)) => Some(message.message),
        _ => None,
    });
    judge(messages.collect(), finished)
}

fn judge(mut messages: Vec<Diagnostic>, finished: Finished) -> Result<String> {
    // A warning with no place is a tally, or is about the PTX version in our own flags.
    messages
        .retain(|message| message.level != DiagnosticLevel::Warning || !message.spans.is_empty());
    let diagnostics: String =
        messages.iter().filter_map(|message| message.rendered.as_deref()).collect();

    match messages.iter().find(|message| message.level == DiagnosticLevel::Error) {
        None => finished.succeeded().map(|_| diagnostics),
        Some(error) => {
            let reason = error.message.lines().next().unwrap_or_default();
            // A failed `const` assertion is how a library refuses a target.
            let reason = reason.trim_start_matches("evaluation panicked: ").to_owned();
            let diagnostics = diagnostics.trim_end().to_owned();
            Err(Rejection { tool: "rustc".into(), reason, diagnostics }.into())
        }
    }
}
