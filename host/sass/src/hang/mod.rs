//! Says what the threads of a core dump wait for.
//!
//! 1. [`exceptions`] looks for threads that trapped or raised an exception. If there are any, nothing else matters.
//! 2. [`position`] places each thread in the kernel's control flow, and [`thread`] evaluates the kernel's SSA
//!    values from the thread's registers.
//! 3. [`awaited`] finds what each thread is blocked on. Given an earlier dump, [`movement`] drops the waits of
//!    the threads that have moved since.
//! 4. [`groups`] gathers the threads by wait, and [`signals`] finds the groups that could end each wait.
//! 5. [`cause`] follows that wait-for graph to its root, and [`describe`] puts it all into words.
//!
//! `docs/hung.md` says what a dump cannot show.

mod awaited;
mod barriers;
mod cause;
mod describe;
mod exceptions;
mod groups;
mod mbarrier;
mod movement;
mod position;
mod signals;
mod thread;

use itertools::Itertools;

use crate::Kernel;
use crate::core_dump::Grid;
use crate::facts::flow::Flow;
use crate::facts::program::Program;
use crate::facts::values::{Relays, Values};
use crate::stall::{Awaited, Place};

use position::{Positions, Stacks};

/// What one launch was doing when its dump was taken.
#[derive(Clone, Debug)]
pub struct Hang {
    /// Its shape, with the number of blocks that are not resident and of threads that have exited.
    pub launch: String,
    /// Whether it is getting anywhere.
    pub state: LaunchState,
    /// Its threads, grouped by what they do, with those that wait first. The texts call the first group `[1]`.
    pub groups: Vec<ThreadGroup>,
    /// Why it is in that state.
    pub causes: Vec<String>,
    /// Whether threads spin on global memory, which another GPU or the host could be about to write.
    pub polls_global_memory: bool,
}

/// Whether a launch is getting anywhere, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaunchState {
    /// It started after the earlier dump, or blocks of it have finished since.
    Progressing,
    /// Threads are running, and all waits depend on those. It is slow, or in an endless loop.
    Running,
    /// Threads wait, in the only dump that there is.
    Waiting,
    /// Threads have not moved between two dumps, and no running thread can release them.
    Stuck,
    /// A thread has trapped or raised an exception.
    Faulted,
}

impl LaunchState {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Progressing => "progressing",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Faulted => "faulted",
        }
    }

    /// Whether nothing is seen to be wrong.
    pub fn is_healthy(self) -> bool {
        self <= Self::Running
    }
}

/// Threads of all resident blocks that wait at one place for one thing, run in one loop, or faulted at one place.
#[derive(Clone, Debug)]
pub struct ThreadGroup {
    /// What they wait on: `barrier`, `mbarrier`, `cluster`, `warp`, `spin` or `registers`. In a
    /// [faulted](LaunchState::Faulted) launch it is `trap` or `exception`. `None` if they are running.
    pub kind: Option<&'static str>,
    /// How many they are.
    pub threads: usize,
    /// Who they are, and what they do.
    pub message: String,
    /// Empty if they are outside the kernel's code.
    pub place: CallPath,
    /// The numbers in the message, by name.
    pub figures: Vec<(&'static str, i128)>,
    /// What could end their wait.
    pub signals: Vec<Signal>,
}

/// An instruction that could end a wait.
#[derive(Clone, Debug)]
pub struct Signal {
    /// Empty if no one instruction is needed, as when the groups may either reach a barrier or exit.
    pub place: CallPath,
    /// The indices of the groups that can still reach it.
    pub groups: Vec<usize>,
}

/// The index of an instruction, and then that of each call that leads to it, innermost first.
pub type CallPath = Vec<usize>;

impl Kernel {
    /// What the threads of a launch of this kernel wait for. `earlier` has the launches of an earlier dump of
    /// the same process, by which a launch that is stuck is told from one that is slow.
    pub fn explain(&self, grid: &Grid<'_>, earlier: Option<&[Grid<'_>]>) -> Hang {
        if let Some(faulted) = exceptions::explain(self, grid) {
            return faulted;
        }
        let before = match earlier.map(|grids| grids.iter().find(|it| it.is_same_launch(grid))) {
            Some(None) => {
                let cause = "this launch began after the first look, so the job is making progress";
                return Hang::without_waits(grid, LaunchState::Progressing, Vec::new(), cause);
            }
            before => before.flatten(),
        };

        let stacks = Stacks::new(self, grid, before);
        let kernel = position::with_converged_paths(self);
        let flow = Flow::new(&kernel, &stacks.pointees(self));
        let values = Values::new(&kernel, &flow, &Relays::default(), &stacks.instructions());
        let program = Program::with_values(&kernel, flow, values);
        let positions = Positions::new(&program, &stacks);
        let mut thread_states = awaited::thread_states(&program, grid, &positions);
        let movement = before.map(|before| {
            let before = awaited::thread_states(&program, before, &positions);
            movement::compare(&program, &before, &mut thread_states)
        });
        let groups = groups::gather(&program, &thread_states);
        let needs = (0..groups.len()).map(|it| signals::needs(&program, &groups, it)).collect_vec();
        let (state, causes) = cause::diagnose(grid, &groups, &needs, movement);
        let polls_global_memory = groups.iter().any(|group| {
            matches!(
                group.awaited(),
                Some(Awaited::Word { place: None | Some(Place::Global(_)), .. })
            )
        });
        let groups = groups.iter().zip(&needs);
        let groups = groups.map(|(group, needs)| describe::group(&program, grid, group, needs));
        Hang {
            launch: describe::launch(grid),
            state,
            groups: groups.collect(),
            causes,
            polls_global_memory,
        }
    }
}

impl Hang {
    fn without_waits(
        grid: &Grid<'_>,
        state: LaunchState,
        groups: Vec<ThreadGroup>,
        cause: &str,
    ) -> Self {
        let (launch, causes) = (describe::launch(grid), vec![cause.to_owned()]);
        Self { launch, state, groups, causes, polls_global_memory: false }
    }
}

#[cfg(test)]
mod tests;
