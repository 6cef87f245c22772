//! Reads one operand.

use crate::hash::scramble;
use crate::limits;

/// A general, uniform or predicate register, or a condition code, numbered in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(u16);

#[derive(Clone, Copy, Debug)]
pub(crate) enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
}

impl Register {
    const UNIFORM: u16 = 256;
    const PREDICATE: u16 = 336;
    const UNIFORM_PREDICATE: u16 = 344;
    /// Maxwell's carry flag.
    pub(crate) const CARRY: Self = Self(352);
    /// Maxwell's zero flag.
    pub(crate) const ZERO: Self = Self(353);
    /// Where a barrier leaves what it has reduced.
    pub(crate) const REDUCED: Self = Self(354);
    const RELAY: u16 = 355;
    pub(crate) const COUNT: usize = Self::RELAY as usize + limits::RELAYS;

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// Those that stand for words of shared memory.
    pub(crate) fn relays() -> impl Iterator<Item = Self> {
        Self::all().skip(Self::RELAY.into())
    }

    /// Its file and its number there, unless it is a flag.
    pub(crate) fn place(self) -> Option<(File, usize)> {
        let (file, first) = match self.0 {
            ..Self::UNIFORM => (File::General, 0),
            Self::UNIFORM..Self::PREDICATE => (File::Uniform, Self::UNIFORM),
            Self::PREDICATE..Self::UNIFORM_PREDICATE => (File::Predicate, Self::PREDICATE),
            _ if self.0 < Self::CARRY.0 => (File::UniformPredicate, Self::UNIFORM_PREDICATE),
            _ => return None,
        };
        Some((file, (self.0 - first).into()))
    }

    pub(crate) fn general(number: u8) -> Self {
        Self(number.into())
    }

    pub(crate) fn predicate(number: u8, uniform: bool) -> Self {
        Self(
            u16::from(number % 8) + if uniform { Self::UNIFORM_PREDICATE } else { Self::PREDICATE },
        )
    }

    /// The register that holds word `part` of a wide value that starts in this one.
    pub(crate) fn part(self, part: u16) -> Self {
        Self((self.0 + part).min(Self::ZERO.0))
    }

    pub(crate) fn holds_predicate(index: usize) -> bool {
        (Self::PREDICATE.into()..Self::REDUCED.index()).contains(&index)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Operand<'a> {
    pub kind: Kind<'a>,
    /// `-R0`
    pub negated: bool,
    /// `~R0` or `!P0`
    pub inverted: bool,
    /// `|R0|`
    pub absolute: bool,
    /// What stands before the brackets of an address, such as `gdesc` or `tmem`.
    pub prefix: &'a str,
    /// What follows the dot, such as `H1` or `CC`.
    pub suffix: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind<'a> {
    Register(Register),
    Zero,
    Predicate(Register),
    True,
    Integer(i64),
    Float(f64),
    Constant {
        bank: u32,
        address: Address,
    },
    Memory(Address),
    /// A special register, a barrier, a label or a relocation.
    Name(&'a str),
}

/// `[R2.X4+UR4+0x10]` is `base * scale + uniform + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address {
    pub base: Option<Register>,
    pub uniform: Option<Register>,
    pub scale: u8,
    pub offset: u32,
}

impl<'a> Operand<'a> {
    pub(crate) const ZERO: Self = Self {
        kind: Kind::Zero,
        negated: false,
        inverted: false,
        absolute: false,
        prefix: "",
        suffix: "",
    };

    pub(crate) fn parse(text: &'a str) -> Self {
        let text = text.trim_ascii();
        if let Some(kind) = number(text) {
            return Self { kind, ..Self::ZERO };
        }
        let body = text.trim_start_matches(['-', '~', '!', '|']);
        let signs = &text.as_bytes()[..text.len() - body.len()];
        let (kind, suffix) = if let Some((before, after)) = body.rsplit_once(']') {
            (bracketed(before), after)
        } else if body.starts_with(['R', 'U', 'P']) {
            let (name, suffix) = body.split_at(body.find(['.', '|', ' ']).unwrap_or(body.len()));
            (register(name).unwrap_or(Kind::Name(name)), suffix)
        } else {
            (Kind::Name(body), "")
        };
        Self {
            kind,
            negated: signs.contains(&b'-'),
            inverted: signs.contains(&b'~') || signs.contains(&b'!'),
            absolute: signs.contains(&b'|'),
            prefix: body.split_once('[').map_or("", |(prefix, _)| prefix),
            suffix: suffix
                .trim_start_matches(['|', '.'])
                .trim_start_matches("reuse")
                .trim_end_matches(".reuse")
                .trim_start_matches('.'),
        }
    }

