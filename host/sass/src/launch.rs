//! Whether a [`Launch`] fits a kernel, and how a finding tells of it.

use itertools::Itertools;
use warplock_formats::value::{Leaf, Value};

use crate::attributes::Parameter;
use crate::wording::{counted, listed};
use crate::{Attributes, BlockShape, Launch};

/// A Rust slice is an address and a length. Any larger parameter is a structure.
pub(crate) const SLICE_BYTES: u32 = 16;
/// A larger word is more likely a float or a mask than a size.
const SHOWN_NUMBERS: std::ops::Range<i64> = -(1 << 24)..1 << 28;

impl Attributes {
    /// Why the kernel `symbol` cannot take the arguments of `launch`, if these show that.
    pub fn misfit(&self, symbol: &str, launch: &Launch) -> Option<String> {
        misfit(launch, &self.of(symbol)?.parameters)
    }
}

pub(crate) fn misfit(launch: &Launch, parameters: &[Parameter]) -> Option<String> {
    if launch.arguments.len() > parameters.len() {
        let (taken, given) = (parameters.len(), launch.arguments.len());
        return Some(format!("takes {taken} arguments, and {given} were given"));
    }
    (1..).zip(&launch.arguments).zip(parameters).find_map(|((position, argument), parameter)| {
        let (size, taken) = (argument.layout().size, parameter.size);
        let is_slice =
            taken == SLICE_BYTES && matches!(argument, Value::Pointer(it) if it.len.is_some());
        (size != u64::from(taken) && !is_slice)
            .then(|| format!("takes {taken} bytes as argument {position}, and {size} were given"))
    })
}

pub(crate) fn block(launch: &Launch) -> Option<BlockShape> {
    launch.block.and_then(|[x, y, z]| BlockShape::new(x, y, z).ok())
}

/// Such as `4 blocks, where argument 2 is 7`.
pub(crate) fn summary(launch: &Launch) -> String {
    let numbers = (1..).zip(&launch.arguments).filter_map(|(position, argument)| {
        let number = match &argument.layout().leaves[..] {
            [(_, Leaf::Bytes(bytes))] if bytes.len() == 4 => {
                i32::from_le_bytes(*bytes.first_chunk()?).into()
            }
            [(_, Leaf::Bytes(bytes))] if bytes.len() == 8 => {
                i64::from_le_bytes(*bytes.first_chunk()?)
            }
            _ => return None,
        };
        SHOWN_NUMBERS.contains(&number).then(|| format!("argument {position} is {number}"))
    });
    let numbers = numbers.collect_vec();
    let grid = match launch.grid {
        Some([blocks, 1, 1]) => counted(blocks.into(), "block"),
        Some(sides) => format!("{} blocks", sides.iter().join(" × ")),
        None => "any grid".to_owned(),
    };
    if numbers.is_empty() { grid } else { format!("{grid}, where {}", listed(&numbers)) }
}
