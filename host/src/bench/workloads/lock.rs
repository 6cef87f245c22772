//! `FAMILY/GRIDxBLOCK/LOCKS`: each thread picks a lock by hash, and does a critical section under it.

use anyhow::ensure;
use itertools::iproduct;

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("lock.rs");
const PEERS: Code = code!("lock.cu");

/// A peer's name in the results, and its type in `lock.cu`.
type Peer = (&'static str, &'static str);

const SEMAPHORE: Peer = ("cuda::binary_semaphore", "BinarySemaphore");
const TICKET: Peer = ("ticket lock", "Ticket");
const WARP_TICKET: Peer = ("ticket lock, once a warp", "WarpTicket");
const BLOCK_TICKET: Peer = ("ticket lock, once a block", "BlockTicket");
const CAS: Peer = ("CAS and __threadfence", "Cas");

/// Dependent multiplications in the long critical section.
const STEPS: u32 = 64;

/// One in this many visits to the reader-writer lock writes.
const WRITE_PERIOD: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Short,
    WholeBlock,
    InShared,
    Lengthy,
    Timed,
    Transfer,
    ReadMostly,
}

impl Section {
    /// The workloads' family, our kernel and the peers'.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Short => ("lock", "short", "short"),
            Self::WholeBlock => ("block-lock", "delegated", "short"),
            Self::InShared => ("shared-lock", "in_shared", "in_shared"),
            Self::Lengthy => ("long-section", "lengthy", "lengthy"),
            Self::Timed => ("longest-wait", "timed", "timed"),
            Self::Transfer => ("transfer", "transfer", "transfer"),
            Self::ReadMostly => ("rwlock", "read_mostly", "read_mostly"),
        }
    }
}

#[derive(Clone, Copy)]
struct Job {
    section: Section,
    grid: u32,
    block: u32,
    /// A power of two.
    locks: u32,
    /// Critical sections for each thread: enough that the launch itself does not count.
    rounds: u32,
}

pub(super) fn workloads() -> Vec<Workload> {
    use Section::*;
    let jobs = [
        (Short, 1, 1, 1, 4096),
        (Short, 1, 32, 1, 256),
        (Short, 132, 1, 1, 64),
        (Short, 132, 256, 1, 1),
        (Short, 132, 256, 32, 4),
        (Short, 132, 256, 1024, 32),
        (Short, 1056, 256, 1 << 20, 64),
        (WholeBlock, 132, 256, 1, 1),
        (InShared, 1, 1, 1, 8192),
        (InShared, 1, 256, 1, 64),
        (Lengthy, 132, 256, 1, 1),
        (Timed, 132, 256, 32, 8),
        (Transfer, 132, 32, 2, 2),
        (Transfer, 132, 256, 1024, 1),
        (Transfer, 132, 256, 1 << 20, 64),
        (ReadMostly, 132, 256, 1, 1),
        // Nothing was tuned on these.
        (Short, 401, 64, 1, 1),
        (Short, 401, 64, 8, 1),
        (WholeBlock, 401, 256, 1, 1),
    ];
    jobs.map(|(section, grid, block, locks, rounds)| {
        Job { section, grid, block, locks, rounds }.workload()
    })
    .into()
}

impl Job {
    fn workload(self) -> Workload {
        let Self { section, grid, block, locks, .. } = self;
        let (family, ours, theirs) = section.names();
        let peers: &[_] = match section {
            Section::Short => &[SEMAPHORE, TICKET, WARP_TICKET, CAS],
            Section::WholeBlock => &[SEMAPHORE, TICKET, BLOCK_TICKET, ("delegation", "Delegated")],
            Section::InShared => &[SEMAPHORE],
            // Under contention a launch of the CAS lock takes seconds.
            _ => &[SEMAPHORE, TICKET],
        };
        let ours = Entry::new(OURS, ours, move |rig| self.trial(rig, None));
        let workload = peers.iter().fold(
            Workload::new(format!("{family}/{grid}x{block}/{locks}"), ours),
            |workload, &(name, lock)| {
                workload.peer(
                    name,
                    Entry::new(PEERS, format!("{lock}_{theirs}"), move |rig| {
                        self.trial(rig, Some(lock))
                    }),
                )
            },
        );
        if section == Section::WholeBlock {
            let in_turns = Entry::new(OURS, "whole_block", move |rig| self.trial(rig, None));
            return workload.peer("ours, by with_block", in_turns);
        }
        workload
    }

