//! The tests that need a GPU, one module per topic. Each is `#[ignore = "needs a GPU"]`.

mod harness;
mod launch;
mod run;
