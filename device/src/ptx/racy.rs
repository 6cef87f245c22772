//! Memory on which threads may race. That gives arbitrary bits, where Rust's own accesses would be undefined.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

use bytemuck::Pod;

use super::shared::{Site, Words};

/// An array in the block's shared memory. Unlike volatile loads, those from it can be merged or left out.
pub(crate) struct RacyArray<T> {
    /// On a GPU it is not a generic address, which ptxas would convert again in each turn of a loop.
    #[cfg(target_arch = "nvptx64")]
    address: u32,
    #[cfg(not(target_arch = "nvptx64"))]
    address: *mut Words<T>,
    elements: PhantomData<T>,
}

impl<T: Pod> RacyArray<T> {
    /// The one that belongs to `S`, which starts uninitialised.
    #[inline(always)]
    pub(crate) fn of<S: Site>() -> Self {
        let address = cfg_select! {
            target_arch = "nvptx64" => super::shared::declare::<S, T>() as u32,
            _ => super::shared::address::<S, T>().cast(),
        };
        Self { address, elements: PhantomData }
    }

    /// The `N` elements from `index` on, in as few instructions as their size allows.
    ///
    /// # Safety
    ///
    /// `index` is a multiple of `N`, and they lie within the site's `LEN`.
    #[inline(always)]
    pub(crate) unsafe fn load<const N: usize>(&self, index: u32) -> [T; N] {
        let mut run = MaybeUninit::<[Words<T>; N]>::uninit();
        let (to, bytes) = (run.as_mut_ptr(), size_of_val(&run));
        // SAFETY: the caller's promise. All the bytes are written, and any bytes are a `T`.
        unsafe {
            #[cfg(target_arch = "nvptx64")]
            ld_words(to.cast(), self.address_of(index), bytes);
            #[cfg(not(target_arch = "nvptx64"))]
            super::cpu::memory::copy(to.cast(), self.address.add(index as usize).cast(), bytes);
            core::array::from_fn(|index| (&raw const (*to)[index]).cast::<T>().read())
        }
    }

    /// # Safety
    ///
    /// As for [`load`](Self::load).
    #[inline(always)]
    pub(crate) unsafe fn store<const N: usize>(&self, index: u32, values: [T; N]) {
        let run = padded(values);
        let (from, bytes) = (run.as_ptr(), size_of_val(&run));
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(target_arch = "nvptx64")]
            st_words(self.address_of(index), from.cast(), bytes, bytes);
            #[cfg(not(target_arch = "nvptx64"))]
            super::cpu::memory::copy(self.address.add(index as usize).cast(), from.cast(), bytes);
        }
    }

    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    fn address_of(&self, index: u32) -> u32 {
        self.address + index * size_of::<Words<T>>() as u32
    }
}

impl RacyArray<u32> {
    /// Adds to the element at `index` atomically, and orders nothing.
    ///
    /// # Safety
    ///
    /// `index` is below the site's `LEN`.
    #[inline(always)]
    pub(crate) unsafe fn add(&self, index: u32, amount: u32) {
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(target_arch = "nvptx64")]
            emit!(["red.shared.add.u32 [{}], {};"], in(reg32) self.address_of(index), in(reg32) amount);
            #[cfg(not(target_arch = "nvptx64"))]
            super::cpu::memory::add_by_bytes(self.address.add(index as usize).cast(), amount);
        }
    }
}

/// A store that may race with another such store.
///
/// # Safety
///
/// `to` is aligned, valid for writes and in shared memory.
#[inline(always)]
pub(crate) unsafe fn st_racy<T: Pod>(to: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "nvptx64")]
        // A volatile store of a struct would go through the stack.
        if align_of::<T>() >= 4 {
            st_words(
                super::space::to_shared(to),
                (&raw const value).cast(),
                size_of::<T>(),
                align_of::<T>(),
            );
        } else {
            to.write_volatile(value);
        }
        #[cfg(not(target_arch = "nvptx64"))]
        super::cpu::memory::copy(to.cast(), (&raw const value).cast(), size_of::<T>());
    }
}

