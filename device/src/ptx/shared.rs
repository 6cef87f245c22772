//! A block's shared memory. See "Shared State Space".

use core::alloc::Layout;
use core::mem::ManuallyDrop;

use bytemuck::Zeroable;

use super::{block_dim, thread_rank};

/// Reserves shared memory for a `T` in every block, and gives its address as a `*mut T`.
///
/// Each use of the macro is one variable, however often it is run. It starts uninitialised, and lasts
/// as long as the block. [`shared_kernel!`](crate::ptx::shared_kernel) is the safe way to it.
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
    ($T:ty) => {
        $crate::__shared_address!($T, line!(), column!(), stringify!($T))
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg_attr(
    target_arch = "nvptx64",
    allow_internal_unstable(asm_experimental_arch),
    allow_internal_unsafe
)]
macro_rules! __shared_address {
    ($T:ty, $($site:expr),*) => {{
        // Declared at file scope: LLVM may copy an `asm!`, and one that declared the variable would
        // then declare two. The module cannot name the caller's types, so a trait brings them in.
        mod __shared {
            pub(super) struct Site;

            #[cfg(target_arch = "nvptx64")]
            ::core::arch::global_asm!(
                ".shared .align {align} .b8 warplock_shared_{id}[{size}];",
                id = const <Site as $crate::ptx::__private::Variable>::ID,
                align = const <Site as $crate::ptx::__private::Variable>::LAYOUT.align(),
                size = const <Site as $crate::ptx::__private::Variable>::LAYOUT.size(),
            );
        }
        impl $crate::ptx::__private::Variable for __shared::Site {
            type Value = $T;
            const SITE: &'static str = concat!(module_path!() $(, ":", $site)*);
        }
        $crate::ptx::__private::address::<__shared::Site>()
    }};
}

