//! Atomic accesses of every width, built on the load, store and CAS of whole words.

#![allow(unreachable_pub, reason = "the traits are in the bounds of public functions")]

use core::sync::atomic::{
    AtomicU8,
    Ordering::{self, Relaxed},
};

pub(in crate::ptx) use super::cell::fence;

/// A type that is loaded and stored whole. The caller of a method vouches for `ptr`.
pub trait Bits: Copy + Eq {
    unsafe fn load(ptr: *const Self, order: Ordering) -> Self;
    unsafe fn store(ptr: *mut Self, value: Self, order: Ordering);
}

/// A type that has a CAS.
pub trait Word: Bits {
    unsafe fn cas(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self;

    /// A likely value, read without taking part in the memory model.
    unsafe fn peek(ptr: *const Self) -> Self {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { Self::load(ptr, Relaxed) }
    }
}

/// Replaces the value by `f` of it, and returns the old one.
///
/// # Safety
///
/// `ptr` is valid for atomic access.
pub(in crate::ptx) unsafe fn update<T: Field>(
    ptr: *mut T,
    order: Ordering,
    f: impl Fn(T) -> T,
) -> T {
    let word = T::enclosing(ptr);
    // SAFETY: the caller vouches for `ptr`, and so for its word.
    unsafe {
        let mut old = T::Word::peek(word);
        loop {
            let field = T::extract(ptr, old);
            match T::Word::cas(word, old, T::insert(ptr, old, f(field)), order) {
                seen if seen == old => return field,
                seen => old = seen,
            }
        }
    }
}

/// A word, or a part of one. Rust forbids atomics of different sizes on the same bytes, so a part is
/// reached through its word.
pub trait Field: Copy {
    type Word: Word;
    fn enclosing(ptr: *mut Self) -> *mut Self::Word;
    fn extract(ptr: *mut Self, word: Self::Word) -> Self;
    fn insert(ptr: *mut Self, word: Self::Word, value: Self) -> Self::Word;
}

impl<T: Word> Field for T {
    type Word = Self;

    fn enclosing(ptr: *mut Self) -> *mut Self {
        ptr
    }

    fn extract(_: *mut Self, word: Self) -> Self {
        word
    }

    fn insert(_: *mut Self, _: Self, value: Self) -> Self {
        value
    }
}

macro_rules! parts {
    ($($T:ty),*) => {$(
        impl Field for $T {
            type Word = u32;

            fn enclosing(ptr: *mut Self) -> *mut u32 {
                ptr.map_addr(|address| address & !3).cast()
            }

            fn extract(ptr: *mut Self, word: u32) -> Self {
                bytemuck::cast_slice(&[word])[ptr.addr() % 4 / size_of::<Self>()]
            }

            fn insert(ptr: *mut Self, word: u32, value: Self) -> u32 {
                let mut word = [word];
                bytemuck::cast_slice_mut(&mut word)[ptr.addr() % 4 / size_of::<Self>()] = value;
                word[0]
            }
        }

        impl Bits for $T {
            unsafe fn load(ptr: *const Self, order: Ordering) -> Self {
                let ptr = ptr.cast_mut();
                // SAFETY: the caller vouches for the enclosing word.
                Self::extract(ptr, unsafe { u32::load(Self::enclosing(ptr), order) })
            }

            unsafe fn store(ptr: *mut Self, value: Self, order: Ordering) {
                // SAFETY: the caller vouches for the enclosing word.
                unsafe { update(ptr, order, |_| value) };
            }
        }
    )*};
}
parts!(u8, u16);

/// Stable Rust has no 128-bit atomics, so one lock guards them all.
static WIDE: std::sync::Mutex<()> = std::sync::Mutex::new(());

impl Bits for u128 {
    unsafe fn load(ptr: *const Self, _: Ordering) -> Self {
        let _guard = WIDE.lock();
        // SAFETY: the caller vouches for `ptr`, and every other access holds the lock too.
        unsafe { *ptr }
    }

    unsafe fn store(ptr: *mut Self, value: Self, order: Ordering) {
        // SAFETY: the caller vouches for `ptr`.
        unsafe { update(ptr, order, |_| value) };
    }
}

impl Word for u128 {
    unsafe fn cas(ptr: *mut Self, expected: Self, new: Self, _: Ordering) -> Self {
        let _guard = WIDE.lock();
        // SAFETY: the caller vouches for `ptr`, and every other access holds the lock too.
        let word = unsafe { &mut *ptr };
        if *word == expected { core::mem::replace(word, new) } else { *word }
    }
}

/// Copies bytes that other threads may be copying too, which gives a mixture, as it does on a GPU.
///
/// # Safety
///
/// Both ranges are valid and initialised, and no access races with this but another such copy.
pub(in crate::ptx) unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    for offset in 0..bytes {
        // SAFETY: the caller's promise. A relaxed load of a byte is allowed of read-only memory.
        unsafe {
            let byte = (*from.add(offset).cast::<AtomicU8>()).load(Relaxed);
            AtomicU8::from_ptr(to.add(offset)).store(byte, Relaxed);
        }
    }
}

/// Adds to a word that other threads may be [copying](copy). Atomics of two sizes must not race, so it too goes by bytes.
///
/// # Safety
///
/// As for [`copy`], with which it may race.
pub(in crate::ptx) unsafe fn add_by_bytes(word: *mut [u8; 4], amount: u32) {
    let mut carry = 0;
    for (offset, part) in amount.to_le_bytes().into_iter().enumerate() {
        let part = u16::from(part) + carry;
        // SAFETY: the caller's promise.
        let byte = unsafe { AtomicU8::from_ptr(word.cast::<u8>().add(offset)) };
        carry = (u16::from(byte.fetch_add(part as u8, Relaxed)) + part) >> 8;
    }
}

/// The ordering that a CAS keeps when it stores nothing.
pub(super) fn on_failure(order: Ordering) -> Ordering {
    match order {
        Ordering::Release => Relaxed,
        Ordering::AcqRel => Ordering::Acquire,
        order => order,
    }
}
