//! `missing-fence` and `early-release` where no run brought two blocks to the same data.
//!
//! The blocks of a split-K GEMM meet only if a dozen fields of its parameters agree, which the search seldom finds. But
//! the code shows that data is handed over: one array is written before a signal, and read after that signal is seen.
//! That takes a fence before the signal, a barrier too if other warps wrote, and an acquire before the read. One is
//! reported only if no path has it.

use itertools::Itertools;

use crate::facts::lanes::{BlockLayout, Lanes};
use crate::facts::values::{EventId, EventKind, Scope, Space};
use crate::facts::waits::Wait;
use crate::facts::words::Word;
use crate::machine::Subject;
use crate::machine::arrays::{ArrayUse, is_spread};
use crate::machine::race::Lack;
use crate::{Finding, Rule};

/// A write to global memory that other blocks look out for.
struct Signal<'a> {
    subject: &'a Subject<'a>,
    write: &'a ArrayUse,
    polls: Vec<EventId>,
}

pub(in crate::machine) fn unordered_signal(subject: &Subject<'_>) -> Option<Finding> {
    // Locks have their own rules, which know the data that each guards.
    if subject.waits.iter().any(Wait::takes) {
        return None;
    }
    let uses = subject.array_uses();
    uses.signals.iter().filter_map(|write| Signal::new(subject, write)).find_map(|signal| {
        let data = uses.stores.iter().chain(&uses.sums).filter(|it| signal.may_announce(it));
        // The copies of an unrolled store fare alike.
        let data = data.unique_by(|it| (&it.arrays, subject.program.block_of(it.event)));
        data.into_iter().find_map(|data| signal.check(data))
    })
}

impl<'a> Signal<'a> {
    fn new(subject: &'a Subject<'a>, write: &'a ArrayUse) -> Option<Self> {
        let hears = |poll: &&ArrayUse| match subject.wait_at(poll.event) {
            // Each GPU finds its peers' flags in a table of pointers, and waits on its own.
            Some(_) => poll.shares_array_with(write) || write.is_from_table,
            // A counter that nothing spins on is a signal only to the block that has just stepped it.
            None => {
                poll.event == write.event && subject.program.access(poll.event).expected().is_none()
            }
        };
        let polls = subject.array_uses().polls.iter().filter(hears);
        let polls = polls.map(|poll| poll.event).collect_vec();
        (!polls.is_empty()).then_some(Self { subject, write, polls })
    }

    /// Whether `data` is written before the signal, in its round of a loop or the one before.
    fn may_announce(&self, data: &ArrayUse) -> bool {
        let (program, signal) = (self.subject.program, self.write.event);
        // Flags may share an allocation with the data. It takes only a few threads to keep those.
        let is_flag = data.shares_array_with(self.write)
            && (data.event == signal || !is_spread(program, self.subject.lanes, data.event));
        !is_flag && program.flow.can_reach(program.block_of(data.event), program.block_of(signal))
    }

    fn check(&self, data: &ArrayUse) -> Option<Finding> {
        let (program, signal) = (self.subject.program, self.write.event);
        let is_fence = |kind: &EventKind| matches!(kind, EventKind::Fence(Scope::Device));
        let write_lacks = if !self.has_between(data.event, signal, is_fence) {
            Some(Lack::Release)
        } else {
            let is_early = !self.has_between(data.event, signal, joins_warps)
                && self.is_by_other_warps(data.event);
            is_early.then_some(Lack::Sync)
        };
        let loads = self.subject.array_uses().loads.iter().filter(|it| it.shares_array_with(data));
        let mut loads = loads.unique_by(|it| program.block_of(it.event)).map(|it| it.event);
        loads.find_map(|load| {
            let poll = self.polls.iter().copied().rfind(|&poll| program.precedes(poll, load))?;
            let is_stale = || data.event < signal && self.is_stale(load);
            let lack = write_lacks.or_else(|| is_stale().then_some(Lack::Acquire))?;
            self.is_hand_off(data.event, poll, load).then(|| self.finding(lack, data.event, load))
        })
    }

