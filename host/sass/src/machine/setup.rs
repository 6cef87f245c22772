//! What the runs of a kernel share.

use std::cell::{OnceCell, RefCell};
use std::sync::LazyLock;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments::{Arguments, argument_bases, global_use};
use super::arrays::ArrayUses;
use super::gate::{self, Criteria};
use super::guards::ThreadGuard;
use super::high_words::high_words;
use super::launch::Shape;
use super::register_use::RegisterUses;
use super::rules::Reporter;
use super::run::Goal;
use super::signals::Signals;
use super::slice::{self, Slice};
use super::{guards, remainder, switch, tables};
use crate::attributes::KernelAttributes;
use crate::facts::flow::{BlockId, Dependence, LoopId};
use crate::facts::lanes::Lanes;
use crate::facts::program::Program;
use crate::facts::values::{Access, Event, EventId, Op, Sources, Space, Value};
use crate::facts::waits::Wait;
use crate::facts::words::{self, Word};
use crate::language::Language;
use crate::undecided::Undecided;
use crate::{BlockShape, Launch, Options, PreviousKernels};

/// A thread is given registers in multiples of this.
const REGISTER_UNIT: u32 = 8;

static NO_LAUNCH: LazyLock<Launch> = LazyLock::new(Launch::default);

/// What every pass knows of a kernel.
#[derive(Debug)]
pub(super) struct Subject<'a> {
    pub program: &'a Program<'a>,
    pub lanes: &'a Lanes<'a>,
    pub waits: &'a [Wait],
    pub dependence: Dependence,
    pub signals: Signals,
    pub arguments: Arguments<'a>,
    pub launch: &'a Launch,
    pub attributes: Option<&'a KernelAttributes>,
    /// The shape that the caller or the code requires.
    pub block: Option<BlockShape>,
    pub vetted: Vetted,
    /// See [`high_words`].
    pub high_words: FxHashSet<Op>,
    pub register_uses: RegisterUses<'a>,
    array_uses: OnceCell<ArrayUses>,
    thread_guards: RefCell<FxHashMap<(EventId, u8), Option<ThreadGuard>>>,
    language: Language,
    previous_kernels: Option<&'a dyn PreviousKernels>,
}

/// What the search for hangs has learnt of the shapes.
#[derive(Debug, Default)]
pub(super) struct Vetted {
    /// The one in which it found the syncs to work.
    pub suited: Option<Shape>,
    /// The guesses before that one, in which they failed.
    pub unsuited: Vec<Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    Hangs,
    Races,
    Exchanges,
    Grid,
}

impl Pass {
    pub(super) fn is_for_races_in_block(self) -> bool {
        matches!(self, Self::Races | Self::Exchanges)
    }
}

