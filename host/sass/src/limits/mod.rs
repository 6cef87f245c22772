//! Every bound on the checker's work, by what happens at it.

// Past these, the kernel is `unknown`.

/// The instructions of a kernel once its calls are expanded.
pub(crate) const INSTRUCTIONS: usize = 2_000_000;
/// Calls within calls.
pub(crate) const CALL_DEPTH: usize = 64;
/// The bytes of linked code that a kernel may call through pointers. nvdisasm takes 50 to 75 times as much memory.
pub(crate) const POINTEE_BYTES: u64 = 4 << 20;
/// Loops within loops.
pub(crate) const LOOP_DEPTH: usize = 200;
/// How far down a legacy warp's stack a `BRK`, `CONT` or `SYNC` looks for its token.
pub(crate) const TOKEN_DEPTH: usize = 64;
/// The passes in which the values of loops must settle.
pub(crate) const VALUE_PASSES: usize = 24;
/// The steps of all searches along paths: a fixed allowance, and so many for each instruction.
pub(crate) const PATH_STEPS: (usize, usize) = (32_000_000, 400);
/// The values that a loop compares or combines one word with.
pub(crate) const COMPARANDS: usize = 32;
/// The pairs of locks of which one is waited for while the other is held.
pub(crate) const LOCK_NESTINGS: usize = 256;

// Past these, a loop that might be a wait is not judged, and the kernel is `unknown`.

/// The depth of an expression in a branch's condition.
pub(crate) const EXPRESSION_DEPTH: u32 = 96;
/// The polls of one word in one loop. More than that are usually unrolled copies.
pub(crate) const POLLS_PER_WORD: usize = 3;
/// The loops round a poll.
pub(crate) const POLL_LEVELS: usize = 3;
/// The blocks of a loop that retries a bounded spin, or polls with an add.
pub(crate) const SMALL_LOOP: usize = 24;
/// The words of the stack whose values are followed.
pub(crate) const STACK_WORDS: usize = 512;

// Past these, the machine stops. A sync that no finished run has passed by then makes the kernel `unknown`.

