//! Compiles the kernels to PTX, which runs on Turing and every later GPU.

fn main() {
    warplock_toolchain::Build::new("kernels").ptx("sm_75", "kernels.ptx");
}
