//! What this crate has put on its stream, and what must outlive that.
//!
//! Unloading code and freeing pinned memory each wait for every running kernel, which may never end or may be
//! waiting for this thread. So they are put off until the stream is idle.

use std::{
    any::Any,
    mem::{self, ManuallyDrop},
    ops::Deref,
    sync::{Arc, MutexGuard, PoisonError},
};

use cudarc::driver::{CudaEvent, CudaStream};

use crate::{Error, Gpu, Result};

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// The end of the last kernel that was launched.
    pub(crate) last: Option<Arc<CudaEvent>>,
    /// The end of the last kernel that passed its deadline.
    pub(crate) overdue: Option<Arc<CudaEvent>>,
    retired: Vec<Box<dyn Any + Send>>,
}

impl Queue {
    /// Drops what has been retired, if no kernel is running. After a fault, none is.
    fn sweep(&mut self) {
        if self.last.as_ref().is_none_or(|end| end.try_is_complete() != Ok(false)) {
            drop(mem::take(&mut self.retired));
        }
    }
}

impl Gpu {
    /// No other thread launches while this is held.
    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The stream, with its context current, unless work on it would queue behind a stalled kernel.
    pub(crate) fn ready(&self) -> Result<&Arc<CudaStream>> {
        self.stream().context().bind_to_thread()?;
        let mut queue = self.queue();
        if !queue.retired.is_empty() {
            queue.sweep();
        }
        match &queue.overdue {
            Some(end) if !end.try_is_complete()? => Err(Error::Busy),
            _ => Ok(self.stream()),
        }
    }
}

/// A value whose own drop is put off while a kernel runs. It must not own a [`Gpu`], which would own it in turn.
#[derive(Debug)]
pub(crate) struct Deferred<T: Any + Send> {
    pub(crate) gpu: Gpu,
    value: ManuallyDrop<T>,
}

impl<T: Any + Send> Deferred<T> {
    pub(crate) fn new(gpu: &Gpu, value: T) -> Self {
        Self { gpu: gpu.clone(), value: ManuallyDrop::new(value) }
    }
}

impl<T: Any + Send> Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Any + Send> Drop for Deferred<T> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.value) };
        // It fails only if the context is lost, and then nothing is left to wait for.
        _ = self.gpu.stream().context().bind_to_thread();
        let mut queue = self.gpu.queue();
        queue.retired.push(Box::new(value));
        queue.sweep();
    }
}
