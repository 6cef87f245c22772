//! An instruction's operands, divided into those that it writes and those that it reads.

use super::{Class, Kind, Operand, Register};
use crate::Instruction;

#[derive(Clone, Debug)]
pub(crate) struct Decoded<'a> {
    pub class: Class,
    pub guard: Option<Operand<'a>>,
    /// With its modifiers.
    pub opcode: &'a str,
    /// Without the `U` of the uniform datapath or the `32I` of a long immediate.
    pub mnemonic: &'a str,
    operands: Vec<Operand<'a>>,
    result_count: usize,
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(instruction: &'a Instruction) -> Self {
        let class = instruction.class;
        let (guard, opcode, operands) = super::split(&instruction.text);
        let mut mnemonic = opcode.split('.').next().unwrap_or(opcode);
        if class == Class::Compute {
            mnemonic = mnemonic.strip_prefix('U').unwrap_or(mnemonic).trim_end_matches("32I");
        }
        let operands: Vec<_> = operands.split_terminator(',').map(Operand::parse).collect();
        let result_count = result_count(class, mnemonic, &operands).min(operands.len());
        Self { class, guard: guard.map(Operand::parse), opcode, mnemonic, operands, result_count }
    }

    pub(crate) fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.opcode.split('.').skip(1)
    }

    pub(crate) fn has(&self, modifier: &str) -> bool {
        self.opcode.len() > self.mnemonic.len() && self.modifiers().any(|other| other == modifier)
    }

    pub(crate) fn has_only(&self, allowed: &[&str]) -> bool {
        self.modifiers().all(|modifier| allowed.contains(&modifier))
    }

    /// Whether any modifier names a 64-bit type.
    pub(crate) fn is_64_bit(&self) -> bool {
        self.opcode.contains("64") && self.modifiers().any(|modifier| modifier.ends_with("64"))
    }

    pub(crate) fn results(&self) -> &[Operand<'a>] {
        &self.operands[..self.result_count]
    }

    pub(crate) fn sources(&self) -> &[Operand<'a>] {
        &self.operands[self.result_count..]
    }

    /// A source by position. One that is left out is zero.
    pub(crate) fn source(&self, position: usize) -> &Operand<'a> {
        self.sources().get(position).unwrap_or(&Operand::ZERO)
    }

    /// The registers and predicates that it is sure to write.
    pub(crate) fn written(&self) -> impl Iterator<Item = Register> {
        let width = self.result_width();
        self.results().iter().flat_map(move |result| result.registers(width))
    }

    /// The registers and predicates that it may read. An operand names only the first of a wide value's.
    pub(crate) fn read(&self) -> impl Iterator<Item = Register> {
        let width = |position: usize| match self.mnemonic {
            name if name.ends_with("GMMA") => 256,
            "DMMA" => 16,
            name if name.ends_with("MMA") && position == 1 && !self.has("SP") => 2,
            name if name.ends_with("MMA") || name == "STSM" => 4,
            _ if matches!(self.class, Class::External | Class::Unknown | Class::Call) => 128,
            name if name.starts_with('D') || self.is_64_bit() => self.result_width().max(2),
            _ if self.has("WIDE") && position < 2 => 1,
            _ => self.result_width(),
        };
        let operands = self.sources().iter().chain(&self.guard).enumerate();
        operands.flat_map(move |(position, operand)| operand.registers(width(position)))
    }

    /// The bytes that an access moves.
    pub(crate) fn size(&self) -> u32 {
        let bits = |modifier: &str| modifier.strip_prefix(['U', 'S', 'B'])?.parse::<u32>().ok();
        match self.modifiers().find_map(bits) {
            Some(bits @ (8 | 16)) => bits / 8,
            _ => 4 * u32::from(self.result_width()),
        }
    }

    /// Whether it loads part of a word and extends its sign.
    pub(crate) fn is_signed_part(&self) -> bool {
        self.has("S8") || self.has("S16")
    }

    /// How many registers a result that is not a predicate fills.
    pub(crate) fn result_width(&self) -> u16 {
        let is_wide = match self.mnemonic {
            "DADD" | "DMUL" | "DFMA" | "DMNMX" | "LEPC" => true,
            "CS2R" | "CS2UR" => !self.has("32"),
            "F2F" => {
                self.modifiers().find(|modifier| {
                    modifier.starts_with(['F', 'B']) && modifier.ends_with(char::is_numeric)
                }) == Some("F64")
            }
            "I2F" | "FRND" => self.has("F64"),
            "F2I" => self.has("S64") || self.has("U64"),
            "SHF" | "MATCH" | "ISET" => false,
            "LDSM" => {
                return self
                    .modifiers()
                    .last()
                    .and_then(|count| count.parse().ok())
                    .filter(|&count| count <= 4)
                    .unwrap_or(1);
            }
            name if name.ends_with("MMA") => {
                return if self.has("F32") || self.has("16832") { 4 } else { 2 };
            }
            name if is_texture(name) => true,
            _ if self.has("128") => return 4,
            _ if self.has("256") => return 8,
            _ => self.is_64_bit() || self.has("WIDE"),
        };
        1 + u16::from(is_wide)
    }
}

