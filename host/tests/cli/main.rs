//! The command as a user meets it, on a machine that need not have a GPU. One module per subcommand.

mod barriers;
mod baseline;
mod browser;
mod build;
mod caches;
mod check;
mod containers;
mod docs;
mod files;
mod findings;
mod general;
mod gpu;
mod html;
mod launches;
mod list;
mod names;
mod pointers;
mod races;
mod record;
mod released;
mod run;
mod sass;
mod unread;
mod why;

use assert_cmd::Command;
use warplock_toolchain::{Source, Target, Toolchain};

/// Fills an empty cache, so that no test has the notices of a first run in its output.
fn fetch_tools() {
    static FETCHED: std::sync::Once = std::sync::Once::new();
    FETCHED.call_once(|| {
        Toolchain::new()
            .unwrap()
            .build(&Source::rust("empty", "#![no_std]"), Target::MATRIX[0])
            .unwrap();
    });
}

/// The command under test.
fn warplock() -> Command {
    fetch_tools();
    Command::new(env!("CARGO_BIN_EXE_warplock"))
}

/// `warplock check INPUT`.
fn check(input: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = warplock();
    command.arg("check").arg(input);
    command
}

/// What a command prints, which must exit with `status`.
#[track_caller]
fn stdout(command: &mut Command, status: i32) -> String {
    String::from_utf8(command.assert().code(status).get_output().stdout.clone()).unwrap()
}

/// The one line with which a command refuses its job.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let stderr = command.assert().code(2).stdout("").get_output().stderr.clone();
    let stderr = String::from_utf8(stderr).unwrap();
    let message = stderr.trim_end().trim_end_matches("\n\nFor more information, try '--help'.");
    assert_eq!(message.lines().count(), 1, "{message}");
    message.to_owned()
}
