//! What the PTX shows and the SASS no longer does.

mod hazards;
mod shared;

use std::collections::VecDeque;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use warplock_formats::ptx::{self, Function, Statement};

use crate::BlockShape;
use crate::attributes::SharedVariable;
pub(crate) use hazards::Hazards;

/// A PTX module, reduced to what the checker and the snapshots use.
#[derive(Clone, Debug, Default)]
pub struct PtxModule {
    target: Option<u32>,
    /// Whether LLVM wrote it, as it does for Rust, and not nvcc.
    pub(crate) is_from_llvm: bool,
    functions: Vec<Summary>,
    by_symbol: FxHashMap<String, usize>,
    /// The shared variables that each function names. The analysis has them through its [attributes](crate::Attributes).
    shared: FxHashMap<String, Vec<ptx::SharedVariable>>,
}

#[derive(Clone, Debug)]
struct Summary {
    symbol: String,
    is_kernel: bool,
    /// Their names, unless a compiler made those up.
    parameters: Vec<Option<String>>,
    callees: Vec<String>,
    synchronisation: Vec<String>,
    hazards: Hazards,
    required_block: Option<BlockShape>,
}

impl PtxModule {
    /// Reads PTX text. What it does not understand it skips: ptxas is the judge of validity.
    pub fn parse(text: &str) -> Self {
        let is_from = |compiler| text.lines().take(8).any(|line| line.contains(compiler));
        let mut module = Self { is_from_llvm: is_from("LLVM NVPTX"), ..Self::default() };
        let is_from_nvcc = is_from("NVIDIA NVVM Compiler");
        let number =
            |word: &String| word.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok();
        module.target = ptx::target(text).iter().find_map(number);
        ptx::functions(text, |function| {
            module.by_symbol.insert(function.symbol.to_owned(), module.functions.len());
            module.functions.push(Summary::of(function, is_from_nvcc));
            if !function.shared.is_empty() {
                module.shared.insert(function.symbol.to_owned(), function.shared.clone());
            }
        });
        module
    }

    /// The number in its `.target`: 52 for `sm_52`.
    pub fn target(&self) -> Option<u32> {
        self.target
    }

    /// The symbols of its kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        let kernels = self.functions.iter().filter(|function| function.is_kernel);
        kernels.map(|function| function.symbol.as_str())
    }

    /// The opcodes of a kernel's atomics, fences, ordered accesses, barriers and warp operations in
    /// order, followed by those of its callees. Empty if there is no such kernel.
    pub fn synchronisation(&self, symbol: &str) -> Vec<&str> {
        let opcodes = self.reachable(symbol).flat_map(|function| &function.synchronisation);
        opcodes.map(String::as_str).collect()
    }

    pub(crate) fn hazards(&self, symbol: &str) -> Option<Hazards> {
        self.reachable(symbol).map(|function| function.hazards).reduce(Hazards::and)
    }

    /// The launch shape that a kernel's `.reqntid` demands.
    pub(crate) fn required_block(&self, symbol: &str) -> Option<BlockShape> {
        self.reachable(symbol).next()?.required_block
    }

    pub(crate) fn parameters(&self, symbol: &str) -> &[Option<String>] {
        self.reachable(symbol).next().map_or(&[], |kernel| &kernel.parameters)
    }

    /// Those of a kernel whose cubin gives it `size` bytes of shared memory.
    pub(crate) fn shared_variables(&self, symbol: &str, size: u32) -> Option<Vec<SharedVariable>> {
        let named = |it: &Summary| self.shared.get(&it.symbol).map_or(&[][..], Vec::as_slice);
        let mut functions = self.reachable(symbol).map(named);
        shared::lay_out(functions.next()?, functions.flatten(), size)
    }

    /// All that is known of a kernel and its callees.
    pub(crate) fn describe(&self, symbol: &str) -> String {
        format!("{:?}", (self.target, self.is_from_llvm, self.reachable(symbol).collect_vec()))
    }

    /// A function and everything that it calls, each once.
    fn reachable(&self, symbol: &str) -> impl Iterator<Item = &Summary> {
        let mut pending: VecDeque<usize> =
            self.by_symbol.get(symbol).copied().into_iter().collect();
        let mut seen: FxHashSet<usize> = pending.iter().copied().collect();
        std::iter::from_fn(move || {
            let function = &self.functions[pending.pop_front()?];
            let callees = function.callees.iter().filter_map(|callee| self.by_symbol.get(callee));
            pending.extend(callees.filter(|&&callee| seen.insert(callee)));
            Some(function)
        })
    }
}

impl Summary {
    fn of(function: &Function<'_>, is_from_nvcc: bool) -> Self {
        let statements = &function.statements;
        let synchronising = statements.iter().filter(|statement| synchronises(statement));
        Self {
            symbol: function.symbol.to_owned(),
            is_kernel: function.is_kernel,
            parameters: function
                .parameters()
                .map(|name| (!is_numbered_parameter(name)).then(|| name.to_owned()))
                .collect(),
            hazards: Hazards::of(function, is_from_nvcc),
            required_block: function
                .header
                .split_once(".reqntid")
                .and_then(|(_, rest)| rest.split('.').next()?.parse().ok()),
            callees: statements
                .iter()
                .filter_map(Statement::callee)
                .unique()
                .map(str::to_owned)
                .collect(),
            synchronisation: synchronising.map(|statement| statement.opcode.to_owned()).collect(),
        }
    }
}

/// Such as `gemm_param_2`.
fn is_numbered_parameter(name: &str) -> bool {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("param_")
}

fn synchronises(statement: &Statement<'_>) -> bool {
    match statement.mnemonic() {
        "ld" | "st" => statement.is_ordered(),
        "atom" | "red" | "membar" | "fence" | "bar" | "barrier" | "mbarrier" | "nanosleep"
        | "vote" | "match" | "shfl" | "redux" | "elect" | "griddepcontrol" => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests;
