//! Shared memory on which threads may race. That gives arbitrary bits, where Rust's own accesses would be undefined.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use bytemuck::Pod;

use super::shared::{Site, Words};

/// Aligned so that ptxas can merge the loads of neighbours.
#[repr(C, align(16))]
struct Elements<T, const LEN: usize>([Words<T>; LEN]);

/// An array in the block's shared memory. Unlike volatile loads, those from it can be merged or left out.
pub(crate) struct RacyArray<T, const LEN: usize> {
    /// On a GPU it is not a generic address, which ptxas would convert again in each turn of a loop.
    #[cfg(target_arch = "nvptx64")]
    address: u32,
    #[cfg(not(target_arch = "nvptx64"))]
    address: *mut Words<T>,
    elements: PhantomData<T>,
}

impl<T: Pod, const LEN: usize> RacyArray<T, LEN> {
    /// The one that belongs to `S`, which starts uninitialised.
    #[inline(always)]
    pub(crate) fn of<S: Site>() -> Self {
        let address = cfg_select! {
            target_arch = "nvptx64" => super::shared::declare::<S, Elements<T, LEN>>() as u32,
            _ => super::shared::address::<S, Elements<T, LEN>>().cast(),
        };
        Self { address, elements: PhantomData }
    }

    /// # Safety
    ///
    /// `index` is below `LEN`.
    #[inline(always)]
    pub(crate) unsafe fn load(&self, index: u32) -> T {
        let mut value = MaybeUninit::<Words<T>>::uninit();
        // SAFETY: the caller's promise. All the bytes of the `T` are written, and any bytes are one.
        unsafe {
            #[cfg(target_arch = "nvptx64")]
            for part in 0..size_of::<Words<T>>() / 4 {
                let word: u32;
                let address = self.address_of(index) + 4 * part as u32;
                core::arch::asm!("ld.shared.b32 {}, [{}];", out(reg32) word, in(reg32) address,
                    options(pure, readonly, nostack));
                value.as_mut_ptr().cast::<u32>().add(part).write(word);
            }
            #[cfg(not(target_arch = "nvptx64"))]
            super::cpu::memory::copy(
                value.as_mut_ptr().cast(),
                self.address.add(index as usize).cast(),
                size_of::<T>(),
            );
            value.as_ptr().cast::<T>().read()
        }
    }

    /// # Safety
    ///
    /// `index` is below `LEN`.
    #[inline(always)]
    pub(crate) unsafe fn store(&self, index: u32, value: T) {
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(target_arch = "nvptx64")]
            st_words(self.address_of(index), value);
            #[cfg(not(target_arch = "nvptx64"))]
            st_racy(self.address.add(index as usize).cast(), value);
        }
    }

    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    fn address_of(&self, index: u32) -> u32 {
        self.address + index * size_of::<Words<T>>() as u32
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
            st_words(super::space::to_shared(to), value);
        } else {
            to.write_volatile(value);
        }
        #[cfg(not(target_arch = "nvptx64"))]
        super::cpu::memory::copy(to.cast(), (&raw const value).cast(), size_of::<T>());
    }
}

/// # Safety
///
/// `address` is that of a `Words<T>` in shared memory.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
unsafe fn st_words<T: Pod>(address: u32, value: T) {
    let mut padded = MaybeUninit::<Words<T>>::zeroed();
    // SAFETY: the caller's promise, and every byte of `padded` is written.
    unsafe {
        padded.as_mut_ptr().cast::<T>().write(value);
        for part in 0..size_of::<T>().div_ceil(4) {
            let word = padded.as_ptr().cast::<u32>().add(part).read();
            emit!(["st.shared.b32 [{}], {};"], in(reg32) address + 4 * part as u32, in(reg32) word);
        }
    }
}
