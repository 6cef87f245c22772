//! `float-compare`: a CAS loop that ends on float equality.

use super::Linter;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    for &cas in linter.hung_by_nan.iter().filter(|&&cas| linter.is_reachable(cas)) {
        findings.push(Finding::new(
            Rule::FloatCompare,
            "this CAS loop ends when two floats are equal, and a NaN equals nothing",
            linter.program.label(cas, "retried for ever once the word holds a NaN"),
            "compare the bits that the CAS returns, as integers",
        ));
    }
}