/// Defines a kernel with zeroed shared memory that safe code can use.
///
/// The `shared` variables come first in the body, and each is a reference to the block's own value.
/// Its type must be [`Zeroable`] and [`Sync`], as atomics and locks are. The macro exists because
/// zeroing needs a barrier, and a kernel's entry is the one place that every thread surely reaches.
///
/// ```
/// use warplock_device::atomic::{Atomic, Block, Ordering::Relaxed};
/// use warplock_device::ptx;
///
/// ptx::shared_kernel! {
///     /// Counts the blocks, by the thread that arrives first in each.
///     pub fn count_blocks(blocks: &Atomic<u32>) {
///         shared arrived: Atomic<u32, Block>;
///
///         if arrived.fetch_add(1, Relaxed) == 0 {
///             blocks.fetch_add(1, Relaxed);
///         }
///     }
/// }
///
/// let blocks = Atomic::new(0);
/// // SAFETY: each thread calls the kernel once, and nothing else.
/// ptx::cpu::launch(3, 8, || unsafe { count_blocks(&blocks) });
/// assert_eq!(blocks.into_inner(), 3);
/// ```
///
/// A variable that ends in `=> parameter` stands in front of that parameter, and is written back to it when all
/// the block's threads have left the body. A table's [`Cache`](crate::collections::table::Cache) is one.
///
/// On the GPU it defines an unmangled `extern "ptx-kernel"` function. On the CPU test bed it defines an
/// `unsafe fn`, which every thread of a launch must call once, with the same arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! __shared_kernel {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($parameter:ident: $P:ty),* $(,)?) { $($body:tt)* }) => {
        $crate::__shared_kernel!(@split [$(#[$meta])* $vis fn $name($($parameter: $P),*)] [] $($body)*);
    };
    (@split $head:tt [$($found:tt)*] shared $variable:ident: $T:ty $(=> $behind:ident)?; $($body:tt)*) => {
        $crate::__shared_kernel!(@split $head [$($found)* $variable: $T $(=> $behind)?,] $($body)*);
    };
    (@split [$(#[$meta:meta])* $vis:vis fn $name:ident($($parameter:ident: $P:ty),*)]
        [$($variable:ident: $T:ty $(=> $behind:ident)?,)*] $($body:tt)*
    ) => {
        $crate::__kernel_entry! {
            $(#[$meta])* $vis fn $name($($parameter: $P),*) {
                // A function of its own, so that no reference to shared memory outlives the call.
                #[inline(always)]
                fn __body($($parameter: $P,)* $($variable: &$T),*) {
                    $($(
                        let pair = ($variable, $behind);
                        // SAFETY: every thread pairs the variable with the same parameter.
                        let $variable = unsafe { $crate::ptx::__private::Staged::open(pair) };
                    )?)*
                    $($body)*
                }
                $(let $variable = $crate::__shared_address!($T, stringify!($name), stringify!($variable));)*
                // SAFETY: every thread is here, at the entry. After the barrier, all see each variable zeroed.
                unsafe {
                    $($crate::ptx::__private::zero($variable);)*
                    $crate::ptx::sync_threads();
                }
                // SAFETY: zeroes are a value of each type, and the block outlives the call.
                $(let $variable = unsafe { &*$variable };)*
                __body($($parameter,)* $($variable),*);
                $($(
                    let pair = ($variable, $behind);
                    // SAFETY: every thread is here, with the pair that it opened and no longer uses.
                    unsafe { $crate::ptx::__private::Staged::close(pair) };
                )?)*
            }
        }
    };
}

#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_ptx)]
macro_rules! __kernel_entry {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        $(#[$meta])*
        #[unsafe(no_mangle)]
        $vis extern "ptx-kernel" fn $($rest)*
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __kernel_entry {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        $(#[$meta])*
        ///
        /// # Safety
        ///
        /// Every thread of a launch calls this once, with the same arguments.
        $vis unsafe fn $($rest)*
    };
}

/// A shared variable, and the kernel's parameter that it stands in front of.
#[diagnostic::on_unimplemented(
    message = "this shared variable cannot stand in front of that parameter",
    note = "`=>` takes a `Cache<V, N>` on its left, and on its right a parameter that is a `&Table<K, V>`"
)]
pub trait Staged {
    /// What the kernel's body gets in place of the variable.
    type Handle;

    /// # Safety
    ///
    /// The variable began as zeroes, and every thread of the block opens it with the same parameter.
    unsafe fn open(self) -> Self::Handle;

    /// Waits for the block, and writes this thread's share of the variable back.
    ///
    /// # Safety
    ///
    /// Every thread of the block reaches this same call, once, and has dropped its handle.
    unsafe fn close(self);
}

/// A variable in shared memory.
pub trait Variable {
    /// What it holds.
    type Value;

    /// Where it is declared.
    const SITE: &'static str;

    /// The number in its PTX name: the FNV-1a hash of its site.
    const ID: u64 = {
        let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
        let mut rest = Self::SITE.as_bytes();
        while let [byte, tail @ ..] = rest {
            hash = (hash ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
            rest = tail;
        }
        hash
    };

    /// The layout of its value, in whole words and never empty.
    const LAYOUT: Layout = {
        union OrWord<T> {
            _value: ManuallyDrop<T>,
            _word: u32,
        }
        Layout::new::<OrWord<Self::Value>>()
    };
}

/// The generic address of a shared variable.
#[inline(always)]
pub fn address<V: Variable>() -> *mut V::Value {
    cfg_select! {
        target_arch = "nvptx64" => {
            let address: *mut V::Value;
            // SAFETY: converts the address of a variable; if there is none, ptxas refuses the name.
            // The hint is true of any such address, and lets LLVM use `ld.shared` and fold `is_local`.
            unsafe {
                core::arch::asm!("cvta.shared.u64 {address}, warplock_shared_{id};",
                    address = out(reg64) address, id = const V::ID, options(pure, nomem, nostack));
                super::space::assume_space(address, super::is_shared)
            }
        }
        _ => super::cpu::space::shared_variable(V::ID, V::LAYOUT).cast(),
    }
}

/// Zeroes this thread's share of a shared variable.
///
/// The bounds are what makes a reference to it safe: `'static` keeps those to a thread's stack out.
///
/// # Safety
///
/// No thread uses the variable before a barrier that follows.
#[inline(always)]
pub unsafe fn zero<T: Zeroable + Sync + 'static>(variable: *mut T) {
    let threads = block_dim().count() as u32;
    let mut word = thread_rank();
    while (word as usize) < size_of::<T>().div_ceil(4) {
        // SAFETY: shared variables are aligned and padded to whole words, and each word has one writer.
        unsafe { variable.cast::<u32>().add(word as usize).write(0) };
        // Keeps LLVM from unrolling what is usually a single turn.
        word = super::opaque(word + threads);
    }
}