/// What is the same for every run of one pass.
#[derive(Debug)]
pub(super) struct Setup<'a> {
    pub subject: &'a Subject<'a>,
    pub pass: Pass,
    pub slice: Slice<'a>,
    pub criteria: Criteria,
    pub tables: tables::Tables,
    pub timers: FxHashSet<EventId>,
    pub remainders: FxHashMap<BlockId, remainder::Test>,
    pub switches: FxHashMap<BlockId, EventId>,
    /// In a grid, the loads whose results are used as pointers.
    pub pointer_loads: FxHashSet<EventId>,
    /// Whether it has a fence or an atomic that reaches the host and other GPUs.
    pub talks_to_system: bool,
    /// Whether the search is kept short. Most kernels are [plain](Criteria::is_plain), and seldom hang.
    pub is_brief: bool,
    retries: FxHashMap<EventId, EventId>,
    /// The watched events, by [kind](access_kinds).
    pub kinds: Vec<Vec<EventId>>,
    ordering_branches: FxHashSet<BlockId>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        program: &'a Program<'a>,
        lanes: &'a Lanes<'a>,
        waits: &'a [Wait],
        block: Option<BlockShape>,
        options: &Options<'a>,
    ) -> Result<Self, Undecided> {
        let launch = options.launch.unwrap_or(&NO_LAUNCH);
        let attributes = options.attributes.and_then(|all| all.of(&program.kernel.symbol));
        let dependence = slice::dependence(program);
        let high_words = high_words(program);
        Ok(Self {
            program,
            lanes,
            waits,
            signals: Signals::new(program, waits, &dependence),
            dependence,
            arguments: Arguments::new(program, launch, attributes, &high_words)?,
            high_words,
            launch,
            attributes,
            block,
            vetted: Vetted::default(),
            register_uses: RegisterUses::new(program.kernel),
            array_uses: OnceCell::new(),
            thread_guards: RefCell::default(),
            language: Language::of(program.kernel, options.ptx),
            previous_kernels: options.previous_kernels,
        })
    }

    /// The one shape that the caller and the cubin leave, or else each that is worth trying.
    pub(super) fn shapes(&self) -> Result<Vec<Shape>, Undecided> {
        let none = KernelAttributes::default();
        let has_remote_accesses = !gate::remote_accesses(self.program).is_empty();
        let attributes = self.attributes.unwrap_or(&none);
        let mut shapes = Shape::candidates(
            self.program,
            self.block,
            self.launch,
            attributes,
            has_remote_accesses,
        )?;
        shapes.retain(|shape| !self.vetted.unsuited.contains(shape));
        Ok(shapes)
    }

    pub(super) fn array_uses(&self) -> &ArrayUses {
        self.array_uses.get_or_init(|| ArrayUses::new(self.program, self.lanes, &self.signals))
    }

    /// See [`guards::thread_guard`].
    pub(super) fn thread_guard(&self, load: EventId, part: u8) -> Option<ThreadGuard> {
        *self
            .thread_guards
            .borrow_mut()
            .entry((load, part))
            .or_insert_with(|| guards::thread_guard(self.program, load, part))
    }

    pub(super) fn reporter(&self) -> Reporter<'_> {
        let Self { program, ref arguments, attributes, language, launch, previous_kernels, .. } =
            *self;
        Reporter { program, arguments, attributes, language, launch, previous_kernels }
    }

    /// The words of constant bank 2, where the compiler keeps numbers of its own.
    pub(super) fn literals(&self) -> &'a [u32] {
        self.attributes.map_or(&[], |attributes| &attributes.literals)
    }

    /// The registers that each thread starts with.
    pub(super) fn registers(&self) -> Option<u32> {
        Some(self.attributes?.registers?.next_multiple_of(REGISTER_UNIT))
    }

    /// Where the shared variables that the kernel declares end, and dynamic shared memory starts.
    pub(super) fn static_shared_end(&self) -> u32 {
        self.attributes.map_or(0, |attributes| attributes.shared_bytes)
    }

    /// Whether the grid and all arguments are given.
    pub(super) fn is_launch_whole(&self) -> bool {
        self.arguments.are_all_given && self.launch.grid.is_some()
    }

    /// Whether the launch or the code shows that it is run with more than one block.
    pub(super) fn is_for_grid(&self) -> bool {
        let mut places = (0..3).flat_map(|axis| [Op::BlockIndex(axis), Op::GridSize(axis)]);
        self.launch.grid.is_some()
            || places.any(|place| self.program.graph().has_leaf(place))
            || self.array_uses().has_block_ticket
    }

    /// Whether a word that the whole block loads from one place, such as a length, may steer it.
    pub(super) fn loads_sizes(&self) -> bool {
        let is_shared_by_all =
            |it: &Access| !self.program.summaries.sources(it.address).has(Sources::THREAD);
        let mut accesses = self.program.accesses();
        accesses.any(|(_, it)| it.space == Space::Global && !it.writes() && is_shared_by_all(it))
    }

    /// Its waits on words of global memory.
    pub(super) fn global_waits(&self) -> impl Iterator<Item = &'a Wait> {
        self.waits.iter().filter(|it| it.poll.word.space == Space::Global)
    }

    /// Whether it spins on a word of global memory for a signal or a turn, and not to win a lock.
    pub(super) fn waits_for_blocks(&self) -> bool {
        self.global_waits().any(|it| !it.is_for_mutex())
    }

    /// Whether its index along an axis decides if a block waits on global memory.
    pub(super) fn takes_turns_along(&self, axis: u8) -> bool {
        let program = self.program;
        let branches = self.controllers(self.global_waits().map(|it| it.poll.event)).into_iter();
        let tests = branches.filter_map(|it| program.condition(it));
        let parts = program.slice(tests, |it| program.reader(it).is_none());
        parts.iter().any(|&it| program.graph()[it].op == Op::BlockIndex(axis))
    }

    /// Whether a run that never waits for the kernel before may be of an ordinary launch, as a flag among the arguments says.
    pub(super) fn may_be_independent(&self) -> bool {
        let program = self.program;
        let is_flag = |it: Value| {
            it != Value::ONE
                && program
                    .summaries
                    .sources(it)
                    .is_within(Sources::PARAMETER.and(Sources::COMPARISON))
        };
        let is_optional = |(id, guard): (EventId, Value)| {
            let branches = self.dependence.branches[program.block_of(id)].iter();
            branches.filter_map(|&it| program.condition(it)).chain([guard]).any(is_flag)
        };
        let is_launched_so = || {
            program.dependency_waits().next().is_none()
                || program.dependency_waits().any(is_optional)
        };
        self.launch.dependent.map_or_else(is_launched_so, |it| !it)
    }

    /// The wait that a read polls for.
    pub(super) fn wait_at(&self, read: EventId) -> Option<&'a Wait> {
        let word = Word::of(self.program, self.program.event(read).access()?).key();
        let block = self.program.block_of(read);
        let mut waits = self.waits.iter().filter(|wait| wait.poll.word.key() == word);
        waits.find(|wait| wait.losers().contains(&block))
    }

    /// The branches that decide whether any of `events` is run, directly or through other branches.
    pub(super) fn controllers(
        &self,
        events: impl IntoIterator<Item = EventId>,
    ) -> FxHashSet<BlockId> {
        let mut pending = events.into_iter().map(|id| self.program.block_of(id)).collect_vec();
        let mut seen = FxHashSet::default();
        while let Some(block) = pending.pop() {
            pending.extend(self.dependence.branches[block].iter().filter(|&&it| seen.insert(it)));
        }
        seen
    }
}

