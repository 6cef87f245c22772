//! `lock-order`: two locks taken in both orders.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Linter;
use crate::facts::lanes::ThreadValues;
use crate::facts::values::{EventId, Op, Value};
use crate::facts::waits::Wait;
use crate::limits;
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

/// A wait for one lock while another is held.
struct Nesting {
    acquire: EventId,
    wait: EventId,
    /// The addresses of the outer and the inner lock, in each thread of some sample blocks.
    pairs: FxHashSet<(u32, u32)>,
    /// Whether both locks are chosen independently from one array, so that either order can occur.
    is_free_choice: bool,
}

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let pairs = linter
        .locks
        .iter()
        .cartesian_product(&linter.locks)
        .filter(|(outer, inner)| !std::ptr::eq(*outer, *inner));
    let waits = pairs.flat_map(|(outer, inner)| inner.waits.iter().map(move |&wait| (outer, wait)));
    let nestings = waits
        .filter_map(|(outer, wait)| Nesting::new(linter, outer, wait))
        .take(limits::LOCK_NESTINGS + 1)
        .collect_vec();
    if let Some(last) = nestings.get(limits::LOCK_NESTINGS) {
        let reason = format!(
            "it nests over {} pairs of locks, whose order was not all compared",
            limits::LOCK_NESTINGS
        );
        program.give_up(program.event(last.wait).instruction, reason);
    }
    for (index, first) in nestings.iter().enumerate() {
        let is_reverse = |second: &&Nesting| {
            first.pairs.iter().any(|&(outer, inner)| second.pairs.contains(&(inner, outer)))
        };
        let goes_both_ways = first.is_free_choice
            && !first.pairs.iter().map(|(outer, inner)| outer < inner).all_equal();
        let reverse = nestings[index..].iter().find(is_reverse);
        if reverse.is_none() && !goes_both_ways {
            continue;
        }
        let reverse = reverse.filter(|second| second.wait != first.wait);
        let reverse =
            reverse.map(|second| program.label(second.wait, "here the order is the reverse"));
        findings.push(finding(linter, first.acquire, first.wait).with(reverse));
    }
    let pair_waits = linter.locks.iter().filter_map(|lock| lock.usage.pair_waits.first_key_value());
    findings.extend(pair_waits.map(|(&wait, &acquire)| finding(linter, acquire, wait)));
}

fn finding(linter: &Linter<'_>, acquire: EventId, wait: EventId) -> Finding {
    let finding = Finding::new(
        Rule::LockOrder,
        "two locks are taken in both orders, so two threads can each hold what the other waits for",
        linter.program.label(wait, "a thread waits here for one lock"),
        "always take them in the same order, such as that of their addresses",
    );
    finding.with([linter.program.label(acquire, "while it holds this one")])
}

impl Nesting {
    fn new(linter: &Linter<'_>, outer: &Lock<'_>, wait: &Wait) -> Option<Self> {
        let (program, lanes) = (linter.program, linter.lanes);
        let &acquire = outer.usage.held.get(&wait.poll.event)?;
        let backs_off = outer
            .usage
            .releases
            .keys()
            .any(|&release| wait.cycle.blocks.contains(&program.block_of(release)));
        if backs_off {
            return None;
        }
        let addresses = [outer.word.address, wait.poll.word.address];
        let parts = addresses.map(|address| program.slice([address], |_| true));
        // Of the branches that lead here, only one that compares the two addresses can put them in order.
        let compares_them = |condition: Value| {
            let test = program.graph().negated(condition).unwrap_or(condition);
            let own = program.slice([test], |value| program.reader(value).is_none());
            let touches = |side: usize| {
                own.iter().any(|value| {
                    parts[side].binary_search(value).is_ok()
                        && parts[1 - side].binary_search(value).is_err()
                        && program.graph().as_const(*value).is_none()
                })
            };
            own.iter().any(|&value| matches!(program.graph()[value].op, Op::Less { .. }))
                && touches(0)
                && touches(1)
        };
        let conditions = program
            .conditions_met(wait.poll.block)
            .filter(|&(condition, _)| compares_them(condition))
            .collect_vec();
        let mut pairs = FxHashSet::default();
        for index in 0..limits::SAMPLE_BLOCKS {
            let thread_values = ThreadValues::new(program, lanes.shape.sizes, index);
            let [outer, inner] = addresses.map(|address| thread_values.of(address));
            let conditions = conditions
                .iter()
                .map(|&(condition, truth)| (thread_values.of(condition), u32::from(truth)))
                .collect_vec();
            let threads = lanes.threads(wait.poll.block).ones().filter(|&thread| {
                conditions.iter().all(|(numbers, truth)| numbers[thread] == *truth)
            });
            pairs.extend(
                threads
                    .map(|thread| (outer[thread], inner[thread]))
                    .filter(|(outer, inner)| outer != inner),
            );
        }
        // In hand-over-hand locking the inner lock's address is loaded under the outer lock, and the list
        // orders them.
        let follows_links = parts[1]
            .iter()
            .filter_map(|&value| program.reader(value))
            .any(|read| outer.usage.held.contains_key(&read));
        let sorts = |side: usize| {
            let selects = parts[side]
                .iter()
                .map(|&part| program.graph()[part])
                .filter(|node| node.op == Op::Select);
            selects.map(|node| node.args).collect_vec()
        };
        // `min(a, b)` and `max(a, b)` are two different selections between the same two values.
        let is_sorted = sorts(0).into_iter().cartesian_product(sorts(1)).any(
            |(first @ [_, a, b], second @ [_, c, d])| {
                first != second && (a.min(b), a.max(b)) == (c.min(d), c.max(d))
            },
        );
        let is_free_choice = !follows_links
            && !is_sorted
            && outer.word.shares_array_with(program, program.access(wait.poll.event));
        Some(Self { acquire, wait: wait.poll.event, pairs, is_free_choice })
    }
}
