//! Lends the terminal to the job for as long as it needs it.
//!
//! Ctrl-C goes to the terminal's foreground group, so that has to be ours while the job computes. A background
//! group may write, but is stopped when it starts a read or changes the terminal's mode. It then gets the
//! foreground and is continued. A read that has begun goes on after we have taken the foreground back.

use std::{
    fs::File,
    time::{Duration, Instant},
};

use nix::{
    sys::termios::{LocalFlags, tcgetattr},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};

/// Time for the job to restart its call. If that is not enough, it is stopped and borrows again.
const SHORTEST_LOAN: Duration = Duration::from_millis(20);

pub(super) struct Terminal {
    file: File,
    /// The group that has it, and since when.
    loan: Option<(Pid, Instant)>,
}

impl Terminal {
    /// `None` without a controlling terminal.
    pub(super) fn open() -> Option<Self> {
        File::open("/dev/tty").ok().map(|file| Self { file, loan: None })
    }

    pub(super) fn is_lent(&self) -> bool {
        self.loan.is_some()
    }

    /// Returns whether `group` now has the foreground. It cannot while we are in the background ourselves.
    pub(super) fn lend(&mut self, group: Pid) -> bool {
        let is_ours = tcgetpgrp(&self.file).is_ok_and(|it| it == getpgrp() || it == group);
        let is_lent = is_ours && tcsetpgrp(&self.file, group).is_ok();
        self.loan = is_lent.then(|| (group, Instant::now()));
        is_lent
    }

    /// Returns whether the job had it.
    pub(super) fn take_back(&mut self) -> bool {
        self.loan.take().is_some_and(|(group, _)| {
            tcgetpgrp(&self.file) == Ok(group) && tcsetpgrp(&self.file, getpgrp()).is_ok()
        })
    }

    /// Without echo the job is at a password prompt or in a line editor, which would start over if it were stopped.
    pub(super) fn take_back_when_idle(&mut self) {
        let has_echo =
            || tcgetattr(&self.file).is_ok_and(|it| it.local_flags.contains(LocalFlags::ECHO));
        if self.loan.is_some_and(|(_, since)| since.elapsed() >= SHORTEST_LOAN) && has_echo() {
            self.take_back();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}
