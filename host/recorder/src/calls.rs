//! The driver's functions that the recorder listens to, and how their parameters are read.

use std::{ffi::c_void, slice, sync::Arc};

use cudarc::{
    cupti::sys::{self as cupti, CUpti_ApiCallbackSite, CUpti_CallbackData},
    driver::sys::{
        self, CUfunction, CUlaunchAttribute, CUlaunchAttributeID as AttributeId,
        CUlaunchAttributeValue,
    },
};
use warplock_formats::value::TENSOR_MAP_BYTES;

use crate::{
    graph,
    kernels::{Kernel, Kernels},
    recorder::Recorder,
};

/// The handle that stands for the calling thread's default stream.
const PER_THREAD_STREAM: usize = 2;

/// What a function of the driver does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Launch {
        form: LaunchForm,
        is_per_thread: bool,
    },
    /// It returns a module through its first parameter.
    GetModule,
    EncodeTensorMap,
    Graph(graph::Call),
    BeginCapture,
    EndCapture,
    /// It returns only once every kernel of the context has ended.
    Drain,
    /// It waits for a stream, or puts other work than a kernel in a stream. No later kernel overlaps an earlier one.
    Separate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchForm {
    Plain,
    WithAttributes,
    Cooperative,
}

/// A launch as the driver is given it.
#[derive(Clone, Debug)]
pub(crate) struct RawLaunch {
    pub kernel: Arc<Kernel>,
    pub configuration: Configuration,
    /// All arguments, as the kernel finds them.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    /// `None` leaves it to the kernel.
    pub cluster: Option<[u32; 3]>,
    pub is_cooperative: bool,
    pub is_dependent: bool,
}

/// A launch's `kernelParams` and `extra`, of which one is null.
pub(crate) type Arguments = [*mut *mut c_void; 2];

/// The [`Configuration`] in any of the driver's structures that has the usual fields.
macro_rules! configuration {
    ($fields:expr) => {
        $crate::calls::Configuration {
            grid: [$fields.gridDimX, $fields.gridDimY, $fields.gridDimZ],
            block: [$fields.blockDimX, $fields.blockDimY, $fields.blockDimZ],
            dynamic_shared: $fields.sharedMemBytes,
            ..Default::default()
        }
    };
}
pub(crate) use configuration;

impl Call {
    /// Names, unlike ids, also cover the variants that later drivers add.
    pub(crate) fn named(name: &str) -> Option<Self> {
        const SEPARATING: [&str; 4] =
            ["cuMemcpy", "cuMemset", "cuStreamSynchronize", "cuEventSynchronize"];
        let stem = name.trim_end_matches("_ptsz");
        let launch = |form| Self::Launch { form, is_per_thread: stem != name };
        Some(match stem {
            "cuLaunchKernel" => launch(LaunchForm::Plain),
            "cuLaunchKernelEx" => launch(LaunchForm::WithAttributes),
            "cuLaunchCooperativeKernel" => launch(LaunchForm::Cooperative),
            "cuTensorMapEncodeTiled" => Self::EncodeTensorMap,
            _ if stem.starts_with("cuModuleLoad") || stem == "cuLibraryGetModule" => {
                Self::GetModule
            }
            _ if stem.starts_with("cuStreamBeginCapture") => Self::BeginCapture,
            "cuStreamEndCapture" => Self::EndCapture,
            "cuCtxSynchronize" | "cuCtxSynchronize_v2" | "cuMemFree_v2" | "cuMemUnmap" => {
                Self::Drain
            }
            _ if SEPARATING.iter().any(|start| stem.starts_with(start)) => Self::Separate,
            _ => Self::Graph(graph::Call::named(stem)?),
        })
    }

