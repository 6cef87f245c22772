//! Our side of the `float/…` workloads. `float.cu` has the peers.

#![no_std]

use warplock_device::{kernel, math::Float, memory::Output};

macro_rules! sums {
    ($($name:ident: $T:ty, $function:ident;)*) => {$(
        /// Each thread sums the function over `rounds` numbers, a 64th apart.
        #[kernel]
        pub fn $name(mut sums: Output<f64>, rounds: u32) {
            for (index, sum) in sums.iter_mut() {
                let (mut x, mut own) = ((index % 256 + 1) as $T / 256.0, 0.0);
                // Four at a time, as the peers go.
                for _ in 0..rounds / 4 {
                    for _ in 0..4 {
                        own += Float::$function(x);
                        x += 1.0 / 64.0;
                    }
                }
                *sum = own.into();
            }
        }
    )*};
}

sums! {
    exp_f32: f32, exp;
    exp_f64: f64, exp;
    ln_f32: f32, ln;
    ln_f64: f64, ln;
    sin_f32: f32, sin;
    tanh_f32: f32, tanh;
}
