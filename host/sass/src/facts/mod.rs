//! What is true of a kernel whatever its inputs: control flow, values, uniformity and the kind of each loop.

pub(crate) mod flow;
pub(crate) mod lanes;
pub(crate) mod paths;
pub(crate) mod program;
pub(crate) mod scheduler;
pub(crate) mod values;
pub(crate) mod waits;
pub(crate) mod words;
