//! How many blocks of a kernel a GPU can hold at once.

use crate::attributes::KernelAttributes;

/// An SM has four quarters with this many registers each, and gives them to a warp in units.
const QUARTER_REGISTERS: u32 = 1 << 14;
const WARP_REGISTER_UNIT: u32 = 256;

/// An upper bound: many GPUs have fewer SMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Residency {
    pub blocks_per_sm: u32,
    /// Those of the largest GPU of the architecture, if it is known.
    pub sms: Option<u32>,
}

impl Residency {
    pub(crate) fn new(
        architecture: u32,
        threads: u32,
        dynamic_shared: u32,
        attributes: Option<&KernelAttributes>,
    ) -> Self {
        // The warps, blocks and KiB of shared memory of one SM.
        let (warps, blocks, shared): (u32, u32, u32) = match architecture {
            ..=72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 => (48, 16, 100),
            87 => (48, 16, 164),
            89 => (48, 24, 100),
            110 => (48, 24, 228),
            120.. => (48, 24, 100),
            _ => (64, 32, 228),
        };
        let sms = match architecture {
            50 => Some(5),
            52 => Some(24),
            53 | 62 => Some(2),
            60 => Some(56),
            61 => Some(30),
            70 => Some(80),
            72 => Some(8),
            75 => Some(72),
            80 => Some(108),
            86 => Some(84),
            87 => Some(16),
            89 => Some(142),
            90 => Some(132),
            100 => Some(152),
            103 => Some(160),
            110 => Some(20),
            120 => Some(188),
            121 => Some(48),
            _ => None,
        };
        let registers = attributes.and_then(|it| it.registers).unwrap_or(0).clamp(1, 255);
        let fitting = QUARTER_REGISTERS / (32 * registers).next_multiple_of(WARP_REGISTER_UNIT);
        let by_warps = warps.min(4 * fitting) / threads.div_ceil(32);
        let by_memory = (shared << 10)
            .checked_div(attributes.map_or(0, |it| it.shared_bytes).saturating_add(dynamic_shared));
        Self { blocks_per_sm: by_warps.min(blocks).min(by_memory.unwrap_or(u32::MAX)), sms }
    }

    pub(crate) fn largest_grid(self) -> Option<u32> {
        Some(self.blocks_per_sm * self.sms?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_of_warps_blocks_registers_and_shared_memory_decides() {
        let largest = |threads, registers, shared_bytes| {
            let attributes =
                KernelAttributes { registers: Some(registers), shared_bytes, ..Default::default() };
            Residency::new(90, threads, 0, Some(&attributes)).largest_grid()
        };
        assert_eq!(largest(256, 32, 0), Some(8 * 132));
        assert_eq!(largest(1, 32, 0), Some(32 * 132));
        assert_eq!(largest(256, 33, 0), Some(6 * 132));
        assert_eq!(largest(256, 32, 48 << 10), Some(4 * 132));
        assert_eq!(Residency::new(90, 32, 100 << 10, None).largest_grid(), Some(2 * 132));
        assert_eq!(Residency::new(120, 32, 0, None).largest_grid(), Some(24 * 188));
        assert_eq!(Residency::new(88, 256, 0, None).largest_grid(), None);
    }
}
