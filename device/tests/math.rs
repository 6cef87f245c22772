//! The errors that `math` states. `gpu-tests` holds a GPU to the same bits.

#![cfg(not(loom))]

use warplock_device::math::Float;

/// Edge cases in pairs, and then numbers of every size, most of them near 1.
fn operands() -> impl Iterator<Item = [f64; 2]> {
    const EDGES: [f64; 14] = [
        0.0,
        -0.0,
        0.5,
        -1.0,
        2.5,
        3.0,
        1e10,
        1e-40,
        1e-310,
        -1e300,
        0.5_f64.next_down(),
        0.5_f32.next_down() as f64,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut random = fastrand::Rng::with_seed(13);
    let mut number = move || {
        let size = random.i32(-8..8).pow(3) / 5;
        (3.0 * random.f64() - 1.0) * 2_f64.powi(size)
    };
    let edges = EDGES.into_iter().flat_map(|x| EDGES.map(|y| [x, y]));
    edges.chain((0..20_000).map(move |_| [number(), number()]))
}

/// Holds each function to that of `std`: in `f64` as it is, and for `f32` in `f64`, rounded.
macro_rules! within {
    ($ulp:literal: $($name:ident($($argument:ident),*)),+) => {
        for [x, y] in operands() {
            let (narrow_x, narrow_y) = (x as f32, y as f32);
            $(
                let ours = Float::$name(x $(, within!(@$argument y))*);
                within!(@compare $ulp, $name, (x, y), ours, x.$name($(within!(@$argument y)),*));
                let ours = Float::$name(narrow_x $(, within!(@$argument narrow_y))*);
                let exact = f64::from(narrow_x).$name($(within!(@$argument f64::from(narrow_y))),*);
                within!(@compare $ulp, $name, (narrow_x, narrow_y), ours, exact as f32);
            )+
        }
    };
    (@y $value:expr) => { $value };
    (@compare $ulp:literal, $name:ident, $operands:expr, $ours:expr, $exact:expr) => {
        let (ours, exact) = ($ours, $exact);
        assert!(
            ours.is_nan() && exact.is_nan() || (0..=$ulp).contains(&ours.to_bits().abs_diff(exact.to_bits())),
            "{} of {:?} is {ours:?}, and not {exact:?}", stringify!($name), $operands
        );
    };
}

#[test]
fn these_are_exact() {
    within!(0: sqrt(), floor(), ceil(), trunc(), round_ties_even(), round(), fract());
}

#[test]
fn these_are_within_one_ulp() {
    within!(1: exp(), exp2(), exp_m1(), ln(), ln_1p(), log2(), powf(y), cbrt(), hypot(y));
    within!(1: sin(), cos(), tan(), asin(), acos(), atan(), atan2(y));
}

/// Where the results turn subnormal, zero or infinite, and the arguments subnormal.
#[test]
fn exp_and_ln_are_within_one_ulp_over_their_whole_range() {
    for step in -80_000..80_000 {
        let (wide, narrow) = (f64::from(step) / 99.9, step as f32 / 700.1);
        within!(@compare 1, exp, wide, Float::exp(wide), wide.exp());
        within!(@compare 1, exp, narrow, Float::exp(narrow), f64::from(narrow).exp() as f32);
        let (wide, narrow) = (wide.exp(), narrow.exp());
        within!(@compare 1, ln, wide, Float::ln(wide), wide.ln());
        within!(@compare 1, ln, narrow, Float::ln(narrow), f64::from(narrow).ln() as f32);
    }
}

/// Large angles have a reduction of their own, and one near a multiple of π/2 loses most of its bits.
#[test]
fn the_f32_sine_cosine_and_tanh_hold_over_their_whole_range() {
    let everywhere = (0..=u32::MAX).step_by(20_011).map(f32::from_bits);
    let near_zeroes = (1..50_000).map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32);
    for x in everywhere.chain(near_zeroes) {
        within!(@compare 1, sin, x, Float::sin(x), f64::from(x).sin() as f32);
        within!(@compare 1, cos, x, Float::cos(x), f64::from(x).cos() as f32);
        within!(@compare 3, tanh, x, Float::tanh(x), f64::from(x).tanh() as f32);
    }
}

#[test]
fn these_are_within_three() {
    within!(3: sinh(), cosh(), tanh(), log10(), log(y));
}

/// The inverses of `std` are formulas that lose bits, so these go there and back.
#[test]
fn the_inverse_hyperbolic_functions_are_within_three() {
    for [x, _] in operands() {
        let narrow = x as f32;
        let wide = f64::from(narrow);
        within!(@compare 3, asinh, narrow, Float::asinh(narrow), wide.asinh() as f32);
        within!(@compare 3, acosh, narrow, Float::acosh(narrow), wide.acosh() as f32);
        within!(@compare 3, atanh, narrow, Float::atanh(narrow), wide.atanh() as f32);
    }
}

#[test]
fn remainders_and_the_rest_are_those_of_std() {
    for [x, y] in operands() {
        within!(@compare 0, fmod, (x, y), x.fmod(y), x % y);
        within!(@compare 0, fmod, (x, y), (x as f32).fmod(y as f32), x as f32 % y as f32);
        within!(@compare 0, rem_euclid, (x, y), Float::rem_euclid(x, y), x.rem_euclid(y));
        within!(@compare 0, div_euclid, (x, y), Float::div_euclid(x, y), x.div_euclid(y));
        within!(@compare 0, mul_add, (x, y), Float::mul_add(x, y, x), x.mul_add(y, x));
        within!(@compare 1, sin_cos, x, Float::sin_cos(x).0, x.sin());
        within!(@compare 1, sin_cos, x, Float::sin_cos(x).1, x.cos());
        within!(@compare 5, powi, x, Float::powi(x, 5), x.powf(5.0));
    }
    assert_eq!([Float::powi(2.0, -3), Float::powi(f32::NAN, 0)], [0.125, 1.0]);
}
