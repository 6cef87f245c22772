//! Running the tools.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use xshell::Shell;

use crate::{Error, Result};

/// An environment variable that is set to something.
pub(crate) fn setting(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn shell() -> Result<Shell> {
    Shell::new().map_err(|error| Error::tool("reading the current folder", error))
}

/// `path` in a form that no tool takes for a flag or a response file.
pub(crate) fn operand(path: &Path) -> PathBuf {
    let is_flag_like =
        path.as_os_str().as_encoded_bytes().first().is_some_and(|first| b"-@".contains(first));
    if is_flag_like { Path::new(".").join(path) } else { path.to_owned() }
}

/// What a tool left behind.
pub(crate) struct Finished {
    tool: String,
    pub(crate) status: std::process::ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The output of a tool that had to succeed.
    pub(crate) fn succeeded(self) -> Result<String> {
        match self.stderr.trim() {
            _ if self.status.success() => Ok(self.stdout),
            message if message.is_empty() || self.status.code().is_none() => {
                let reason = format!("{} {message}", self.status).trim_end().to_owned();
                Err(Error::BrokenTool { tool: self.tool, reason })
            }
            message => Err(Error::tool(self.tool, message)),
        }
    }
}

/// Runs a tool to its end. It is no error here that the tool reports one.
pub(crate) fn run(command: impl Into<Command>) -> Result<Finished> {
    let mut command = command.into();
    let program = Path::new(command.get_program());
    let tool = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned();
    let output = command
        .output()
        .map_err(|error| Error::BrokenTool { tool: tool.clone(), reason: error.to_string() })?;
    Ok(Finished {
        tool,
        status: output.status,
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    })
}

/// Listings run to hundreds of megabytes, so valid text is not copied.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
