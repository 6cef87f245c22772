//! The `kernel!` macro.

/// Defines a kernel, with its launch bounds, and with shared memory and barriers that safe code can use.
///
/// Those need setting up by all threads together, and a kernel's entry is the one place that every thread surely
/// reaches.
///
/// ```
/// use warplock_device::atomic::{Atomic, Block, Ordering::Relaxed};
/// use warplock_device::{kernel, ptx};
///
/// kernel! {
///     /// Finds the most threads of any block whose number is odd.
///     pub fn most_odd(most: &Atomic<u32>, numbers: &[u32]) where threads = 4 {
///         group block;
///         shared odd: Atomic<u32, Block>;
///
///         odd.store_add(numbers[ptx::grid_thread_rank()] % 2, Relaxed);
///         block.sync();
///         most.store_max(odd.load(Relaxed), Relaxed);
///     }
/// }
///
/// let most = Atomic::new(0);
/// // SAFETY: each thread calls the kernel once, with the same arguments.
/// ptx::cpu::launch(2, 4, || unsafe { most_odd(&most, &[1, 2, 4, 6, 1, 3, 5, 8]) });
/// assert_eq!(most.into_inner(), 3);
/// ```
///
/// | After `where` | Means | In CUDA |
/// |---|---|---|
/// | `threads = N` | a block is N × 1 × 1, which lets the compiler unroll its collectives | `__block_size__` |
/// | `max_threads = N` | a block has at most N threads, in any shape | `__launch_bounds__(N)` |
/// | `blocks_per_sm = M` | few enough registers for M blocks on an SM | `__launch_bounds__(N, M)` |
/// | `cluster = N` | a cluster is N × 1 × 1 blocks; needs `sm_90` | `__cluster_dims__(N)` |
///
/// The driver refuses any other launch. The declarations come first in the body, and `group` before the rest.
///
/// | Declaration | Gives each thread |
/// |---|---|
/// | `group x;` | a `&mut` [`ThreadBlock`](crate::group::ThreadBlock) |
/// | `shared x: T;` | a `&T` that starts as zeroes, for a `Zeroable + Sync` type such as an atomic or a lock |
/// | `shared x: [T];` | the same as a `&[T]`, in all the dynamic shared memory of the launch |
/// | `shared x: Distributed<T>;` | the same, with [the other blocks'](crate::memory::Distributed) of its cluster |
/// | `shared x: Barrier<Block>;` | its own [`Participant`](crate::sync::Participant) in a barrier for the block |
/// | `shared x: Barrier<Block> = n;` | a `&`[`Barrier`](crate::sync::Barrier) for the first thread's `n` arrivals; or a [`Latch`](crate::sync::Latch) |
/// | `shared x: Pipeline<T, LEN, STAGES>;` | its own [`Seat`](crate::pipeline::Seat) at a pipeline |
/// | `shared x: Cache<V, N> => table;` | a table [behind a cache](crate::collections::table::Cache), which is written back at the end |
///
/// On the GPU it defines an unmangled `extern "ptx-kernel"` function. On the CPU test bed it defines an
/// `unsafe fn`, which every thread of a launch must call once, with the same arguments.
#[macro_export]
macro_rules! kernel {
    (
        $(#[$meta:meta])* $vis:vis fn $name:ident($($parameter:ident: $P:ty),* $(,)?)
        $(where $($key:ident = $value:tt),+ $(,)?)? { $($body:tt)* }
    ) => {
        $crate::__kernel!(
            @group [[$(#[$meta])* $vis fn $name($($parameter: $P),*)] [$($($key = $value)+)?]] $($body)*
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __kernel {
    (@group $head:tt group $block:ident; $($body:tt)*) => {
        $crate::__kernel!(@shared $head [$block] [] $($body)*);
    };
    (@group $head:tt $($body:tt)*) => {
        $crate::__kernel!(@shared $head [] [] $($body)*);
    };
    (@shared $head:tt $group:tt [$($found:tt)*] shared $variable:ident: $T:ty = $count:expr; $($body:tt)*) => {
        $crate::__kernel!(@shared $head $group [$($found)* ($variable: $T, u32 = $count;)] $($body)*);
    };
    (@shared $head:tt $group:tt [$($found:tt)*] shared $variable:ident: $T:ty $(=> $behind:ident)?; $($body:tt)*) => {
        $crate::__kernel!(@shared $head $group [$($found)* ($variable: $T, () = (); $($behind)?)] $($body)*);
    };
    (@shared $head:tt $group:tt $variables:tt $($body:tt)*) => {
        // Each token with the two after it.
        $crate::__kernel!(@refuse_late [, , $($body)*] [, $($body)* ,] [$($body)* , ,]);
        $crate::__kernel!(@define $head $group $variables $($body)*);
    };

    (@refuse_late [$($first:tt)*] [$($second:tt)*] [$($third:tt)*]) => {
        $($crate::__kernel!(@tokens $first $second $third);)*
    };
    (@tokens shared $variable:ident :) => {
        ::core::compile_error!(concat!("move `shared ", stringify!($variable),
            "` to the top of the kernel: shared memory is set up before the body begins"));
    };
    (@tokens group $block:ident ;) => {
        ::core::compile_error!(concat!("make `group ", stringify!($block), ";` the kernel's first line"));
    };
    (@tokens $($others:tt)*) => {};

    (@meet $Kernel:ty;) => {};
    (@meet $Kernel:ty; $($variable:ident)+) => {
        // SAFETY: every thread is here, at the entry.
        unsafe { $crate::__private::meet::<$Kernel>() }
    };

    (
        @define [[$(#[$meta:meta])* $vis:vis fn $name:ident($($parameter:ident: $P:ty),*)] [$($key:ident = $value:tt)*]]
        [$($block:ident)?] [$(($variable:ident: $T:ty, $Count:ty = $count:expr; $($behind:ident)?))*] $($body:tt)*
    ) => {
        $crate::__kernel_entry! {
            $(#[$meta])* $vis fn $name($($parameter: $P),*) {
                // So that what is wrong with a type itself is the first error.
                fn _declares($(_: &$T),*) {}

                struct __Kernel;
                impl $crate::__private::Kernel for __Kernel {
                    const SHAPE: $crate::__private::Shape = $crate::__private::Shape::ANY$(.$key($value))*;
                    const SLICES: u32 = 0 $(+ <$T as $crate::__private::Shared<$Count>>::IS_SLICE as u32)*;
                    const IS_DISTRIBUTED: bool = false $(| <$T as $crate::__private::Shared<$Count>>::IS_DISTRIBUTED)*;
                }

                // A function of its own, so that no handle outlives the call.
                #[inline(always)]
                fn __body(
                    $(mut $parameter: $P,)*
                    $($block: &mut $crate::group::ThreadBlock,)?
                    $(mut $variable: <$T as $crate::__private::Shared<$Count>>::Handle<'_>,)*
                ) {
                    $($(
                        let pair = ($variable, $behind);
                        // SAFETY: every thread pairs the variable with the same parameter.
                        let $variable = unsafe { $crate::__private::Staged::open(pair) };
                    )?)*
                    $($body)*
                }

                // SAFETY: every thread is here, at the entry.
                let mut _block = unsafe { $crate::__private::enter::<__Kernel>() };
                $(
                    // In a closure, where it cannot return from the kernel.
                    let count: $Count = (|| $count)();
                    let $variable = $crate::__shared!(<$T as $crate::__private::Shared<$Count>>::Storage);
                    // SAFETY: every thread is here, and the variable is new.
                    unsafe { <$T as $crate::__private::Shared<$Count>>::prepare($variable, count) };
                )*
                $crate::__kernel!(@meet __Kernel; $($variable)*);
                $(
                    // SAFETY: each thread opens the variable once, behind the barrier.
                    let $variable = unsafe { <$T as $crate::__private::Shared<$Count>>::open($variable) };
                )*
                $(let $block = &mut _block;)?
                $(
                    // SAFETY: it is the kernel's.
                    let $parameter = unsafe { $crate::__private::from_host($parameter) };
                )*
                __body($($parameter,)* $($block,)? $($variable,)*);
                $($(
                    let pair = ($variable, $behind);
                    // SAFETY: every thread is here, with the pair that it opened and no longer uses.
                    unsafe { $crate::__private::Staged::close(pair) };
                )?)*
                // SAFETY: every thread ends here.
                unsafe { $crate::__private::leave::<__Kernel>() };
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