impl<'a> Setup<'a> {
    pub(super) fn new(subject: &'a Subject<'a>, pass: Pass, criteria: Criteria) -> Self {
        let program = subject.program;
        let slice = Slice::new(program, &subject.dependence, &criteria);
        Self {
            subject,
            pass,
            tables: tables::tables(program, subject.literals()),
            retries: slice.retries(),
            kinds: access_kinds(program, &criteria.watched),
            ordering_branches: subject.controllers(criteria.events()),
            timers: slice.timers(),
            remainders: remainder::tests(&slice),
            switches: switch::candidates(&slice),
            pointer_loads: if pass == Pass::Grid {
                pointer_loads(program)
            } else {
                FxHashSet::default()
            },
            talks_to_system: program.talks_to_system() == Some(true),
            is_brief: criteria.is_plain(program) && !subject.arguments.are_all_given,
            slice,
            criteria,
        }
    }

    /// Whether a branch decides if a sync, a fence or a wait is run.
    pub(super) fn orders(&self, branch: BlockId) -> bool {
        self.ordering_branches.contains(&branch)
    }

    /// Whether a loop round an event decides about a sync.
    pub(super) fn is_in_synced_loop(&self, event: EventId) -> bool {
        let program = self.slice.program;
        program.flow.loops_around(program.block_of(event)).any(|it| self.repeats_syncs(it))
    }

    /// Whether a loop has a branch that [decides about a sync](Self::orders).
    pub(super) fn repeats_syncs(&self, of_loop: LoopId) -> bool {
        self.slice.program.flow.loops[of_loop].blocks.iter().any(|&it| self.orders(it))
    }

    /// Whether a goal is one of the first ways of a branch that decides about a sync.
    pub(super) fn is_about_order(&self, goal: Goal) -> bool {
        matches!(goal, Goal::Branch { block, trips: 0..=1, .. } if self.orders(block))
    }

    /// Whether meeting a goal may order accesses differently. Within a block, a branch that only leaves some out cannot.
    pub(super) fn can_change_order(&self, goal: Goal) -> bool {
        match goal {
            Goal::Branch { block, .. } if self.pass.is_for_races_in_block() => self.orders(block),
            _ => true,
        }
    }

    /// Whether a branch decides how often one role comes to a sync, which another role may work out differently.
    pub(super) fn counts_syncs(&self, branch: BlockId) -> bool {
        self.pass == Pass::Hangs && !self.is_brief && self.orders(branch)
    }

    /// Whether loaded data decides at a branch if a sync is run, as for an empty row. What a round that skips it leaves
    /// behind may show only in the next.
    pub(super) fn skips_syncs(&self, branch: BlockId) -> bool {
        let program = self.slice.program;
        let is_on_data = |it| program.summaries.sources(it).has(Sources::MEMORY.and(Sources::VOTE));
        self.orders(branch) && program.values.blocks[branch].choice().is_some_and(is_on_data)
    }

    /// The event that stands for `event` in what has been covered.
    pub(super) fn first_try(&self, event: EventId) -> EventId {
        let earlier = |later: &EventId| self.retries.get(later).copied();
        std::iter::successors(Some(event), earlier).last().unwrap_or(event)
    }
}

/// Groups the accesses that use one array in one way between the same two syncs, as the copies in an unrolled loop do.
fn access_kinds(program: &Program<'_>, accesses: &[EventId]) -> Vec<Vec<EventId>> {
    let orders = |it: &Event| gate::is_sync(&it.kind) || it.access().is_some_and(Access::is_signal);
    let syncs = program.events().filter(|(_, it)| orders(it)).map(|(id, _)| id).collect_vec();
    let kind = |&id: &EventId| {
        let kind = &program.event(id).kind;
        let array = global_use(kind).map(|(address, _)| argument_bases(program, [address]));
        (syncs.partition_point(|&sync| sync < id), kind.memory_use(), array)
    };
    accesses.iter().copied().into_group_map_by(kind).into_values().sorted().collect()
}

fn pointer_loads(program: &Program<'_>) -> FxHashSet<EventId> {
    let global = program.accesses().filter(|(_, access)| access.space == Space::Global);
    let bases = words::bases(program, global.map(|(_, access)| access.address));
    let loads = bases.into_iter().filter_map(|base| match program.graph()[base].op {
        Op::Read { event, part: 0 } => Some(event),
        _ => None,
    });
    loads
        .filter(|&load| program.access(load).size >= 8 && !program.access(load).is_signal())
        .collect()
}
