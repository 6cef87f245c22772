//! The instruction set: what kind of thing each instruction does, and to which operands.

mod class;
mod decoded;
mod operand;

pub(crate) use class::{Class, classify};
pub(crate) use decoded::Decoded;
pub(crate) use operand::{Address, File, Kind, Operand, Register};

/// An instruction's predicate, its opcode with the modifiers, and its operands.
pub(crate) fn split(text: &str) -> (Option<&str>, &str, &str) {
    let (guard, rest) = match text.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
        Some((guard, rest)) => (Some(guard), rest.trim_ascii_start()),
        None => (None, text),
    };
    let (opcode, operands) = rest.split_once(' ').unwrap_or((rest, ""));
    (guard, opcode, operands)
}

/// The opcode without its modifiers: `ATOMG` in `@P0 ATOMG.E.CAS …`.
pub(crate) fn mnemonic(text: &str) -> &str {
    let (_, opcode, _) = split(text);
    opcode.split('.').next().unwrap_or(opcode)
}
