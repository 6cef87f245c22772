//! The map's hash function, which is the same on the host and the GPU.

use core::hash::{Hash, Hasher};

/// Odd, and with well spread bits: 2^64 divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Which of `buckets` a key belongs in.
#[inline(always)]
pub(super) fn bucket_of(key: &impl Hash, buckets: u32) -> u32 {
    let mut hasher = Multiplicative(0);
    key.hash(&mut hasher);
    (((hasher.finish() >> 32) * u64::from(buckets)) >> 32) as u32
}

/// Its high bits are the good ones.
struct Multiplicative(u64);

macro_rules! integers {
    ($($write:ident: $T:ty),*) => {$(
        #[inline(always)]
        fn $write(&mut self, value: $T) {
            self.write_u64(value.into());
        }
    )*};
}

impl Hasher for Multiplicative {
    #[inline(always)]
    fn write_u64(&mut self, value: u64) {
        let product = (self.0 ^ value).wrapping_mul(MULTIPLIER);
        self.0 = product ^ (product >> 32);
    }

    integers!(write_u8: u8, write_u16: u16, write_u32: u32);

    #[inline(always)]
    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            self.write_u64(chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0.wrapping_mul(MULTIPLIER)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const BUCKETS: u32 = 4096;

    fn longest_chain<K: Hash>(key: impl Fn(u64) -> K) -> u32 {
        let mut chains = [0; BUCKETS as usize];
        for index in 0..BUCKETS {
            chains[bucket_of(&key(index.into()), BUCKETS) as usize] += 1;
        }
        chains.into_iter().max().unwrap()
    }

    /// Random buckets would give about 7.
    #[test]
    fn regular_keys_are_spread_out() {
        for shift in 0..=52 {
            assert!(longest_chain(|index| index << shift) <= 10, "a stride of 2^{shift}");
        }
        assert!(longest_chain(|index| (index as u32 / 64, index as u32 % 64)) <= 10);
        assert!(longest_chain(|index| [index as u8, 0, (index >> 8) as u8]) <= 10);
        assert!(longest_chain(|index| [index / 16, index % 16]) <= 10);
    }
}
