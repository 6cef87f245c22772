//! Conversions of `f16`, which the `half` crate would do in software. See "cvt".

use half::f16;

/// `cvt.f32.f16`: exact.
#[inline(always)]
pub(crate) fn f16_to_f32(value: f16) -> f32 {
    cfg_select! {
        target_arch = "nvptx64" => {
            let wide;
            // SAFETY: arithmetic on registers.
            unsafe {
                core::arch::asm!("cvt.f32.f16 {wide}, {narrow};",
                    wide = out(reg32) wide, narrow = in(reg16) value.to_bits(), options(pure, nomem, nostack));
            }
            wide
        }
        _ => value.to_f32(),
    }
}

/// `cvt.rn.f16.f32`: rounds to the nearest, and ties to even.
#[inline(always)]
pub(crate) fn f32_to_f16(value: f32) -> f16 {
    cfg_select! {
        target_arch = "nvptx64" => {
            let narrow;
            // SAFETY: arithmetic on registers.
            unsafe {
                core::arch::asm!("cvt.rn.f16.f32 {narrow}, {wide};",
                    narrow = out(reg16) narrow, wide = in(reg32) value, options(pure, nomem, nostack));
            }
            f16::from_bits(narrow)
        }
        _ => f16::from_f32(value),
    }
}
