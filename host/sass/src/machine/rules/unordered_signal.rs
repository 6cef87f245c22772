//! `missing-fence` and `early-release` where no run brought two blocks to the same data.
//!
//! The blocks of a split-K GEMM meet only if a dozen fields of its parameters agree, which the search seldom finds. But
//! the code shows that data is handed over: one array is written before a signal, and read after that signal is seen.
//! That takes a fence before the signal, a barrier too if other warps wrote, and an acquire before the read. One is
//! reported only if no path has it.

use fixedbitset::FixedBitSet;
use itertools::{Itertools, iproduct};

use crate::facts::lanes::{BlockLayout, Lanes};
use crate::facts::program::Program;
use crate::facts::values::{Action, EventId, EventKind, Scope, Sources, Space};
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
    /// Whether blocks take turns by it, and so all update one tile in place.
    gives_turn: bool,
    /// The events that come before it.
    earlier: FixedBitSet,
    /// Those that lead to it, in the same round of its loop or in the next, with no fence on any way.
    unfenced: FixedBitSet,
    /// Likewise with no fence of the system's scope, if it goes to [another GPU](is_for_peer).
    unflushed: FixedBitSet,
    /// Likewise with no barrier.
    unjoined: FixedBitSet,
    /// The loads that follow a poll for it, each with whether no acquire lies between.
    loads: Vec<(&'a ArrayUse, bool)>,
}

pub(in crate::machine) fn unordered_signal(subject: &Subject<'_>) -> Option<Finding> {
    // Locks have their own rules, which know the data that each guards.
    if subject.waits.iter().any(Wait::is_for_lock) {
        return None;
    }
    let (program, uses) = (subject.program, subject.array_uses());
    let signals = uses.signals.iter().filter(|it| announces(subject, it));
    let signals = signals.filter_map(|it| Signal::new(subject, it)).collect_vec();
    // The copies of an unrolled store fare alike.
    let data = uses.stores.iter().chain(&uses.sums);
    let data = data.unique_by(|it| (&it.arrays, program.block_of(it.event))).collect_vec();
    iproduct!(&signals, data).find_map(|(signal, data)| {
        // A structure such as a queue has several flags beside its data, and only one of them announces that.
        let is_for_another = || {
            let mut others = signals.iter().filter(|it| it.write.event != signal.write.event);
            data.shares_array_with(signal.write) && others.any(|it| it.releases(data.event))
        };
        signal.check(data).filter(|_| !is_for_another())
    })
}

/// Whether a write to a flag tells other blocks of something, and does not just take it or start it afresh.
fn announces(subject: &Subject<'_>, write: &ArrayUse) -> bool {
    let (program, uses) = (subject.program, subject.array_uses());
    let (access, is_poll) = (program.access(write.event), subject.signals.is_poll(write.event));
    let is_cas = access.expected().is_some();
    let tests_bits = is_poll && matches!(access.action, Action::And | Action::Or);
    let hands_out_tiles = is_poll && uses.tickets.contains(&write.event);
    let passes_turn =
        |it: &ArrayUse| !program.access(it.event).is_reset() && it.shares_array_with(write);
    let resets_turn = access.is_reset() && uses.signals.iter().any(passes_turn);
    !(is_cas || tests_bits || hands_out_tiles || resets_turn)
}

fn events(program: &Program<'_>, is_picked: impl Fn(&EventKind) -> bool) -> FixedBitSet {
    program.events().filter(|(_, it)| is_picked(&it.kind)).map(|(id, _)| id.index()).collect()
}

impl<'a> Signal<'a> {
    fn new(subject: &'a Subject<'a>, write: &'a ArrayUse) -> Option<Self> {
        let (program, uses) = (subject.program, subject.array_uses());
        let spins = uses.polls.iter().filter(|poll| poll.may_hear(write));
        let spins = spins.filter_map(|it| Some((it, subject.wait_at(it.event)?))).collect_vec();
        // A counter that nothing spins on is a signal only to the block that has just stepped it.
        let own = Some(write.event).filter(|&it| subject.signals.is_poll(it));
        let polls: FixedBitSet =
            spins.iter().map(|it| it.0.event).chain(own).map(EventId::index).collect();
        (!polls.is_clear()).then_some(())?;

        let earlier = program.leading_to(&[write.event.index()].into_iter().collect());
        let around = program.flow.loops_around(program.block_of(write.event)).last();
        let blocks = around.into_iter().flat_map(|it| &program.flow.loops[it].blocks);
        let in_loop =
            blocks.flat_map(|&it| program.events_in(it)).map(|(id, _)| id.index()).collect();
        let lacking = |syncs: FixedBitSet| {
            let before = &syncs & &earlier;
            let mut lacking = earlier.clone();
            lacking.difference_with(&program.leading_to(&before));
            if before.is_disjoint(&in_loop) {
                let covered = &earlier | &program.leading_to(&(&syncs & &in_loop));
                lacking.extend(FixedBitSet::difference(&in_loop, &covered));
            }
            lacking
        };

        let heard = program.following(&polls);
        let acquires = events(program, |kind| match kind {
            EventKind::Fence(Scope::Device) => program.kernel.architecture < 70,
            kind => matches!(kind, EventKind::Invalidate),
        });
        let acquired = program.following(&(&acquires & &heard));
        let loads = uses.loads.iter().filter(|it| heard.contains(it.event.index()));
        // A kernel that reads what it is handed with volatile loads needs no acquire.
        let is_cached = loads.clone().all(|it| program.access(it.event).scope == Scope::Thread);
        let loads = loads.unique_by(|it| (&it.arrays, program.block_of(it.event)));
        let fences = events(program, |it| matches!(it, EventKind::Fence(Scope::Device)));
        let unflushed = if spins.iter().any(|(poll, _)| is_for_peer(program, write, poll)) {
            let flushes = |&fence: &usize| {
                program.is_for_system(fence.into()) && program.is_for_system(write.event)
            };
            lacking(fences.ones().filter(flushes).collect())
        } else {
            FixedBitSet::new()
        };
        Some(Self {
            subject,
            write,
            unflushed,
            gives_turn: spins.iter().any(|(_, wait)| wait.is_for_turn_of_block(program)),
            unfenced: lacking(fences),
            unjoined: lacking(events(program, joins_warps)),
            earlier,
            loads: loads
                .map(|it| (it, is_cached && !acquired.contains(it.event.index())))
                .collect(),
        })
    }

