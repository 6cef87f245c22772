//! Turns what the runs showed into findings, with a file for each rule.

mod barrier_deadlock;
mod barrier_misuse;
mod conditional_deadlock;
mod evidence;

use super::{Arguments, Outcome};
use crate::Finding;
use crate::facts::program::Program;

/// What a rule needs in order to word a finding.
struct Reporter<'a> {
    program: &'a Program<'a>,
    arguments: &'a Arguments<'a>,
    outcome: &'a Outcome<'a>,
}

impl Outcome<'_> {
    pub(crate) fn findings(&self, program: &Program<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(arguments) = &self.arguments {
            let reporter = Reporter { program, arguments, outcome: self };
            for check in
                [barrier_deadlock::check, conditional_deadlock::check, barrier_misuse::check]
            {
                check(&reporter, &mut findings);
            }
        }
        findings
    }
}
