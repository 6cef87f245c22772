//! The command as a user meets it, on a machine that need not have a GPU. One module per subcommand.

mod general;
mod gpu;
mod list;

use assert_cmd::Command;

/// The command under test.
fn warplock() -> Command {
    Command::new(env!("CARGO_BIN_EXE_warplock"))
}