/// As [`st_racy`], in global memory.
///
/// # Safety
///
/// `to` is aligned, valid for writes and in global memory.
#[inline(always)]
pub(crate) unsafe fn st_racy_global<T: Pod>(to: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "nvptx64")]
        if align_of::<T>() >= 4 {
            let (to, from) = (super::to_global(to).expose_provenance(), (&raw const value).cast());
            st_global_words(to, from, size_of::<T>(), align_of::<T>());
        } else {
            to.write_volatile(value);
        }
        #[cfg(not(target_arch = "nvptx64"))]
        super::cpu::memory::copy(to.cast(), (&raw const value).cast(), size_of::<T>());
    }
}

/// Each value in whole words, with no byte left uninitialised.
#[inline(always)]
fn padded<T: Pod, const N: usize>(values: [T; N]) -> MaybeUninit<[Words<T>; N]> {
    let mut run = MaybeUninit::<[Words<T>; N]>::zeroed();
    for (index, value) in values.into_iter().enumerate() {
        // SAFETY: the place is in the array, and a `Words<T>` begins with a `T`.
        unsafe { run.as_mut_ptr().cast::<Words<T>>().add(index).cast::<T>().write(value) };
    }
    run
}

/// The words that one instruction moves, and where each such access begins.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
fn accesses(bytes: usize, unit: usize) -> (usize, impl Iterator<Item = usize>) {
    let width = 1 << unit.trailing_zeros().min(4) >> 2;
    (width, (0..bytes / 4 / width).map(move |access| access * width))
}

/// # Safety
///
/// Both places have `bytes`, and `from` is aligned to the largest of 16, 8 and 4 that divides that.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
unsafe fn ld_words(to: *mut u32, from: u32, bytes: usize) {
    let (width, starts) = accesses(bytes, bytes);
    for start in starts {
        let (word, from) = (|index| to.wrapping_add(start + index), from + 4 * start as u32);
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                4 => asm!("ld.shared.v4.b32 {{{}, {}, {}, {}}}, [{}];",
                    out(reg32) *word(0), out(reg32) *word(1), out(reg32) *word(2), out(reg32) *word(3),
                    in(reg32) from, options(pure, readonly, nostack)),
                2 => {
                    asm!("ld.shared.v2.b32 {{{}, {}}}, [{}];", out(reg32) *word(0), out(reg32) *word(1),
                    in(reg32) from, options(pure, readonly, nostack));
                }
                _ => asm!("ld.shared.b32 {}, [{}];", out(reg32) *word(0),
                    in(reg32) from, options(pure, readonly, nostack)),
            }
        }
    }
}

macro_rules! stores {
    ($($name:ident: $space:literal at $Address:ident in $class:ident;)*) => {$(
        /// # Safety
        ///
        /// Both places have `bytes`. The largest of 16, 8 and 4 that divides `unit` divides that, and `to` is aligned to it.
        #[cfg(target_arch = "nvptx64")]
        #[inline(always)]
        unsafe fn $name(to: $Address, from: *const u32, bytes: usize, unit: usize) {
            let (width, starts) = accesses(bytes, unit);
            for start in starts {
                // SAFETY: the caller's promise.
                unsafe {
                    let (word, to) = (|index| from.add(start + index).read(), to + 4 * start as $Address);
                    match width {
                        4 => emit!(["st.", $space, ".v4.b32 [{}], {{{}, {}, {}, {}}};"], in($class) to,
                            in(reg32) word(0), in(reg32) word(1), in(reg32) word(2), in(reg32) word(3)),
                        2 => emit!(["st.", $space, ".v2.b32 [{}], {{{}, {}}};"], in($class) to,
                            in(reg32) word(0), in(reg32) word(1)),
                        _ => emit!(["st.", $space, ".b32 [{}], {};"], in($class) to, in(reg32) word(0)),
                    }
                }
            }
        }
    )*};
}

stores! {
    st_words: "shared" at u32 in reg32;
    st_global_words: "global" at usize in reg64;
}
