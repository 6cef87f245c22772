//! A GPU computes what the test bed does, whose accuracy `device/tests/math.rs` measures.

use itertools::{iproduct, izip};
use warplock_device::ptx::cpu;

use crate::harness::on_each_target;

#[path = "../../../kernels/math.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

#[test]
#[ignore = "needs a GPU"]
fn each_function_gives_the_bits_that_the_test_bed_does() {
    let edges =
        [0.0, -0.0, 0.5, -1.0, 2.5, 1e10, 3.0, 1e-40, 1e-310, 1e300, f64::INFINITY, f64::NAN];
    let mut random = fastrand::Rng::with_seed(13);
    let mut number = || (random.f64() - 0.3) * 2_f64.powi(random.i32(-8..8).pow(3) / 5);
    let operands = iproduct!(edges, edges).map(<[f64; 2]>::from);
    let operands = Vec::from_iter(operands.chain((0..20_000).map(|_| [number(), number()])));

    let mut on_cpu: Vec<kernels::Record> = bytemuck::zeroed_vec(operands.len());
    cpu::launch(1, 2, kernels::exact(&mut on_cpu, &operands));

    on_each_target("math", |rig| {
        let records = rig.gpu.zeroed::<kernels::Record>(operands.len()).unwrap();
        let uploaded = rig.gpu.upload(operands.clone()).unwrap();
        // SAFETY: these are the kernel's parameters.
        unsafe { rig.launch("exact", 8, 128).slice(&records).slice(&uploaded).run() }.unwrap();
        for (operands, gpu, cpu) in izip!(&operands, records.into_vec().unwrap(), &on_cpu) {
            let names = iproduct!(["f32", "f64"], kernels::NAMES);
            for (name, gpu, cpu) in izip!(names, gpu.as_flattened(), cpu.as_flattened()) {
                let is_same = gpu.to_bits() == cpu.to_bits() || gpu.is_nan() && cpu.is_nan();
                assert!(is_same, "{name:?} of {operands:?} is {gpu:e}, and not {cpu:e}");
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_approximations_are_as_close_as_their_docs_say() {
    let operands = Vec::from_iter((1..=100_000).map(|step| step as f32 * 6.28e-5));
    on_each_target("math", |rig| {
        let records = rig.gpu.zeroed::<[f32; 6]>(operands.len()).unwrap();
        let uploaded = rig.gpu.upload(operands.clone()).unwrap();
        // SAFETY: these are the kernel's parameters.
        unsafe { rig.launch("approximate", 8, 128).slice(&records).slice(&uploaded).run() }
            .unwrap();
        for (&x, record) in operands.iter().zip(records.into_vec().unwrap()) {
            let x = f64::from(x);
            let exact = [x.exp2(), x.log2(), x.sin(), x.cos(), x.recip(), x.sqrt().recip()];
            let ulp = exact.map(|it| f64::from((it.abs() as f32).next_up() - it.abs() as f32));
            let (fine, coarse) = (2_f64.powi(-22), 2_f64.powi(-20));
            let of_log = if (0.5..=2.0).contains(&x) { fine } else { 2.0 * ulp[1] };
            let bounds = [2.0 * ulp[0], of_log, coarse, coarse, ulp[4], 2.0 * ulp[5]];
            for (index, got, exact, bound) in izip!(0.., record, exact, bounds) {
                let error = f64::from(got - exact as f32).abs();
                assert!(error <= bound, "function {index} of {x} is {got}, and not {exact}");
            }
        }
    });
}
