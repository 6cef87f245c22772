//! The tests that need a GPU, one module per topic. Each is `#[ignore = "needs a GPU"]`.

mod activemask;
mod atomic;
mod barriers;
mod cases;
mod checked;
mod collections;
mod cooperation;
mod harness;
mod instructions;
mod jobs;
mod launch;
mod mutex_stress;
mod overlap;
mod own;
mod record;
mod run;
mod shapes;
mod sync;
mod table;
mod typed;
mod watched;
mod why;
