//! Rebuilds the crate when a file is added or changed, which `include_dir!` alone would miss.

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-changed=ptx");
}
