//! Small kernels with known faults, or known to have none, that examine the checker.
//!
//! `kernels/` has their sources, `ptx/` what the compilers made of those, and `cases.tsv` what the checker
//! must say of each and what each did on a GPU. To add a case, write its kernel and its row, run
//! `cargo xtask fixtures`, and confirm the row with the GPU test `cases`. `barriers.tsv` and the GPU test
//! `barriers` do the same for the kernels that wait on barriers, and `hung.tsv`, `dumps/` and the GPU test `why`
//! for what `warplock why` says of those that stall.

mod barriers;
mod fixture;
mod generator;
mod hung;
mod table;

pub use barriers::{BarrierCase, BarrierSuite, RaceLabel};
pub use fixture::Fixture;
pub use hung::HungCase;
pub use table::{Case, Expectation, Fate, Rescue};
