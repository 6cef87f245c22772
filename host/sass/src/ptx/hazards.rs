//! Faults that the assembler erases: a wait on a weak load, and an atomic on local memory.

use rustc_hash::{FxHashMap, FxHashSet};
use warplock_formats::ptx::{Function, Statement, names};

use crate::limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hazards {
    /// Loops that only a change in what a weak load reads could end.
    pub weak_waits: usize,
    /// Whether such a load has a cache operator, which the SASS may show as a strong load.
    pub has_cached_wait: bool,
    pub has_local_atomic: bool,
    /// Whether the compiler put in a trap of its own, as nvcc does for an atomic on local memory.
    pub has_compiler_trap: bool,
}

impl Hazards {
    pub(super) fn of(function: &Function<'_>, is_from_nvcc: bool) -> Self {
        let statements = &function.statements;
        let labels: FxHashMap<_, _> = function.labels.iter().copied().collect();
        let mut hazards = Self {
            has_local_atomic: has_local_atomic(statements),
            has_compiler_trap: is_from_nvcc
                && statements
                    .iter()
                    .any(|statement| statement.opcode == "trap" && !statement.is_inline_asm),
            ..Self::default()
        };
        for (end, branch) in
            statements.iter().enumerate().filter(|(_, statement)| statement.mnemonic() == "bra")
        {
            let start = labels
                .get(branch.operands)
                .copied()
                .filter(|&start| start <= end && end - start < limits::PTX_LOOP);
            if let Some(load) = start.and_then(|start| weak_poll(statements, start..=end, &labels))
            {
                hazards.weak_waits += 1;
                hazards.has_cached_wait |= load.has("cg") || load.has("cv");
            }
        }
        hazards
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            weak_waits: self.weak_waits + other.weak_waits,
            has_cached_wait: self.has_cached_wait || other.has_cached_wait,
            has_local_atomic: self.has_local_atomic || other.has_local_atomic,
            has_compiler_trap: self.has_compiler_trap || other.has_compiler_trap,
        }
    }
}

/// The weak load that a loop's exits test, if they test nothing else that changes.
fn weak_poll<'a>(
    statements: &'a [Statement<'a>],
    range: std::ops::RangeInclusive<usize>,
    labels: &FxHashMap<&str, usize>,
) -> Option<&'a Statement<'a>> {
    let (body, before) = (
        &statements[range.clone()],
        &statements[range.start().saturating_sub(limits::PTX_LOOP)..*range.start()],
    );
    let leaves = |branch: &&Statement<'_>| {
        labels.get(branch.operands).is_none_or(|to| !range.contains(to) || to == range.start())
    };
    let is_entered_midway = labels.len() < limits::PTX_LOOP
        && before.iter().any(|statement| {
            statement.mnemonic() == "bra"
                && labels
                    .get(statement.operands)
                    .is_some_and(|to| range.contains(to) && to != range.start())
        });
    if is_entered_midway
        || body.iter().any(|statement| {
            matches!(
                statement.mnemonic(),
                "st" | "atom" | "red" | "call" | "bar" | "barrier" | "ret" | "exit" | "trap"
            )
        })
    {
        return None;
    }
    let branches = || body.iter().filter(|statement| statement.mnemonic() == "bra");
    let mut tested: Vec<&str> = branches().filter(leaves).filter_map(|it| it.guard).collect();
    // A way out with no test of its own is come to by tests that are not followed here.
    let is_bare_exit = |branch: &Statement<'_>| {
        branch.guard.is_none() && labels.get(branch.operands).is_none_or(|to| !range.contains(to))
    };
    if branches().any(is_bare_exit) {
        return None;
    }
    if tested.is_empty() {
        // The load was hoisted, and the branch into the loop tests it.
        tested.extend(before.iter().rev().take(2).find_map(|statement| statement.guard));
    }
    let mut pending: Vec<_> =
        tested.into_iter().map(|register| (register, body.len(), false)).collect();
    let (mut poll, mut seen) = (None, FxHashSet::default());
    while let Some(item @ (register, used_at, is_address)) = pending.pop() {
        if !seen.insert(item) {
            continue;
        }
        let defines =
            |statement: &&Statement<'_>| statement.results().any(|result| result == register);
        match body
            .iter()
            .enumerate()
            .filter(|(_, statement)| defines(statement))
            .collect::<Vec<_>>()[..]
        {
            [] if poll.is_none() => {
                let Some(earlier) = before.iter().rfind(defines) else { continue };
                if is_weak_load(earlier)
                    && !body.iter().any(|statement| statement.mnemonic() == "ld")
                {
                    poll = Some(earlier);
                } else if is_pure(earlier) {
                    pending.extend(earlier.sources().map(|source| (source, 0, false)));
                }
            }
            [] => {}
            // A value that is carried round the loop is a counter or a moving pointer, or else the poll.
            [(at, statement)]
                if is_weak_load(statement) && (at < used_at || !is_address)
                    || at < used_at && is_pure(statement) =>
            {
                poll = poll.or(is_weak_load(statement).then_some(statement));
                pending.extend(
                    statement
                        .sources()
                        .map(|source| (source, at, is_address || is_weak_load(statement))),
                );
            }
            _ => return None,
        }
    }
    poll
}

fn is_weak_load(statement: &Statement<'_>) -> bool {
    statement.mnemonic() == "ld"
        && !statement.is_ordered()
        && !["param", "local", "const"].iter().any(|space| statement.has(space))
}

fn is_pure(statement: &Statement<'_>) -> bool {
    let is_arithmetic = matches!(
        statement.mnemonic(),
        "setp"
            | "selp"
            | "mov"
            | "cvt"
            | "cvta"
            | "add"
            | "sub"
            | "mul"
            | "mad"
            | "and"
            | "or"
            | "xor"
            | "not"
            | "shl"
            | "shr"
            | "bfe"
            | "prmt"
    );
    is_arithmetic
        && !statement.operands.contains("%clock")
        && !statement.operands.contains("%globaltimer")
}

/// Whether an atomic's address comes from `cvta.local` alone, and no `isspacep` has looked at it.
fn has_local_atomic(statements: &[Statement<'_>]) -> bool {
    let mut local = FxHashSet::default();
    let mut definitions: FxHashMap<&str, usize> = FxHashMap::default();
    if !statements.iter().any(|statement| statement.opcode.starts_with("cvta.local")) {
        return false;
    }
    for result in statements.iter().flat_map(Statement::results) {
        *definitions.entry(result).or_default() += 1;
    }
    for statement in statements {
        let is_local = || statement.sources().any(|source| local.contains(source));
        match statement.mnemonic() {
            "isspacep" if is_local() => return false,
            "atom" | "red" => {
                let address = statement.operands.split(['[', ']']).nth(1).unwrap_or_default();
                if names(address).any(|register| local.contains(register)) {
                    return true;
                }
            }
            name if statement.opcode.starts_with("cvta.local")
                || matches!(name, "add" | "mov" | "or" | "and") && is_local() =>
            {
                local.extend(statement.results().filter(|result| definitions[result] == 1));
            }
            _ => {}
        }
    }
    false
}
