//! Tests of a loop's counter that change their outcome only in a late round, such as `round == 100`.
//!
//! The search tries a loop for a few rounds. Where such a test steers a sync, it must run the loop past that round too.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::slice::{End, Slice};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::values::{Graph, Node, Op, Value};
use crate::limits;

/// For each loop that has such a test, the rounds that it takes to see all of them both ways.
pub(super) fn rounds_needed(slice: &Slice<'_>) -> FxHashMap<LoopId, u32> {
    let (program, graph) = (slice.program, slice.program.graph());
    let mut needed = FxHashMap::default();
    for test in graph.values().filter(|&value| slice.slot_if_needed(value).is_some()) {
        let Some((header, rounds)) = turning_round(graph, test) else { continue };
        let Some(around) = program.flow.blocks[header].innermost_loop else { continue };
        // A test that ends the loop is a bound, which the run reaches by itself or which stands for a time-out.
        let ends_loop = |&block: &BlockId| match slice.blocks[block].end {
            End::Branch(condition) if program.flow.leaves(block, around) => {
                program.slice([condition], |part| graph[part].is_boolean).contains(&test)
            }
            _ => false,
        };
        if !program.flow.loops[around].blocks.iter().any(ends_loop) {
            needed.entry(around).and_modify(|most| *most = rounds.max(*most)).or_insert(rounds);
        }
    }
    needed
}

/// For each loop whose counter is cut to its low bits, the rounds that take those back through zero.
pub(super) fn rounds_to_wrap(slice: &Slice<'_>) -> FxHashMap<LoopId, u32> {
    let (program, graph) = (slice.program, slice.program.graph());
    let needed = graph.values().filter(|&value| slice.slot_if_needed(value).is_some());
    let wraps = needed.filter_map(|value| {
        let Node { op: Op::And, args: [masked, mask, _], .. } = graph[value] else { return None };
        let (masked, scale) = match graph[masked] {
            Node { op: Op::Mul, args: [scaled, scale, _], .. } => (scaled, graph.as_const(scale)?),
            _ => (masked, 1),
        };
        // A position may also be the counter and the size of its round, which the last round cuts short.
        let addends = program.slice([masked], |it| matches!(graph[it].op, Op::Add | Op::Select));
        let (counter, _, step) = addends.into_iter().find_map(|it| counter_in(graph, it))?;
        let rounds = graph
            .as_const(mask)?
            .checked_div(step.unsigned_abs().checked_mul(scale)?)?
            .checked_add(3)?;
        let around = program.flow.blocks[graph[counter].defined_in].innermost_loop?;
        (rounds <= limits::LATE_ROUNDS).then_some((around, rounds))
    });
    wraps.sorted().collect()
}

/// If `test` compares a counter or its low bits with a constant: the header of its loop, and the round by which it has turned.
fn turning_round(graph: &Graph, test: Value) -> Option<(BlockId, u32)> {
    let Node { op: Op::Equal | Op::Less { .. }, args: [a, b, _], .. } = graph[test] else {
        return None;
    };
    let (variable, constant) =
        [(a, b), (b, a)].into_iter().find_map(|(x, y)| Some((x, graph.as_const(y)?)))?;
    let (variable, mask) = match graph[variable] {
        Node { op: Op::And, args: [masked, mask, _], .. } => (masked, Some(graph.as_const(mask)?)),
        _ => (variable, None),
    };
    let (counter, start, step) = counter_in(graph, variable)?;
    let rounds = match mask {
        Some(mask) => mask / step.unsigned_abs(),
        None => {
            let distance = constant.wrapping_sub(start?);
            distance.cast_signed().checked_div(step)?.try_into().ok()?
        }
    };
    Some((graph[counter].defined_in, rounds.saturating_add(1)))
}

/// The counter that `value` is at a fixed distance from, the first of `value` if that is known, and the step.
fn counter_in(graph: &Graph, value: Value) -> Option<(Value, Option<u32>, i32)> {
    let (counter, offset) = graph.without_offset(value);
    let [(_, start), (_, next)] = graph.phi(counter)?.inputs[..] else { return None };
    let (stepped, step) = graph.without_offset(next);
    let first = graph.as_const(start).map(|it| it.wrapping_add(offset));
    (stepped == counter && step != 0).then_some((counter, first, step.cast_signed()))
}
