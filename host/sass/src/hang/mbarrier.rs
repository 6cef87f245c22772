//! Decodes an mbarrier's 64 bits in shared memory. PTX calls the layout opaque, so a GPU test confirms this
//! one.

/// The architectures on which that test has run.
const CONFIRMED: [u32; 1] = [90];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum MbarrierState {
    /// The word is all zeros, which an initialised mbarrier never is.
    Uninitialised,
    InPhase {
        parity: u32,
        arrived: u32,
        expected: u32,
        /// The transaction bytes still to come. Negative if more have come than were expected.
        owed: i32,
    },
}

impl MbarrierState {
    pub(super) fn decode(word: u64, architecture: u32) -> Option<Self> {
        // Each field holds the negative of its number.
        let field = |start: u32, bits: u32| ((word >> start) as u32).wrapping_neg() % (1 << bits);
        let (expected, pending) = (field(1, 20), field(43, 20));
        let owed = (field(21, 21) << 11).cast_signed() >> 11;
        CONFIRMED.contains(&architecture).then_some(if word == 0 {
            Self::Uninitialised
        } else {
            // The word may have been overwritten, so the subtraction below must not underflow.
            let expected = expected.max(pending);
            Self::InPhase {
                parity: (word >> 63) as u32,
                arrived: expected - pending,
                expected,
                owed,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_words_that_an_h200_had() {
        let phase = |parity, arrived, expected, owed| {
            Some(MbarrierState::InPhase { parity, arrived, expected, owed })
        };
        assert_eq!(MbarrierState::decode(0x7ffc_2000_001f_ff00, 90), phase(0, 4, 128, 0));
        assert_eq!(MbarrierState::decode(0xfffe_0000_001f_ff00, 90), phase(1, 64, 128, 0));
        assert_eq!(MbarrierState::decode(0x0000_03ff_c01f_fffe, 90), phase(0, 1, 1, 512));
    }

    #[test]
    fn reads_nothing_where_no_gpu_has_confirmed_the_layout() {
        assert_eq!(MbarrierState::decode(0x7ffc_2000_001f_ff00, 100), None);
    }
}
