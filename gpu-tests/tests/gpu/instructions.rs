//! `ptx`: a GPU and the CPU test bed agree.

use warplock_device::{atomic::Atomic, ptx::cpu};

use crate::harness::{in_own_process, on_each_target};

#[path = "../../kernels/instructions.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

#[test]
#[ignore = "needs a GPU"]
fn the_test_bed_does_what_a_gpu_does() {
    const THREADS: usize = 4 * 64;
    let on_cpu: Vec<kernels::Record> = bytemuck::zeroed_vec(THREADS);
    cpu::launch((2, 2, 1), (8, 4, 2), kernels::record(&on_cpu));
    let on_cpu: Vec<_> = on_cpu.into_iter().map(|record| record.map(Atomic::into_inner)).collect();

    on_each_target("instructions", |rig| {
        let records = rig.gpu.zeroed::<[u32; 24]>(THREADS).unwrap();
        // SAFETY: the kernel takes a record for each thread.
        unsafe { rig.launch("record", [2, 2], [8, 4, 2]).slice(&records).run() }.unwrap();
        let words = if rig.target.is_legacy() || rig.gpu.architecture() < 80 { 19 } else { 24 };
        for (thread, (gpu, cpu)) in records.to_vec().unwrap().iter().zip(&on_cpu).enumerate() {
            assert_eq!(gpu[..words], cpu[..words], "thread {thread}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn print_packs_arguments_of_mixed_sizes() {
    let outputs = in_own_process("instructions", |rig| {
        // SAFETY: these are the kernel's types.
        unsafe { rig.launch("greet", 1, 1).value(-3_i8).value(1_u64 << 40).run() }.unwrap();
    });
    for output in outputs {
        assert!(output.contains("-3, 10000000000, 1, 0.25, 100%\n"), "{output}");
    }
}
