//! Which findings count, and which verdicts fail.

use std::str::FromStr;

use anstream::eprintln;
use warplock_review::{KernelReview, Review};
use warplock_sass::{Rule, UnknownRule, Verdict};

#[derive(Debug, clap::Args)]
pub(super) struct Policy {
    /// Drop the findings of a rule, in one kernel or in all
    #[arg(short = 'A', long, value_name = "RULE[:KERNEL]")]
    allow: Vec<Allowance>,
    /// Exit 1 on these too, and not only on errors
    #[arg(short = 'D', long, value_enum, value_delimiter = ',')]
    deny: Vec<Denial>,
}

#[derive(Clone, Debug)]
struct Allowance {
    rule: Rule,
    kernel: Option<String>,
}

impl FromStr for Allowance {
    type Err = UnknownRule;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rule, kernel) = text
            .split_once(':')
            .map_or((text, None), |(rule, kernel)| (rule, Some(kernel.to_owned())));
        Ok(Self { rule: rule.parse()?, kernel })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Denial {
    Warnings,
    Unknown,
    Unsupported,
}

impl Policy {
    pub(super) fn allow(&self, reviews: &mut [Review]) {
        for Allowance { rule, kernel } in &self.allow {
            if let Some(name) = kernel
                .as_ref()
                .filter(|name| !kernels(reviews).any(|kernel| kernel.is_called(name)))
            {
                eprintln!(
                    "warning: `--allow {rule}:{name}` has no effect, since no kernel is called `{name}`"
                );
            }
            for review in &mut *reviews {
                review.allow(*rule, kernel.as_deref());
            }
        }
    }

    pub(super) fn passes(&self, reviews: &[Review]) -> bool {
        let denies = |denial| self.deny.contains(&denial);
        let fails = |kernel: &KernelReview| {
            kernel.verdict() == Verdict::Error
                || denies(Denial::Warnings) && !kernel.findings().is_empty()
                || denies(Denial::Unknown) && kernel.unknown_reason().is_some()
        };
        let has_unchecked = reviews.iter().flat_map(Review::unchecked).next().is_some();
        !(kernels(reviews).any(fails) || denies(Denial::Unsupported) && has_unchecked)
    }
}

fn kernels(reviews: &[Review]) -> impl Iterator<Item = &KernelReview> {
    reviews.iter().flat_map(Review::kernels)
}
