//! Mbarriers. A phase is over when it has had all its arrivals and is owed no bytes.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::location::Location;
use super::order::{Clock, Moment};
use super::transfer::PendingTile;
use super::warp::{Read, State};
use super::{Active, Ending, Goal, Run};
use crate::facts::values::{self, Blocks, EventId, EventKind, Op, Operation, Tracked, Value};
use crate::limits;
use crate::machine::fault::MisuseKind;
use crate::machine::input::Input;
use crate::machine::term::Concolic;
use crate::machine::vector::{LaneMask, Vector, each_lane};

/// How long a copy takes, in nanoseconds.
const COPY_TIME: u64 = 1000;
/// When a tensor copy lands at the latest, though warps are still running.
const TENSOR_COPY_TIME: u64 = 100_000;

#[derive(Debug)]
pub(super) struct MbarrierObject {
    pub made: Moment,
    pub expected: u32,
    pub pending: u32,
    /// The bytes that are expected and have not come.
    pub owed: i32,
    pub phase: u32,
    first_parity: u32,
    pub arrivals: Vec<Moment>,
    has_made_up_count: bool,
    has_made_up_bytes: bool,
    /// Every event that has arrived at it, or brought it bytes.
    pub signallers: FxHashSet<EventId>,
    /// How many of the next phase's arrivals have been dropped in this one.
    dropped: u32,
    /// Whether a copy of unknown size is bringing bytes.
    has_tensor_copy: bool,
    /// The most bytes that its copies of made-up sizes may have lost in being rounded down to 16, which real sizes are multiples of.
    rounding: i32,
    /// Those of this phase, if their memory is watched.
    pub tiles: Vec<PendingTile>,
    pub clock: Clock,
    /// What is past once the last phase is over.
    completed: Clock,
    /// The arrivals of the last phase, and of the one before it.
    earlier: [Vec<Moment>; 2],
    /// The waits that have seen the last phase end.
    observers: Vec<Moment>,
    waits: FxHashSet<EventId>,
}

impl MbarrierObject {
    fn new(made: Moment, count: Concolic, first_parity: u32) -> Self {
        let (arrivals, signallers, clock, completed, earlier, observers, waits) =
            Default::default();
        Self {
            made,
            expected: count.number,
            pending: count.number,
            owed: 0,
            phase: 0,
            first_parity,
            arrivals,
            has_made_up_count: count.term.is_some(),
            has_made_up_bytes: false,
            signallers,
            dropped: 0,
            has_tensor_copy: false,
            rounding: 0,
            tiles: Vec::new(),
            clock,
            completed,
            earlier,
            observers,
            waits,
        }
    }

    /// That of the current phase.
    fn parity(&self) -> u32 {
        (self.first_parity + self.phase) % 2
    }

    /// Whether all that it lacks is the bytes of copies whose sizes are not known.
    fn is_in_flight(&self) -> bool {
        let unknown = if self.has_tensor_copy { limits::COPY_BYTES as i32 } else { self.rounding };
        self.pending == 0 && (1..=unknown).contains(&self.owed)
    }
}

/// The lanes that act on one mbarrier.
type Targets = SmallVec<[(Location, LaneMask); 2]>;

