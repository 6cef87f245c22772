//! The errors that a GPU reports against a warp or a multiprocessor.

use std::fmt;

/// A `CUDBGException_t` other than "none", from `cudadebugger.h`. It displays as a noun phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exception(u32);

impl Exception {
    /// What the header calls an exception of no known kind.
    pub(crate) const UNKNOWN: Self = Self(u32::MAX);
    pub(crate) const ASSERTION: Self = Self(12);

    pub(super) fn from_code(code: u32) -> Option<Self> {
        (code != 0).then_some(Self(code))
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            4 | 25..=28 => "an illegal instruction",
            5 | 17 | 29 => "an address that is out of range",
            6 => "a misaligned address",
            7 => "an address in the wrong memory space",
            8 | 23 | 24 => "a jump to an invalid address",
            9 | 33 | 35 => "a stack overflow",
            10 | 14 | 30 => "an illegal address",
            12 => "a failed assertion",
            18 | 34 => "an access to a block of the cluster that is not running",
            19 => "a corrupted stack",
            20 => "an invalid access to tensor memory",
            21 => "a leak of tensor memory",
            31 => "an invalid arrival at an mbarrier",
            u32::MAX => "an exception",
            code => return write!(f, "CUDA exception {code}"),
        })
    }
}
