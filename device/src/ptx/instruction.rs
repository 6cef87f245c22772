//! How an instruction becomes a function.

/// An `asm!` statement that may touch memory, and that the compiler moves no access across.
#[cfg(target_arch = "nvptx64")]
macro_rules! emit {
    ([$($text:expr),+] $(, $($operands:tt)*)?) => {
        core::arch::asm!(concat!($($text),+), options(nostack), $($($operands)*)?)
    };
}

/// Defines functions that need a later target, each from its code for the GPU and, if it does anything there, for
/// the test bed. They are `unsafe` unless marked `safe`.
macro_rules! instructions {
    (needs $Feature:ident, $target:literal; $(
        $(#[$doc:meta])* safe fn $name:ident$(<const $N:ident: $Number:ty>)?() { gpu: $gpu:expr, }
    )+) => {$(
        $(#[$doc])*
        #[doc = concat!("It needs `", $target, "`.")]
        #[inline(always)]
        pub fn $name$(<const $N: $Number>)?()
        where
            for<'a> Target: $Feature,
        {
            #[cfg(target_arch = "nvptx64")]
            // SAFETY: the instruction takes no address, and only waits or orders.
            unsafe {
                $gpu
            }
        }
    )+};
    (needs $Feature:ident, $target:literal; $(
        $(#[$doc:meta])* fn $name:ident$(<const $N:ident: $Number:ty>)?($($parameter:ident: $P:ty),*) $(-> $R:ty)? {
            $(const $check:block;)?
            gpu: $gpu:expr,
            $(cpu: $cpu:expr,)?
        }
    )+) => {$(
        $(#[$doc])*
        #[doc = concat!("\n# Target\n\nIt needs `", $target, "`.")]
        #[inline(always)]
        pub unsafe fn $name$(<const $N: $Number>)?($($parameter: $P),*) $(-> $R)?
        where
            for<'a> Target: $Feature,
        {
            $(const $check;)?
            #[allow(unused_unsafe, reason = "on the test bed some do nothing unsafe")]
            // SAFETY: the caller's promise is the instruction's.
            unsafe {
                cfg_select! {
                    target_arch = "nvptx64" => { $gpu }
                    _ => { $($cpu)? }
                }
            }
        }
    )+};
}

/// Keeps LLVM from copying the code around it into the arms of a branch, where lanes that must run an
/// instruction together would run different copies.
///
/// rustc marks neither `asm!` nor a function as convergent. LLVM copies no block that calls a convergent
/// intrinsic, so this calls one, which ptxas drops as unused. LLVM starts copying before it inlines,
/// so a function that uses this is `rustc_force_inline`.
macro_rules! pin_lanes {
    () => {
        #[cfg(target_arch = "nvptx64")]
        $crate::ptx::convergent_intrinsic();
    };
}
