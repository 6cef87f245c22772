//! Words, fences and yielding on loom.
//!
//! Loom's atomics are handles, and ours are plain memory with `const` constructors. So each address
//! gets a loom atomic as its shadow when first used. Shadows are made before any thread starts,
//! because loom counts making one as a write. They begin at zero and hold the word XOR its first
//! value. Each write also goes to the memory itself, where `get_mut` and `into_inner` look.

use core::cell::RefCell;
use core::sync::atomic::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::vec::Vec;

use loom::model::Builder;
use loom::sync::atomic::AtomicU64;
pub(in crate::ptx) use loom::sync::atomic::fence;
pub(super) use loom::thread::yield_now;

use super::memory::{Bits, Word, on_failure};

/// How many atomic words one execution may use.
const WORDS: usize = 64;

#[derive(Clone)]
struct Shadow {
    atomic: Rc<AtomicU64>,
    first: u64,
    latest: u64,
}

#[derive(Default)]
struct Shadows {
    unused: Vec<Rc<AtomicU64>>,
    by_address: BTreeMap<usize, Shadow>,
}

std::thread_local! {
    // Loom runs all the threads of a model on one real thread.
    static SHADOWS: RefCell<Shadows> = RefCell::default();
}

/// Runs `test` in every interleaving, as `loom::model` does. Each loom thread is a warp of one lane.
///
/// An execution may use 64 atomic words. Loom does not see 128-bit ones.
pub fn model(test: impl Fn() + Send + Sync + 'static) {
    explore(&Builder::new(), test);
}

/// As [`model`], with at most `preemptions` in an execution. It is for a test with too many interleavings to run all.
pub fn bounded_model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = Builder::new();
    builder.preemption_bound = Some(preemptions);
    explore(&builder, test);
}

fn explore(builder: &Builder, test: impl Fn() + Send + Sync + 'static) {
    builder.check(move || {
        let unused = (0..WORDS).map(|_| Rc::new(AtomicU64::new(0))).collect();
        SHADOWS.set(Shadows { unused, by_address: BTreeMap::new() });
        test();
    });
}

/// The shadow of the word at `address`, which holds `current`.
fn shadow(address: usize, current: u64) -> Shadow {
    SHADOWS.with_borrow_mut(|shadows| match shadows.by_address.get(&address) {
        Some(shadow) if shadow.latest == current => shadow.clone(),
        // A word that changed behind our back is a new atomic at the same address.
        _ => {
            let atomic =
                shadows.unused.pop().expect("run inside `ptx::cpu::model`, with at most 64 words");
            let shadow = Shadow { atomic, first: current, latest: current };
            shadows.by_address.insert(address, shadow.clone());
            shadow
        }
    })
}

/// Records a write that loom has just made.
unsafe fn wrote<T: Copy + Into<u64>>(ptr: *mut T, value: T) {
    // SAFETY: the caller vouches for `ptr`, and loom runs one thread at a time.
    unsafe { ptr.write(value) };
    SHADOWS.with_borrow_mut(|shadows| {
        shadows.by_address.entry(ptr.addr()).and_modify(|shadow| shadow.latest = value.into());
    });
}

macro_rules! words {
    ($($T:ty),*) => {$(
        impl Bits for $T {
            unsafe fn load(ptr: *const Self, order: Ordering) -> Self {
                // SAFETY: the caller vouches for `ptr`.
                let Shadow { atomic, first, .. } = shadow(ptr.addr(), unsafe { Self::peek(ptr) }.into());
                (atomic.load(order) ^ first) as Self
            }

            unsafe fn store(ptr: *mut Self, value: Self, order: Ordering) {
                // SAFETY: the caller vouches for `ptr`.
                unsafe {
                    let Shadow { atomic, first, .. } = shadow(ptr.addr(), Self::peek(ptr).into());
                    atomic.store(u64::from(value) ^ first, order);
                    wrote(ptr, value);
                }
            }
        }

        impl Word for $T {
            unsafe fn cas(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self {
                // SAFETY: the caller vouches for `ptr`.
                let Shadow { atomic, first, .. } = shadow(ptr.addr(), unsafe { Self::peek(ptr) }.into());
                let (from, to) = (u64::from(expected) ^ first, u64::from(new) ^ first);
                if let Err(seen) = atomic.compare_exchange(from, to, order, on_failure(order)) {
                    return (seen ^ first) as Self;
                }
                // SAFETY: the caller vouches for `ptr`.
                unsafe { wrote(ptr, new) };
                expected
            }

            unsafe fn peek(ptr: *const Self) -> Self {
                // SAFETY: the caller vouches for `ptr`, and loom runs one thread at a time.
                unsafe { ptr.read() }
            }
        }
    )*};
}
words!(u32, u64);
