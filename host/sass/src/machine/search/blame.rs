//! Which of a stalled run's made-up values the stall needs, by delta debugging (Zeller and Hildebrandt,
//! TSE 2002): each in turn is given the value that it has in a run that finished.

use crate::limits;
use crate::machine::input::{Input, Scenario};
use crate::machine::run::{self, Ending, Record};
use crate::machine::{Setup, Shape};

/// A run that stalls, and differs from `finished` in as few inputs as it can, with those inputs.
pub(super) fn minimise(
    setup: &Setup<'_>,
    shape: Shape,
    stalled: &[(Input, u32)],
    finished: &Scenario,
    steps_left: &mut u64,
) -> Option<(Record, Vec<Input>)> {
    let mut try_with = |values: &[(Input, u32)]| {
        let scenario = finished.with(values.iter().copied());
        let record = run::run(setup, shape, &scenario, limits::RUN_STEPS.min(*steps_left));
        *steps_left = steps_left.saturating_sub(record.steps);
        matches!(record.ending, Ending::Stalled(_)).then_some(record)
    };
    let mut needed: Vec<_> =
        stalled.iter().copied().filter(|&(input, value)| finished.value(input) != value).collect();
    let mut record = try_with(&needed)?;
    let mut size = needed.len();
    while size > 1 {
        size = size.div_ceil(2);
        let mut start = 0;
        while start < needed.len() && size < needed.len() {
            let rest = [&needed[..start], &needed[needed.len().min(start + size)..]].concat();
            match try_with(&rest) {
                Some(smaller) => (record, needed) = (smaller, rest),
                None => start += size,
            }
        }
    }
    Some((record, needed.into_iter().map(|(input, _)| input).collect()))
}
