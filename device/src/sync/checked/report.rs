//! What the checked build and its host tell each other.

#![allow(dead_code, reason = "each feature writes its own part of a report, and only on a GPU")]

use core::fmt;
use core::panic::Location;
use core::time::Duration;

use bytemuck::Zeroable;

/// What the host tells a checked module.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Settings {
    pub(super) report: u64,
    pub(super) deadline_ns: u64,
}

impl Settings {
    /// The name of the global that holds them. Only a checked module has it.
    pub const SYMBOL: &str = "WARPLOCK_CHECKED";

    /// How long a thread may wait unless the host says otherwise.
    pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(5);

    /// `report` is the GPU's address of a zeroed [`Report`] in mapped host memory, which is the only kind
    /// that can be read after a trap. A wait longer than `deadline` ends the kernel.
    pub const fn new(report: u64, deadline: Duration) -> Self {
        let nanoseconds = deadline.as_nanos();
        Self {
            report,
            deadline_ns: if nanoseconds > u64::MAX as u128 { u64::MAX } else { nanoseconds as u64 },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Relock = 1,
    Deadline = 2,
    Panic = 3,
}

/// Why a kernel ended: its panic, or which lock, who holds it and who waits. `Display` says it in one line.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Report {
    pub(super) fault: u32,
    pub(super) is_shared: u32,
    pub(super) lock: u64,
    pub(super) waited_ns: u64,
    /// The one that waits, or that panicked.
    pub(super) thread: Party,
    pub(super) holder: Party,
    pub(super) message: Message,
}

// SAFETY: it is made of integers.
unsafe impl Zeroable for Report {}

impl Report {
    /// Whether a kernel has written it.
    pub const fn is_written(&self) -> bool {
        self.fault != 0
    }

    /// The lock's address, as the kernel saw it.
    pub const fn lock(&self) -> u64 {
        self.lock
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lock, thread: waiter, holder, message, .. } = self;
        if self.fault == Fault::Panic as u32 {
            return write!(f, "{} panicked: {}", self.thread, text(&message.bytes));
        }
        let memory = if self.is_shared == 0 { "" } else { " in shared memory" };
        if self.fault == Fault::Relock as u32 {
            let site = holder.site();
            return write!(
                f,
                "{waiter} takes the lock at {lock:#x}{memory} again: it has held it since {site}"
            );
        }
        let waited = Duration::from_nanos(self.waited_ns);
        write!(f, "{waiter} has waited {waited:.1?} for the lock at {lock:#x}{memory}, ")?;
        match holder.line {
            0 => f.write_str("whose holder is not known"),
            _ => write!(f, "which is held by {holder}"),
        }
    }
}

/// A thread, and its call in the source.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Party {
    block: u64,
    thread: u32,
    /// Zero if there is no such thread.
    line: u32,
    /// The end of the file's name, padded with zeros.
    file: [u8; 96],
}

impl Party {
    pub(super) fn set(&mut self, block: u64, thread: u32, site: &Location<'_>) {
        (self.block, self.thread, self.line) = (block, thread, site.line());
        let name = site.file().as_bytes();
        let skipped = name.len().saturating_sub(self.file.len());
        self.file.iter_mut().zip(name.iter().skip(skipped)).for_each(|(to, from)| *to = *from);
    }

    fn site(&self) -> impl fmt::Display {
        fmt::from_fn(|f| write!(f, "{}:{}", text(&self.file), self.line))
    }
}

/// The start of a panic's message, padded with zeros.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Message {
    len: usize,
    bytes: [u8; 512],
}

impl fmt::Write for Message {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for (to, from) in self.bytes.iter_mut().skip(self.len).zip(piece.bytes()) {
            *to = from;
        }
        self.len = self.len.saturating_add(piece.len());
        Ok(())
    }
}

/// Text that is padded with zeros, and may be cut inside a character.
fn text(bytes: &[u8]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        bytes.utf8_chunks().try_for_each(|chunk| f.write_str(chunk.valid().trim_end_matches('\0')))
    })
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} of block {} ({})", self.thread, self.block, self.site())
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::ToString;

    use super::*;

    #[test]
    fn a_long_message_is_cut_between_two_characters() {
        use core::fmt::Write;

        let mut report = Report { fault: Fault::Panic as u32, ..Report::zeroed() };
        write!(report.message, "{}{}", 1, "é".repeat(300)).unwrap();
        assert!(report.to_string().ends_with(&format!("panicked: 1{}", "é".repeat(255))));
    }

    #[test]
    fn a_report_names_the_lock_its_holder_and_its_waiter() {
        let here = Location::caller();
        let site = format!("{}:{}", here.file(), here.line());
        let mut report = Report { lock: 0x700, waited_ns: 2_500_000, ..Report::zeroed() };
        assert!(!report.is_written());

        report.fault = Fault::Deadline as u32;
        report.thread.set(3, 40, here);
        let waits = format!("thread 40 of block 3 ({site}) has waited 2.5ms for the lock at 0x700");
        assert_eq!(report.to_string(), format!("{waits}, whose holder is not known"));

        report.holder.set(0, 7, here);
        assert_eq!(
            report.to_string(),
            format!("{waits}, which is held by thread 7 of block 0 ({site})")
        );

        (report.fault, report.is_shared) = (Fault::Relock as u32, 1);
        assert_eq!(
            report.to_string(),
            format!(
                "thread 40 of block 3 ({site}) takes the lock at 0x700 in shared memory again: it has held it since {site}"
            )
        );
    }
}
