//! How well a guessed launch suits a kernel's shared memory.

use rustc_hash::FxHashMap;

use super::Run;
use crate::machine::term::Taint;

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
        let (program, end) = (self.setup.slice.program, self.setup.subject.static_shared_end());
        let mut fit = Fit::default();
        // For each instruction, whether it stored before the end and whether after it.
        let mut stores = FxHashMap::<_, [bool; 2]>::default();
        for (offset, touches) in self.shadow.shared_words() {
            fit.bytes += 4;
            fit.static_bytes += if offset < end { 4 } else { 0 };
            fit.blind_bytes += if touches.iter().any(|touch| touch.writes) { 0 } else { 4 };
            for touch in touches.iter().filter(|it| it.writes && it.address.taint < Taint::Data) {
                let instruction = program.event(touch.event).instruction;
                stores.entry(instruction).or_default()[usize::from(offset >= end)] = true;
            }
        }
        fit.overflows = stores.values().any(|&[before, after]| before && after);
        fit
    }
}
