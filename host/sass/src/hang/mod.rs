//! Says what the threads of a core dump wait for.
//!
//! [`position`] places each thread in the kernel's control flow, and [`thread`] computes the kernel's values from
//! its registers. With those, [`awaited`] names its wait, [`signals`] finds the threads that could end that, and
//! [`story`] and [`cause`] tell it. `docs/hung.md` says what a dump cannot show.

mod awaited;
mod barriers;
mod cause;
mod groups;
mod mbarrier;
mod polls;
mod position;
mod signals;
mod story;
mod thread;

use crate::Kernel;
use crate::core_dump::Grid;
use crate::facts::flow::Flow;
use crate::facts::program::Program;
use crate::facts::values::{Relays, Values};

use position::{Positions, Stacks};

/// What one launch was doing when its dump was taken.
#[derive(Clone, Debug)]
pub struct Hang {
    /// Its shape, with the blocks that are not resident and the threads that have exited.
    pub launch: String,
    /// Its threads by where they stand, those that wait first. The texts call the first group `[1]`.
    pub groups: Vec<ThreadGroup>,
    /// Why the waits do not end, or that there are none.
    pub causes: Vec<String>,
}

/// The threads, of all resident blocks, that wait at one place for one thing, or that run in one loop.
#[derive(Clone, Debug)]
pub struct ThreadGroup {
    /// `barrier`, `mbarrier`, `cluster`, `warp`, `spin` or `registers`, if they wait.
    pub kind: Option<&'static str>,
    /// How many they are.
    pub threads: usize,
    /// Who they are, and what they do.
    pub message: String,
    /// Empty if they are outside the kernel's code.
    pub place: CallPath,
    /// The numbers of the message, by name.
    pub figures: Vec<(&'static str, i128)>,
    /// What could end their wait.
    pub signals: Vec<Signal>,
}

/// An instruction that could end a wait.
#[derive(Clone, Debug)]
pub struct Signal {
    /// Empty if it is enough that the groups go on, wherever to.
    pub place: CallPath,
    /// The indices of the groups that can still come to it.
    pub groups: Vec<usize>,
}

/// The index of an instruction, and then that of each call that leads to it, innermost first.
pub type CallPath = Vec<usize>;

impl Kernel {
    /// What the threads of a launch of this kernel wait for.
    #[doc(hidden)]
    pub fn explain(&self, grid: &Grid<'_>) -> Hang {
        let stacks = Stacks::new(self, grid);
        let kernel = position::as_run(self);
        let flow = Flow::new(&kernel, &stacks.pointees(self));
        let values = Values::new(&kernel, &flow, &Relays::default(), &stacks.instructions());
        let program = Program::with_values(&kernel, flow, values);
        let positions = Positions::new(&program, &stacks);
        let standings = awaited::standings(&program, grid, &positions);
        let groups = groups::gather(&program, &standings);
        story::tell(&program, grid, &groups)
    }
}

#[cfg(test)]
mod tests;
