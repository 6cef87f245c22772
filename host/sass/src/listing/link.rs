//! Joins a kernel to its callees, and works out the targets that a listing leaves implicit.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::{Section, section};
use crate::Instruction;
use crate::isa::{self, Class};
use crate::limits;

/// The instructions of `kernel`, followed by those of `functions` and of every function that is called by name.
pub(super) fn link<'a>(
    kernel: &Section<'_>,
    functions: &[&str],
    callee: impl Fn(&str) -> Option<&'a Section<'a>>,
) -> Vec<Instruction> {
    let mut code = prepare(kernel);
    let named = functions.iter().filter_map(|symbol| callee(symbol));
    let mut starts: FxHashMap<_, _> = named.map(|it| (it.symbol, append(&mut code, it))).collect();
    let mut next = 0;
    while let Some(instruction) = code.get(next) {
        if instruction.class == Class::Call
            && instruction.targets.is_empty()
            && let Some(section) = instruction.named_target().and_then(&callee)
        {
            let start = *starts.entry(section.symbol).or_insert_with(|| append(&mut code, section));
            code[next].targets.extend(start);
        }
        next += 1;
    }
    code
}

fn append(code: &mut Vec<Instruction>, section: &Section<'_>) -> Option<u32> {
    let start = code.len() as u32;
    let mut callee = prepare(section);
    callee.first_mut()?.function = Some(section.symbol.into());
    for target in callee.iter_mut().flat_map(|instruction| &mut instruction.targets) {
        *target += start;
    }
    code.append(&mut callee);
    Some(start)
}

fn prepare(section: &Section<'_>) -> Vec<Instruction> {
    let mut code = section::read(section.body);
    drop_padding(&mut code);
    if let Some(last) = code.last_mut() {
        last.is_last = true;
    }
    for index in 0..code.len() {
        if is_branch_in_disguise(&code, index) {
            code[index].class = Class::Branch;
        }
    }
    resolve_divergence_stack(&mut code);
    locate_waits(&mut code);
    code
}

/// Every function ends in a branch to itself that nothing reaches, and then `NOP`s.
fn drop_padding(code: &mut Vec<Instruction>) {
    let is_nop = |instruction: &Instruction| instruction.text.starts_with("NOP");
    let mut end = code.len() - code.iter().rev().take_while(|last| is_nop(last)).count();
    if let [.., before, last] = &code[..end]
        && last.targets[..] == [end as u32 - 1]
    {
        let others = &code[..end - 1];
        let before = others.iter().rfind(|other| !is_nop(other)).unwrap_or(before);
        let is_entered = before.falls_through() && before.class != Class::Call
            || others.iter().any(|other| other.targets.contains(&(end as u32 - 1)));
        end -= usize::from(!is_entered);
    }
    code.truncate(end);
    for instruction in code {
        instruction.targets.retain(|target| (*target as usize) < end);
    }
}

/// Whether a `CALL` is really a branch. ptxas exits some long loops with a conditional `CALL` that jumps over
/// the back edge and never returns.
fn is_branch_in_disguise(code: &[Instruction], index: usize) -> bool {
    let call = &code[index];
    call.class == Class::Call
        && call.is_conditional()
        && call.targets.first().is_some_and(|&target| code[target as usize].function.is_none())
        && code
            .get(index + 1)
            .is_some_and(|next| next.class == Class::Branch && !next.is_conditional())
        && (call.named_target().is_some() || call.targets[0] as usize == index + 2)
}

