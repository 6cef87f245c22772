//! Builds the basic blocks by walking the code from its entry, and inlines calls on the way.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{BasicBlock, BlockId, Call, Flow, Pointees};
use crate::isa::Class;
use crate::limits;
use crate::names::is_from_driver;
use crate::undecided::Undecided;
use crate::{Instruction, Kernel};

const CUT_SHORT: &str = "the listing is cut short: save the disassembler's whole output";

/// Where a block starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BlockStart {
    copy: usize,
    index: usize,
    /// Whether the predicate of the first instruction has been tested already.
    is_predicated: bool,
}

struct Expander<'a> {
    kernel: &'a Kernel,
    pointees: &'a Pointees,
    flow: Flow,
    /// For each instruction, whether a basic block starts there.
    is_start: Vec<bool>,
    /// If set, only the functions that start at these instructions are inlined. That is for kernels with
    /// recursion, and those that inlining everything would make too large.
    worth_inlining: Option<Vec<bool>>,
    known: FxHashMap<BlockStart, BlockId>,
    pending: Vec<(BlockId, BlockStart)>,
}

pub(super) fn expand(kernel: &Kernel, pointees: &Pointees) -> Flow {
    let proportionate = (4 * kernel.instructions.len() + 20_000).min(limits::INSTRUCTIONS);
    Expander::new(kernel, pointees, None)
        .run(proportionate)
        .or_else(|| {
            Expander::new(kernel, pointees, Some(synchronising_code(kernel)))
                .run(limits::INSTRUCTIONS)
        })
        .unwrap_or_else(|| {
            let reason = format!(
                "it has over {} instructions once its calls are expanded",
                limits::INSTRUCTIONS
            );
            Flow {
                undecided: Some(Undecided::everywhere(reason)),
                ..Expander::new(kernel, pointees, None).flow
            }
        })
}

impl<'a> Expander<'a> {
    fn new(kernel: &'a Kernel, pointees: &'a Pointees, worth_inlining: Option<Vec<bool>>) -> Self {
        let mut is_start = vec![false; kernel.instructions.len()];
        for start in kernel.block_starts() {
            is_start[start] = true;
        }
        // The entry is an empty block, so that no loop starts there.
        let flow = Flow {
            blocks: index_vec![BasicBlock::default()],
            loops: IndexVec::new(),
            undecided: None,
            calls: vec![Call::default()],
        };
        Self {
            kernel,
            pointees,
            flow,
            is_start,
            worth_inlining,
            known: FxHashMap::default(),
            pending: Vec::new(),
        }
    }

    fn run(mut self, limit: usize) -> Option<Flow> {
        self.connect(BlockId::ENTRY, 0, (!self.kernel.instructions.is_empty()).then_some(0));
        let mut size = 0;
        while let Some((block, place)) = self.pending.pop() {
            self.fill(block, place);
            size += self.flow.blocks[block].code.len() + 1;
            if size > limit {
                return None;
            }
        }
        Some(self.flow)
    }

    fn fill(&mut self, block: BlockId, place: BlockStart) {
        let BlockStart { copy, mut index, is_predicated } = place;
        loop {
            let instruction = &self.kernel.instructions[index];
            let next = self.kernel.after(index);
            if !is_predicated && needs_branch(instruction) {
                self.flow.blocks[block].test = Some(index);
                if instruction.class == Class::Branch {
                    self.flow.blocks[block].code.end = index + 1;
                    self.connect(block, copy, first_target(instruction));
                } else {
                    self.connect_to(block, BlockStart { copy, index, is_predicated: true });
                }
                self.connect(block, copy, next);
                let BasicBlock { successors, test, .. } = &mut self.flow.blocks[block];
                successors.dedup();
                *test = test.filter(|_| successors.len() == 2);
                return;
            }
            self.flow.blocks[block].code.end = index + 1;
            if instruction.class.is_control() {
                return self.follow(block, copy, index);
            }
            match next {
                Some(next) if !is_predicated && !self.is_start[next] => index = next,
                _ => return self.connect(block, copy, next),
            }
        }
    }

    /// Adds the edges of a control instruction whose predicate, if any, is known to be true.
    fn follow(&mut self, block: BlockId, copy: usize, index: usize) {
        let instruction = &self.kernel.instructions[index];
        match instruction.class {
            // `BRA.CONV` skips to a fast path for a converged warp. The path for a diverged warp does the same
            // work, and has its `WARPSYNC` written out, so only that one is followed.
            Class::Branch if instruction.text.contains("BRA.CONV") => {
                self.connect(block, copy, self.kernel.after(index));
            }
            Class::Branch | Class::Leave => self.connect(block, copy, first_target(instruction)),
            Class::Table if instruction.targets.is_empty() => {
                self.give_up(block, "the listing does not give the targets of a jump table: check the binary, or nvdisasm's listing");
            }
            Class::Table => {
                for &target in &instruction.targets {
                    self.connect(block, copy, Some(target as usize));
                }
            }
            Class::Call if instruction.calls_through_pointer() => {
                self.call_through_pointer(block, copy, index);
            }
            Class::Call => self.call(block, copy, index),
            Class::Return if copy != 0 => {
                let Call { caller, instruction } = self.flow.calls[copy];
                self.connect(block, caller, self.kernel.after(instruction));
            }
            _ => {}
        }
    }

