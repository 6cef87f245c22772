//! The functions that each call through a pointer may enter.
//!
//! In a whole program, ptxas appends a copy of every function whose address is taken to the kernel, and the call is
//! relative. In linked code the call is absolute, and the cubin names the functions.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::pattern::is_callee;
use crate::{Instruction, Kernel, Options};

/// By the index of the call, the indices at which those functions start. A call that is not here is not followed.
#[derive(Debug, Default)]
pub(crate) struct Pointees {
    starts: FxHashMap<usize, Vec<usize>>,
    /// Whether a call may also go elsewhere.
    pub(super) is_partial: bool,
}

impl Pointees {
    /// All that the calls can reach, if a pointer holds the address of a function of the program.
    pub(crate) fn possible(kernel: &Kernel, options: &Options<'_>) -> Self {
        let (code, attributes) = (&kernel.instructions, options.attributes);
        let pointees = |call: usize| {
            if !code[call].is_absolute_call() {
                let bank = attributes.and_then(|all| all.of(&kernel.symbol));
                let mut starts = appended(kernel, call, bank.map_or(&[], |it| &it.literals))?;
                let symbol = |start: usize| code[start].starts_function().unwrap_or_default();
                starts.retain(|&start| is_callee(symbol(start), options.callee));
                return Some(starts);
            }
            let symbols = attributes?.calls.pointees(kernel.section_of(call), options.callee);
            symbols.unique().map(|(symbol, _)| kernel.instruction_at(symbol, 0)).collect()
        };
        let calls = code.iter().positions(Instruction::calls_through_pointer);
        let starts = calls.filter_map(|call| Some((call, pointees(call)?)));
        Self { starts: starts.filter(|(_, all)| !all.is_empty()).collect(), is_partial: false }
    }

    /// Those that threads were found in, from pairs of a call and an instruction of its callee.
    pub(crate) fn seen(kernel: &Kernel, calls: impl Iterator<Item = (usize, usize)>) -> Self {
        let code = &kernel.instructions;
        let start = |inner: usize| code[..=inner].iter().rposition(|it| it.function.is_some());
        let calls = calls.filter(|&(call, _)| code[call].calls_through_pointer());
        let starts = calls.filter_map(|(call, inner)| Some((call, start(inner)?))).unique();
        Self { starts: starts.into_group_map().into_iter().collect(), is_partial: true }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Whether a call has more than one.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.starts.values().any(|all| all.len() > 1)
    }

    pub(super) fn of(&self, call: usize) -> &[usize] {
        self.starts.get(&call).map_or(&[], Vec::as_slice)
    }
}

/// The kernel's private functions. If `bank` has a table of them, those that are only called by name are left out.
fn appended(kernel: &Kernel, call: usize, bank: &[u32]) -> Option<Vec<usize>> {
    let own = kernel.own_section();
    let mut starts =
        own.iter().positions(|instruction| instruction.function.is_some()).collect_vec();
    let is_in_table = |&start: &usize| bank.iter().any(|&entry| own[start].is_at(entry));
    if starts.iter().any(is_in_table) {
        let named: FxHashSet<_> = own.iter().flat_map(|instruction| &instruction.targets).collect();
        starts.retain(|start| is_in_table(start) || !named.contains(&(*start as u32)));
    }
    (call < own.len()).then_some(starts)
}