    fn is_stale(&self, load: EventId) -> bool {
        let program = self.subject.program;
        let acquires = |kind: &EventKind| match kind {
            EventKind::Fence(Scope::Device) => program.kernel.architecture < 70,
            kind => matches!(kind, EventKind::Invalidate),
        };
        let mut polls = self.polls.iter().filter(|&&poll| program.precedes(poll, load));
        program.access(load).scope == Scope::Thread
            && !polls.any(|&poll| self.has_between(poll, load, acquires))
    }

    /// A worker that draws the index of its next tile from a counter, or that reads back its own element, hands nothing over.
    fn is_hand_off(&self, write: EventId, poll: EventId, load: EventId) -> bool {
        let program = self.subject.program;
        let [written, read] = [write, load].map(|it| Word::of(program, program.access(it)));
        let parts = program.slice_through_relays([written.address, read.address], |_| true);
        let is_ticket = parts.into_iter().any(|part| program.reader(part) == Some(poll));
        // Blocks that take turns all add to one tile.
        let has_turns =
            self.subject.wait_at(poll).is_some_and(|it| it.is_for_turn_of_block(program));
        let is_same = written.key() == read.key();
        !is_ticket
            && match program.precedes(write, self.write.event) {
                true => !is_same || has_turns || !self.subject.lanes.is_own_to_block(read.address),
                false => !is_same && write > load,
            }
    }

    /// Whether some way from one event to the other, if need be round their loop, passes an event of a kind.
    fn has_between(&self, from: EventId, to: EventId, is_it: impl Fn(&EventKind) -> bool) -> bool {
        let program = self.subject.program;
        let goes_round = !program.precedes(from, to);
        let mut events = program.events().filter(|(_, it)| is_it(&it.kind));
        events.any(|(id, event)| {
            let [start, end] = [from, to].map(|it| program.block_of(it));
            if goes_round {
                program.flow.can_reach(start, event.block)
                    && program.flow.can_reach(event.block, end)
                    && !(to < id && id < from)
            } else {
                from < id && id < to && program.precedes(id, to) && program.precedes(from, id)
            }
        })
    }

    /// Whether a warp makes a write and not the signal. A block whose shape is a guess may also be one row.
    fn is_by_other_warps(&self, write: EventId) -> bool {
        let Subject { program, lanes, .. } = *self.subject;
        let [data, signal] = [write, self.write.event].map(|it| program.block_of(it));
        let has_others = |lanes: &Lanes<'_>| {
            let warps = |block| lanes.threads(block).ones().map(|thread| thread / 32).dedup();
            lanes.crowd(data).warps
                && (!lanes.crowd(signal).warps
                    || warps(data).any(|it| !warps(signal).contains(&it)))
        };
        let row = BlockLayout { sizes: [lanes.shape.sizes.iter().product(), 1, 1], ..lanes.shape };
        has_others(lanes) && (lanes.shape.is_given || has_others(&Lanes::new(program, row)))
    }

    fn finding(&self, lack: Lack, write: EventId, load: EventId) -> Finding {
        let (program, reporter) = (self.subject.program, self.subject.reporter());
        let (rule, problem, remedy) = reporter.lack_of_hand_off(lack);
        let mut labels = [
            program.label(write, "the data is written here"),
            program.label(self.write.event, "this signals it"),
            program.label(load, "a block that has seen the signal reads the same array here"),
        ];
        match (rule, lack) {
            (Rule::EarlyRelease, _) => labels.swap(0, 1),
            (_, Lack::Acquire) => labels.rotate_right(1),
            _ => {}
        }
        let [first, others @ ..] = labels;
        Finding::new(rule, problem, first, remedy).with(others)
    }
}

/// Whether it can make one warp wait for another.
fn joins_warps(kind: &EventKind) -> bool {
    match kind {
        EventKind::Access(access) => access.space == Space::Shared && access.is_atomic(),
        kind => matches!(
            kind,
            EventKind::Barrier(_) | EventKind::Mbarrier(_) | EventKind::ClusterArrive
        ),
    }
}
