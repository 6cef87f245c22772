//! How well a guessed launch suits a kernel's shared memory.

use super::Run;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fit {
    /// Whether a store ran from the variables that the kernel declares past their end, as with too many threads.
    pub overflows: bool,
    /// The bytes that were read and never written, as with too few threads.
    blind_bytes: u32,
    /// The bytes that were used, of those that it declares.
    pub static_bytes: u32,
    /// The same with dynamic shared memory.
    pub bytes: u32,
}

impl Fit {
    pub(crate) fn written_bytes(self) -> u32 {
        self.bytes - self.blind_bytes
    }

    pub(crate) fn blind_percent(self) -> u32 {
        100 * self.blind_bytes / self.bytes.max(1)
    }
}

impl Run<'_> {
    pub(super) fn fit(&self) -> Fit {
        let end = self.setup.subject.static_shared_end();
        let crosses_end = |&[first, last]: &[u32; 2]| first < end && end <= last;
        let overflows = self.shadow.written.iter().flatten().any(crosses_end);
        let mut fit = Fit { overflows, ..Fit::default() };
        for (offset, is_written) in self.shadow.shared_words() {
            fit.bytes += 4;
            fit.static_bytes += if offset < end { 4 } else { 0 };
            fit.blind_bytes += if is_written { 0 } else { 4 };
        }
        fit
    }
}
