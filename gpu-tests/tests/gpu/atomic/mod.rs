//! `atomic`: every operation on every type, against a model, on the GPU and on the CPU test bed.

mod job;
#[path = "../../../kernels/atomic_operations.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;
mod model;
mod on_cpu;
mod on_gpu;
mod order;
mod values;
