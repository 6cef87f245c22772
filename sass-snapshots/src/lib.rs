//! The reviewed SASS of the built-in kernels.
