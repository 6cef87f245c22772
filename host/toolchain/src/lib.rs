//! Builds Rust for NVIDIA GPUs.