    /// # Safety
    ///
    /// `data` is what CUPTI gave for a function that this was [named](Self::named) for.
    pub(crate) unsafe fn hear(self, recorder: &Recorder, data: &CUpti_CallbackData) {
        let (context, parameters) = (data.context as usize, data.functionParams);
        // SAFETY: the parameters are those of the function, and its pointers are good: the driver is about to follow
        // them, or has done so. Every function returns a status, which is 0 for success.
        unsafe {
            let succeeded = (data.callbackSite == CUpti_ApiCallbackSite::CUPTI_API_EXIT)
                .then(|| *data.functionReturnValue.cast::<u32>() == 0);
            match (self, succeeded) {
                (Self::Launch { form, is_per_thread }, None) => {
                    let Some((handle, configuration, arguments, stream)) = form.read(parameters)
                    else {
                        return;
                    };
                    let stream =
                        if stream == 0 && is_per_thread { PER_THREAD_STREAM } else { stream };
                    // SAFETY: it only names the calling thread.
                    let thread = if stream == PER_THREAD_STREAM { libc::pthread_self() } else { 0 };
                    if let Some(launch) =
                        RawLaunch::read(recorder, context, handle, configuration, arguments)
                    {
                        recorder.begin_launch(launch, Stream { context, handle: stream, thread });
                    }
                }
                (Self::Launch { .. }, Some(succeeded)) => recorder.end_launch(succeeded),
                (Self::GetModule, None) => Kernels::expect_module(),
                (Self::GetModule, Some(true)) => {
                    let module = (*parameters.cast::<cupti::cuModuleLoad_params>()).module;
                    recorder.kernels.note_module(*module as usize);
                }
                (Self::EncodeTensorMap, Some(true)) => {
                    note_tensor_map(recorder, &*parameters.cast());
                }
                (Self::Graph(call), _) => call.hear(recorder, context, parameters, succeeded),
                (Self::BeginCapture, Some(true)) => recorder.count_capture(1),
                (Self::EndCapture, Some(true)) => recorder.count_capture(-1),
                (Self::Drain, Some(true)) => recorder.drain(context),
                (Self::Separate, Some(_)) => recorder.separate(),
                _ => {}
            }
        }
    }
}

/// A stream, told from those of other contexts and threads that have its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stream {
    pub context: usize,
    pub handle: usize,
    thread: libc::pthread_t,
}

impl LaunchForm {
    /// The function, its configuration, its arguments and its stream.
    ///
    /// # Safety
    ///
    /// `parameters` are those of a launch of this form.
    unsafe fn read(
        self,
        parameters: *const c_void,
    ) -> Option<(CUfunction, Configuration, Arguments, usize)> {
        // SAFETY: the caller's promise. The variants for a thread's default stream have the same parameters.
        Some(unsafe {
            match self {
                Self::Plain => {
                    let call = &*parameters.cast::<cupti::cuLaunchKernel_params>();
                    (
                        call.f,
                        configuration!(call),
                        [call.kernelParams, call.extra],
                        call.hStream as usize,
                    )
                }
                Self::Cooperative => {
                    let call = &*parameters.cast::<cupti::cuLaunchCooperativeKernel_params>();
                    let configuration =
                        Configuration { is_cooperative: true, ..configuration!(call) };
                    (
                        call.f,
                        configuration,
                        [call.kernelParams, std::ptr::null_mut()],
                        call.hStream as usize,
                    )
                }
                Self::WithAttributes => {
                    let call = &*parameters.cast::<cupti::cuLaunchKernelEx_params>();
                    let config = call.config.as_ref()?;
                    let mut configuration = configuration!(config);
                    for index in (0..config.numAttrs as usize).filter(|_| !config.attrs.is_null()) {
                        let attribute: *const CUlaunchAttribute = config.attrs.add(index);
                        // A later driver has ids that cudarc's enum lacks.
                        configuration.set(*attribute.cast::<u32>(), &(*attribute).value);
                    }
                    (
                        call.f,
                        configuration,
                        [call.kernelParams, call.extra],
                        config.hStream as usize,
                    )
                }
            }
        })
    }
}

impl Configuration {
    /// # Safety
    ///
    /// `value` is that of the launch attribute `id`.
    pub(crate) unsafe fn set(&mut self, id: u32, value: &CUlaunchAttributeValue) {
        // SAFETY: the id says which field of the union is meant.
        unsafe {
            if id == AttributeId::CU_LAUNCH_ATTRIBUTE_COOPERATIVE as u32 {
                self.is_cooperative = value.cooperative != 0;
            } else if id
                == AttributeId::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION as u32
            {
                self.is_dependent = value.programmaticStreamSerializationAllowed != 0;
            } else if id == AttributeId::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION as u32 {
                let sides = [value.clusterDim.x, value.clusterDim.y, value.clusterDim.z];
                self.cluster = (!sides.contains(&0)).then_some(sides);
            }
        }
    }
}

