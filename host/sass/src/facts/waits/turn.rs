//! Recognises waits in which threads take turns without claiming the word, as in a ticket lock.

use rustc_hash::FxHashSet;

use super::Wait;
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::values::{Action, EventId, Node, Op, Sources, Space, Value};
use crate::facts::words::{sample, truncate};

/// What a thread waits to see in the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// The ticket that this atomic returned to it.
    Ticket(EventId),
    /// Its own thread index.
    Index,
}

impl Wait {
    pub(super) fn find_turn(&self, program: &Program<'_>) -> Option<Turn> {
        let is_index = |&value: &Value| {
            let sources = program.summaries.sources(value);
            sources.has(Sources::THREAD) && sources.is_within(Sources::LAUNCH.and(Sources::PHI))
        };
        let is_common = !program.summaries.sources(self.poll.word.address).has(Sources::THREAD);
        let ticket = self.comparands.iter().find_map(|&comparand| {
            // A barrier also compares its word with what an atomic returned, but waits for them to differ.
            let shifts = [0, 16, 32].into_iter().filter(|&shift| shift < 8 * self.poll.word.size);
            let number =
                Facts::default().number(program, [comparand, Value::ZERO]).unwrap_or_default();
            let ticket = self.ticket_in(program, comparand)?;
            let is_packed = self.poll.word.is_touched_by(program, program.access(ticket));
            let mut contents = shifts
                .take(if is_packed { 3 } else { 1 })
                .map(|shift| truncate(number << shift, self.poll.word.size))
                .chain(self.whole(program, ticket).into_iter().flat_map(|it| [it, it + 1]));
            contents.any(|contents| !self.is_blocked_by(program, contents)).then_some(ticket)
        });
        ticket
            .map(Turn::Ticket)
            .or_else(|| (is_common && self.comparands.iter().any(is_index)).then_some(Turn::Index))
    }

    /// Whether it waits, within this GPU, for a value that is its block's own: one made from the block's index, or from
    /// work that the block has drawn.
    pub(crate) fn is_for_turn_of_block(&self, program: &Program<'_>) -> bool {
        let is_own = |part: Value| match program.graph()[part].op {
            Op::Read { event, .. } => program.access(event).space == Space::Shared,
            op => matches!(op, Op::BlockIndex(_)),
        };
        let parts = || program.slice(self.comparands.clone(), |it| program.reader(it).is_none());
        // A volatile load has the system's scope, so the fences show which is meant.
        program.access(self.poll.event).is_signal()
            && (!program.is_for_system(self.poll.event) || program.talks_to_system() == Some(false))
            && self.claim.is_none()
            && parts().into_iter().any(is_own)
    }

    /// Whether several tickets can be let through at once, as readers and the holders of permits are.
    pub(super) fn overlaps_turns(&self, program: &Program<'_>) -> bool {
        let Some(Turn::Ticket(ticket)) = self.turn else { return false };
        let (draw, word) = (program.access(ticket), &self.poll.word);
        if draw.size == 2 * word.size && !word.is_touched_by(program, draw) {
            // In a reader-writer ticket lock, a reader polls the half of the counter that drawing its ticket
            // did not change.
            let offset = word.key().1.wrapping_sub(program.summaries.fingerprint(draw.address));
            let step = sample(program, draw.data) >> (8 * (offset % draw.size).min(4));
            return truncate(step, word.size) == 0;
        }
        self.whole(program, ticket).is_some_and(|ticket| {
            let passes = |ahead| !self.is_blocked_by(program, ticket.wrapping_add_signed(ahead));
            passes(-1) || !passes(0) && passes(1) && passes(2)
        })
    }

    /// The sample thread's ticket, if that is drawn from a separate counter of the polled word's size.
    fn whole(&self, program: &Program<'_>, ticket: EventId) -> Option<u64> {
        let (access, word) = (program.access(ticket), &self.poll.word);
        (access.size == word.size && !word.is_touched_by(program, access))
            .then(|| sample(program, access.results))
    }

    /// The atomic increment whose result `comparand` follows, if it is a ticket. A barrier's target value also
    /// comes from a counter, but it is rounded, or it is compared with that same counter.
    fn ticket_in(&self, program: &Program<'_>, comparand: Value) -> Option<EventId> {
        let graph = program.graph();
        let mut pending = vec![(comparand, false)];
        // A predicated atomic leaves an older value in the lanes that skip it, so take the latest.
        let mut latest = None;
        let mut seen = FxHashSet::default();
        while let Some((value, is_upper_field)) = pending.pop() {
            if !seen.insert((value, is_upper_field)) {
                continue;
            }
            let Node { op, args: [a, b, c], .. } = graph[value];
            pending.extend(graph.told(value).map(|told| (told, is_upper_field)));
            match (op, graph.as_const(b)) {
                (Op::Read { event, part }, _) => {
                    let access = program.access(event);
                    let counts = matches!(
                        access.action,
                        Action::Add | Action::Increment | Action::Decrement
                    ) && access.writes();
                    let is_own_field =
                        is_upper_field || part == 1 || access.size > self.poll.word.size;
                    if counts && (is_own_field || !self.poll.word.is_touched_by(program, access)) {
                        latest = latest.max(Some(event));
                    }
                }
                (Op::And, Some(mask)) if mask & 1 == 1 => pending.push((a, is_upper_field)),
                (Op::ShiftRight { .. } | Op::FunnelRight, Some(8 | 16 | 24)) | (Op::Permute, _) => {
                    pending.extend([(a, true), (c, true)]);
                }
                (Op::Shuffle { .. }, _) | (Op::Mul | Op::Xor, Some(u32::MAX)) => {
                    pending.push((a, is_upper_field));
                }
                (Op::Add, _) => pending.extend([(a, is_upper_field), (b, is_upper_field)]),
                (Op::Select, _) => pending.extend([(b, is_upper_field), (c, is_upper_field)]),
                (Op::Phi(_), _) => pending.extend(
                    graph
                        .inputs(value)
                        .filter(|&input| input < value)
                        .map(|input| (input, is_upper_field)),
                ),
                _ => {}
            }
        }
        latest
    }
}
