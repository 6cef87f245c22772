//! Finds the kernels of an image that wait at a `GridBarrier`.

use std::collections::HashMap;

use warplock_formats::{fatbin::Fatbin, ptx};

/// The global whose address `GridBarrier::wait` takes.
pub(crate) const MARKER: &str = "WARPLOCK_LAUNCH_COOPERATIVELY";

/// Which kernels of a module must be launched cooperatively.
///
/// PTX tells for each kernel, and a cubin with line information holds its PTX. Otherwise there is only
/// the marker's symbol, which tells for the whole module.
#[derive(Debug, Default)]
pub(crate) struct Cooperation {
    has_marker: bool,
    /// Whether a function that any kernel might call uses the marker.
    in_function: bool,
    /// Whether each kernel whose PTX is there uses it.
    in_kernel: HashMap<String, bool>,
}

impl Cooperation {
    /// `is_declared` is whether the driver has found the marker in the module.
    pub(crate) fn of(image: &[u8], is_declared: bool) -> Self {
        let text = String::from_utf8_lossy(image);
        let mut found =
            Self { has_marker: is_declared || text.contains(MARKER), ..Self::default() };
        // Compression leaves scraps of PTX that could pass for a whole kernel.
        let is_compressed = Fatbin::read(image, 0..image.len() as u64)
            .is_some_and(|fatbin| fatbin.entries.iter().any(|entry| entry.compression.is_some()));
        if !found.has_marker || is_compressed {
            return found;
        }
        // In a cubin, a line of PTX ends in a NUL.
        let text = text.replace('\0', "\n");
        for module in ptx::modules(text.as_bytes()) {
            ptx::functions(&text[module], |function| {
                let user = match function.is_kernel {
                    true => found.in_kernel.entry(function.symbol.into()).or_default(),
                    false => &mut found.in_function,
                };
                *user |= function.statements.iter().any(|it| it.operands.contains(MARKER));
            });
        }
        found
    }

    pub(crate) fn is_needed_by(&self, kernel: &str) -> bool {
        self.in_function || self.in_kernel.get(kernel).copied().unwrap_or(self.has_marker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".version 8.0
        .target sm_75
        .global .b8 WARPLOCK_LAUNCH_COOPERATIVELY[1];
        .visible .entry meet(
        ) {
            mov.b64 %rd4, WARPLOCK_LAUNCH_COOPERATIVELY;
        }
        .visible .entry alone() {
        }";

    fn needs(image: &str) -> [bool; 2] {
        ["meet", "alone"]
            .map(|kernel| Cooperation::of(image.as_bytes(), false).is_needed_by(kernel))
    }

    #[test]
    fn ptx_tells_for_each_kernel() {
        for line_end in ["\n", "\r\n", "\0"] {
            assert_eq!(needs(&PTX.replace('\n', line_end)), [true, false]);
        }
        assert_eq!(needs(&PTX.replace(MARKER, "OTHER")), [false, false]);
    }

    #[test]
    fn a_function_or_a_bare_symbol_tells_for_all() {
        assert_eq!(needs(&PTX.replace(".entry meet", ".func helper")), [true, true]);
        assert_eq!(needs("meet\0alone\0WARPLOCK_LAUNCH_COOPERATIVELY\0"), [true, true]);
    }
}
