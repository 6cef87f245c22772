//! The sine and the cosine of an `f32`.

use core::{f32, f64};

use super::elementary::polynomial;
use crate::ptx::Exact;

/// A whole number of right angles, and the rest.
#[derive(Clone, Copy)]
pub(super) struct Angle {
    /// Only its two lowest bits count.
    quarters: u32,
    /// In radians, and about π/4 at most in size.
    rest: f32,
    /// By how much `rest` is too great.
    excess: f32,
}

impl Angle {
    /// Cody and Waite's reduction, as long as that is accurate.
    #[inline(always)]
    pub(super) fn of(radians: f32) -> Self {
        /// Adding this rounds to a whole number, and leaves that in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        /// Three parts of π/2. All are positive, which keeps the sign of a zero.
        const RIGHT: [f32; 3] = [f32::consts::FRAC_PI_2.next_down(), 7.549_789_4e-8, 5.390_303e-15];

        if radians.abs() >= 32_768.0 {
            return Self::of_large(radians);
        }
        let rounded = radians.fma_rn(f32::consts::FRAC_2_PI, ROUNDER);
        let quarters = rounded - ROUNDER;
        let exact = quarters.fma_rn(-RIGHT[0], radians);
        let rest = quarters.fma_rn(-RIGHT[1], exact);
        // The subtraction is exact unless the rest is tiny, and then the rounding hardly reaches the sine.
        let rounding =
            if rest.abs() > 0.004 { quarters.fma_rn(RIGHT[1], rest - exact) } else { 0.0 };
        let excess = quarters.fma_rn(RIGHT[2], rounding);
        Self { quarters: rounded.to_bits(), rest, excess }
    }

    /// Payne and Hanek's reduction: the mantissa times those bits of 1/2π that give a fraction of a turn.
    #[cold]
    #[inline(never)]
    fn of_large(radians: f32) -> Self {
        /// 1/2π, whose point follows the first word.
        static TURNS: [u64; 5] = [
            0,
            0x28be_60db_9391_054a,
            0x7f09_d5f4_7d4d_3770,
            0x36d8_a566_4f10_e410,
            0x7f94_58ea_f7ae_f158,
        ];
        let bits_from = |at: u32| {
            let word = |index| TURNS[(at / 64 % 4 + index) as usize];
            word(0) << (at % 64) | word(1) >> 1 >> (63 - at % 64)
        };

        let mantissa = u64::from(radians.to_bits() & 0x7f_ffff | 1 << 23);
        // The mantissa's unit is 2 to the power of the biased exponent less 150.
        let first = (radians.to_bits() >> 23 & 0xff) + 64 - 150;
        let carried = (mantissa * (bits_from(first + 64) >> 32)) >> 32;
        let turn = mantissa.wrapping_mul(bits_from(first)).wrapping_add(carried);
        let turn = if radians < 0.0 { turn.wrapping_neg() } else { turn };
        let rest =
            (turn << 2).cast_signed() as f64 * (f64::consts::FRAC_PI_2 / (1_u128 << 64) as f64);
        Self {
            quarters: (turn.wrapping_add(1 << 61) >> 62) as u32,
            rest: if radians.is_finite() { rest as f32 } else { f32::NAN },
            excess: (f64::from(rest as f32) - rest) as f32,
        }
    }

    #[inline(always)]
    pub(super) fn sine(self) -> f32 {
        /// (r − sin r) / r³, and cos r, both of r².
        const ODD: [f32; 3] = [0.00019507883, -0.008332106, 0.16666654];
        const EVEN: [f32; 5] = [2.4431201e-5, -0.0013887304, 0.041666646, -0.5, 1.0];

        let (r, square) = (self.rest, self.rest * self.rest);
        let sine = r - polynomial(ODD, square).fma_rn(r * square, self.excess);
        let size = if self.quarters & 1 == 0 { sine } else { polynomial(EVEN, square) };
        f32::from_bits(size.to_bits() ^ self.quarters << 30 & 1 << 31)
    }

    #[inline(always)]
    pub(super) fn cosine(self) -> f32 {
        Self { quarters: self.quarters.wrapping_add(1), ..self }.sine()
    }
}