    fn trial(self, rig: &Rig, peer: Option<&str>) -> anyhow::Result<Sample> {
        let slots = rig.place(vec![[0_u64; 4]; self.locks as usize])?;
        let longest_wait = rig.gpu.zeroed::<u64>(1)?;
        if let Some(lock) = peer {
            // SAFETY: each block constructs one slot's lock, and there is a block for each.
            unsafe {
                rig.module
                    .kernel(&format!("{lock}_init"))?
                    .launch(self.locks, 1)
                    .value(slots.address())
                    .run()
            }?;
        }
        let launch = rig
            .launch(self.grid, self.block)
            .value(slots.address())
            .value(self.locks - 1)
            .value(self.rounds);
        let launch = match self.section {
            Section::Short | Section::WholeBlock | Section::InShared | Section::Transfer => launch,
            Section::Lengthy => launch.value(STEPS),
            Section::Timed => launch.buffer(&longest_wait),
            Section::ReadMostly => launch.value(WRITE_PERIOD),
        };
        // SAFETY: these are each kernel's parameters. A slot has 32 bytes, and ours are valid as zeros.
        let sample = Sample::new(unsafe { launch.run() }?, self.sections());

        // A peer's words come before its lock, and ours after.
        let first = if peer.is_some() { 0 } else { 2 };
        self.check(slots.into_vec()?.iter().map(|slot| (slot[first], slot[first + 1])))?;
        let sample = if self.locks == 1 && self.section != Section::InShared {
            sample.by_address()
        } else {
            sample
        };
        Ok(match self.section {
            Section::Timed => {
                sample.figure("longest_wait_us", longest_wait.to_vec()?[0] as f64 / 1e3)
            }
            _ => sample,
        })
    }

    fn sections(self) -> u64 {
        u64::from(self.grid * self.block) * u64::from(self.rounds)
    }

    /// How many of the critical sections pass `test`, which is given their thread and round.
    fn count(self, test: impl Fn(u32, u32) -> bool) -> u64 {
        let sections = iproduct!(0..self.grid * self.block, 0..self.rounds);
        sections.filter(|&(thread, round)| test(thread, round)).count() as u64
    }

    fn check(self, slots: impl Iterator<Item = (u64, u64)>) -> anyhow::Result<()> {
        let (mut total, mut received) = (0, 0);
        for (count, second) in slots {
            total += count;
            match self.section {
                Section::Transfer => received += second,
                Section::Lengthy => {
                    ensure!(
                        second == stirred(count),
                        "a lock's state is wrong after {count} turns"
                    );
                }
                _ => ensure!(
                    2 * second == count * (count + 1),
                    "a lock's counters disagree: {count} and {second}"
                ),
            }
        }
        let expected = match self.section {
            Section::Transfer => {
                ensure!(received == total, "sent {total} but received {received}");
                self.count(|thread, round| {
                    hash(thread, 2 * round) % self.locks != hash(thread, 2 * round + 1) % self.locks
                })
            }
            Section::ReadMostly => {
                self.count(|thread, round| hash(thread, !round).is_multiple_of(WRITE_PERIOD))
            }
            _ => self.sections(),
        };
        ensure!(total == expected, "counted {total} of {expected} updates");
        Ok(())
    }
}

/// As in the kernels.
fn hash(thread: u32, round: u32) -> u32 {
    let mixed = thread.wrapping_add(round.wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    (mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35) >> 8
}

/// A lock's state after this many long critical sections.
fn stirred(sections: u64) -> u64 {
    (0..sections * u64::from(STEPS)).fold(0, |state, _| {
        (state ^ (state >> 29)).wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1)
    })
}
