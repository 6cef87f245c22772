//! `launch/empty`: the host's time from the launch of an empty kernel until it knows of its end.

use std::{rc::Rc, time::Instant};

use warplock_gpu::cudarc::{
    driver::{LaunchConfig, sys::CUevent_flags},
    nvrtc::Ptx,
};
use warplock_toolchain::Toolchain;

use crate::bench::workload::{Code, Entry, Kept, Sample, Workload, code};

const CODE: Code = code!("launch.rs");
const KERNEL: &str = "empty";
const LAUNCHES: u64 = 500;

pub(super) fn workloads() -> Vec<Workload> {
    // SAFETY: the kernel has no parameters.
    let ours = Entry::new(CODE, KERNEL, |rig| time(|| Ok(unsafe { rig.launch(1, 1).run() }?)));
    let function = Rc::new(Kept::new(|rig| {
        let cubin = Toolchain::new()?.build(&CODE.source(), rig.target)?.read()?;
        let module = rig.gpu.stream().context().load_module(Ptx::from_binary(cubin))?;
        Ok(module.load_function(KERNEL)?)
    }));
    let peer = |is_timed: bool| {
        let function = Rc::clone(&function);
        Entry::new(CODE, KERNEL, move |rig| {
            let (function, stream) = (function.get(rig)?, rig.gpu.stream());
            let event = || stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
            let (start, end) = (event()?, event()?);
            let shape =
                LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
            // SAFETY: the kernel has no parameters.
            let launch = || unsafe { stream.launch_builder(&function).launch(shape) };
            time(|| {
                if is_timed {
                    start.record(stream)?;
                    launch()?;
                    end.record(stream)?;
                    start.elapsed_ms(&end)?;
                } else {
                    launch()?;
                    stream.synchronize()?;
                }
                Ok(())
            })
        })
    };
    vec![
        Workload::new("launch/empty", ours)
            .peer("cudarc", peer(false))
            .peer("cudarc, between two events", peer(true)),
    ]
}

fn time<R>(run: impl Fn() -> anyhow::Result<R>) -> anyhow::Result<Sample> {
    let started = Instant::now();
    (0..LAUNCHES).try_for_each(|_| run().map(drop))?;
    Ok(Sample::new(started.elapsed(), LAUNCHES))
}
