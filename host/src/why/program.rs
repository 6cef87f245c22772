//! Runs the user's program until it ends, or it is time for its dump.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anstream::eprintln;
use anyhow::{Context, Result, bail, ensure};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};
use warplock_review::printable;

use super::{
    dumps::{self, Dumps},
    processes::{self, Descendants},
};

const TICK: Duration = Duration::from_millis(20);
/// How long the dumps may stand still. That of a full H200 takes 6 s.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) enum Ending {
    ByItself(ExitCode),
    Dumped(Vec<PathBuf>),
}

pub(super) fn watch(
    name: &OsStr,
    arguments: &[OsString],
    after: Option<Duration>,
) -> Result<Ending> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
    let (dumps, descendants) = (Dumps::new()?, Descendants::adopt()?);
    let mut command = Command::new(name);
    dumps.switch_on(command.args(arguments));
    // SAFETY: the closure makes two system calls, which is allowed between a fork and an exec.
    unsafe { command.pre_exec(detach) };
    let mut child = command.spawn().with_context(|| {
        format!("cannot run {}; check its name and that it is executable", name.display())
    })?;

    let start = Instant::now();
    while signals.pending().count() == 0 && after.is_none_or(|after| start.elapsed() < after) {
        if let Some(status) = child.try_wait()? {
            drop(descendants);
            // Someone else may have asked for one.
            keep(dumps);
            return Ok(Ending::ByItself(exit_code(status)));
        }
        thread::sleep(TICK);
    }

    let asked = dumps::request(dumps.pipes());
    ensure!(
        !asked.is_empty(),
        "no dump can be taken: {} has not started CUDA yet, or this machine's driver or sandbox has no core dumps; \
         the program was ended",
        name.display()
    );
    wait_for(&asked, &dumps, &mut signals)?;
    drop(descendants);
    let files = keep(dumps);
    ensure!(
        !files.is_empty(),
        "the driver wrote no dump: this machine cannot take them, as under some sandboxes; the program was ended"
    );
    Ok(Ending::Dumped(files))
}

/// In a session of its own it can still read the terminal, and Ctrl-C does not end it ahead of its dump.
fn detach() -> io::Result<()> {
    // SAFETY: these take integers, and touch no memory.
    let has_failed = unsafe {
        libc::setsid() < 0
            || libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) < 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wait_for(asked: &[i32], dumps: &Dumps, signals: &mut Signals) -> Result<()> {
    let (mut written, mut last_growth) = (0, Instant::now());
    while asked.iter().copied().any(processes::is_running) && last_growth.elapsed() < PATIENCE {
        if signals.pending().any(|signal| signal == SIGINT) {
            bail!("interrupted before the dump was whole; the program was ended");
        }
        let size =
            dumps.files().iter().flat_map(|file| file.metadata()).map(|it| it.len()).sum::<u64>();
        if size > written {
            (written, last_growth) = (size, Instant::now());
        }
        thread::sleep(TICK);
    }
    Ok(())
}

fn keep(dumps: Dumps) -> Vec<PathBuf> {
    let files = dumps.files();
    for file in &files {
        eprintln!("note: the dump is kept in {}", printable(file.display()));
    }
    if !files.is_empty() {
        dumps.keep();
    }
    files
}

/// As a shell has it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
