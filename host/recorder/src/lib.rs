//! The library that `warplock record` has the CUDA driver load into a job. It is internal to warplock, and any release
//! may change it.
//!
//! `cupti` hears the job's calls to the driver, and `calls` reads their parameters. `recorder` picks the launches that
//! are worth a closer look, `describe` turns their bytes into values, and `store` keeps those that differ most.
//!
//! The job must not be disturbed. So nothing here waits for the GPU, no lock is held during a call to the driver, and
//! what goes wrong becomes a gap that the recording reports.

mod calls;
mod contents;
mod cupti;
mod describe;
mod driver;
mod graph;
mod kernels;
mod recorder;
mod selection;
mod store;

use std::{
    env,
    ffi::c_int,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use recorder::Recorder;
pub use store::Store;

/// This crate as a shared library.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwarplock_recorder.so"));

/// The variable that names a library for the driver to load.
pub const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// The variable that names the recording's folder.
pub const FOLDER_VARIABLE: &str = "WARPLOCK_RECORDING";
/// The variable that names the CUPTI for a job that has not loaded one.
pub const CUPTI_VARIABLE: &str = "WARPLOCK_CUPTI";

/// The driver calls this as it starts. It returns 1, as anything else would fail the job.
// SAFETY: the driver loads one such library, and nothing else in it has this name.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn initialize_injection() -> c_int {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
        let recorder = Recorder::start(Store::at(Path::new(&folder)));
        if let Err(reason) = cupti::subscribe(recorder) {
            recorder.store.note_gap(&reason);
        }
    }
    1
}

/// After a panic the job goes on, and so does the recording.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
