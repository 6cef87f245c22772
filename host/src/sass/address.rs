//! A place in a kernel, as a debugger writes it.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use warplock_review::{KernelReview, Review, report};
use warplock_sass::Instruction;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) kernel: String,
    offset: u32,
}

impl FromStr for Address {
    type Err = &'static str;

    /// cuda-gdb writes `<spin(int*)+992>`, and compute-sanitizer `spin(int*)+0x3e0`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let text = text.strip_prefix('<').and_then(|text| text.strip_suffix('>')).unwrap_or(text);
        let parsed = text.rsplit_once('+').and_then(|(kernel, offset)| {
            let offset = offset
                .strip_prefix("0x")
                .map_or_else(|| offset.parse(), |hex| u32::from_str_radix(hex, 16));
            Some(Self { kernel: kernel.trim().to_owned(), offset: offset.ok()? })
        });
        parsed.ok_or("write the kernel and the offset into it, such as spin+0x3e0 or spin+992")
    }
}

impl Address {
    pub(super) fn show(&self, review: &Review) -> Result<String> {
        let [kernel] = review.kernels() else {
            let targets = review.kernels().iter().filter_map(KernelReview::target).join(", ");
            bail!(
                "an address belongs to one build; name the one that ran with `--target`: {targets}"
            );
        };
        report::around(review, kernel, self.offset).with_context(|| {
            let last = kernel.sass().and_then(|sass| sass.instructions().last()).map_or(0, Instruction::address);
            format!(
                "`{}` has no instruction at {:#x}, and its last is at {last:#x}; check that this is the build that ran",
                kernel.name(),
                self.offset
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debuggers_spellings_are_read() {
        for text in ["k<1+1>(int*)+0x3e0", "<k<1+1>(int*)+992>"] {
            assert_eq!(text.parse(), Ok(Address { kernel: "k<1+1>(int*)".into(), offset: 0x3e0 }));
        }
        assert!(["k", "k+", "k+3e0", "0x3e0"].iter().all(|text| text.parse::<Address>().is_err()));
    }
}
