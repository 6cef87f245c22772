//! Subscribes to CUPTI's callbacks.
//!
//! The types are cudarc's. Its functions are not used, since they would look for a CUPTI of their own, and panic
//! without one.

use std::{
    cell::Cell,
    env,
    ffi::{CStr, OsString, c_char, c_void},
    panic::{self, AssertUnwindSafe},
    ptr,
    sync::OnceLock,
};

use cudarc::cupti::sys::{
    CUpti_CallbackData, CUpti_CallbackDomain as Domain, CUpti_CallbackFunc,
    CUpti_CallbackIdResource as Resource, CUpti_ModuleResourceData, CUpti_ResourceData,
    CUpti_SubscriberHandle, CUptiResult,
};
use libloading::os::unix::{Library, RTLD_NOW};

use crate::{CUPTI_VARIABLE, calls::Call, recorder::Recorder};

const LIBRARY_NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];
/// Above the id of any of the driver's functions.
const CALLBACK_IDS: u32 = 2048;
const SUCCESS: u32 = CUptiResult::CUPTI_SUCCESS as u32;
const MODULE_LOADED: u32 = Resource::CUPTI_CBID_RESOURCE_MODULE_LOADED as u32;
const MODULE_UNLOADING: u32 = Resource::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING as u32;
const CONTEXT_ENDING: u32 = Resource::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING as u32;

// A later CUPTI may return a status that cudarc's enum lacks, so these return a number.
type Subscribe =
    unsafe extern "C" fn(*mut CUpti_SubscriberHandle, CUpti_CallbackFunc, *mut c_void) -> u32;
type Enable = unsafe extern "C" fn(u32, CUpti_SubscriberHandle, Domain, u32) -> u32;
type GetName = unsafe extern "C" fn(Domain, u32, *mut *const c_char) -> u32;

/// By callback id.
static CALLS: OnceLock<Vec<Option<Call>>> = OnceLock::new();

thread_local! {
    /// Whether the calls that are heard are the recorder's own.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// The error is the recording's gap.
pub(crate) fn subscribe(recorder: &'static Recorder) -> Result<(), String> {
    let library = Box::leak(Box::new(load().ok_or(format!(
        "CUPTI could not be loaded; set {CUPTI_VARIABLE} to the path of a libcupti.so from CUDA 12.4 or later"
    ))?));
    let foreign = |error| format!("this CUPTI is not one that warplock knows ({error})");
    // SAFETY: these are the signatures in `cupti_callbacks.h`, and the library is never unloaded.
    let (subscribe, enable, get_name) = unsafe {
        (
            library.get::<Subscribe>("cuptiSubscribe").map_err(foreign)?,
            library.get::<Enable>("cuptiEnableCallback").map_err(foreign)?,
            library.get::<GetName>("cuptiGetCallbackName").map_err(foreign)?,
        )
    };
    let mut subscriber = ptr::null_mut();
    // SAFETY: the recorder lives for ever, and `hear` takes it as a shared reference.
    let status = unsafe {
        subscribe(&mut subscriber, Some(hear), ptr::from_ref(recorder).cast_mut().cast())
    };
    if status != SUCCESS {
        return Err(refusal(status));
    }

    let call_of = |id| {
        let mut name = ptr::null();
        // SAFETY: for an id that it knows, CUPTI gives a static C string.
        let name = unsafe {
            let status = get_name(Domain::CUPTI_CB_DOMAIN_DRIVER_API, id, &mut name);
            (status == SUCCESS && !name.is_null()).then(|| CStr::from_ptr(name))
        };
        Call::named(name?.to_str().ok()?)
    };
    let calls = CALLS.get_or_init(|| (0..CALLBACK_IDS).map(call_of).collect());
    let calls = (0..).zip(calls).filter(|(_, call)| call.is_some());
    let calls = calls.map(|(id, _)| (Domain::CUPTI_CB_DOMAIN_DRIVER_API, id));
    let resources = [MODULE_LOADED, MODULE_UNLOADING, CONTEXT_ENDING];
    for (domain, id) in
        resources.map(|id| (Domain::CUPTI_CB_DOMAIN_RESOURCE, id)).into_iter().chain(calls)
    {
        // SAFETY: the subscriber is the one that CUPTI has just made.
        match unsafe { enable(1, subscriber, domain, id) } {
            SUCCESS => {}
            status => return Err(refusal(status)),
        }
    }
    Ok(())
}

/// A CUPTI that the job brings comes first, so that the process has only one.
fn load() -> Option<Library> {
    let by_name = |flags| LIBRARY_NAMES.map(|name| (OsString::from(name), flags));
    let ours = env::var_os(CUPTI_VARIABLE).map(|path| (path, RTLD_NOW));
    let mut candidates =
        by_name(RTLD_NOW | libc::RTLD_NOLOAD).into_iter().chain(ours).chain(by_name(RTLD_NOW));
    // SAFETY: CUPTI's initialisers ask nothing of the process that loads it.
    candidates.find_map(|(name, flags)| unsafe { Library::open(Some(&name), flags) }.ok())
}

fn refusal(status: u32) -> String {
    if status == CUptiResult::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED as u32 {
        "CUPTI, which serves one tool at a time, was taken by a profiler; run the job without it"
            .to_owned()
    } else {
        format!(
            "CUPTI refused with error {status}; set {CUPTI_VARIABLE} to the libcupti.so of the CUDA release that came with this driver"
        )
    }
}

unsafe extern "C" fn hear(recorder: *mut c_void, domain: Domain, id: u32, data: *const c_void) {
    // SAFETY: it is the pointer that `subscribe` gave.
    let recorder = unsafe { &*recorder.cast::<Recorder>() };
    // The recorder's own calls can load a module, so resources are heard even then.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| match domain {
        // SAFETY: this is the type of the data in that domain.
        Domain::CUPTI_CB_DOMAIN_RESOURCE => unsafe { hear_resource(recorder, id, &*data.cast()) },
        Domain::CUPTI_CB_DOMAIN_DRIVER_API if !IS_RECORDING.replace(true) => {
            if let Some(call) = CALLS.get().and_then(|calls| *calls.get(id as usize)?) {
                // SAFETY: likewise, and the id is that of the function that `call` was named for.
                unsafe { call.hear(recorder, &*data.cast::<CUpti_CallbackData>()) };
            }
            IS_RECORDING.set(false);
        }
        _ => {}
    }));
    // The flag stays set, so a thread panics once at most.
    if outcome.is_err() {
        let gap = "the recorder failed in one thread; it needs a driver for CUDA 12.4 or later";
        recorder.store.note_gap(gap);
    }
}

/// # Safety
///
/// `data` is what CUPTI gave for the resource callback `id`.
unsafe fn hear_resource(recorder: &Recorder, id: u32, data: &CUpti_ResourceData) {
    // SAFETY: it is called only for the callbacks about modules, which have this descriptor.
    let module = || unsafe { &*data.resourceDescriptor.cast::<CUpti_ModuleResourceData>() };
    match id {
        MODULE_LOADED if !module().pCubin.is_null() => {
            let module = module();
            // SAFETY: CUPTI keeps the cubin for as long as the callback runs.
            let cubin =
                unsafe { std::slice::from_raw_parts(module.pCubin.cast(), module.cubinSize) };
            recorder.kernels.note_load(module.moduleId, cubin);
        }
        MODULE_UNLOADING => recorder.kernels.note_unload(module().moduleId),
        CONTEXT_ENDING => recorder.forget_context(data.context as usize),
        _ => {}
    }
}