    fn call(&mut self, block: BlockId, copy: usize, index: usize) {
        if let Some(callee) = first_target(&self.kernel.instructions[index])
            && self.worth_inlining.as_ref().is_none_or(|worth| worth[callee])
        {
            let is_same_callee =
                |site: usize| first_target(&self.kernel.instructions[site]) == Some(callee);
            if !self.is_recursive(block, is_same_callee) {
                return self.enter(block, copy, index, &[callee]);
            }
            if self.worth_inlining.get_or_insert_with(|| synchronising_code(self.kernel))[callee] {
                self.give_up(
                    block,
                    "a function that synchronises is recursive, or its calls nest too deeply",
                );
            }
        }
        self.skip_call(block, copy, index);
    }

    fn call_through_pointer(&mut self, block: BlockId, copy: usize, index: usize) {
        let callees = self.pointees.of(index);
        let is_followed = !callees.is_empty() && !self.is_recursive(block, |site| site == index);
        if is_followed {
            self.enter(block, copy, index, callees);
        }
        if !is_followed || self.pointees.is_partial {
            self.skip_call(block, copy, index);
        }
    }

    /// Whether a call from `block` would nest too deeply, or is inside a call that `is_same` matches.
    fn is_recursive(&self, block: BlockId, is_same: impl Fn(usize) -> bool) -> bool {
        let mut sites = self.flow.call_sites(block).enumerate();
        sites.any(|(depth, site)| depth >= limits::CALL_DEPTH || is_same(site))
    }

    /// Inlines a call. Its possible callees share one copy number, since they return to the same place.
    fn enter(&mut self, block: BlockId, copy: usize, index: usize, callees: &[usize]) {
        self.flow.calls.push(Call { caller: copy, instruction: index });
        self.flow.blocks[block].enters_callee = true;
        for &callee in callees {
            self.connect(block, self.flow.calls.len() - 1, Some(callee));
        }
    }

    /// Continues after a call without inlining it.
    fn skip_call(&mut self, block: BlockId, copy: usize, index: usize) {
        // Nothing follows a call that does not return.
        if let Some(next) = self.kernel.after(index) {
            self.connect(block, copy, Some(next));
        }
    }

    fn connect(&mut self, from: BlockId, copy: usize, index: Option<usize>) {
        match index {
            Some(index) => self.connect_to(from, BlockStart { copy, index, is_predicated: false }),
            None => self.give_up(from, CUT_SHORT),
        }
    }

    fn connect_to(&mut self, from: BlockId, place: BlockStart) {
        let to = *self.known.entry(place).or_insert_with(|| {
            let BlockStart { copy, index, is_predicated } = place;
            self.pending.push((self.flow.blocks.next_idx(), place));
            self.flow.blocks.push(BasicBlock {
                code: index..index,
                copy,
                is_predicated,
                ..BasicBlock::default()
            })
        });
        self.flow.blocks[from].successors.push(to);
    }

    fn give_up(&mut self, block: BlockId, reason: &str) {
        let instruction = self.flow.blocks[block].code.clone().last();
        self.flow.undecided.get_or_insert_with(|| Undecided { reason: reason.into(), instruction });
    }
}

fn first_target(instruction: &Instruction) -> Option<usize> {
    instruction.targets.first().map(|&target| target as usize)
}

fn needs_branch(instruction: &Instruction) -> bool {
    !matches!(instruction.class, Class::Compute | Class::External | Class::Unknown | Class::Idle)
        && instruction.is_conditional()
        && !instruction.tests_convergence()
}

/// For each instruction, whether synchronisation can be reached from it: an atomic, a fence, a barrier, a warp
/// sync, an ordered access, or an instruction that might be one of those.
fn synchronising_code(kernel: &Kernel) -> Vec<bool> {
    let code = &kernel.instructions;
    let mut sources = vec![Vec::new(); code.len()];
    let mut pending = Vec::new();
    let own_length = kernel.own_section().len();
    for (index, instruction) in code.iter().enumerate() {
        let next = kernel.after(index).filter(|_| instruction.falls_through());
        for to in instruction.targets.iter().map(|&to| to as usize).chain(next) {
            sources[to].push(index);
        }
        let is_ordered =
            [".STRONG", ".CV", ".WT"].iter().any(|modifier| instruction.text.contains(modifier));
        if is_ordered
            || is_opaque(instruction, index < own_length)
            || matches!(
                instruction.class,
                Class::Atomic | Class::Fence | Class::Barrier | Class::Signal | Class::WarpSync
            )
        {
            pending.push(index);
        }
    }
    let mut synchronises = vec![false; code.len()];
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut synchronises[index], true) {
            pending.extend(&sources[index]);
        }
    }
    synchronises
}

/// Whether an instruction's effect is unknown: an unknown opcode, or a call to code that is not in the listing.
fn is_opaque(instruction: &Instruction, is_in_kernels_section: bool) -> bool {
    match instruction.class {
        // Without separate compilation, an absolute indirect call goes to the driver, as for `printf`.
        Class::Call if instruction.calls_through_pointer() => {
            !(is_in_kernels_section && instruction.is_absolute_call())
        }
        Class::Call => {
            instruction.targets.is_empty()
                && !instruction.named_target().is_some_and(is_from_driver)
        }
        class => class == Class::Unknown,
    }
}
