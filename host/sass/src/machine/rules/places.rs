//! How a finding names a place in memory: by its variable where that is known, or else by its address.

use super::{Reporter, evidence};
use crate::attributes::SharedVariable;
use crate::machine::run::Location;
use crate::stall::{Names, Place};

const MBARRIER_BYTES: u32 = 8;
/// A variable up to this size that holds an mbarrier is taken for an array of them. Types are not in the code.
const MBARRIER_ARRAY_BYTES: u32 = 32 * MBARRIER_BYTES;

impl Reporter<'_> {
    /// Such as "byte 12 of `tile`" or "shared memory at 0x40c".
    pub(super) fn place(&self, location: Location) -> String {
        let address = location.address();
        match location {
            Location::Shared { .. } => self
                .byte_of_variable(address)
                .unwrap_or_else(|| format!("shared memory at {address:#x}")),
            Location::Tensor { .. } => format!("column {} of tensor memory", address / 4 % 512),
            _ => evidence::global_word(self.arguments, address),
        }
    }

    fn byte_of_variable(&self, offset: u32) -> Option<String> {
        let SharedVariable { name, bytes } = self.variable_at(offset)?;
        Some(format!("byte {} of `{name}`", offset - bytes.start))
    }

    fn variable_at(&self, offset: u32) -> Option<&SharedVariable> {
        self.attributes?.shared_variables.iter().find(|it| it.bytes.contains(&offset))
    }
}

impl Names for Reporter<'_> {
    /// Such as "the mbarrier `full[1]`" or "the mbarrier at 0x408".
    fn mbarrier(&self, offset: u32) -> String {
        match self.variable_at(offset) {
            Some(SharedVariable { name, bytes }) if bytes.len() == MBARRIER_BYTES as usize => {
                format!("the mbarrier `{name}`")
            }
            Some(SharedVariable { name, bytes })
                if bytes.len() <= MBARRIER_ARRAY_BYTES as usize =>
            {
                format!("the mbarrier `{name}[{}]`", (offset - bytes.start) / MBARRIER_BYTES)
            }
            _ => {
                let place = self.byte_of_variable(offset).unwrap_or_else(|| format!("{offset:#x}"));
                format!("the mbarrier at {place}")
            }
        }
    }

    fn word(&self, place: Place) -> String {
        match place {
            Place::Shared(offset) => self.place(Location::Shared { rank: 0, offset }),
            Place::Global(address) => self.place(Location::Global(address as u32)),
        }
    }
}
