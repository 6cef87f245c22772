//! An mbarrier, as a word that a CAS updates.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::memory::{Bits, update};

/// The bits of each count.
const BITS: u32 = 21;

/// The counts are below this.
const LIMIT: u32 = 1 << 20;

/// What the current phase lacks.
#[derive(Clone, Copy)]
struct Counts {
    is_odd: bool,
    expected: u32,
    pending: u32,
    /// It wraps, since bytes may come before they are expected.
    bytes: u32,
}

impl Counts {
    fn unpack(word: u64) -> Self {
        let field = |index| (word >> (index * BITS)) as u32 % (1 << BITS);
        Self { is_odd: is_odd(word), expected: field(2), pending: field(1), bytes: field(0) }
    }

    fn pack(self) -> u64 {
        let fields = [self.expected, self.pending, self.bytes];
        fields
            .iter()
            .fold(self.is_odd.into(), |word, field| word << BITS | u64::from(field % (1 << BITS)))
    }
}

/// The parity of the phase in which an arrival returned `state`.
pub(in crate::ptx) fn is_odd(state: u64) -> bool {
    state >> 63 == 1
}

/// # Safety
///
/// `barrier` is valid, and no other thread uses it meanwhile.
pub(in crate::ptx) unsafe fn init(barrier: *mut u64, count: u32) {
    assert!((1..LIMIT).contains(&count), "an mbarrier cannot count {count} arrivals");
    let counts = Counts { is_odd: false, expected: count, pending: count, bytes: 0 };
    // SAFETY: the caller's promise.
    unsafe { u64::store(barrier, counts.pack(), Relaxed) };
}

/// Counts `arrivals`, of which `dropped` never come again, and expects `bytes` more. Returns the state before.
///
/// # Safety
///
/// `barrier` is valid, and only accessed atomically.
pub(in crate::ptx) unsafe fn count(
    barrier: *mut u64,
    arrivals: u32,
    dropped: u32,
    bytes: u32,
) -> u64 {
    let step = |word| {
        let old = Counts::unpack(word);
        let new = Counts {
            expected: old.expected.wrapping_sub(dropped),
            pending: old
                .pending
                .checked_sub(arrivals)
                .expect("an mbarrier has an arrival too many"),
            bytes: old.bytes.wrapping_add(bytes) % (1 << BITS),
            ..old
        };
        let next = Counts { is_odd: !new.is_odd, pending: new.expected, ..new };
        if new.pending == 0 && new.bytes == 0 { next } else { new }.pack()
    };
    // SAFETY: the caller's promise.
    unsafe { update(barrier, AcqRel, step) }
}

/// Whether the phase of this parity is over.
///
/// # Safety
///
/// As for [`count`].
pub(in crate::ptx) unsafe fn test(barrier: *mut u64, parity: bool) -> bool {
    // SAFETY: the caller's promise.
    is_odd(unsafe { u64::load(barrier, Acquire) }) != parity
}
