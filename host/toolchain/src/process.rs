//! Running the tools.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Output},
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

/// What ptxas and the C library say when the machine has run out of disk or memory.
const SHORTAGES: [&str; 6] = [
    "Internal error: writing file",
    "Memory allocation failure",
    "No space left on device",
    "Disk quota exceeded",
    "Cannot allocate memory",
    "LLVM ERROR: out of memory",
];

/// Runs a tool to its end. It is no error here that the tool refuses its input, but a fault of the machine is one.
pub(crate) fn run(command: impl Into<Command>) -> Result<Finished> {
    let mut command = command.into();
    let program = Path::new(command.get_program());
    let tool = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned();
    let broken = |reason: &dyn ToString| Error::BrokenTool {
        tool: tool.clone(),
        reason: reason.to_string(),
    };
    let Output { status, stdout, stderr } = command.output().map_err(|error| broken(&error))?;
    let (stdout, stderr) = (text(stdout), text(stderr));
    // Cargo passes the compiler's errors on to stdout.
    let is_said =
        |words: &&str| !status.success() && (stderr.contains(words) || stdout.contains(words));
    match SHORTAGES.into_iter().find(is_said) {
        Some(shortage) => Err(broken(&shortage)),
        None => Ok(Finished { tool, status, stdout, stderr }),
    }
}

/// Listings run to hundreds of megabytes, so valid text is not copied.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
