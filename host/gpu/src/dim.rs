use std::fmt;

/// The size of a grid or a cluster in blocks, or of a block in threads.
///
/// ```
/// use warplock_gpu::Dim;
///
/// assert_eq!(Dim::from([8, 4]).count(), 32);
/// assert_eq!(Dim::from(256).to_string(), "256");
/// assert_eq!(Dim::from([8, 1, 2]).to_string(), "8,1,2");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim(pub(crate) [u32; 3]);

impl Dim {
    /// The product of the sides, saturating.
    pub fn count(self) -> u64 {
        self.0.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    pub(crate) fn divides(self, whole: Self) -> bool {
        self.0.into_iter().zip(whole.0).all(|(side, whole)| whole.checked_rem(side) == Some(0))
    }

    pub(crate) fn fits(self, most: Self) -> bool {
        self.0.into_iter().zip(most.0).all(|(side, most)| (1..=most).contains(&side))
    }
}

impl From<u32> for Dim {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[u32; 2]> for Dim {
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Dim {
    fn from(sides: [u32; 3]) -> Self {
        Self(sides)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [x, 1, 1] => write!(f, "{x}"),
            [x, y, 1] => write!(f, "{x},{y}"),
            [x, y, z] => write!(f, "{x},{y},{z}"),
        }
    }
}
