//! How a kernel is launched, as far as the caller knows.

use crate::Attributes;
use crate::attributes::Parameter;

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

impl Launch {
    /// Why the kernel `symbol` cannot take these arguments, if its attributes show that.
    pub fn misfit(&self, attributes: &Attributes, symbol: &str) -> Option<String> {
        self.misfit_to(&attributes.of(symbol)?.parameters)
    }

    pub(crate) fn misfit_to(&self, parameters: &[Parameter]) -> Option<String> {
        if self.arguments.len() > parameters.len() {
            let (taken, given) = (parameters.len(), self.arguments.len());
            return Some(format!("takes {taken} arguments, and {given} were given"));
        }
        (1..).zip(&self.arguments).zip(parameters).find_map(|((position, argument), parameter)| {
            let (size, taken) = match argument {
                Argument::Value(bytes) => (bytes.len(), parameter.size as usize),
                // A Rust slice is an address and a length.
                Argument::Buffer { .. } if parameter.size == 16 => return None,
                Argument::Buffer { .. } => (8, parameter.size as usize),
            };
            (size != taken).then(|| {
                format!("takes {taken} bytes as argument {position}, and {size} were given")
            })
        })
    }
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
