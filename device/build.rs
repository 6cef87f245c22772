//! Has cargo notice a new file in `kernels/`, which `include_dir!` cannot tell it about.

fn main() {
    let watched = if cfg!(feature = "__kernels") { "kernels" } else { "build.rs" };
    println!("cargo::rerun-if-changed={watched}");
}
