//! The possible targets of each indirect call.
//!
//! Without separate compilation, ptxas appends to the kernel a copy of every function whose address is taken,
//! and the call is relative. In linked code (`-rdc`) the call is absolute, and the cubin lists the possible
//! targets.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::pattern::is_callee;
use crate::{Instruction, Kernel, Options};

/// For the index of each indirect call, the indices at which its targets start. A call that is missing here is
/// not followed.
#[derive(Debug, Default)]
pub(crate) struct Pointees {
    starts: FxHashMap<usize, Vec<usize>>,
    /// Whether a call may also go elsewhere.
    pub(super) is_partial: bool,
}

impl Pointees {
    /// Every possible target, on the assumption that a function pointer holds the address of a function of this
    /// program.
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

    /// The targets that a core dump shows. Each pair is a call, and an instruction in the function that it
    /// entered.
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

    /// Whether some call has more than one possible target.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.starts.values().any(|all| all.len() > 1)
    }

    pub(super) fn of(&self, call: usize) -> &[usize] {
        self.starts.get(&call).map_or(&[], Vec::as_slice)
    }
}

/// The functions that ptxas appended to the kernel. If the constant `bank` has a table of their addresses,
/// those that are not in it and are called directly are left out.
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
