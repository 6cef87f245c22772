//! Which of a stalled run's made-up values the stall needs, by delta debugging (Zeller and Hildebrandt,
//! TSE 2002): each in turn is given the value that it has in a run that finished.

use crate::limits;
use crate::machine::input::{Input, Scenario};
use crate::machine::run::{self, Ending, Record};
use crate::machine::{Evidence, Pass, Setup, Shape};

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

/// Whether a stall is put down to nothing but arguments that are zero.
pub(super) fn is_empty(setup: &Setup<'_>, evidence: &Evidence) -> bool {
    let is_zero_size = |&(input, value): &(Input, u32)| {
        value == 0
            && matches!(input, Input::Argument(_))
            && !setup.subject.arguments.is_field(input)
    };
    let decisive = evidence.decisive_values();
    setup.pass == Pass::Hangs && !decisive.is_empty() && decisive.iter().all(is_zero_size)
}

/// Whether a run has no more work than `empty`, in the arguments that that stall is put down to.
pub(super) fn is_as_empty(run: &Evidence, empty: &Evidence) -> bool {
    empty.decisive_values().iter().all(|(size, _)| {
        run.values.iter().any(|(input, value)| input == size && value.cast_signed() <= 0)
    })
}
