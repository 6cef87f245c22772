//! Leader election: finds code that only one lane of each warp, or one warp of the thread block, can be in at a
//! time.

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::{Lanes, Uniformity};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::values::{EventKind, Node, Op, Sources, Value};
use crate::limits;

/// Which threads can be in a basic block at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Crowd {
    /// Two lanes of one warp.
    pub lanes: bool,
    /// Two warps of one block.
    pub warps: bool,
}

impl Crowd {
    pub(crate) const ANY: Self = Self { lanes: true, warps: true };

    fn and(self, other: Self) -> Self {
        Self { lanes: self.lanes && other.lanes, warps: self.warps && other.warps }
    }

    pub(crate) fn is_several(self) -> bool {
        self.lanes || self.warps
    }
}

impl Lanes<'_> {
    pub(crate) fn crowd(&self, block: BlockId) -> Crowd {
        let threads = self.threads(block);
        let crowd = count(threads.ones());
        if crowd.is_several() { crowd.and(self.let_through(block, threads)) } else { crowd }
    }

    /// Which of `threads` can pass the branches that dominate `block` together. The result is cached for each
    /// branch, since later blocks share those.
    fn let_through(&self, block: BlockId, threads: &FixedBitSet) -> Crowd {
        let flow = &self.program.flow;
        let known = &mut *self.let_through.borrow_mut();
        let key = |to| (to, std::ptr::from_ref(threads).addr());
        let new = flow
            .branches_taken(block)
            .take_while_inclusive(|&(_, to)| !known.contains_key(&key(to)));
        new.collect_vec().into_iter().rfold(Crowd::ANY, |before, (from, to)| {
            *known.entry(key(to)).or_insert_with(|| {
                // Lanes that leave a loop one at a time reconverge after it, so its exit elects nobody. That is
                // not so if the loop has a warp sync.
                let leaves_loop = flow.blocks[from]
                    .innermost_loop
                    .is_some_and(|around| !flow.is_inside(to, around) && !self.syncs_in(around));
                let test = self
                    .program
                    .edge_condition(from, to)
                    .filter(|_| !leaves_loop && before.is_several());
                test.map_or(before, |(condition, truth)| {
                    before.and(self.passes(condition, truth, threads, 0))
                })
            })
        })
    }

    fn syncs_in(&self, of_loop: LoopId) -> bool {
        let mut events = self.program.flow.loops[of_loop]
            .blocks
            .iter()
            .flat_map(|&block| self.program.events_in(block));
        events.any(|(_, event)| matches!(event.kind, EventKind::WarpSync { .. }))
    }

    /// For which of `threads` `condition` can be `truth` at the same time.
    fn passes(&self, condition: Value, truth: bool, threads: &FixedBitSet, depth: u32) -> Crowd {
        let graph = self.program.graph();
        let Node { op, args: [a, b, c], .. } = graph[condition];
        let passes = |value, truth| self.passes(value, truth, threads, depth + 1);
        let refuses = |arm: Value| graph.as_const(arm) == Some((!truth).into());
        match op {
            _ if depth == limits::GUARD_DEPTH => Crowd::ANY,
            Op::Xor if b == Value::ONE => passes(a, !truth),
            Op::And | Op::Or if truth == (op == Op::And) => passes(a, truth).and(passes(b, truth)),
            Op::Select if refuses(c) => passes(a, true).and(passes(b, truth)),
            Op::Select if refuses(b) => passes(a, false).and(passes(c, truth)),
            Op::Elect => Crowd { lanes: !truth, warps: true },
            Op::Equal if truth => self.equal(a, b, threads).and(self.voted(condition, truth)),
            _ => self.voted(condition, truth),
        }
    }

    /// If `a - b` is different in every thread, `a == b` holds for at most one of them.
    fn equal(&self, a: Value, b: Value, threads: &FixedBitSet) -> Crowd {
        let hidden = self.hidden_uniformity(a).max(self.hidden_uniformity(b));
        if hidden == Uniformity::Divergent {
            return Crowd::ANY;
        }
        let (a, b) = (self.thread_values.of(a), self.thread_values.of(b));
        let differences = threads
            .ones()
            .map(|thread| (a[thread].wrapping_sub(b[thread]), thread))
            .sorted_unstable();
        let mut crowd = Crowd { lanes: false, warps: hidden == Uniformity::Warp };
        for (first, second) in
            differences.tuple_windows().filter(|(first, second)| first.0 == second.0)
        {
            *(if first.1 / 32 == second.1 / 32 { &mut crowd.lanes } else { &mut crowd.warps }) =
                true;
        }
        crowd
    }

    /// Recognises a test of a lane's rank in a ballot, such as "no lower lane is active", which one lane of
    /// each warp passes.
    fn voted(&self, condition: Value, truth: bool) -> Crowd {
        let sources = self.program.summaries.sources(condition);
        let elects = sources.has(Sources::VOTE)
            && sources.has(Sources::THREAD)
            && self.hidden_uniformity(condition) < Uniformity::Divergent
            && {
                let numbers = self.thread_values.of(condition);
                numbers.chunks(32).all(|warp| {
                    warp.iter().filter(|&&passes| passes == u32::from(truth)).count() == 1
                })
            };
        Crowd { lanes: !elects, warps: true }
    }
}

fn count(threads: impl Iterator<Item = usize>) -> Crowd {
    let mut crowd = Crowd { lanes: false, warps: false };
    for (first, second) in threads.tuple_windows() {
        *(if first / 32 == second / 32 { &mut crowd.lanes } else { &mut crowd.warps }) = true;
    }
    crowd
}
