//! Decodes an mbarrier's 64 bits in shared memory. PTX calls the layout opaque, so a GPU test confirms this
//! one.

use crate::stall::Phase;

/// The architectures on which that test has run.
const CONFIRMED: [u32; 1] = [90];

/// The phase of an mbarrier that has been initialised, and so is not all zeros.
pub(super) fn decode(word: u64, architecture: u32) -> Option<Phase> {
    // Each field holds the negative of its number.
    let field = |start: u32, bits: u32| ((word >> start) as u32).wrapping_neg() % (1 << bits);
    let pending = field(43, 20);
    // The word may have been overwritten, so the subtraction below must not underflow.
    let expected = field(1, 20).max(pending);
    CONFIRMED.contains(&architecture).then_some(Phase {
        number: (word >> 63) as u32,
        is_only_parity: true,
        arrived: expected - pending,
        expected,
        owed: (field(21, 21) << 11).cast_signed() >> 11,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_words_that_an_h200_had() {
        let phase = |number, arrived, expected, owed| {
            Some(Phase { number, is_only_parity: true, arrived, expected, owed })
        };
        assert_eq!(decode(0x7ffc_2000_001f_ff00, 90), phase(0, 4, 128, 0));
        assert_eq!(decode(0xfffe_0000_001f_ff00, 90), phase(1, 64, 128, 0));
        assert_eq!(decode(0x0000_03ff_c01f_fffe, 90), phase(0, 1, 1, 512));
    }

    #[test]
    fn reads_nothing_where_no_gpu_has_confirmed_the_layout() {
        assert_eq!(decode(0x7ffc_2000_001f_ff00, 100), None);
    }
}