impl Run<'_> {
    pub(super) fn mbarrier(
        &mut self,
        active: Active,
        event: EventId,
        use_: &values::Mbarrier,
    ) -> State {
        let ranks = self.multicast_ranks(active, use_.blocks);
        let targets = self.targets(active, use_, &ranks);
        let is_init = matches!(use_.operation, Operation::Init { .. });
        if targets.iter().any(|&(location, _)| self.is_reserved(location)) {
            for result in self.setup.slice.program.event(event).kind.results() {
                self.assign(active, result, Vector::Same(true.into()));
            }
            return State::Ready;
        }
        let address = self.read(active, use_.address).first(active.lanes);
        self.note_operand(event, address);
        let is_made_up = address.term.is_some();
        if !targets
            .iter()
            .all(|&(location, _)| self.reach(active.warp, event, location, is_made_up))
        {
            return State::Ready;
        }
        let moment = self.now(active.warp, event);
        for &(location, _) in targets.iter().filter(|_| !is_init) {
            let Some(mbarrier) = self.mbarriers.get(&location) else {
                self.memory.wake_at_change(location);
                return State::Uninitialised(location);
            };
            if let Some(made) = self.warps[active.warp].clock.unordered(&[mbarrier.made]) {
                self.misuse(
                    MisuseKind::UseBeforeInit { offset: location.address() },
                    moment,
                    Some(made),
                );
            }
        }
        if !matches!(use_.operation, Operation::Test { .. }) {
            self.warps[active.warp].progress();
        }
        self.sync_lanes_of(active.warp, active.lanes);
        if let Some(tracked) = use_.tracks.filter(|_| self.setup.slice.is_watched(event)) {
            let bytes = match use_.operation {
                Operation::Update { bytes, .. } => {
                    Some(self.read(active, bytes).first(active.lanes))
                }
                Operation::TensorCopy { map } => {
                    self.box_bytes(active, map).map(|it| Concolic::from(it.wrapping_neg()))
                }
                _ => None,
            };
            let mbarriers: SmallVec<[_; 2]> =
                targets.iter().map(|&(location, _)| location).collect();
            self.track(active, event, (tracked, bytes), &mbarriers, &ranks);
        }
        for (location, lanes) in targets {
            self.operate(Active { lanes, ..active }, moment, location, use_.operation);
        }
        self.requests += u32::from(matches!(use_.operation, Operation::TakeWork { .. }));
        State::Ready
    }

    /// The blocks of the run that a mask names.
    fn multicast_ranks(&mut self, active: Active, blocks: Blocks) -> SmallVec<[usize; 8]> {
        let (Blocks::Mask(mask) | Blocks::Pairs(mask)) = blocks else { return SmallVec::new() };
        let (mask, size) =
            (self.read(active, mask).first(active.lanes).number, self.world.shape.cluster_size());
        let ranks = each_lane(mask).filter(|&rank| rank < size || mask != u32::MAX);
        ranks.map(|rank| self.peer(active.warp, rank)).collect()
    }

    fn targets(&mut self, mut active: Active, use_: &values::Mbarrier, ranks: &[usize]) -> Targets {
        if use_.is_uniform {
            active.lanes = 1 << active.lanes.trailing_zeros();
        }
        let addresses = self.read(active, use_.address);
        let mut targets = Targets::new();
        let is_same = matches!(addresses, Vector::Same(_));
        for lane in each_lane(active.lanes).take(if is_same { 1 } else { 32 }) {
            let (address, lanes) =
                (addresses.at(lane), if is_same { active.lanes } else { 1 << lane });
            self.trace.note(address);
            let addressed = self.in_cluster(active.warp, address.number);
            let mut add = |location| match targets.iter_mut().find(|(known, _)| *known == location)
            {
                Some((_, others)) if !use_.is_uniform => *others |= lanes,
                _ => targets.push((location, lanes)),
            };
            let in_block = |rank| Location::in_block(rank, address.number);
            match use_.blocks {
                Blocks::Own => add(in_block(self.rank(active.warp))),
                Blocks::Addressed => add(addressed),
                Blocks::Mask(_) => ranks.iter().for_each(|&rank| add(in_block(rank))),
                Blocks::Pairs(_) => {
                    ranks.iter().for_each(|rank| {
                        add(in_block(rank & !1 | addressed.rank().unwrap_or_default() & 1));
                    });
                }
            }
        }
        targets
    }

    fn operate(
        &mut self,
        active: Active,
        moment: Moment,
        location: Location,
        operation: Operation,
    ) {
        match operation {
            Operation::Init { count, parity } => {
                let count = self.read_count(active, moment.event, count);
                // A count that follows from the block's shape is never 0 for the shape that is meant.
                if count == Concolic::default() && self.world.shape.is_block_guessed {
                    self.ending = Some(Ending::Unfit);
                }
                let first_parity = self.read(active, parity).first(active.lanes).number >> 31;
                self.mbarriers.insert(location, MbarrierObject::new(moment, count, first_parity));
                self.announce(location, self.warps[active.warp].clock.nanoseconds);
            }
            Operation::Invalidate => drop(self.mbarriers.remove(&location)),
            Operation::Update { arrivals, bytes, drops, token } => {
                let [arrivals, bytes] =
                    [arrivals, bytes].map(|amount| self.total(active, moment.event, amount));
                self.try_whole_copies(moment.event, bytes);
                let parity = self.mbarriers[&location].parity() << 31;
                token.map(|token| self.assign(active, token, Vector::Same(parity.into())));
                self.update_mbarrier(moment, location, arrivals, bytes, drops);
            }
            Operation::TensorCopy { map } => {
                let bytes = self.box_bytes(active, map);
                self.trace.has_unsized_copy |= bytes.is_none();
                self.mbarriers
                    .entry(location)
                    .and_modify(|it| it.has_tensor_copy |= bytes.is_none());
                self.update_mbarrier(
                    moment,
                    location,
                    Concolic::default(),
                    bytes.unwrap_or_default().wrapping_neg().into(),
                    false,
                );
            }
            Operation::TakeWork { response } => {
                self.answer_request(active, location, response);
                self.update_mbarrier(
                    moment,
                    location,
                    Concolic::default(),
                    16_u32.wrapping_neg().into(),
                    false,
                );
            }
            Operation::Test { parity, result } => {
                let parity = self.read(active, parity);
                self.note_operand(moment.event, parity.first(active.lanes));
                let current = self.mbarriers[&location].parity();
                let is_over = Vector::of(active.lanes, |lane| {
                    (parity.at(lane).number >> 31 != current).into()
                });
                self.observe(moment, location, is_over.truths(active.lanes) != 0);
                self.assign(active, result, is_over);
            }
        }
    }

    fn total(&mut self, active: Active, event: EventId, amount: Value) -> Concolic {
        let amounts = self.read(active, amount);
        let total = match amounts {
            Vector::Same(amount) => {
                self.world.terms.binary(Op::Mul, amount, active.lanes.count_ones())
            }
            Vector::Each(_) => each_lane(active.lanes).fold(Concolic::default(), |sum, lane| {
                self.world.terms.binary(Op::Add, sum, amounts.at(lane))
            }),
        };
        self.note_operand(event, total);
        total
    }

    /// A copy moves a multiple of 16 bytes, so a made-up size is worth trying as one.
    fn try_whole_copies(&mut self, event: EventId, bytes: Concolic) {
        let terms = &mut self.world.terms;
        let (rest, is_some) =
            (terms.binary(Op::And, bytes, 15), terms.binary(Op::Less { signed: false }, 0, bytes));
        let is_whole = terms.binary(Op::Less { signed: false }, rest, is_some);
        self.trace.decide(Goal::Count { event, guess: 0, truth: is_whole.number != 0 }, is_whole);
    }

    fn update_mbarrier(
        &mut self,
        moment: Moment,
        location: Location,
        arrivals: Concolic,
        bytes: Concolic,
        drops: bool,
    ) {
        let (clock, offset) = (&self.warps[moment.warp].clock, location.address());
        let Some(mbarrier) = self.mbarriers.get_mut(&location) else { return };
        mbarrier.has_made_up_count |= arrivals.term.is_some();
        mbarrier.has_made_up_bytes |= bytes.term.is_some();
        let is_bulk_copy = matches!(
            self.setup.slice.program.event(moment.event).kind,
            EventKind::Mbarrier(values::Mbarrier {
                tracks: Some(Tracked::Copy { is_bulk: true, .. }),
                ..
            })
        );
        mbarrier.rounding += if is_bulk_copy && bytes.term.is_some() { 15 } else { 0 };
        let Some(pending) = mbarrier.pending.checked_sub(arrivals.number) else {
            let kind = MisuseKind::Overflow {
                offset,
                arrivals: arrivals.number,
                pending: mbarrier.pending,
            };
            let made = mbarrier.made;
            if mbarrier.has_made_up_count || mbarrier.has_made_up_bytes && mbarrier.pending == 0 {
                self.ending = Some(Ending::Void);
            } else {
                self.misuse(kind, moment, Some(made));
            }
            return;
        };
        let unordered = clock.unordered(&mbarrier.earlier[0]).filter(|_| arrivals.number > 0);
        let is_copy = bytes.number.cast_signed() < 0;
        let landing = if is_copy { clock.nanoseconds + COPY_TIME } else { 0 };
        mbarrier.pending = pending;
        mbarrier.owed = mbarrier.owed.wrapping_add(bytes.number.cast_signed());
        mbarrier.dropped += if drops { arrivals.number } else { 0 };
        mbarrier.arrivals.extend((arrivals.number > 0).then_some(moment));
        mbarrier.signallers.insert(moment.event);
        mbarrier.clock.join(clock);
        mbarrier.clock.nanoseconds = mbarrier.clock.nanoseconds.max(landing);
        if pending == 0 && mbarrier.owed == 0 && !mbarrier.arrivals.is_empty() {
            self.complete_phase(location);
        }
        if unordered.is_some() {
            self.misuse(MisuseKind::PhaseRace { offset }, moment, unordered);
        }
    }

    fn complete_phase(&mut self, location: Location) {
        let Some(mbarrier) = self.mbarriers.get_mut(&location) else { return };
        let (tiles, bytes) = (std::mem::take(&mut mbarrier.tiles), mbarrier.owed.cast_unsigned());
        let bytes = if mbarrier.has_made_up_bytes { 0 } else { bytes };
        let overrun =
            mbarrier.clock.unordered(&mbarrier.observers).zip(mbarrier.arrivals.last().copied());
        mbarrier.expected -= std::mem::take(&mut mbarrier.dropped).min(mbarrier.expected);
        (mbarrier.pending, mbarrier.owed, mbarrier.has_tensor_copy) = (mbarrier.expected, 0, false);
        mbarrier.rounding = 0;
        mbarrier.phase += 1;
        mbarrier.earlier.swap(0, 1);
        mbarrier.earlier[0] = std::mem::take(&mut mbarrier.arrivals);
        mbarrier.observers.clear();
        mbarrier.completed = mbarrier.clock.clone();
        let now = mbarrier.clock.nanoseconds;
        self.announce(location, now);
        self.land_tiles(&tiles, bytes);
        if let Some((observer, arrival)) = overrun {
            self.misuse(
                MisuseKind::Overrun { offset: location.address() },
                observer,
                Some(arrival),
            );
        }
    }

    fn observe(&mut self, moment: Moment, location: Location, is_over: bool) {
        let warp = &mut self.warps[moment.warp];
        let Some(mbarrier) = self.mbarriers.get_mut(&location) else { return };
        warp.note_read(Read { location, event: moment.event });
        let is_new = mbarrier.waits.insert(moment.event);
        let mut early = None;
        if is_over {
            // Had it come before the phase ahead of this one was over, it would have been let through at once.
            early = warp.clock.unordered(&mbarrier.earlier[1]);
            warp.clock.join(&mbarrier.completed);
            mbarrier.observers.retain(|observer| observer.warp != moment.warp);
            mbarrier.observers.push(moment);
            let most = self.trace.phases.entry(location.address()).or_default();
            *most = mbarrier.phase.max(*most);
        }
        if is_new {
            let is_stage = |(other, mbarrier): &(&Location, &MbarrierObject)| {
                other.rank() == location.rank() && mbarrier.waits.contains(&moment.event)
            };
            self.trace.stages =
                self.trace.stages.max(self.mbarriers.iter().filter(is_stage).count() as u32);
        }
        if early.is_some() {
            self.misuse(MisuseKind::EarlyWait { offset: location.address() }, moment, early);
        }
    }

    /// The cluster is given its own work again, as often as the scenario says.
    fn answer_request(&mut self, active: Active, mbarrier: Location, response: Value) {
        let rank = mbarrier.rank().unwrap_or_default();
        let first =
            Location::in_block(rank, self.read(active, response).first(active.lanes).number);
        let [x, y, z] =
            [0, 1, 2].map(|axis| self.world.block_index(self.peer(active.warp, 0) as u32, axis));
        let taken = self.world.input(Input::TakenWork);
        let terms = &mut self.world.terms;
        let raised = terms.binary(Op::ShiftLeft, z, 16);
        let is_valid = terms.binary(Op::Less { signed: false }, self.requests, taken);
        let words = [x, terms.binary(Op::Or, y, raised), is_valid, Concolic::default()];
        for (part, word) in words.into_iter().enumerate() {
            self.store(active.warp, first.word(part), 0, 4, word);
        }
    }

    /// How many tensor copies a phase takes is not in the code. So one lands as late as it can, when all
    /// that could have been started has been, and is then taken to bring what is owed.
    pub(super) fn land_tensor_copy(&mut self, started_before: u64) -> bool {
        let in_flight = self.mbarriers.iter_mut().filter(|(_, mbarrier)| mbarrier.is_in_flight());
        let first =
            in_flight.min_by_key(|(location, mbarrier)| (mbarrier.clock.nanoseconds, **location));
        let Some((&location, mbarrier)) =
            first.filter(|(_, it)| it.clock.nanoseconds < started_before)
        else {
            return false;
        };
        mbarrier.clock.nanoseconds += COPY_TIME;
        self.world.steps += self.mbarriers.len() as u64 / 4;
        self.complete_phase(location);
        true
    }

    /// A warp that counts its tries never lets the machine come to rest.
    pub(super) fn land_overdue_copies(&mut self, now: u64) {
        if now >= self.next_landing {
            self.next_landing = now + TENSOR_COPY_TIME;
            while self.land_tensor_copy(now.saturating_sub(TENSOR_COPY_TIME)) {}
        }
    }
}
