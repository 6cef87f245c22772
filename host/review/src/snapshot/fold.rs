//! Folds the repeats that unrolling leaves in a skeleton.

use itertools::Itertools;

/// Longer runs would not fit a line.
const LONGEST_RUN: usize = 4;

/// Writes instructions that come several times in a row once, with their number: `SHFL.IDX; VOTE.ANY ×3`.
pub(super) fn repeats(skeleton: &str) -> String {
    let lines = skeleton.lines().collect_vec();
    let (mut rest, mut folded) = (&lines[..], String::new());
    while let [first, ..] = rest {
        let times =
            |length| rest.chunks(length).take_while(|run| rest.get(..length) == Some(run)).count();
        let repeats = (1..=LONGEST_RUN).map(|length| (length, times(length)));
        // Of the runs that cover the most, the shortest.
        let best = repeats.filter(|&(_, times)| times > 1).rev().max_by_key(|(a, b)| a * b);
        let (length, times) = best.unwrap_or((1, 1));
        let others = rest[1..length].iter().map(|line| format!("; {}", line.trim_start()));
        let count = if times > 1 { format!(" ×{times}") } else { String::new() };
        folded += &format!("{first}{}{count}\n", others.format(""));
        rest = &rest[length * times..];
    }
    folded
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_run_that_covers_most_is_folded() {
        assert_eq!(repeats(" A\n A\n A\n A\nL1:\n A\n"), " A ×4\nL1:\n A\n");
        assert_eq!(repeats(" A\n A\n B\n A\n A\n B\n C\n"), " A; A; B ×2\n C\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_is_lost(skeleton in "([AB]\n){0,24}") {
            let unfold = |line: &str| {
                let (run, times) = line.split_once(" ×").unwrap_or((line, "1"));
                (run.replace("; ", "\n") + "\n").repeat(times.parse().unwrap())
            };
            prop_assert_eq!(repeats(&skeleton).lines().map(unfold).join(""), skeleton);
        }
    }
}
