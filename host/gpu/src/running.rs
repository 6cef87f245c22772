//! A kernel between its launch and its end.

use std::{
    borrow::Cow,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cudarc::driver::{CudaEvent, result::event};

use crate::{Kernel, Result, Stall};

/// A sleep takes longer than a short kernel does, so there is none for this long.
const WAKEFUL: Duration = Duration::from_millis(1);

/// The longest sleep between two looks at a running kernel.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// How a watched kernel stood at its deadline.
#[derive(Debug)]
#[must_use = "a stalled kernel runs until it is rescued"]
pub enum Outcome<'a> {
    /// It ended, after this much time on the GPU.
    Finished(Duration),
    /// It is still running.
    Stalled(Stall<'a>),
}

/// A kernel that [`Launch::spawn`](crate::Launch::spawn) has started.
///
/// Later launches and copies on its [`Gpu`](crate::Gpu) wait their turn behind it, so talk to it through
/// [`Mapped`](crate::Mapped) memory. Dropping this does not stop the kernel.
#[derive(Debug)]
#[must_use = "only `join` or `watch` tells whether the kernel failed"]
pub struct Running<'a> {
    pub(crate) kernel: Cow<'a, Kernel>,
    pub(crate) start: Arc<CudaEvent>,
    pub(crate) end: Arc<CudaEvent>,
    pub(crate) since: Instant,
    pub(crate) deadline: Duration,
}

impl<'a> Running<'a> {
    /// Whether it has ended. This does not wait.
    ///
    /// # Errors
    ///
    /// [`Error::Fault`](crate::Error::Fault).
    pub fn is_finished(&self) -> Result<bool> {
        let fault = |cause| self.kernel.fault(cause);
        self.kernel.gpu.stream().context().bind_to_thread().map_err(fault)?;
        let is_finished = self.end.try_is_complete().map_err(fault)?;
        if is_finished {
            // The driver prints what the kernel printed only when it is asked to wait.
            self.end.synchronize().map_err(fault)?;
        }
        Ok(is_finished)
    }

    /// Waits for its end, and returns the time that it took on the GPU.
    ///
    /// # Errors
    ///
    /// [`Error::Fault`](crate::Error::Fault) or [`Error::Deadline`](crate::Error::Deadline).
    pub fn join(self) -> Result<Duration> {
        match self.watch()? {
            Outcome::Finished(elapsed) => Ok(elapsed),
            Outcome::Stalled(stall) => Err(stall.overdue()),
        }
    }

    /// Waits until it ends or its deadline passes.
    ///
    /// # Errors
    ///
    /// [`Error::Fault`](crate::Error::Fault).
    pub fn watch(self) -> Result<Outcome<'a>> {
        // The driver has no wait with a timeout, so this polls, less often as time goes on.
        loop {
            let waited = self.since.elapsed();
            if self.is_finished()? {
                // SAFETY: both events are live, and have happened. cudarc's own method would wait for each again.
                let seconds =
                    unsafe { event::elapsed(self.start.cu_event(), self.end.cu_event()) }? / 1e3;
                return Ok(Outcome::Finished(Duration::from_secs_f32(seconds)));
            }
            if waited >= self.deadline {
                return Ok(Outcome::Stalled(Stall::new(self)));
            }
            if waited > WAKEFUL {
                thread::sleep(LONGEST_NAP.min(waited / 16));
            }
        }
    }
}
