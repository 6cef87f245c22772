//! The litmus tests.

use crate::run::{
    experiment::{Experiment, Topic},
    job::{Argument, Job, Report},
    observation::{Behaviour, Observation},
};

// As in the kernels.
const GRID: u32 = 132;
const BLOCK: u32 = 256;
const ROUNDS: u32 = 2048;
const THREADS: u32 = GRID * BLOCK;
const ARENA_BYTES: usize = (128 * THREADS + (4 << 20) + 4 * ROUNDS * THREADS) as usize;

/// With fewer runs than this in which the two threads met, the lack of a stale read says too little.
const FEWEST_RUNS: u32 = 10_000_000;

const BAR_WIDTH: u64 = 40;

pub(super) fn topic() -> Topic {
    use Behaviour::{Finished as Forbidden, StaleReads as Seen, Unordered as Allowed};
    let tests = [
        ("message-passing/no-fence", Seen),
        ("message-passing/block-fence", Allowed),
        ("message-passing/device-fence", Forbidden),
        ("message-passing/acq-rel", Forbidden),
        ("store-buffering/no-fence", Seen),
        ("store-buffering/block-fence", Allowed),
        ("store-buffering/device-fence", Forbidden),
        ("store-buffering/acq-rel", Allowed),
        ("store-buffering/seq-cst", Forbidden),
        ("hand-over/no-fence", Seen),
        ("hand-over/block-fence", Allowed),
        ("hand-over/device-fence", Forbidden),
        ("hand-over/acq-rel", Forbidden),
    ];
    let about = "What one block can see of another's stores, with each kind of fence and under memory stress.";
    Topic::new("litmus", about, tests.map(|(name, stale_reads)| test(name).expecting(stale_reads)))
}

fn test(name: &str) -> Experiment {
    let arguments = [Argument::Scratch { size: ARENA_BYTES }, Argument::zeroed::<u32>(2)];
    let mut job = Job::new(&name.replace(['-', '/'], "_"), GRID, BLOCK, arguments);
    // In message passing only one thread of each pair reads.
    let runs =
        if name.starts_with("message-passing") { THREADS / 2 * ROUNDS } else { THREADS * ROUNDS };
    if name.starts_with("store-buffering") {
        job.then = Some("store_buffering_tally".into());
    }
    let judge = move |report: &Report| {
        let counts = report.buffer::<u32>(1);
        histogram(counts[0], counts[1], runs)
    };
    Experiment::new(job, judge).named(name)
}

fn histogram(stale: u32, fresh: u32, runs: u32) -> Observation {
    let observation = match stale {
        0 if fresh < FEWEST_RUNS => Observation::new(Behaviour::Inconclusive),
        0 => Observation::new(Behaviour::Finished),
        _ => Observation {
            summary: format!("{stale} stale reads"),
            ..Observation::new(Behaviour::StaleReads)
        },
    };
    let rows =
        [("stale", stale), ("fresh", fresh), ("did not meet", runs.saturating_sub(stale + fresh))];
    rows.into_iter().fold(observation, |observation, (outcome, count)| {
        let bar = "#".repeat((u64::from(count) * BAR_WIDTH).div_ceil(runs.into()) as usize);
        observation.detail(format!("{outcome:12} {count:9} {bar}").trim_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stale_read_shows_and_too_few_runs_prove_nothing() {
        let one = histogram(1, 19_999_999, 40_000_000);
        assert_eq!(
            (one.summary.as_str(), one.details[0].as_str()),
            ("1 stale reads", "stale                1 #")
        );
        assert_eq!(histogram(0, FEWEST_RUNS, 40_000_000).behaviour, Behaviour::Finished);
        assert_eq!(histogram(0, FEWEST_RUNS - 1, 40_000_000).behaviour, Behaviour::Inconclusive);
    }
}
