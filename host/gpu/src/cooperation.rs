//! Finds the kernels of an image that wait at a `GridBarrier`.

use std::collections::HashMap;

/// Part of the name of a global whose address `GridBarrier::wait` takes.
const MARKER: &str = "LAUNCH_COOPERATIVELY";

/// Which kernels of a module must be launched cooperatively.
///
/// PTX tells for each kernel, and a cubin with line information holds its PTX. Machine code alone has only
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
    pub(crate) fn of(image: &[u8]) -> Self {
        let text = String::from_utf8_lossy(image);
        let mut found = Self { has_marker: text.contains(MARKER), ..Self::default() };
        if !found.has_marker {
            return found;
        }
        let mut user = &mut found.in_function;
        // In a cubin, a line of PTX ends in a NUL.
        for line in text.split(['\n', '\0']) {
            let mut words = line.split([' ', '\t', '\r', '(']).filter(|word| !word.is_empty());
            match (words.find(|&word| word == ".entry" || word == ".func"), words.next()) {
                (Some(".entry"), Some(name)) => {
                    user = found.in_kernel.entry(name.into()).or_default();
                }
                (Some(_), _) => user = &mut found.in_function,
                // An instruction names a register, as the marker's declaration and symbol do not.
                (None, _) => *user |= line.contains(MARKER) && line.contains('%'),
            }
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

    const PTX: &str = ".global .b8 _R20LAUNCH_COOPERATIVELY[1];
        .visible .entry meet(
        ) {
            mov.b64 %rd4, _R20LAUNCH_COOPERATIVELY;
        }
        .visible .entry alone() {
        }";

    fn needs(image: &str) -> [bool; 2] {
        ["meet", "alone"].map(|kernel| Cooperation::of(image.as_bytes()).is_needed_by(kernel))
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
        assert_eq!(needs("meet\0alone\0_R20LAUNCH_COOPERATIVELY\0"), [true, true]);
    }
}
