//! Small kernels with known faults, or known to have none, that examine the checker.
//!
//! `kernels/` has their sources, `ptx/` what the compilers made of those, and `cases.tsv` what the checker
//! must say of each and what each did on a GPU. To add a case, write its kernel and its row, run
//! `cargo xtask fixtures`, and confirm the row with the GPU test `cases`. `barriers.tsv` and the GPU test
//! `barriers` do the same for the kernels that wait on barriers.

mod barriers;
mod fixture;
mod generator;
mod table;

pub use barriers::{BarrierCase, BarrierSuite};
pub use fixture::Fixture;
pub use table::{Case, Expectation, Fate, Rescue};
