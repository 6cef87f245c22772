//! The functions that kernels call most, written for a GPU: fused steps, and no branch that lanes often split at.
//!
//! Each polynomial is a minimax fit of the result's relative error. Only exact instructions are used, so that a GPU and
//! the CPU agree.

#![allow(unreachable_pub, reason = "the trait seals `Float`")]

use core::{f32, f64};

use super::angle::Angle;
use crate::ptx::{self, Exact};

pub trait Elementary: Sized {
    /// It is 2ⁿ eʳ, for the whole number n that makes r least.
    fn exponential(self) -> Self;

    /// It is n ln 2 + ln(1 + f), for a whole number n that makes f small.
    fn logarithm(self) -> Self;

    fn sine(self) -> Self;

    fn cosine(self) -> Self;

    fn sine_and_cosine(self) -> (Self, Self);

    fn hyperbolic_tangent(self) -> Self;
}

/// The coefficients go from the highest power down.
#[inline(always)]
pub(super) fn polynomial<T: Exact, const N: usize>(coefficients: [T; N], x: T) -> T {
    (1..N).fold(coefficients[0], |sum, index| sum.fma_rn(x, coefficients[index]))
}

impl Elementary for f32 {
    #[inline(always)]
    fn exponential(self) -> Self {
        /// Adding this rounds to a whole number, and leaves that in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        /// Two parts of ln 2, of which the first times n is exact.
        const LN_2: [f32; 2] = [0.693_145_75, 1.428_606_8e-6];
        const SERIES: [f32; 7] =
            [0.001381456, 0.008368737, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0];

        let rounded = self.fma_rn(f32::consts::LOG2_E, ROUNDER);
        let r = LN_2.into_iter().fold(self, |r, part| (rounded - ROUNDER).fma_rn(-part, r));
        let bits = polynomial(SERIES, r).to_bits().wrapping_add(rounded.to_bits() << 23);
        if self.abs() < 86.0 { Self::from_bits(bits) } else { extreme_exponential(self, bits) }
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        const TWO_THIRDS: u32 = (2.0_f32 / 3.0).to_bits();
        const SCALE: f32 = (1 << 23) as f32;
        /// (ln(1 + f) − f) / f², for f from −⅓ to ⅓.
        const SERIES: [f32; 9] = [
            -0.12891172,
            0.13984652,
            -0.12184372,
            0.14005823,
            -0.1668048,
            0.20010409,
            -0.24999797,
            0.33333215,
            -0.5,
        ];

        let (x, scaled_by) =
            if self < Self::MIN_POSITIVE { (self * SCALE, -23.0) } else { (self, 0.0) };
        let exponent = x.to_bits().wrapping_sub(TWO_THIRDS) & !0 << 23;
        let f = Self::from_bits(x.to_bits().wrapping_sub(exponent)) - 1.0;
        let n = (exponent.cast_signed() as Self).fma_rn(1.0 / SCALE, scaled_by);
        let result = n.fma_rn(f32::consts::LN_2, (polynomial(SERIES, f) * f).fma_rn(f, f));
        // Infinity stays, and a negative number gives a NaN.
        let is_finite = x.to_bits() < Self::INFINITY.to_bits();
        let result = if is_finite { result } else { x.fma_rn(Self::INFINITY, Self::INFINITY) };
        if x == 0.0 { Self::NEG_INFINITY } else { result }
    }

    #[inline(always)]
    fn sine(self) -> Self {
        Angle::of(self).sine()
    }

    #[inline(always)]
    fn cosine(self) -> Self {
        Angle::of(self).cosine()
    }

    #[inline(always)]
    fn sine_and_cosine(self) -> (Self, Self) {
        let angle = Angle::of(self);
        (angle.sine(), angle.cosine())
    }

    /// It is u / (u + 1) for u = (e²ˣ − 1) / 2, where e²ˣ is 2ⁿ e²ʳ.
    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        /// Adding this rounds to a whole number, and leaves that in the low bits, with the bias of an exponent.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        /// ((e²ʳ − 1) / 2 − r) / r².
        const SERIES: [f32; 5] = [0.044386264, 0.13386042, 0.33333948, 0.66666186, 0.99999994];

        // Beyond this the result is 1. A NaN passes.
        let x = ptx::min_nan(self.abs(), 10.0);
        let rounded = x.fma_rn(2.0 * f32::consts::LOG2_E, ROUNDER);
        let r = (rounded - ROUNDER).fma_rn(-0.5 * f32::consts::LN_2, x);
        let (series, power) =
            (polynomial(SERIES, r).fma_rn(r * r, r), Self::from_bits(rounded.to_bits() << 23));
        let u = series.fma_rn(power, power.fma_rn(0.5, -0.5));
        ptx::div_moderate(u, u + 1.0).copysign(self)
    }
}

