//! Every float function. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use warplock_device::{kernel, math::Float, memory::Output, ptx};

/// Defines [`apply`], and its functions' names.
macro_rules! functions {
    ($($name:ident($($argument:ident),*)),*) => {
        /// The functions in the order of a record.
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        fn apply<T: Float>(x: T, y: T) -> [T; NAMES.len()] {
            [$(functions!(@call $name, x, y $(, $argument)*)),*]
        }
    };
    (@call powi, $x:ident, $y:ident) => { $x.powi(-5) };
    (@call sin_cos, $x:ident, $y:ident) => { $x.sin_cos().0 - $x.sin_cos().1 };
    (@call $name:ident, $x:ident, $y:ident) => { $x.$name() };
    (@call $name:ident, $x:ident, $y:ident, y) => { $x.$name($y) };
    (@call $name:ident, $x:ident, $y:ident, y, x) => { $x.$name($y, $x) };
}

functions!(
    sqrt(),
    mul_add(y, x),
    floor(),
    ceil(),
    trunc(),
    round_ties_even(),
    round(),
    fract(),
    fmod(y),
    rem_euclid(y),
    div_euclid(y),
    exp(),
    exp2(),
    exp_m1(),
    ln(),
    ln_1p(),
    log2(),
    log10(),
    log(y),
    powf(y),
    powi(),
    cbrt(),
    hypot(y),
    sin(),
    cos(),
    sin_cos(),
    tan(),
    asin(),
    acos(),
    atan(),
    atan2(y),
    sinh(),
    cosh(),
    tanh(),
    asinh(),
    acosh(),
    atanh()
);

/// The results in `f32`, widened, and those in `f64`.
pub type Record = [[f64; NAMES.len()]; 2];

#[kernel(max_threads = 128)]
pub fn exact(mut records: Output<Record>, operands: &[[f64; 2]]) {
    for (index, record) in records.iter_mut() {
        let [x, y] = operands[index];
        *record = [apply(x as f32, y as f32).map(f64::from), apply(x, y)];
    }
}

#[kernel]
pub fn approximate(mut records: Output<[f32; 6]>, operands: &[f32]) {
    for (index, record) in records.iter_mut() {
        let x = operands[index];
        let (sin, cos) = (ptx::sin_approx(x), ptx::cos_approx(x));
        *record = [
            ptx::ex2_approx(x),
            ptx::lg2_approx(x),
            sin,
            cos,
            ptx::rcp_approx(x),
            ptx::rsqrt_approx(x),
        ];
    }
}
