//! `pipeline/STAGE`: adds up a gibibyte that passes through shared memory in stages of that size.

use std::rc::Rc;

use anyhow::ensure;
use warplock_gpu::cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
};
use warplock_gpu::{Buffer, Gpu};

use crate::bench::workload::{Code, Entry, Kept, Rig, Sample, Workload, code};

const OURS: Code = code!("pipeline.rs");
const PEERS: Code = code!("pipeline.cu");

/// Far more than any L2 holds, and no whole number of stages.
const WORDS: u64 = (1 << 28) - 20;

/// Four consumer warps and the producer.
const BLOCK: u32 = 160;
const BLOCKS_PER_SM: u32 = 4;

pub(super) fn workloads() -> Vec<Workload> {
    let workload = |stage| {
        let words = Rc::new(Kept::new(number));
        let entry = |code| {
            let words = Rc::clone(&words);
            Entry::new(code, format!("sum_{stage}"), move |rig| sum(rig, &*words.get(rig)?))
        };
        Workload::new(format!("pipeline/{stage}"), entry(OURS)).peer("libcu++", entry(PEERS))
    };
    ["4k", "16k"].map(workload).into()
}

/// Ours has the first trial, and so makes the data.
fn number(rig: &Rig) -> anyhow::Result<Buffer<[u32; 4]>> {
    let words = rig.gpu.zeroed(WORDS as usize / 4)?;
    // SAFETY: this is the kernel's parameter.
    unsafe { rig.module.kernel("number")?.launch(1024, 256).slice(&words).run() }?;
    Ok(words)
}

/// One operation is a kibibyte.
fn sum(rig: &Rig, words: &Buffer<[u32; 4]>) -> anyhow::Result<Sample> {
    let total = rig.gpu.zeroed::<u32>(1)?;
    let launch = rig.launch(rig.gpu.multiprocessors() * BLOCKS_PER_SM, BLOCK).buffer(&total);
    // SAFETY: these are both kernels' parameters.
    let elapsed = unsafe { launch.slice(words).run() }?;
    ensure!(total.into_vec()? == [(WORDS * (WORDS - 1) / 2) as u32], "the sum is wrong");
    let share = 4.0 * WORDS as f64 / elapsed.as_secs_f64() / bandwidth(&rig.gpu)?;
    Ok(Sample::new(elapsed, WORDS / 256).figure("bandwidth_percent", 100.0 * share))
}

/// The bytes that the memory's bus can carry in a second, on both edges of its clock.
fn bandwidth(gpu: &Gpu) -> anyhow::Result<f64> {
    let context = gpu.stream().context();
    let kilohertz = context.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
    let bits = context.attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
    Ok(2e3 * f64::from(kilohertz) * f64::from(bits) / 8.0)
}
