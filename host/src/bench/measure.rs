//! Takes samples of several kernels in turn, and sums them up.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::workload::{ADDRESSES, Sample};

const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 21;

/// Once a kernel has its fewest samples, it gets more only until its trials have taken this long.
const BUDGET: Duration = Duration::from_millis(200);

/// The samples of each of `count` kernels, after one trial of each to warm up.
///
/// They take turns, and each round starts with the next, so that a drift in the GPU's clock or the state of
/// its caches favours none.
pub(super) fn interleave(
    count: usize,
    mut trial: impl FnMut(usize) -> anyhow::Result<Sample>,
) -> anyhow::Result<Vec<Vec<Sample>>> {
    let fewest = |warm_up: Sample| if warm_up.is_by_address { ADDRESSES } else { FEWEST_SAMPLES };
    let fewest: Vec<_> = (0..count).map(|index| trial(index).map(fewest)).try_collect()?;
    let mut samples = vec![Vec::new(); count];
    let mut spent = vec![Duration::ZERO; count];
    for round in 0..MOST_SAMPLES {
        for index in (round..round + count).map(|turn| turn % count) {
            if round < fewest[index] || spent[index] < BUDGET {
                let started = Instant::now();
                samples[index].push(trial(index)?);
                spent[index] += started.elapsed();
            }
        }
    }
    Ok(samples)
}

/// What the samples of one kernel come to.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Summary {
    /// The median time of an operation.
    pub(super) ns: f64,
    /// The range of the middle half of the samples, as a fraction of the median.
    pub(super) spread: f64,
    pub(super) samples: usize,
    /// The median of each further figure.
    pub(super) figures: BTreeMap<&'static str, f64>,
}

impl Summary {
    pub(super) fn of(samples: &[Sample]) -> Self {
        let times: Vec<_> = samples.iter().map(|sample| sample.ns).collect();
        let mut figures =
            samples.iter().flat_map(|sample| sample.figures.iter().copied()).into_group_map();
        if samples[0].is_by_address {
            // Sample `n` and sample `n + ADDRESSES` had the same address.
            let at = |first| {
                quantile(&times[first..].iter().copied().step_by(ADDRESSES).collect_vec(), 0.5)
            };
            let by_address = (0..ADDRESSES).map(at).collect_vec();
            figures.insert("best_address_ns", vec![quantile(&by_address, 0.0)]);
            figures.insert("worst_address_ns", vec![quantile(&by_address, 1.0)]);
        }
        let ns = quantile(&times, 0.5);
        Self {
            ns,
            spread: (quantile(&times, 0.75) - quantile(&times, 0.25)) / ns,
            samples: samples.len(),
            figures: figures
                .into_iter()
                .map(|(name, values)| (name, quantile(&values, 0.5)))
                .collect(),
        }
    }
}

/// Interpolates between the two nearest of `values`, of which there must be at least one.
fn quantile(values: &[f64], fraction: f64) -> f64 {
    let sorted: Vec<_> = values.iter().copied().sorted_by(f64::total_cmp).collect();
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    fn sample(ns: u64) -> Sample {
        Sample::new(Duration::from_secs(ns), 1_000_000_000)
    }

    #[test]
    fn kernels_take_turns_after_a_warm_up_that_is_not_counted() {
        let mut order = Vec::new();
        let samples = interleave(2, |index| {
            order.push(index);
            Ok(sample(order.len() as u64))
        })
        .unwrap();
        assert_eq!(order[..8], [0, 1, 0, 1, 1, 0, 0, 1]);
        assert_eq!(samples[0][..3].iter().map(|sample| sample.ns).collect_vec(), [3.0, 6.0, 7.0]);
    }

    #[test]
    fn one_wrong_result_fails_the_workload() {
        let mut trials = 0;
        let outcome = interleave(2, |_| {
            trials += 1;
            ensure!(trials != 6, "lost an update");
            Ok(sample(1))
        });
        assert_eq!(outcome.unwrap_err().to_string(), "lost an update");
    }

    #[test]
    fn an_outlier_moves_neither_median_nor_spread() {
        let samples = [9, 1000, 10, 11, 8].map(|ns| sample(ns).figure("wait", 2.0 * ns as f64));
        let expected =
            Summary { ns: 10.0, spread: 0.2, samples: 5, figures: [("wait", 20.0)].into() };
        assert_eq!(Summary::of(&samples), expected);
    }

    #[test]
    fn a_hot_word_is_summed_up_by_its_best_and_worst_address() {
        let times = [[5, 9, 5, 5, 2, 5, 5], [5, 9, 5, 5, 2, 5, 5], [70, 9, 5, 1, 2, 5, 5]];
        let samples = times.as_flattened().iter().map(|&ns| sample(ns).by_address()).collect_vec();
        let expected = [("best_address_ns", 2.0), ("worst_address_ns", 9.0)];
        assert_eq!(Summary::of(&samples).figures, expected.into());
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(quantile(&[4.0, 1.0, 2.0, 9.0], 0.5), 3.0);
    }
}
