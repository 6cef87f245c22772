//! Hints that emit no instruction.

#![allow(unreachable_pub, reason = "the trait bounds a public function, and must not be nameable")]

/// A value that fits a register.
#[diagnostic::on_unimplemented(message = "`opaque` takes `bool`, `u32` or `u64`, not `{Self}`")]
pub trait Register: Copy {
    fn hide(self) -> Self;
}

macro_rules! registers {
    ($($T:ty: $reg:ident),*) => {$(
        impl Register for $T {
            #[inline(always)]
            fn hide(self) -> Self {
                cfg_select! {
                    target_arch = "nvptx64" => {
                        let mut value = self;
                        // SAFETY: the statement is a comment. It is not `pure`, so that it stays in place.
                        unsafe { core::arch::asm!("// {}", inout($reg) value, options(nomem, nostack)) };
                        value
                    }
                    _ => self,
                }
            }
        }
    )*};
}
registers!(u32: reg32, u64: reg64);

impl Register for bool {
    #[inline(always)]
    fn hide(self) -> Self {
        u32::from(self).hide() != 0
    }
}

/// Returns `value` through an empty `asm!`, so that LLVM knows nothing about it.
///
/// LLVM does not know that lanes run together. Given a value that it can predict, it peels or
/// unrolls a loop, or folds it into another shape. ptxas still sees through this.
#[inline(always)]
#[must_use]
pub fn opaque<T: Register>(value: T) -> T {
    value.hide()
}

/// One, which neither LLVM nor ptxas can see. A loop that counts by it is not unrolled.
#[inline(always)]
pub(crate) fn opaque_one() -> u32 {
    opaque(super::grid_dim().x).min(1)
}

/// Marks one turn of a loop that waits for another thread.
///
/// It is nothing on the GPU. On the CPU test bed it lets the other thread run, and loom needs it.
#[inline(always)]
pub fn spin_hint() {
    #[cfg(not(target_arch = "nvptx64"))]
    super::cpu::yield_now();
}