fn is_texture(mnemonic: &str) -> bool {
    matches!(mnemonic, "TEX" | "TEXS" | "TLD" | "TLDS" | "TLD4" | "TLD4S" | "TXD")
}

/// Results come first: some predicates, a register, and then any carries.
fn result_count(class: Class, mnemonic: &str, operands: &[Operand<'_>]) -> usize {
    if !matches!(
        class,
        Class::Compute
            | Class::External
            | Class::Signal
            | Class::Unknown
            | Class::Collective
            | Class::Load
            | Class::Atomic
    ) {
        return 0;
    }
    let predicates_from =
        |at: usize| operands.iter().skip(at).take_while(|operand| operand.is_predicate()).count();
    let leading = predicates_from(0);
    match mnemonic {
        "VOTE" | "VOTEU" => operands.len().saturating_sub(1),
        "FCHK" | "PSET" | "R2P" | "R2UP" => 1,
        name if name == "PLOP3" || name.ends_with("SETP") || name.ends_with("SETP2") => 2,
        name if is_texture(name) => leading + 2,
        _ if class == Class::Load => {
            operands.iter().position(|it| matches!(it.kind, Kind::Memory(_))).unwrap_or(leading + 1)
        }
        _ if !operands.get(leading).is_some_and(Operand::is_register) => leading,
        "ELECT" => leading + 1,
        _ => leading + 1 + predicates_from(leading + 1),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::kernel;

    use super::*;

    #[test]
    fn tells_results_from_sources() {
        for (text, results, width) in [
            ("IADD3 R2, P0, PT, R1, 0x8, RZ", 3, 1),
            ("IMAD.WIDE.U32 R2, R3, 0x4, R4", 1, 2),
            ("ISETP.NE.AND P0, PT, R2, RZ, PT", 2, 1),
            ("LOP3.LUT P0, RZ, R0, 0xff, RZ, 0xc0, !PT", 2, 1),
            ("ATOMG.E.CAS.64.STRONG.GPU PT, R6, [R2], R4, R6", 2, 2),
            ("ATOMS.CAST.SPIN P0, [R0], R2, R3", 1, 1),
            ("LDG.E.128 R4, desc[UR4][R2.64]", 1, 4),
            ("RED.E.ADD [R2], R4", 0, 1),
            ("VOTE.ALL P0, P1", 1, 1),
            ("F2F.F32.F64 R0, R2", 1, 1),
        ] {
            let kernel = kernel(90, text);
            let decoded = Decoded::new(&kernel.instructions()[0]);
            assert_eq!(
                (decoded.results().len(), decoded.result_width()),
                (results, width),
                "{text}"
            );
        }
    }
}
