//! Rebuilds the crate when a kernel is added, which `include_dir!` alone would miss.

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-changed=../examples/jobs");
}
