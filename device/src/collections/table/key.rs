//! How a slot holds its key, with no value reserved for "empty".
//!
//! A key is one word, or two of 64 bits. A slot stores each XOR its own index, and zero is empty. So a key with a
//! word that equals the index cannot go in that one slot, and takes the next.
//!
//! Each word is claimed by a CAS and never changes again. A thread claims the second only if the first is its own,
//! whoever wrote it, so nobody waits, and no target needs a 128-bit atomic.

use core::marker::PhantomData;

use bytemuck::NoUninit;

use crate::atomic::Ordering::Relaxed;
use crate::atomic::{Word, convert, recast};
use crate::ptx::{self, Block, Device};

/// A key of a [`Table`](super::Table): any `Copy` type of up to 16 bytes without padding.
///
/// Keys are equal if their bytes are, so 0.0 and -0.0 are two. Every value may be used.
///
/// ```compile_fail,E0080
/// # use warplock_device::collections::Set;
/// let too_wide = Set::<[u64; 3]>::with_capacity(1);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key of a `Table`",
    note = "derive `bytemuck::NoUninit` for a `Copy` type without padding, or use an array in place of a tuple",
    note = "a `HashMap` takes any key with `Hash` and `Eq`"
)]
pub trait Key: NoUninit + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<K: NoUninit + Send + Sync> Key for K {}

/// What a slot says of a key.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// Whether the key is in this slot, or would go there.
    pub(super) is_its_place: bool,
    pub(super) was_empty: bool,
}

/// A key as words, of which a narrow key uses the low bytes of the first.
#[derive(Clone, Copy)]
pub(super) struct Words<K>([u64; 2], PhantomData<K>);

impl<K: Key> Words<K> {
    /// The bytes that they take in a slot.
    pub(super) const SIZE: usize = match size_of::<K>() {
        0..=4 => 4,
        5..=8 => 8,
        9..=16 => 16,
        _ => panic!(
            "a key of a `Table` has at most 16 bytes: use a `HashMap`, or a digest of the key"
        ),
    };

    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) const COUNT: usize = Self::SIZE.div_ceil(8);

    #[inline(always)]
    pub(super) fn of(key: K) -> Self {
        // Through the key's own word, or LLVM would widen it in local memory.
        let words = match Self::SIZE {
            4 => [convert::<K, u32>(key).into(), 0],
            8 => [convert(key), 0],
            _ => convert(key),
        };
        Self(words, PhantomData)
    }

    /// The same in words of 32 bits.
    #[inline(always)]
    pub(super) fn narrow(self) -> [u32; 4] {
        let [first, second] = self.0;
        [first, first >> 32, second, second >> 32].map(|word| word as u32)
    }

    /// The first of `slots` to try.
    #[inline(always)]
    pub(super) fn home(self, slots: u32) -> u32 {
        let [first, second] = self.0;
        let hash = match Self::SIZE {
            4 => mix_narrow(first as u32),
            8 => (mix(first) >> 32) as u32,
            _ => (mix(mix(second) ^ first) >> 32) as u32,
        };
        ((u64::from(hash) * u64::from(slots)) >> 32) as u32
    }

    /// Compares the key with that of the slot at `index`, and claims the slot if it `may_claim` and can.
    ///
    /// # Safety
    ///
    /// `slot` leads to the key's words in a table.
    #[inline(always)]
    pub(super) unsafe fn probe(self, slot: *mut (), index: u32, may_claim: bool) -> Probe {
        let [first, second] = self.0;
        let (first, second) = (first ^ u64::from(index), second ^ u64::from(index));
        // SAFETY: the caller's promise.
        unsafe {
            match Self::SIZE {
                4 => probe_word(slot.cast(), first as u32, first as u32 != 0, may_claim),
                8 => probe_word(slot.cast(), first, first != 0, may_claim),
                _ => match probe_word(slot.cast(), first, first != 0 && second != 0, may_claim) {
                    Probe { is_its_place: true, was_empty } if may_claim || !was_empty => {
                        probe_word(slot.cast::<u64>().add(1), second, true, may_claim)
                    }
                    probe => probe,
                },
            }
        }
    }

    /// The key of the slot at `index`, if it has one.
    ///
    /// # Safety
    ///
    /// As for [`probe`](Self::probe).
    #[inline(always)]
    pub(super) unsafe fn read(slot: *mut (), index: u32) -> Option<K> {
        // SAFETY: the caller's promise.
        let (first, second) = unsafe {
            match Self::SIZE {
                4 => (load(slot.cast::<u32>()).into(), 1),
                8 => (load(slot.cast()), 1),
                _ => (load(slot.cast::<u64>()), load(slot.cast::<u64>().add(1))),
            }
        };
        let words = [first ^ u64::from(index), second ^ u64::from(index)];
        // SAFETY: the last word was written for a key that has all these words.
        (first != 0 && second != 0).then(|| unsafe { recast(words) })
    }
}

/// The finaliser of `MurmurHash3`, without the last step, which leaves the high bits as they are. Linear probing turns
/// any pattern that a weaker hash lets through into long runs.
#[inline(always)]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53)
}

/// As [`mix`], in a third of the instructions.
#[inline(always)]
fn mix_narrow(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    (word ^ word >> 13).wrapping_mul(0xc2b2_ae35)
}

/// `fits` is whether the key can go in this slot at all.
///
/// # Safety
///
/// As for [`load`].
#[inline(always)]
unsafe fn probe_word<W: Word>(word: *mut W, wanted: W, fits: bool, may_claim: bool) -> Probe {
    let empty = W::zeroed();
    // With block scope L1 may answer. A word never changes once it is set, so only a zero can be stale.
    // SAFETY: the caller's promise.
    let mut seen = unsafe { ptx::ld(word, Relaxed, Block) };
    if fits && seen == empty {
        // SAFETY: likewise.
        seen = unsafe {
            if may_claim { ptx::atom_cas(word, empty, wanted, Relaxed, Device) } else { load(word) }
        };
    }
    Probe { is_its_place: fits & ((seen == empty) | (seen == wanted)), was_empty: seen == empty }
}

/// # Safety
///
/// It is a word of a key in a table, and so is only accessed atomically.
#[inline(always)]
unsafe fn load<W: Word>(word: *mut W) -> W {
    // SAFETY: the caller's promise.
    unsafe { ptx::ld(word, Relaxed, Device) }
}