/// eˣ where it may be subnormal, zero or infinite, from the `bits` that it has but for a wrapped exponent.
#[cold]
#[inline(always)]
fn extreme_exponential(x: f32, bits: u32) -> f32 {
    const SHIFT: u32 = 64 << 23;
    // In two factors, of which the second is 2⁶⁴ or its reciprocal.
    let (shifted, shift) = if x < 0.0 {
        (if x < -104.0 { 0 } else { bits.wrapping_add(SHIFT) }, SHIFT.wrapping_neg())
    } else {
        // A NaN passes.
        (if x < 89.0 { bits.wrapping_sub(SHIFT) } else { (x * f32::MAX).to_bits() }, SHIFT)
    };
    f32::from_bits(shifted) * f32::from_bits(1.0_f32.to_bits().wrapping_add(shift))
}

/// Two parts of ln 2, of which the first times an exponent is exact.
const WIDE_LN_2: [f64; 2] = [0.6931471805592082, 7.371002565167799e-13];

/// The sign, the exponent and the first bits, whose tests leave the GPU's few `f64` units alone.
#[inline(always)]
const fn high_word(x: f64) -> u32 {
    (x.to_bits() >> 32) as u32
}

/// `x` times 2ⁿ, where both are normal.
#[inline(always)]
fn scaled(x: f64, n: i32) -> f64 {
    f64::from_bits(x.to_bits().wrapping_add(u64::from(n.cast_unsigned()) << 52))
}

impl Elementary for f64 {
    #[inline(always)]
    fn exponential(self) -> Self {
        /// Adding this rounds to a whole number, and leaves that in the low bits.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        const SERIES: [f64; 12] = [
            2.5000057483527905e-08,
            2.7630289865500844e-07,
            2.755758660158526e-06,
            2.4801492991045968e-05,
            0.0001984126950608284,
            0.001388888894372496,
            0.008333333333494801,
            0.041666666666529836,
            0.16666666666666413,
            0.5000000000000011,
            1.0,
            1.0,
        ];

        let rounded = self.fma_rn(f64::consts::LOG2_E, ROUNDER);
        let r = WIDE_LN_2.into_iter().fold(self, |r, part| (rounded - ROUNDER).fma_rn(-part, r));
        let (series, n) = (polynomial(SERIES, r), rounded.to_bits() as i32);
        let size = high_word(self) & !(1 << 31);
        if size < high_word(708.0) {
            scaled(series, n)
        } else if size < high_word(746.0) {
            // In two factors, since the result may be subnormal or infinite.
            scaled(series, n / 2) * scaled(1.0, n - n / 2)
        } else if self < 0.0 {
            0.0
        } else {
            self + Self::INFINITY
        }
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        const NORMAL: core::ops::Range<u32> =
            high_word(f64::MIN_POSITIVE)..high_word(f64::INFINITY);
        /// With s = f / (2 + f), ln(1 + f) is 2s + s³ times this of s².
        const SERIES: [f64; 7] = [
            0.14796110059237225,
            0.15314035321998218,
            0.181835648892585,
            0.22222198562987786,
            0.2857142874248057,
            0.3999999999941429,
            0.6666666666666734,
        ];

        let (mut x, mut scaled_by) = (self, 0);
        if !NORMAL.contains(&high_word(x)) {
            (x, scaled_by) = (x * scaled(1.0, 54), -54);
            if !NORMAL.contains(&high_word(x)) {
                // Infinity stays, and a negative number gives a NaN.
                return if x == 0.0 {
                    Self::NEG_INFINITY
                } else {
                    x.fma_rn(Self::INFINITY, Self::INFINITY)
                };
            }
        }
        let exponent =
            high_word(x).wrapping_sub(high_word(f64::consts::FRAC_1_SQRT_2)).cast_signed() >> 20;
        let (f, n) = (scaled(x, -exponent) - 1.0, Self::from(exponent + scaled_by));
        let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
        // 2s is f − f²/2 + s f²/2, which keeps the rounding of s out of the largest terms.
        let small =
            polynomial(SERIES, s * s).fma_rn(s * s, half_square).fma_rn(s, n * WIDE_LN_2[1]);
        n.fma_rn(WIDE_LN_2[0], f - (half_square - small))
    }

    #[inline(always)]
    fn sine(self) -> Self {
        libm::sin(self)
    }

    #[inline(always)]
    fn cosine(self) -> Self {
        libm::cos(self)
    }

    #[inline(always)]
    fn sine_and_cosine(self) -> (Self, Self) {
        libm::sincos(self)
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        libm::tanh(self)
    }
}
