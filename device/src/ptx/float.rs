//! The float instructions that `core` has no method for. See "Floating-Point Instructions".

/// The operations that one instruction rounds correctly.
pub(crate) trait Exact: Copy {
    fn sqrt_rn(self) -> Self;
    fn fma_rn(self, factor: Self, addend: Self) -> Self;
    fn cvt_rmi(self) -> Self;
    fn cvt_rpi(self) -> Self;
    fn cvt_rzi(self) -> Self;
    fn cvt_rni(self) -> Self;
}

/// The result of arithmetic on registers: `$text` on the GPU, and `$on_cpu` elsewhere.
macro_rules! compute {
    ([$($text:expr),+] $class:ident($($operand:expr),+), $on_cpu:expr) => {
        cfg_select! {
            target_arch = "nvptx64" => {{
                let result;
                // SAFETY: arithmetic on registers.
                unsafe {
                    core::arch::asm!(concat!($($text),+), out($class) result, $(in($class) $operand,)+
                        options(pure, nomem, nostack));
                }
                result
            }}
            _ => $on_cpu,
        }
    };
}

macro_rules! exact {
    ($($T:ident in $class:ident),*) => {$(
        impl Exact for $T {
            #[inline(always)]
            fn sqrt_rn(self) -> Self {
                compute!(["sqrt.rn.", stringify!($T), " {}, {};"] $class(self), self.sqrt())
            }

            #[inline(always)]
            fn fma_rn(self, factor: Self, addend: Self) -> Self {
                compute!(["fma.rn.", stringify!($T), " {}, {}, {}, {};"] $class(self, factor, addend),
                    self.mul_add(factor, addend))
            }

            exact!(@round $T $class: cvt_rmi "rmi" floor, cvt_rpi "rpi" ceil, cvt_rzi "rzi" trunc,
                cvt_rni "rni" round_ties_even);
        }
    )*};
    (@round $T:ident $class:ident: $($name:ident $mode:literal $on_cpu:ident),*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            compute!(["cvt.", $mode, ".", stringify!($T), ".", stringify!($T), " {}, {};"] $class(self),
                self.$on_cpu())
        }
    )*};
}
exact!(f32 in reg32, f64 in reg64);

/// The lesser of the two, or a NaN if `x` is one. From `sm_80` on it is `min.NaN`.
#[inline(always)]
pub(crate) fn min_nan(x: f32, limit: f32) -> f32 {
    cfg_select! {
        target_feature = "sm_80" => compute!(["min.NaN.f32 {}, {}, {};"] reg32(x, limit), ()),
        _ => if x > limit { limit } else { x },
    }
}

/// `dividend / divisor`, where both are from 2⁻³² to 2³² or the divisor is 1.
///
/// These are the steps of `div.rn`, without its test for operands that need scaling.
#[inline(always)]
pub(crate) fn div_moderate(dividend: f32, divisor: f32) -> f32 {
    if cfg!(not(target_arch = "nvptx64")) {
        return dividend / divisor;
    }
    let guess = rcp_approx(divisor);
    let reciprocal = guess.fma_rn(guess.fma_rn(-divisor, 1.0), guess);
    let quotient = dividend * reciprocal;
    quotient.fma_rn(-divisor, dividend).fma_rn(reciprocal, quotient)
}

macro_rules! approximations {
    ($($(#[$doc:meta])* $name:ident: $opcode:literal, $on_cpu:expr;)*) => {$(
        $(#[$doc])*
        /// Subnormal numbers count as zero.
        #[inline(always)]
        pub fn $name(x: f32) -> f32 {
            compute!([$opcode, ".approx.ftz.f32 {}, {};"] reg32(x), $on_cpu(x))
        }
    )*};
}

approximations! {
    /// `ex2.approx`: 2ˣ, within 2 ulp.
    ex2_approx: "ex2", f32::exp2;
    /// `lg2.approx`: log₂ x, within 2⁻²² from 0.5 to 2, and within 2 ulp elsewhere.
    lg2_approx: "lg2", f32::log2;
    /// `sin.approx`: sin x, within 2⁻²⁰ from −2π to 2π.
    sin_approx: "sin", f32::sin;
    /// `cos.approx`: cos x, within 2⁻²⁰ from −2π to 2π.
    cos_approx: "cos", f32::cos;
    /// `rcp.approx`: 1 / x, within 1 ulp.
    rcp_approx: "rcp", f32::recip;
    /// `rsqrt.approx`: 1 / √x, within 2 ulp.
    rsqrt_approx: "rsqrt", |x: f32| x.sqrt().recip();
}