    pub(crate) fn is_predicate(&self) -> bool {
        matches!(self.kind, Kind::Predicate(_) | Kind::True)
    }

    /// Its predicate, the low words of its address, or `width` registers from its own on.
    pub(crate) fn registers(&self, width: u16) -> impl Iterator<Item = Register> + use<> {
        let spans = match self.kind {
            Kind::Register(first) => [Some((first, width)), None],
            Kind::Predicate(predicate) => [Some((predicate, 1)), None],
            Kind::Memory(address) | Kind::Constant { address, .. } => {
                [address.base, address.uniform].map(|it| Some((it?, 1)))
            }
            _ => [None; 2],
        };
        spans
            .into_iter()
            .flatten()
            .flat_map(|(first, width)| (0..width).map(move |it| first.part(it)))
    }

    pub(crate) fn is_register(&self) -> bool {
        matches!(self.kind, Kind::Register(_) | Kind::Zero)
    }
}

fn number(text: &str) -> Option<Kind<'static>> {
    let digits = text.trim_start_matches(['-', '+']);
    if let Some(hex) = digits.strip_prefix("0x") {
        let value = u64::from_str_radix(hex, 16).ok()?.cast_signed();
        return Some(Kind::Integer(if text.starts_with('-') {
            value.wrapping_neg()
        } else {
            value
        }));
    }
    digits.starts_with(|c: char| c.is_ascii_digit()).then(|| text.parse().ok().map(Kind::Float))?
}

fn register(name: &str) -> Option<Kind<'static>> {
    let uniform = name.starts_with('U');
    let (file, number) = name[usize::from(uniform)..].split_at_checked(1)?;
    Some(match (file, number) {
        ("R", "Z") => Kind::Zero,
        ("P", "T") => Kind::True,
        ("R", _) if uniform => {
            Kind::Register(Register(Register::UNIFORM + number.parse::<u16>().ok()? % 80))
        }
        ("R", _) => Kind::Register(Register::general(number.parse().ok()?)),
        ("P", _) => Kind::Predicate(Register::predicate(number.parse().ok()?, uniform)),
        _ => return None,
    })
}

/// `text` is an operand up to its last `]`.
fn bracketed(text: &str) -> Kind<'_> {
    let (prefix, terms) = text.rsplit_once('[').unwrap_or(("", text));
    let mut address = Address { scale: 1, ..Address::default() };
    for term in terms.split('+') {
        let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
        match number(term).or_else(|| register(name)) {
            Some(Kind::Integer(offset)) => {
                address.offset = address.offset.wrapping_add(offset as u32);
            }
            Some(Kind::Register(register)) if name.starts_with('U') => {
                address.uniform = Some(register);
            }
            Some(Kind::Register(register)) => {
                address.base = Some(register);
                address.scale =
                    suffix.strip_prefix('X').and_then(|scale| scale.parse().ok()).unwrap_or(1);
            }
            Some(_) => {}
            // A symbol that the linker has yet to place: keep different ones apart.
            None => {
                address.offset = address.offset.wrapping_add(scramble(term) << 8);
            }
        }
    }
    match prefix.strip_prefix("c[").map(|bank| number(bank.trim_end_matches([']', ' ']))) {
        Some(Some(Kind::Integer(bank))) => Kind::Constant { bank: bank as u32, address },
        Some(_) => Kind::Constant { bank: u8::MAX.into(), address },
        None => Kind::Memory(address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_signs_and_suffixes() {
        let operand = Operand::parse("-|R7|.reuse");
        assert_eq!(operand.kind, Kind::Register(Register::general(7)));
        assert_eq!((operand.negated, operand.absolute, operand.suffix), (true, true, ""));
        assert_eq!(Operand::parse("R2.reuse.H1").suffix, "H1");
        assert_eq!(Operand::parse("R2.H1.reuse").suffix, "H1");
        assert!(Operand::parse("!UP1").inverted);
        assert_eq!(Operand::parse("-0x21").kind, Kind::Integer(-33));
    }

    #[test]
    fn reads_addresses() {
        let base = Some(Register::general(2));
        let address = Address { base, uniform: None, scale: 1, offset: -12_i32 as u32 };
        assert_eq!(Operand::parse("desc[UR4][R2.64+-0xc]").kind, Kind::Memory(address));
        let address = Address { base, uniform: Some(Register(261)), scale: 4, offset: 0 };
        assert_eq!(Operand::parse("[R2.X4+UR5]").kind, Kind::Memory(address));
        let address = Address { scale: 1, offset: 0x18, ..Address::default() };
        assert_eq!(Operand::parse("c[0x3] [0x18].H1").kind, Kind::Constant { bank: 3, address });
    }
}
