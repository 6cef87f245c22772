//! Turns what the runs showed into findings, with a file for each rule.

mod barrier_deadlock;
mod barrier_misuse;
mod conditional_deadlock;
mod data_race;
mod evidence;
mod hand_off;
mod missing_dependency_wait;
mod missing_proxy_fence;
mod missing_signal;
mod overlap;
mod places;
mod unordered_signal;

pub(super) use missing_signal::missing_signal;
pub(super) use unordered_signal::unordered_signal;

use super::Arguments;
use crate::attributes::KernelAttributes;
use crate::facts::program::Program;
use crate::language::Language;
use crate::{Launch, PreviousKernels};

/// What it takes to word a finding.
pub(super) struct Reporter<'a> {
    pub program: &'a Program<'a>,
    pub arguments: &'a Arguments<'a>,
    pub attributes: Option<&'a KernelAttributes>,
    pub language: Language,
    pub launch: &'a Launch,
    pub previous_kernels: Option<&'a dyn PreviousKernels>,
}
