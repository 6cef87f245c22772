//! The float methods of `std`, for kernels, which have only `core`.
//!
//! ```
//! use warplock_device::math::Float;
//!
//! fn gaussian<T: Float>(x: T) -> T {
//!     (-x * x).exp()
//! }
//! assert_eq!(gaussian(0.0_f32), 1.0);
//! ```
//!
//! | Methods | Are | Error |
//! |---|---|---|
//! | `sqrt`, `mul_add`, `floor`, `ceil`, `trunc`, `round_ties_even` | one PTX instruction | correctly rounded |
//! | `round`, `fract`, `fmod`, `rem_euclid`, `div_euclid` | a few, or a loop | the same bits as `std` |
//! | `powi` | repeated squaring | within as many ulp as its exponent |
//! | `exp`, `ln` | a polynomial, in 20 to 50 instructions | within 1 ulp |
//! | `sin`, `cos`, `sin_cos` | for `f32` the same, and for `f64` the `libm` crate's | within 1 ulp, for any argument |
//! | `tanh` | likewise | within 3 ulp |
//! | `exp2`, `exp_m1`, `ln_1p`, `log2`, `powf`, `cbrt`, `hypot` | the `libm` crate's | within 1 ulp |
//! | `tan`, `asin`, `acos`, `atan`, `atan2` | the same, for any argument | within 1 ulp |
//! | `sinh`, `cosh`, `asinh`, `acosh`, `atanh`, `log10`, `log` | the same | within 3 ulp |
//!
//! The errors are sampled against `std`'s `f64` functions. A GPU and the CPU test bed give the same bits, but for a
//! NaN's. `libm` computes some `f32` functions in `f64`, which most consumer GPUs do slowly:
//! where two bits may be wrong, [`ptx::ex2_approx`](crate::ptx::ex2_approx) and its relatives are one instruction.
//!
//! On the CPU, `x.sqrt()` finds the method of `std` first. So in a crate that is built for both, import the trait under
//! `#[cfg(target_arch = "nvptx64")]`.

mod angle;
mod elementary;

use core::ops::{Add, Div, Mul, Neg, Sub};

use libm::Libm;

use self::elementary::Elementary;
use crate::ptx::Exact;

