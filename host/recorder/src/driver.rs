//! What the recorder asks the driver.

use std::{ffi::c_void, mem::MaybeUninit, ptr};

use cudarc::driver::sys::{self, CUpointer_attribute as Attribute, CUresult};

/// Calls a function that gives one result through a pointer.
///
/// # Safety
///
/// If `call` succeeds, it has left a valid `T` there. It starts as zeros.
pub(crate) unsafe fn query<T>(call: impl FnOnce(*mut T) -> CUresult) -> Option<T> {
    let mut result = MaybeUninit::zeroed();
    // SAFETY: the caller's promise.
    call(result.as_mut_ptr()).result().ok().map(|()| unsafe { result.assume_init() })
}

/// An allocation that the GPU can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub start: u64,
    pub bytes: u64,
    /// Whether it is plain memory of the GPU. Reading any other kind may move it, or race with the host.
    pub is_on_device: bool,
}

/// The one that `address` is in.
pub(crate) fn region(address: u64) -> Option<Region> {
    let (mut start, mut bytes, mut kind, mut is_managed) = (0_u64, 0_u64, 0_u32, 0_u32);
    let mut attributes = [
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
    ];
    let mut results: [*mut c_void; 4] = [
        ptr::from_mut(&mut start).cast(),
        ptr::from_mut(&mut bytes).cast(),
        ptr::from_mut(&mut kind).cast(),
        ptr::from_mut(&mut is_managed).cast(),
    ];
    // SAFETY: each result has the size of its attribute. The address is only looked up.
    let status = unsafe {
        sys::cuPointerGetAttributes(4, attributes.as_mut_ptr(), results.as_mut_ptr(), address)
    };
    let is_on_device = kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 && is_managed == 0;
    let is_inside = address.checked_sub(start).is_some_and(|offset| offset < bytes);
    (status.result().is_ok() && is_inside).then_some(Region { start, bytes, is_on_device })
}

/// Whether a launch on this stream only adds a node to a graph.
pub(crate) fn is_capturing(stream: usize) -> bool {
    // SAFETY: the driver checks the handle, and writes a status.
    let status = unsafe { query(|status| sys::cuStreamIsCapturing(stream as _, status)) };
    status != Some(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

/// Does `work` so that its calls do not spoil a graph that another stream is capturing.
pub(crate) fn beside_captures<T>(work: impl FnOnce() -> T) -> T {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it swaps the thread's mode with a valid one.
    let mut exchange = || _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange();
    let outcome = work();
    exchange();
    outcome
}
