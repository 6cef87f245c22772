//! Tests of a loop's counter that change their outcome only in a late round, such as `round == 100`.
//!
//! The search tries a loop for a few rounds. Where such a test steers a sync, it must run the loop past that round too.

use rustc_hash::FxHashMap;

use super::slice::{End, Slice};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::values::{Graph, Node, Op, Value};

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
    let (counter, offset) = graph.without_offset(variable);
    let [(_, start), (_, next)] = graph.phi(counter)?.inputs[..] else { return None };
    let (stepped, step) = graph.without_offset(next);
    let step = Some(step.cast_signed()).filter(|&step| stepped == counter && step != 0)?;
    let rounds = match mask {
        Some(mask) => mask / step.unsigned_abs(),
        None => {
            let distance = constant.wrapping_sub(graph.as_const(start)?).wrapping_sub(offset);
            distance.cast_signed().checked_div(step)?.try_into().ok()?
        }
    };
    Some((graph[counter].defined_in, rounds.saturating_add(1)))
}
