//! One temporary folder for all that a command unpacks, so that a signal can take it away.

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
    thread,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// Held from a signal to the process's end, so that the work does not exit first on missing its files.
static ENDING: Mutex<()> = Mutex::new(());

/// Does `work`. If the folder cannot be made, what needs it will say so.
pub(crate) fn with_folder<T>(work: impl FnOnce() -> T) -> T {
    let Ok(folder) = warplock_toolchain::files::scratch_folder() else { return work() };
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return work() };
    _ = tempfile::env::override_temp_dir(folder.path());
    let path = folder.path().to_owned();
    thread::spawn(move || {
        for signal in signals.forever() {
            let _ending = ENDING.lock();
            remove(&path);
            _ = emulate_default_handler(signal);
        }
    });
    let outcome = work();
    drop((ENDING.lock().unwrap_or_else(PoisonError::into_inner), folder));
    outcome
}

/// A tool that is still writing can make one attempt fail.
fn remove(folder: &Path) {
    const ATTEMPTS: usize = 100;
    _ = (0..ATTEMPTS).any(|_| std::fs::remove_dir_all(folder).is_ok());
}
