//! The rows that the workloads on tables read, and what a CPU makes of them.

use rayon::prelude::*;

pub(super) const ROWS: u32 = 1 << 24;

/// A tenth of them in whole blocks, to show how the time grows.
pub(super) const TENTH: u32 = ROWS / 10 / 2048 * 2048;

/// The name of a workload on so many rows.
pub(super) fn name(job: &str, data: &str, rows: u32) -> String {
    format!("{}{job}/{data}", if rows == TENTH { "tenth/" } else { "" })
}

/// How the rows' keys are drawn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Few,
    /// Each power of two of the keys gets the same share, which is Zipf's law in steps.
    Zipf,
    /// The same law over fewer keys. Nothing was tuned on it.
    Steep,
    Uniform,
    Large,
}

impl Keys {
    pub(super) const ALL: [Self; 4] = [Self::Few, Self::Zipf, Self::Uniform, Self::Large];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Few => "few",
            Self::Zipf => "zipf",
            Self::Steep => "steep",
            Self::Uniform => "uniform",
            Self::Large => "large",
        }
    }

    /// Every key is below this.
    pub(super) fn count(self) -> u32 {
        match self {
            Self::Few => 1 << 7,
            Self::Steep => 1 << 13,
            Self::Zipf | Self::Uniform => 1 << 18,
            Self::Large => 1 << 24,
        }
    }

    /// A key and a number for each row.
    pub(super) fn rows(self, count: u32) -> Vec<[u32; 2]> {
        let bits = self.count().ilog2();
        let row = |index: u32| {
            let (random, other) = (hash(hash(index) ^ 7), hash(!index));
            let key = match self {
                Self::Zipf | Self::Steep => (random | 1 << 31) >> (31 - (other >> 8) % bits),
                _ => random >> (32 - bits),
            };
            [key, hash(other) >> 12]
        };
        (0..count).into_par_iter().map(row).collect()
    }
}

pub(super) fn hash(number: u32) -> u32 {
    let mixed = number.wrapping_mul(0x85eb_ca6b);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35);
    mixed ^ mixed >> 13
}

/// What the rows of one key come to.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) count: u32,
    sum: u64,
    /// The greatest number, and the first row that has it.
    best: Option<(u32, u32)>,
}

/// The totals of every key.
pub(super) fn totals(keys: Keys, rows: &[[u32; 2]]) -> Vec<Totals> {
    let mut all = vec![Totals::default(); keys.count() as usize];
    for (index, &[key, number]) in (0..).zip(rows) {
        let totals = &mut all[key as usize];
        totals.count += 1;
        totals.sum += u64::from(number);
        if totals.best.is_none_or(|(greatest, _)| number > greatest) {
            totals.best = Some((number, index));
        }
    }
    all
}

/// The number of entries and a checksum of them, as the kernels' `digest_entry` has it.
pub(super) fn digest(totals: &[Totals], has_best_rows: bool) -> [u64; 2] {
    let entry = |(key, totals): (usize, &Totals)| {
        let best_row = if has_best_rows { totals.best?.1 } else { totals.best.map(|_| 0)? };
        let mixed = u64::from(totals.count) << 32 ^ totals.sum ^ u64::from(best_row) << 8;
        Some([1, u64::from((key as u32).wrapping_mul(0x9e37_79b1) | 1).wrapping_mul(mixed)])
    };
    let entries = totals.par_iter().enumerate().filter_map(entry);
    entries.reduce(|| [0, 0], |[a, b], [c, d]| [a + c, b.wrapping_add(d)])
}
