//! `float-compare`: a CAS loop that ends on float equality.

use super::Context;
use crate::{Finding, Rule};

pub(super) fn check(context: &Context<'_>, findings: &mut Vec<Finding>) {
    for &cas in context.hung_by_nan.iter().filter(|&&cas| context.is_reachable(cas)) {
        findings.push(Finding::new(
            Rule::FloatCompare,
            "this CAS loop ends when two floats are equal, and a NaN equals nothing",
            context.program.label(cas, "retried for ever once the word holds a NaN"),
            "compare the bits that the CAS returns, as integers",
        ));
    }
}
