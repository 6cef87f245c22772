//! A block's shared memory. See "Shared State Space".
//!
//! A variable must be declared once, at file scope, and only `asm!` can name a generic type's size. So the `asm!`
//! that takes the address declares it too, and warplock's toolchain moves the marked line. In any other build the
//! function stays out of line, so that there is one copy of the declaration.

use core::alloc::Layout;
use core::mem::ManuallyDrop;

/// The alignment of dynamic shared memory, which is what the strictest copy wants.
pub(crate) const DYNAMIC_ALIGNMENT: usize = 128;

/// Reserves shared memory for a `T` in every block, and gives its address as a `*mut T`.
///
/// Each use of the macro is one variable, however often it is run, and in generic code one for each `T`. It starts
/// uninitialised, and lasts as long as the block. A `#[shared]` parameter of a [`kernel`](crate::kernel) is the safe way to it.
///
/// ```
/// use warplock_device::ptx;
///
/// ptx::cpu::launch(2, 4, || {
///     let ranks = ptx::shared!([u32; 4]);
///     let rank = ptx::thread_rank();
///     // SAFETY: each thread writes its own element, and all reach the barrier before any reads.
///     unsafe {
///         (*ranks)[rank as usize] = rank;
///         ptx::sync_threads();
///         assert_eq!(*ranks, [0, 1, 2, 3]);
///     }
/// });
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __shared {
    ($T:ty) => {{
        struct __Site;
        impl $crate::ptx::__private::Site for __Site {
            #[inline(never)]
            fn symbol() {}
        }
        $crate::ptx::__private::address::<__Site, $T>()
    }};
}

/// One use of [`shared!`](crate::ptx::shared!).
pub trait Site: 'static {
    /// How many values the variable has.
    const LEN: usize = 1;

    /// Lends its name to the variable, since no other function has it.
    fn symbol();
}

/// Room for a `T` in whole words, and never empty.
#[repr(C)]
pub(super) union Words<T> {
    value: ManuallyDrop<T>,
    word: u32,
}

/// An array is aligned so that ptxas can merge the loads of neighbours.
const fn layout<S: Site, T>() -> Layout {
    let align = if S::LEN > 1 { 16 } else { 1 };
    match Layout::array::<Words<T>>(S::LEN) {
        Ok(array) if let Ok(aligned) = array.align_to(align) => aligned,
        _ => panic!("a shared variable is too large"),
    }
}

/// The generic address of a shared variable.
#[inline(always)]
pub fn address<S: Site, T>() -> *mut T {
    cfg_select! {
        // SAFETY: it is the address of a shared variable.
        target_arch = "nvptx64" => unsafe { super::space::from_shared(declare::<S, T>()) },
        _ => super::cpu::space::shared_variable::<S, T>(layout::<S, T>()),
    }
}

/// Its address in shared memory.
#[cfg(target_arch = "nvptx64")]
#[cfg_attr(warplock_toolchain, inline(always))]
#[cfg_attr(not(warplock_toolchain), inline(never))]
pub(super) fn declare<S: Site, T>() -> u64 {
    const fn fnv1a(text: &str) -> u64 {
        let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, text.as_bytes());
        while let [byte, tail @ ..] = rest {
            hash = (hash ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
            rest = tail;
        }
        hash
    }

    let address;
    // SAFETY: declares a variable, and takes its address.
    unsafe {
        core::arch::asm!(
            "{{",
            ".shared .align {align} .b8 {site}_{name}_{size}_{align}[{size}]; // at file scope",
            "mov.u64 {address}, {site}_{name}_{size}_{align}; }}",
            address = out(reg64) address,
            site = sym S::symbol,
            name = const fnv1a(core::any::type_name::<T>()),
            size = const layout::<S, T>().size(),
            align = const layout::<S, T>().align(),
            options(pure, nomem, nostack),
        );
    }
    address
}

/// The shared memory that the launch gave this block, uninitialised and aligned to 128 bytes. This is CUDA's
/// `extern __shared__`.
#[inline(always)]
pub fn dynamic_shared() -> *mut [u8] {
    let (address, bytes): (*mut u8, u32);
    cfg_select! {
        target_arch = "nvptx64" => {
            // SAFETY: takes the address of a shared variable, and reads a special register.
            unsafe {
                let start;
                core::arch::asm!(
                    ".extern .shared .align {align} .b8 warplock_dynamic[]; // at file scope",
                    "mov.u64 {start}, warplock_dynamic;",
                    "mov.u32 {bytes}, %dynamic_smem_size;",
                    start = out(reg64) start, bytes = out(reg32) bytes, align = const DYNAMIC_ALIGNMENT,
                    options(pure, nomem, nostack),
                );
                address = super::space::from_shared(start);
            }
        }
        _ => {
            bytes = super::cpu::place().dynamic_shared_size;
            let layout = Layout::from_size_align(bytes as usize + 1, DYNAMIC_ALIGNMENT);
            address = super::cpu::space::shared_variable::<(), u8>(layout.unwrap_or_else(|_| unreachable!()));
        }
    }
    core::ptr::slice_from_raw_parts_mut(address, bytes as usize)
}