impl RawLaunch {
    /// `None` if the driver is going to refuse it, or if its code is not at hand.
    ///
    /// # Safety
    ///
    /// These are what the job gave for one launch in this thread's context.
    pub(crate) unsafe fn read(
        recorder: &Recorder,
        context: usize,
        handle: CUfunction,
        configuration: Configuration,
        [each, extra]: Arguments,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let kernel = unsafe { recorder.kernels.get(context, handle) };
        let kernel = kernel.map_err(|gap| gap.map(|gap| recorder.store.note_gap(&gap))).ok()?;
        let mut bytes = vec![0; kernel.parameters.last().map_or(0, |last| last.end)];
        if each.is_null() && !bytes.is_empty() {
            // SAFETY: the caller's promise.
            let packed = unsafe { packed_arguments(extra) }?;
            let length = packed.len().min(bytes.len());
            bytes[..length].copy_from_slice(&packed[..length]);
        }
        for (index, range) in kernel.parameters.iter().enumerate().filter(|_| !each.is_null()) {
            // SAFETY: the job gives a pointer for each parameter, to a value of its size.
            let argument = unsafe {
                let start = (*each.add(index)).cast::<u8>();
                (!start.is_null()).then(|| slice::from_raw_parts(start, range.len()))?
            };
            bytes[range.clone()].copy_from_slice(argument);
        }
        Some(Self { kernel, configuration, bytes })
    }
}

/// The buffer of arguments in a launch's `extra`, as cuBLAS gives them.
///
/// # Safety
///
/// `extra` is null, or a list of keys and values that ends in a null key.
unsafe fn packed_arguments<'a>(mut extra: *mut *mut c_void) -> Option<&'a [u8]> {
    let (mut start, mut size) = (None, None);
    // SAFETY: the caller's promise. These two keys are followed by pointers to the buffer and to its size.
    unsafe {
        while let key @ 1.. = *extra.as_ref()? as u32 {
            let value = Some(*extra.add(1)).filter(|value| !value.is_null());
            match key {
                sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT => start = value,
                sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT => size = value,
                _ => {}
            }
            extra = extra.add(2);
        }
        Some(slice::from_raw_parts(start?.cast(), *size?.cast()))
    }
}

/// # Safety
///
/// The driver has accepted this call.
unsafe fn note_tensor_map(recorder: &Recorder, call: &cupti::cuTensorMapEncodeTiled_params) {
    /// By `CUtensorMapDataType`. The later types are packed, and are left out.
    const ELEMENT_BYTES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
    let rank = call.tensorRank as usize;
    // SAFETY: the driver has read `rank` sides and strides, and has written the map.
    let (sides, strides, map) = unsafe {
        (
            slice::from_raw_parts(call.boxDim, rank),
            slice::from_raw_parts(call.elementStrides, rank),
            &*call.tensorMap.cast::<[u8; TENSOR_MAP_BYTES as usize]>(),
        )
    };
    let is_dense = strides.iter().all(|&stride| stride == 1)
        && call.interleave == sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE;
    if let Some(element) = ELEMENT_BYTES.get(call.tensorDataType as usize).filter(|_| is_dense) {
        recorder.tensor_maps.insert(map, sides.iter().product::<u32>() * element);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_known_in_all_its_variants() {
        let per_thread = Call::Launch { form: LaunchForm::WithAttributes, is_per_thread: true };
        assert_eq!(Call::named("cuLaunchKernelEx_ptsz"), Some(per_thread));
        assert_eq!(Call::named("cuMemcpyDtoHAsync_v2_ptsz"), Some(Call::Separate));
        assert_eq!(Call::named("cuModuleLoadDataEx"), Some(Call::GetModule));
        assert_eq!(Call::named("cuLaunchHostFunc"), None);
    }

    #[test]
    fn packed_arguments_are_found_in_either_order() {
        let (mut bytes, mut size) = ([1_u8, 2, 3], 2_usize);
        let [start, size] = [bytes.as_mut_ptr().cast::<c_void>(), (&raw mut size).cast()];
        let mut extra = [
            2 as *mut c_void,
            size,
            std::ptr::without_provenance_mut(1),
            start,
            std::ptr::null_mut(),
        ];
        // SAFETY: each is such a list, or null.
        let found =
            unsafe { [extra.as_mut_ptr(), std::ptr::null_mut()].map(|it| packed_arguments(it)) };
        assert_eq!(found, [Some(&[1, 2][..]), None]);
    }
}
