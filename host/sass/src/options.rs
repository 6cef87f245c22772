//! What the caller knows that a listing does not say.

use std::fmt;
use std::str::FromStr;

use warplock_formats::launch::Previous;
use warplock_formats::recording::Launches;

use crate::{Attributes, Kernel, Launch, PtxModule};

/// The caller's way to disassemble another kernel of a recording. Few analyses ask for one.
pub trait PreviousKernels: fmt::Debug {
    /// `None` if its code is not at hand.
    fn code(&self, previous: &Previous) -> Option<Kernel>;
}

/// Settings for [`Kernel::analyse`](crate::Kernel::analyse).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The launch shape. Without it, a block has one dimension unless the kernel reads the others.
    pub block: Option<BlockShape>,
    /// The PTX that the kernel was assembled from. `wait-removed` needs it.
    pub ptx: Option<&'a PtxModule>,
    /// The PTX target, such as 52, for listings whose header does not give it.
    pub ptx_target: Option<u32>,
    /// What the kernel's cubin says of its launch. Without it, the rules on barriers have to guess.
    pub attributes: Option<&'a Attributes>,
    /// The grid, the cluster and the arguments.
    pub launch: Option<&'a Launch>,
    /// In place of that, launches that the kernel has had. Their neighbours are tried too.
    pub recorded: Option<&'a Launches>,
    /// Gives the code of the kernel that a dependent launch overlaps.
    pub previous_kernels: Option<&'a dyn PreviousKernels>,
    /// A name or a pattern for the only functions that function pointers lead to.
    pub callee: Option<&'a str>,
    /// Whether that is one of several, with each of which the kernel is analysed in turn.
    pub has_other_callees: bool,
}

impl Options<'_> {
    /// All that these say about the kernel `symbol`, and nothing about other kernels. Two analyses of the same code
    /// agree if this does, unless the kernel calls through pointers.
    pub fn describe(&self, symbol: &str) -> String {
        let attributes = self.attributes.map(|all| all.of(symbol));
        let ptx = self.ptx.map(|module| module.describe(symbol));
        format!(
            "{:?} {attributes:?} {ptx:?}",
            Self { attributes: None, ptx: None, previous_kernels: None, ..*self }
        )
    }
}

/// The threads of a block along x, y and z. Parses from `X`, `X,Y` or `X,Y,Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockShape([u32; 3]);

/// A block shape that no GPU can launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a block is X[,Y[,Z]] with 1 to 1024 threads in all, such as 256 or 8,8,1")]
#[non_exhaustive]
pub struct BlockShapeError;

impl BlockShape {
    /// A block of `x` × `y` × `z` threads.
    ///
    /// # Errors
    /// If that is no threads, or more than 1024.
    pub fn new(x: u32, y: u32, z: u32) -> Result<Self, BlockShapeError> {
        match x.saturating_mul(y).saturating_mul(z) {
            1..=1024 => Ok(Self([x, y, z])),
            _ => Err(BlockShapeError),
        }
    }

    /// The size along x, y and z.
    pub fn dimensions(self) -> [u32; 3] {
        self.0
    }

    pub(crate) fn threads(self) -> u32 {
        self.0.iter().product()
    }

    /// A thread's place in the block's order, if the block has that thread.
    pub(crate) fn place_of(self, [x, y, z]: [u32; 3]) -> Option<u32> {
        let [width, height, depth] = self.0;
        (x < width && y < height && z < depth).then(|| x + width * (y + height * z))
    }
}

impl FromStr for BlockShape {
    type Err = BlockShapeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let sizes: Result<Vec<u32>, _> = text.split(',').map(|size| size.trim().parse()).collect();
        match sizes.as_deref() {
            Ok(&[x]) => Self::new(x, 1, 1),
            Ok(&[x, y]) => Self::new(x, y, 1),
            Ok(&[x, y, z]) => Self::new(x, y, z),
            _ => Err(BlockShapeError),
        }
    }
}

impl fmt::Display for BlockShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "{x},{y},{z}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_launchable_shapes_only() {
        assert_eq!("8, 8".parse(), Ok(BlockShape([8, 8, 1])));
        for bad in ["", "0", "33,32", "1,1,1,1", "x", "65536,65536"] {
            assert_eq!(bad.parse::<BlockShape>(), Err(BlockShapeError), "{bad}");
        }
    }
}
