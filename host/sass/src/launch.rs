//! How a kernel is launched, as far as the caller knows.

/// The grid, the cluster and the arguments. The checker makes up what is left out, and a hang that needs
/// made-up values is only a `conditional-deadlock`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The blocks of the grid along x, y and z.
    pub grid: Option<[u32; 3]>,
    /// The blocks of a cluster along x, y and z.
    pub cluster: Option<[u32; 3]>,
    /// The first arguments, or all of them, in order.
    pub arguments: Vec<Argument>,
}

/// What one parameter is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// These very bytes.
    Value(Vec<u8>),
    /// The address of a buffer or, where the parameter is a Rust slice, its address and `len`.
    Buffer {
        /// What it holds.
        bytes: Vec<u8>,
        /// The number of its elements.
        len: usize,
    },
}
