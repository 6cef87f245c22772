//! The kernels that this crate has launched, and what must outlive them.
//!
//! Unloading code and freeing pinned memory each wait for every running kernel, which may never end or may be
//! waiting for this thread. So they are put off until no kernel runs, on any [`Gpu`] of the process.

use std::{
    any::Any,
    mem::{self, ManuallyDrop},
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cudarc::driver::{CudaEvent, CudaStream, sys::CUevent_flags};

use crate::{Error, Gpu, Result};

/// What one [`Gpu`] knows of its stream.
#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// The end of the last kernel that passed its deadline.
    pub(crate) overdue: Option<Arc<CudaEvent>>,
    /// Events to use again, since making and destroying two takes a fifth of a short launch.
    events: Vec<Arc<CudaEvent>>,
}

impl Queue {
    /// Enough for a few kernels in flight.
    const MOST_EVENTS: usize = 16;

    /// An event with a clock that nothing else holds.
    pub(crate) fn event(&mut self, stream: &CudaStream) -> Result<Arc<CudaEvent>> {
        if let Some(unused) = self.events.iter().find(|event| Arc::strong_count(event) == 1) {
            return Ok(Arc::clone(unused));
        }
        let event = Arc::new(stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?);
        if self.events.len() < Self::MOST_EVENTS {
            self.events.push(Arc::clone(&event));
        }
        Ok(event)
    }
}

/// What all of them share.
struct InFlight {
    /// The last kernel of each stream that may still have one: the stream's handle, and the kernel's end.
    ends: Vec<(usize, Arc<CudaEvent>)>,
    retired: Vec<Box<dyn Any + Send>>,
}

fn in_flight() -> MutexGuard<'static, InFlight> {
    static IN_FLIGHT: Mutex<InFlight> =
        Mutex::new(InFlight { ends: Vec::new(), retired: Vec::new() });
    IN_FLIGHT.lock().unwrap_or_else(PoisonError::into_inner)
}

impl InFlight {
    /// Drops what has been retired, if no kernel is running. After a fault, none is.
    fn sweep(&mut self) {
        if !self.retired.is_empty() {
            self.ends.retain(|(_, end)| end.try_is_complete() == Ok(false));
            if self.ends.is_empty() {
                drop(mem::take(&mut self.retired));
            }
        }
    }
}

/// Notes the `end` of the kernel that was last launched on `stream`.
pub(crate) fn launched(stream: &CudaStream, end: Arc<CudaEvent>) {
    let (mut in_flight, stream) = (in_flight(), stream.cu_stream().addr());
    in_flight.ends.retain(|(other, _)| *other != stream);
    in_flight.ends.push((stream, end));
}

impl Gpu {
    /// No other thread launches while this is held.
    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The stream, with its context current, unless work on it would queue behind a stalled kernel.
    pub(crate) fn ready(&self) -> Result<&Arc<CudaStream>> {
        in_flight().sweep();
        self.stream().context().bind_to_thread()?;
        match &self.queue().overdue {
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
        let mut in_flight = in_flight();
        in_flight.retired.push(Box::new(value));
        in_flight.sweep();
    }
}