/// The blocks of a cluster. No GPU launches more.
pub(crate) const CLUSTER_BLOCKS: u32 = 16;
/// The steps of all the runs of a kernel. One is about an operation of one warp.
pub(crate) const MACHINE_STEPS: u64 = 40_000_000;
/// Those after the first run that finishes, for a kernel with only warp syncs, flags and whole-block barriers:
/// once it has passed them all, and until then.
pub(crate) const PLAIN_STEPS: (u64, u64) = (300_000, 1_200_000);
/// The steps that the searches for races and in a grid may take without covering more: with no race in sight, and with one.
pub(crate) const IDLE_STEPS: (u64, u64) = (100_000, 300_000);
/// Those of the search for races, with no race in sight, while some accesses have not been reached.
pub(crate) const REACHING_STEPS: u64 = 600_000;
/// They also get enough to repeat their longest run so many times.
pub(crate) const RERUNS: u64 = 2;
/// The steps of all the runs that look for races, and of all those of a grid.
pub(crate) const RACE_STEPS: u64 = 12_000_000;
/// Those of the runs that vary the one with the most contention.
pub(crate) const BUSY_STEPS: u64 = 400_000;
/// Those that a grid gets on top, for the seed whose data leads from one block to the rows of others.
pub(crate) const SPREAD_STEPS: u64 = 400_000;
/// Those of the runs that look for races within a block in global memory.
pub(crate) const EXCHANGE_STEPS: u64 = 500_000;
/// The steps of all the runs that try the neighbours of a recorded launch.
pub(crate) const NEIGHBOUR_STEPS: u64 = 3_000_000;
/// Those of the runs of further blocks, where each looks up its own entry of a table that was given.
pub(crate) const OTHER_BLOCKS_STEPS: u64 = 1_000_000;
/// The guessed shapes that are searched for races.
pub(crate) const RACE_SHAPES: usize = 4;
/// The races that are reported for one kernel.
pub(crate) const RACES_SHOWN: usize = 4;
/// The runs in which one race is kept, in case the inputs of some are found to be too large.
pub(crate) const SIGHTINGS: usize = 4;
/// The runs with smaller sizes that are made to see whether they are.
pub(crate) const ALIBI_RUNS: usize = 8;
/// The rounds of a loop after which two accesses that have not met are taken to be to different arrays.
pub(crate) const ALIBI_ROUNDS: u32 = 3;
/// The instructions after a racing read within which its value must be seen to be thrown away.
pub(crate) const FOLLOWED_INSTRUCTIONS: usize = 20_000;
/// The races that one run keeps.
pub(crate) const RACES: usize = 512;
/// The bytes of one copy. No block has more shared memory.
pub(crate) const COPY_BYTES: u32 = 256 << 10;
/// The blocks of a grid that is run.
pub(crate) const GRID_BLOCKS: u32 = 8;
/// The rounds of a loop of fixed length in a grid whose blocks do not wait for each other.
pub(crate) const GRID_ROUNDS: u32 = 128;
/// The steps after which no further scenario of a grid is run again with some blocks far ahead of the others.
pub(crate) const UNEVEN_STEPS: u64 = 300_000;
/// The steps of a run on made-up arguments.
pub(crate) const RUN_STEPS: u64 = 4_000_000;
/// Those of a grid, once a shorter run has finished.
pub(crate) const GRID_RUN_STEPS: u64 = 400_000;
/// The terms that one run records, which bounds its memory.
pub(crate) const TERMS: usize = 2_000_000;
/// The rounds of a loop whose count is made up.
pub(crate) const MADE_UP_TRIPS: u32 = 70;
/// The same for an outermost loop of a kernel with only plain syncs, once its run has taken so many steps: the rest are for a shorter one.
pub(crate) const COSTLY_TRIPS: (u32, u64) = (4, 150_000);
/// Those steps for a loop that draws its work with an atomic, if the arguments are all given: a block that runs alone takes the whole grid's.
pub(crate) const COSTLY_WHOLE_STEPS: u64 = 500_000;
/// The rounds of a loop that is run to reach a late test of its counter.
pub(crate) const LATE_ROUNDS: u32 = 4200;
/// The steps that such a run has at least.
pub(crate) const LONG_RUN_STEPS: u64 = 1_000_000;
/// The rounds of a loop with a sync that shorter runs did not come to.
pub(crate) const LONG_ROUNDS: u32 = 260;
/// The rounds of a loop whose count is made up, in a run that has a branch forced.
pub(crate) const FORCED_TRIPS: u32 = 3;
/// The first executions of a sync, the last terms of its operand, and the entries of a table, whose conditions are tried both ways.
pub(crate) const CHOICE_ROUNDS: u32 = 2;
pub(crate) const CHOICE_TERMS: usize = 48;
pub(crate) const TABLE_ENTRIES: u32 = 16;
/// In the searches for races and in a grid: the rounds of a loop in a run that is still cheap, and those whose count is varied.
pub(crate) const WATCHED_TRIPS: (u32, u32) = (1024, 10);
/// The period of a remainder whose branch is tried for every value.
pub(crate) const PERIOD: u32 = 32;
/// A made-up size. Only a float, or a constant that the code itself compares with, is larger.
pub(crate) const MADE_UP_SIZE: u32 = 1 << 20;
/// A made-up place in the grid.
pub(crate) const MADE_UP_INDEX: u32 = 1 << 12;
/// The runs from which the search tries to take a branch the other way.
pub(crate) const ATTEMPTS: u32 = 6;
/// The same for a branch that a sync which no run has reached depends on.
pub(crate) const WANTED_ATTEMPTS: u32 = 24;
/// The earlier decisions that it puts right, if its change has undone them.
pub(crate) const REPAIRS: usize = 3;
/// The inputs that one attempt changes in turn.
pub(crate) const INPUTS_TRIED: usize = 32;
/// It tries no further input once it has used this part of the steps that are left: one in so many.
pub(crate) const ATTEMPT_SHARE: u64 = 16;
/// The constants of the code that it tries for each.
pub(crate) const CONSTANTS_TRIED: usize = 8;
/// The random values that it tries for several inputs at once, and the operations that those may take in all.
pub(crate) const RANDOM_TRIALS: (usize, usize) = (1024, 1_000_000);
/// The largest of those values.
pub(crate) const RANDOM_SIZE: u32 = 1 << 10;

// Past these, something is forgotten, so that more paths and more lanes seem possible.

/// The blocks that a merge may span to become a select, which keeps its condition.
pub(crate) const SELECT_SPAN: usize = 16;
/// The float operations that the syncs may depend on, for all of them to be followed.
pub(crate) const FLOATS: usize = 256;
/// Otherwise, those that are followed back from a test.
pub(crate) const FLOAT_DEPTH: u32 = 8;
/// The terms that the solver follows back from one condition. Earlier ones keep the values that they had.
pub(crate) const CONDITION_TERMS: usize = 4096;
/// The facts of one path.
pub(crate) const FACTS: usize = 64;
/// Those of them that are about reads. The latest are kept.
pub(crate) const REMEMBERED_READS: usize = 12;
/// The facts that are learnt from one branch.
pub(crate) const FACTS_PER_BRANCH: usize = 32;
/// The words of shared memory through which a thread tells its group what it has read.
pub(crate) const RELAYS: usize = 16;
/// The depth of a condition that keeps some threads out.
pub(crate) const GUARD_DEPTH: u32 = 6;

// These define what the rules recognise. `docs/checker.md` says what lies outside.

/// The runs that stall at waits which no run has got past, before none is taken to.
pub(crate) const STALLS: usize = 96;
/// A structure whose fields are taken to be free of each other, as separate arguments are, when a race is judged.
pub(crate) const PLAIN_STRUCTURE_BYTES: u32 = 96;
/// The blocks of the grid whose lock addresses are compared.
pub(crate) const SAMPLE_BLOCKS: u32 = 8;
/// The volatile loads and stores that are tried as the flags of a litmus test.
pub(crate) const FLAGS: usize = 32;
/// The statements of a wait on a weak load in PTX.
pub(crate) const PTX_LOOP: usize = 256;

#[cfg(test)]
mod tests;
