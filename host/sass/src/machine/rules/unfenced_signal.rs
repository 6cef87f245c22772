//! `missing-fence` where no run brought two blocks to the same data.
//!
//! The blocks of a split-K GEMM meet only if a dozen fields of its parameters agree, which the search seldom finds. But
//! the code shows that data is handed over: one array is written before a signal, and read after that signal is seen.

use itertools::{Itertools, iproduct};

use crate::facts::values::{EventKind, Scope};
use crate::facts::waits::Wait;
use crate::facts::words::ArrayUse;
use crate::machine::Subject;
use crate::{Finding, Rule};

pub(in crate::machine) fn unfenced_signal(subject: &Subject<'_>) -> Option<Finding> {
    // Locks have their own rule, which knows the data that each guards.
    if subject.waits.iter().any(Wait::takes) {
        return None;
    }
    let program = subject.program;
    let polls = ArrayUse::all(program, |event, _| subject.signals.is_poll(event));
    let signals = ArrayUse::all(program, |_, it| it.is_signal() && it.writes());
    let stores = ArrayUse::all(program, |_, it| it.writes() && !it.is_atomic());
    let loads = ArrayUse::all(program, |event, it| !it.writes() && !subject.signals.is_poll(event));
    let fences =
        program.events().filter(|(_, it)| matches!(it.kind, EventKind::Fence(Scope::Device)));
    let fences = fences.map(|(event, _)| event).collect_vec();

    // A counter that nothing spins on is a signal only to the block that has just stepped it.
    let hears = |&(poll, signal): &(&ArrayUse, &ArrayUse)| match subject.wait_at(poll.event) {
        Some(_) => poll.shares_array_with(signal),
        None => poll.event == signal.event && program.access(poll.event).expected().is_none(),
    };
    iproduct!(&polls, &signals).filter(hears).find_map(|(poll, signal)| {
        let is_fenced = |store: &ArrayUse| {
            let is_between =
                |&it| program.precedes(store.event, it) && program.precedes(it, signal.event);
            fences.iter().any(is_between)
        };
        let later = loads.iter().filter(|load| program.precedes(poll.event, load.event));
        let later = later.unique_by(|load| &load.arrays).collect_vec();
        let (store, load) = stores.iter().find_map(|store| {
            let load = later.iter().find(|load| load.shares_array_with(store))?;
            let is_data =
                !store.shares_array_with(signal) && program.precedes(store.event, signal.event);
            (is_data && !is_fenced(store)).then_some((store, load))
        })?;
        let finding = Finding::new(
            Rule::MissingFence,
            "no fence comes between the data and its signal, so another block can see the signal first",
            program.label(store.event, "the data is written here"),
            format!("write the signal {}", subject.reporter().language.release()),
        );
        Some(finding.with([
            program.label(signal.event, "this signals it"),
            program.label(load.event, "a block that has seen the signal reads the same array here"),
        ]))
    })
}
