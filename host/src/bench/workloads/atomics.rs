//! `FAMILY/GRIDxBLOCK/WORDS`: every thread applies one atomic operation to words picked by a hash.

use std::{cell::LazyCell, rc::Rc};

use anyhow::ensure;
use bytemuck::Pod;

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("atomics.rs");
const PEERS: Code = code!("atomics.cu");

const BLOCK: u32 = 256;

/// The kernels that on hot words have a second peer, whose lanes share their atomics.
const BY_WARP: [&str; 2] = ["saturate_u32", "add_f32"];

#[derive(Clone, Copy)]
struct Shape {
    grid: u32,
    /// A power of two.
    words: u32,
    /// Operations for each thread: enough that the launch itself does not count.
    rounds: u32,
}

impl Shape {
    /// A block on each SM of an H200.
    const fn crowd(words: u32, rounds: u32) -> Self {
        Self { grid: 132, words, rounds }
    }

    const fn steps(self) -> u32 {
        self.grid * BLOCK * self.rounds
    }
}

/// libcu++'s CAS loops take a tenth of a second for this.
const HOT: Shape = Shape::crowd(1, 1);
const HOT_NATIVE: Shape = Shape::crowd(1, 64);
const WARM: Shape = Shape::crowd(1024, 32);
/// Nothing was tuned on this.
const UNTUNED: Shape = Shape { grid: 401, words: 2, rounds: 1 };
const SPREAD: Shape = Shape { grid: 8192, words: 1 << 20, rounds: 8 };

pub(super) fn workloads() -> Vec<Workload> {
    let count = |old: u32, _| old + 1;
    let random = |old: f32, step: u32| old.max(hash(!step).cast_signed() as f32);
    let factor = |step: u32| 1.000_001_f64.copysign(hash(!step).cast_signed().into());
    let same = |kernel| [kernel; 2];
    [
        family(
            "cas",
            same("saturate_u32"),
            &[HOT, Shape::crowd(32, 2), WARM, SPREAD, UNTUNED],
            0,
            count,
        ),
        family("closure", ["update_u32", "saturate_u32"], &[HOT, SPREAD], 0, count),
        family(
            "native/u32-add",
            same("add_u32"),
            &[HOT_NATIVE, WARM, SPREAD, Shape { rounds: 32, words: 1, ..UNTUNED }],
            0,
            count,
        ),
        family("native/f32-add", same("add_f32"), &[HOT_NATIVE, SPREAD], 0.0_f32, |old, _| {
            old + 1.0
        }),
        family("native/u64-cas", same("claim_u64"), &[HOT_NATIVE, SPREAD], 0_u64, |_, _| 1),
        family("byte", same("add_u8"), &[Shape::crowd(4, 1), WARM, SPREAD], 0_u8, |old, _| {
            old.wrapping_add(1)
        }),
        family("max", same("max_f32"), &[HOT_NATIVE, SPREAD], f32::MIN, random),
        family("max/rising", same("rise_f32"), &[HOT], f32::MIN, |old, step| old.max(step as f32)),
        family("mul", same("mul_f64"), &[HOT, WARM, SPREAD], 1.0_f64, move |old, step| {
            old * factor(step)
        }),
        [1, 32, 256].map(in_shared_memory).into(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// `operation` gives a word's next value at a step. Its result must not depend on the order of steps.
fn family<T: Pod>(
    name: &str,
    [ours, peer]: [&str; 2],
    shapes: &[Shape],
    initial: T,
    operation: impl Fn(T, u32) -> T + Copy + 'static,
) -> Vec<Workload> {
    let workload = |&shape: &Shape| {
        let trial = trial(shape, initial, operation);
        let workload = Workload::new(label(name, shape), Entry::new(OURS, ours, trial.clone()))
            .peer("cuda::atomic_ref", Entry::new(PEERS, peer, trial.clone()));
        if shape.words <= 32 && BY_WARP.contains(&ours) {
            workload.peer(
                "one atomic for each warp",
                Entry::new(PEERS, format!("{peer}_by_warp"), trial),
            )
        } else {
            workload
        }
    };
    shapes.iter().map(workload).collect()
}

/// The saturating increment on each block's own words, also from PTX for `sm_60`.
fn in_shared_memory(words: u32) -> Workload {
    let shape = Shape::crowd(words, 64);
    let trial = trial(shape, 0_u32, |old, _| old + 1);
    let entry = |code| Entry::new(code, "saturate_shared", trial.clone());
    Workload::new(label("shared-cas", shape), entry(OURS))
        .peer("cuda::atomic_ref", entry(PEERS))
        .peer("cuda::atomic_ref, PTX 60", entry(PEERS).on_ptx(60))
        .peer("ours, PTX 60", entry(OURS).on_ptx(60))
}

fn label(family: &str, Shape { grid, words, .. }: Shape) -> String {
    format!("{family}/{grid}x{BLOCK}/{words}")
}

fn trial<T: Pod>(
    shape: Shape,
    initial: T,
    operation: impl Fn(T, u32) -> T + 'static,
) -> impl Fn(&Rig) -> anyhow::Result<Sample> + Clone + 'static {
    let mask = shape.words - 1;
    // At least a word for each thread of a block, which also shows that the others are left alone.
    let fresh = move || vec![initial; shape.words.max(BLOCK) as usize];
    let expected = Rc::new(LazyCell::new(move || {
        let mut words = fresh();
        for step in 0..shape.steps() {
            let word = &mut words[(hash(step) & mask) as usize];
            *word = operation(*word, step);
        }
        words
    }));
    move |rig| {
        let (words, sink) = (rig.place(fresh())?, rig.gpu.zeroed::<u32>(1)?);
        let launch =
            rig.launch(shape.grid, BLOCK).value(words.address()).value(mask).value(shape.rounds);
        // SAFETY: every kernel takes its words, a mask that keeps an index among them, a count and a sink.
        let elapsed = unsafe { launch.buffer(&sink).run() }?;
        ensure!(
            bytemuck::cast_slice::<T, u8>(&words.into_vec()?)
                == bytemuck::cast_slice::<T, u8>(&expected),
            "the words differ from the CPU's"
        );
        let sample = Sample::new(elapsed, shape.steps().into());
        Ok(if shape.words == 1 { sample.by_address() } else { sample })
    }
}

/// The kernels' hash.
fn hash(step: u32) -> u32 {
    let mixed = step.wrapping_mul(0x9e37_79b1);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b);
    mixed ^ (mixed >> 13)
}
