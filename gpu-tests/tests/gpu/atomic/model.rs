//! What each operation means, written apart from the library. A value is the low bits of a `u128`.

use fastrand::Rng;
use half::{bf16, f16};

use super::kernels::{Operation, Operation::*, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

/// The atomics of one kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Type {
    pub(super) kind: Kind,
    pub(super) bytes: usize,
    /// The distance from one atomic to the next.
    pub(super) stride: usize,
}

/// How the values for one atomic are drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mix {
    /// Values that keep a result moving, and do not soon leave it at zero, infinity or a limit.
    Gentle,
    Edges,
    Random,
}

impl Type {
    /// From a kernel's name, such as `packed_u8`.
    pub(super) fn of(kernel: &str) -> Self {
        let (layout, name) = kernel.split_once('_').unwrap();
        let (kind, bits) = match name.split_at(name.find(char::is_numeric).unwrap_or(name.len())) {
            ("bool", _) => (Kind::Bool, "8"),
            ("usize", _) => (Kind::Unsigned, "64"),
            ("u", bits) => (Kind::Unsigned, bits),
            ("i", bits) => (Kind::Signed, bits),
            ("bf", bits) => (Kind::BrainFloat, bits),
            (_, bits) => (Kind::Float, bits),
        };
        let bytes = bits.parse::<usize>().unwrap() / 8;
        Self { kind, bytes, stride: if layout == "packed" { bytes } else { bytes.max(4) } }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BrainFloat)
    }

    pub(super) fn operations(self) -> Vec<Operation> {
        let any = [Load, Store, Swap, CompareExchange, Update];
        let number = [Add, Sub, Mul, Min, Max, StoreAdd, StoreSub, StoreMin, StoreMax];
        let bitwise = [And, Or, Xor, Nand, StoreAnd, StoreOr, StoreXor];
        let integer = [SaturatingAdd, SaturatingSub, Inc, Dec];
        match self.kind {
            Kind::Bool => [&any[..], &bitwise].concat(),
            Kind::Float | Kind::BrainFloat => [&any[..], &number].concat(),
            Kind::Unsigned | Kind::Signed => [&any[..], &number, &bitwise, &integer].concat(),
        }
    }

    fn ones(self) -> u128 {
        if self.kind == Kind::Bool { 1 } else { u128::MAX >> (128 - 8 * self.bytes) }
    }

    fn sign(self) -> u128 {
        1 << (8 * self.bytes - 1)
    }

    pub(super) fn to_float(self, bits: u128) -> f64 {
        match (self.kind, self.bytes) {
            (Kind::BrainFloat, _) => bf16::from_bits(bits as u16).to_f64(),
            (_, 2) => f16::from_bits(bits as u16).to_f64(),
            (_, 4) => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits as u64),
        }
    }

    /// For a sum or a product, each format has so many more digits than the next that rounding in
    /// stages is exact.
    pub(super) fn round(self, value: f64) -> u128 {
        match (self.kind, self.bytes) {
            (Kind::BrainFloat, _) => bf16::from_f32(value as f32).to_bits().into(),
            (_, 2) => f16::from_f32(value as f32).to_bits().into(),
            (_, 4) => (value as f32).to_bits().into(),
            _ => value.to_bits().into(),
        }
    }

    pub(super) fn draw(self, mix: Mix, rng: &mut Rng) -> u128 {
        let (ones, sign) = (self.ones(), self.sign());
        ones & match mix {
            Mix::Random => rng.u128(..),
            Mix::Gentle if self.is_float() => {
                self.round(rng.choice([0.9375, 1.0625, -0.96875, -1.03125, 1.0078125]).unwrap())
            }
            Mix::Gentle if self.kind == Kind::Bool => rng.u128(..),
            Mix::Gentle => rng.choice([1, 1, 1, 3, 5, 103]).unwrap(),
            Mix::Edges if self.is_float() => {
                let infinity = self.round(f64::INFINITY);
                let least_normal = infinity & infinity.wrapping_neg();
                let numbers =
                    [0, 1, least_normal - 1, least_normal, least_normal + 1, self.round(1.0)];
                let others = [infinity - 1, infinity, infinity + 1, self.round(f64::NAN), ones];
                rng.choice([&numbers[..], &others].concat()).unwrap()
                    ^ if rng.bool() { sign } else { 0 }
            }
            Mix::Edges => rng.choice([0, 1, 2, ones, ones - 1, sign, sign + 1, sign - 1]).unwrap(),
        }
    }

    /// The value after `step`. With `flush`, `f32` addition takes subnormals as zero.
    pub(super) fn apply(self, step: &Step, old: u128, flush: bool) -> u128 {
        let operand = step.operand;
        match step.operation {
            Load => old,
            Store | Swap => operand,
            CompareExchange if old == step.expected => operand,
            Update if !((old ^ operand) as u32).is_multiple_of(7) => old ^ operand,
            CompareExchange | Update => old,
            operation if self.is_float() => self.apply_to_float(operation, old, operand, flush),
            operation => self.apply_to_integer(operation, old, operand) & self.ones(),
        }
    }

    fn apply_to_float(self, operation: Operation, old: u128, operand: u128, flush: bool) -> u128 {
        let flushed = |value: f64| {
            let is_lost = flush && self.bytes == 4 && value.abs() < f32::MIN_POSITIVE.into();
            if is_lost { 0.0_f64.copysign(value) } else { value }
        };
        let (a, b) = (self.to_float(old), self.to_float(operand));
        match operation {
            Add | StoreAdd => self.round(flushed(flushed(a) + flushed(b))),
            Sub | StoreSub => self.round(flushed(flushed(a) - flushed(b))),
            Mul => self.round(a * b),
            _ if b.is_nan() => old,
            _ if a.is_nan() => operand,
            Min | StoreMin if b.total_cmp(&a).is_lt() => operand,
            Max | StoreMax if b.total_cmp(&a).is_gt() => operand,
            _ => old,
        }
    }

    fn apply_to_integer(self, operation: Operation, old: u128, operand: u128) -> u128 {
        // With this flipped, values compare as unsigned ones, and `zero` is where zero lies.
        let zero = if self.kind == Kind::Signed { self.sign() } else { 0 };
        let (a, b) = (old ^ zero, operand ^ zero);
        let moved = |is_up: bool| {
            let distance = b.abs_diff(zero);
            zero ^ if is_up {
                a.saturating_add(distance).min(self.ones())
            } else {
                a.saturating_sub(distance)
            }
        };
        match operation {
            Add | StoreAdd => old.wrapping_add(operand),
            Sub | StoreSub => old.wrapping_sub(operand),
            Mul => old.wrapping_mul(operand),
            Min | StoreMin => a.min(b) ^ zero,
            Max | StoreMax => a.max(b) ^ zero,
            And | StoreAnd => old & operand,
            Or | StoreOr => old | operand,
            Xor | StoreXor => old ^ operand,
            Nand => !(old & operand),
            SaturatingAdd => moved(b >= zero),
            SaturatingSub => moved(b < zero),
            Inc if a >= b => 0,
            Inc => old.wrapping_add(1),
            Dec if a <= zero || a > b => operand,
            Dec => old - 1,
            Load | Store | Swap | CompareExchange | Update => unreachable!("`apply` has these"),
        }
    }
}

pub(super) fn gives_old_value(operation: Operation) -> bool {
    !matches!(
        operation,
        Store | StoreAdd | StoreSub | StoreMin | StoreMax | StoreAnd | StoreOr | StoreXor
    )
}