    fn check(&self, data: &ArrayUse) -> Option<Finding> {
        let (program, lanes, write) = (self.subject.program, self.subject.lanes, data.event);
        let mut loads = self.loads.iter().filter(|it| it.0.shares_array_with(data)).peekable();
        loads.peek()?;
        // Flags may share an allocation with the data. Few threads keep those, with volatile stores or at a later time.
        let access = program.access(write);
        let is_flag = data.shares_array_with(self.write)
            && (access.is_signal() && !access.is_atomic()
                || !self.earlier.contains(write.index())
                || !is_spread(program, lanes, write));
        let write_lacks = self.lack_after(write);
        loads.filter(|_| !is_flag).find_map(|&(load, is_stale)| {
            let is_written_first =
                self.earlier.contains(write.index()) && (write < load.event || self.gives_turn);
            let lack = write_lacks.or((is_stale && is_written_first).then_some(Lack::Acquire))?;
            self.is_hand_off(write, load.event).then(|| self.finding(lack, write, load.event))
        })
    }

    fn releases(&self, write: EventId) -> bool {
        self.earlier.contains(write.index()) && self.lack_after(write).is_none()
    }

    /// What is missing between a write and the signal.
    fn lack_after(&self, write: EventId) -> Option<Lack> {
        if self.unfenced.contains(write.index()) {
            return Some(Lack::Release);
        }
        if self.unflushed.contains(write.index()) {
            return Some(Lack::Scope);
        }
        (self.unjoined.contains(write.index()) && self.is_by_other_warps(write))
            .then_some(Lack::Sync)
    }

    /// A thread that reads back its own element is handed nothing.
    fn is_hand_off(&self, write: EventId, load: EventId) -> bool {
        let Subject { program, lanes, .. } = *self.subject;
        let [written, read] = [write, load].map(|it| Word::of(program, program.access(it)));
        let is_same = written.key() == read.key();
        if self.earlier.contains(write.index()) {
            !is_same || self.gives_turn || !lanes.is_own_to_block(read.address)
        } else {
            !is_same && load < write
        }
    }

    /// Whether a warp makes a write and not the signal. A block whose shape is a guess may also be one row.
    fn is_by_other_warps(&self, write: EventId) -> bool {
        let Subject { program, lanes, .. } = *self.subject;
        let [data, signal] = [write, self.write.event].map(|it| program.block_of(it));
        let has_others = |lanes: &Lanes<'_>| {
            let warps = |block| lanes.threads(block).ones().map(|thread| thread / 32).dedup();
            lanes.crowd(data).warps && warps(data).any(|it| !warps(signal).contains(&it))
        };
        let row = BlockLayout { sizes: [lanes.shape.sizes.iter().product(), 1, 1], ..lanes.shape };
        has_others(lanes) && (lanes.shape.is_given || has_others(&Lanes::new(program, row)))
    }

    fn finding(&self, lack: Lack, write: EventId, load: EventId) -> Finding {
        let (program, reporter) = (self.subject.program, self.subject.reporter());
        let (rule, problem, remedy) = match lack {
            Lack::Scope => (
                Rule::NarrowScope,
                "the signal goes to a peer that a table of pointers names, and reaches this GPU only",
                "if the peers are other GPUs, give the signal, its fence and its wait the scope of the system (`.sys`)".to_owned(),
            ),
            _ => reporter.lack_of_hand_off(lack),
        };
        let mut labels = [
            program.label(write, "the data is written here"),
            program.label(self.write.event, "this signals it"),
            program.label(load, "a block that has seen the signal reads the same array here"),
        ];
        match (rule, lack) {
            (Rule::EarlyRelease | Rule::NarrowScope, _) => labels.swap(0, 1),
            (_, Lack::Acquire) => labels.rotate_right(1),
            _ => {}
        }
        let [first, others @ ..] = labels;
        Finding::new(rule, problem, first, remedy).with(others)
    }
}

/// Each GPU of a node runs one kernel with its own rank among the arguments. That picks the entry of a table at which it
/// waits, and it signals at others.
fn is_for_peer(program: &Program<'_>, write: &ArrayUse, poll: &ArrayUse) -> bool {
    let (Some(theirs), Some(own)) = (write.table_entry, poll.table_entry) else { return false };
    let sources = program.summaries.sources(program.graph()[own].args[0]);
    sources.is_within(Sources::PARAMETER.and(Sources::COMPARISON))
        && program.summaries.fingerprint(theirs) != program.summaries.fingerprint(own)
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
