//! Reviews GPU kernels.