macro_rules! float {
    ($($(#[$doc:meta])* fn $name:ident($x:ident $(, $parameter:ident: $P:ty)*) -> $R:ty $body:block)*) => {
        /// `f32` or `f64`. The [module](self) has the accuracy of each method.
        pub trait Float:
            Elementary
            + Copy
            + PartialOrd
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + Neg<Output = Self>
        {
            $($(#[$doc])* #[must_use] fn $name(self $(, $parameter: $P)*) -> $R;)*
        }

        impl Float for f32 {
            $(#[inline] fn $name(self $(, $parameter: $P)*) -> $R { let $x = self; $body })*
        }

        impl Float for f64 {
            $(#[inline] fn $name(self $(, $parameter: $P)*) -> $R { let $x = self; $body })*
        }
    };
}

float! {
    /// The square root.
    fn sqrt(x) -> Self { x.sqrt_rn() }
    /// `self * factor + addend`, rounded once. rustc never fuses these itself.
    fn mul_add(x, factor: Self, addend: Self) -> Self { x.fma_rn(factor, addend) }
    /// The greatest whole number that is not above it.
    fn floor(x) -> Self { x.cvt_rmi() }
    /// The least whole number that is not below it.
    fn ceil(x) -> Self { x.cvt_rpi() }
    /// Its whole part.
    fn trunc(x) -> Self { x.cvt_rzi() }
    /// The nearest whole number, and of two the even one.
    fn round_ties_even(x) -> Self { x.cvt_rni() }
    /// The nearest whole number, and of two the one further from zero.
    fn round(x) -> Self { (x + Self::next_down(0.5).copysign(x)).cvt_rzi() }
    /// What is left without its whole part.
    fn fract(x) -> Self { x - x.cvt_rzi() }
    /// `self % divisor`. That operator is refused on the GPU, where LLVM computes it wrongly.
    fn fmod(x, divisor: Self) -> Self { Libm::<Self>::fmod(x, divisor) }
    /// The least remainder that is not negative.
    fn rem_euclid(x, divisor: Self) -> Self {
        let remainder = x.fmod(divisor);
        if remainder < 0.0 { remainder + divisor.abs() } else { remainder }
    }
    /// The quotient that goes with [`rem_euclid`](Self::rem_euclid).
    fn div_euclid(x, divisor: Self) -> Self {
        let quotient = (x / divisor).cvt_rzi();
        if x.fmod(divisor) < 0.0 { quotient - divisor.signum() } else { quotient }
    }
    /// eˣ.
    fn exp(x) -> Self { x.exponential() }
    /// 2ˣ.
    fn exp2(x) -> Self { Libm::<Self>::exp2(x) }
    /// eˣ − 1, accurate near zero too.
    fn exp_m1(x) -> Self { Libm::<Self>::expm1(x) }
    /// The natural logarithm.
    fn ln(x) -> Self { x.logarithm() }
    /// ln(1 + x), accurate near zero too.
    fn ln_1p(x) -> Self { Libm::<Self>::log1p(x) }
    /// The logarithm to base 2.
    fn log2(x) -> Self { Libm::<Self>::log2(x) }
    /// The logarithm to base 10.
    fn log10(x) -> Self { Libm::<Self>::log10(x) }
    /// The logarithm to any base.
    fn log(x, base: Self) -> Self { Float::ln(x) / Float::ln(base) }
    /// It raised to any power.
    fn powf(x, exponent: Self) -> Self { Libm::<Self>::pow(x, exponent) }
    /// It raised to a whole power, by repeated squaring, whose error grows with the exponent.
    fn powi(x, exponent: i32) -> Self {
        let (mut power, mut square, mut bits) = (1.0, x, exponent.unsigned_abs());
        while bits != 0 {
            power *= if bits & 1 == 1 { square } else { 1.0 };
            (square, bits) = (square * square, bits >> 1);
        }
        if exponent < 0 { 1.0 / power } else { power }
    }
    /// The cube root.
    fn cbrt(x) -> Self { Libm::<Self>::cbrt(x) }
    /// √(x² + y²), with no overflow on the way.
    fn hypot(x, y: Self) -> Self { Libm::<Self>::hypot(x, y) }
    /// The sine of an angle in radians.
    fn sin(x) -> Self { x.sine() }
    /// The cosine.
    fn cos(x) -> Self { x.cosine() }
    /// The sine and the cosine.
    fn sin_cos(x) -> (Self, Self) { x.sine_and_cosine() }
    /// The tangent.
    fn tan(x) -> Self { Libm::<Self>::tan(x) }
    /// The inverse sine.
    fn asin(x) -> Self { Libm::<Self>::asin(x) }
    /// The inverse cosine.
    fn acos(x) -> Self { Libm::<Self>::acos(x) }
    /// The inverse tangent.
    fn atan(x) -> Self { Libm::<Self>::atan(x) }
    /// The angle of the point whose y is `self`.
    fn atan2(y, x: Self) -> Self { Libm::<Self>::atan2(y, x) }
    /// The hyperbolic sine.
    fn sinh(x) -> Self { Libm::<Self>::sinh(x) }
    /// The hyperbolic cosine.
    fn cosh(x) -> Self { Libm::<Self>::cosh(x) }
    /// The hyperbolic tangent.
    fn tanh(x) -> Self { x.hyperbolic_tangent() }
    /// The inverse hyperbolic sine.
    fn asinh(x) -> Self { Libm::<Self>::asinh(x) }
    /// The inverse hyperbolic cosine.
    fn acosh(x) -> Self {
        // `libm` gives a number for some that are negative.
        if x < 1.0 { Self::NAN } else { Libm::<Self>::acosh(x) }
    }
    /// The inverse hyperbolic tangent.
    fn atanh(x) -> Self { Libm::<Self>::atanh(x) }
}