/// Gives each wait on an mbarrier one source line, for its first try and for its retry loop.
///
/// ptxas emits the first `try_wait` inline and moves the retry loops to the end of the function. Where the line table
/// has an entry for a loop's try, that is right. Most have none, and a first try may have the line of the code before it.
fn locate_waits(code: &mut [Instruction]) {
    let mut waits = Vec::<(usize, RangeInclusive<usize>, _)>::new();
    let mut first_try = None;
    for index in 0..code.len() {
        first_try = is_try(&code[index]).then_some(index).or(first_try);
        let Some((first_try, retry)) = first_try.zip(retry_loop(code, index)) else { continue };
        let own = retry.clone().find(|&at| is_try(&code[at]) && has_entry(code, at));
        // The copies that unrolling makes of a wait have no entry, and the same operand.
        let is_stray = !has_entry(code, first_try) && code[first_try - 1].class.is_control();
        let original = waits.iter().rfind(|(earlier, ..)| {
            is_stray && mbarrier_of(&code[*earlier]) == mbarrier_of(&code[first_try])
        });
        let source = match (own, original) {
            (None, Some((.., source))) => Option::clone(source),
            _ => code[own.unwrap_or(first_try)].source.clone(),
        };
        waits.push((first_try, retry, source));
    }
    for (first_try, retry, source) in waits {
        retry.chain([first_try]).for_each(|at| code[at].source.clone_from(&source));
    }
}

fn is_try(instruction: &Instruction) -> bool {
    instruction.text.contains("SYNCS.PHASECHK")
}

fn mbarrier_of(first_try: &Instruction) -> Option<&str> {
    first_try.text.split(['[', ']']).nth(1)
}

/// Whether the line table has an entry for this very instruction. Those that follow one share its chain.
fn has_entry(code: &[Instruction], index: usize) -> bool {
    let chain = |at: usize| code[at].source.as_deref().map(<[_]>::as_ptr);
    index == 0 || chain(index) != chain(index - 1)
}

/// The loop round a try, if the instruction at `index` is the branch that alone leads into it.
fn retry_loop(code: &[Instruction], index: usize) -> Option<RangeInclusive<usize>> {
    let &[start] = &code[index].targets[..] else { return None };
    let start = start as usize;
    if start <= index || code[index].class != Class::Branch || code[start - 1].falls_through() {
        return None;
    }
    let end = start + code[start..].iter().position(|it| it.class.is_control())?;
    (code[end].targets[..] == [start as u32] && code[start..end].iter().any(is_try))
        .then_some(start..=end)
}

/// Finds the targets of `SYNC`, `BRK` and `CONT` in code from before Volta.
///
/// They jump to the address that the innermost `SSY`, `PBK` or `PCNT` pushed on the hardware's divergence
/// stack. nvdisasm prints that address and cuobjdump does not, so the stack is simulated here.
fn resolve_divergence_stack(code: &mut [Instruction]) {
    if !code
        .iter()
        .any(|instruction| instruction.class == Class::Leave && instruction.targets.is_empty())
    {
        return;
    }
    // A stack is represented by the instruction that pushed its top entry. `below` links each entry to the
    // next.
    let mut below: Vec<Option<usize>> = vec![None; code.len()];
    let mut seen = vec![false; code.len()];
    let mut last_table_stack = None;
    for root in 0..code.len() {
        // Code that has not been reached yet is a callee, or a case of a jump table.
        let mut pending = vec![(root, last_table_stack)];
        while let Some((index, mut stack)) = pending.pop() {
            if index >= code.len() || std::mem::replace(&mut seen[index], true) {
                continue;
            }
            match code[index].class {
                Class::Open => below[index] = stack.replace(index),
                Class::Branch => {
                    pending.extend(code[index].targets.iter().map(|&to| (to as usize, stack)));
                }
                Class::Table => last_table_stack = stack,
                Class::Leave => {
                    let wanted = match isa::mnemonic(&code[index].text) {
                        "BRK" => "PBK",
                        "CONT" => "PCNT",
                        _ => "SSY",
                    };
                    let mut tokens = std::iter::successors(stack, |&token| below[token])
                        .take(limits::TOKEN_DEPTH);
                    if let Some(token) =
                        tokens.find(|&token| isa::mnemonic(&code[token].text) == wanted)
                    {
                        code[index].targets = code[token].targets.clone();
                        let rest = if wanted == "PCNT" { Some(token) } else { below[token] };
                        pending.extend(code[token].targets.iter().map(|&to| (to as usize, rest)));
                    }
                }
                _ => {}
            }
            if code[index].falls_through() {
                pending.push((index + 1, stack));
            }
        }
    }
}
