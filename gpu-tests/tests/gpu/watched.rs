//! Launches that may stall or fail, either of which takes its process with it.

use std::{env, process, thread, time::Duration};

use itertools::Itertools;
use sass_cases::Fate;
use warplock_gpu::{Error, Kernel, Launch, Outcome};

/// A case that finishes takes a few milliseconds at most.
const STALL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(3);
/// Tells a child how many cases to skip.
const FIRST_CASE: &str = "WARPLOCK_TEST_FIRST_CASE";
const FATE: &str = "fate\t";

/// The names of the fates of `cases`. Each child runs the calling test again from the next case on, with an
/// observer of its own making.
pub(crate) fn fates<Case, Observer: Fn(&Case) -> Fate>(
    cases: &[Case],
    observer: impl FnOnce() -> Observer,
) -> Vec<String> {
    if let Ok(first) = env::var(FIRST_CASE) {
        let fates = cases[first.parse().unwrap()..].iter().map(observer());
        fates
            .take_while_inclusive(|&fate| fate == Fate::Finishes)
            .for_each(|fate| println!("\n{FATE}{fate:?}"));
        process::exit(0);
    }
    let mut fates = Vec::new();
    while fates.len() < cases.len() {
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "--exact", thread::current().name().unwrap()]);
        let output = child.env(FIRST_CASE, fates.len().to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        fates.extend(printed.lines().filter_map(|line| line.strip_prefix(FATE)).map(str::to_owned));
    }
    fates
}

/// Runs a launch of `kernel`, and has the watchdog end it if it stalls.
///
/// # Safety
///
/// As for [`Launch::watch`].
pub(crate) unsafe fn observe(kernel: &Kernel, launch: Launch<'_>) -> Fate {
    let watchdog = kernel.watchdog(PATIENCE).unwrap();
    // SAFETY: the caller vouches for it.
    match unsafe { launch.deadline(STALL).watch() } {
        Ok(Outcome::Finished(_)) => Fate::Finishes,
        Ok(Outcome::Stalled(_)) => watchdog.fire().map(|()| Fate::Stalls).unwrap(),
        Err(Error::Fault { .. }) => Fate::Fails,
        Err(error) => panic!("{error}"),
    }
}
