//! Which findings count, and which verdicts fail.

use std::str::FromStr;

use anstream::eprintln;
use anyhow::Context;
use warplock_review::{KernelReview, Review};
use warplock_sass::{Level, Rule};

const UNKNOWN: &str = "unknown";

#[derive(Debug, clap::Args)]
pub(super) struct Policy {
    /// Drop the findings of a rule, or let `unknown` pass, in one kernel or in all. `missing-dependency-wait@2` is for the second parameter alone
    #[arg(short = 'A', long, value_name = "RULE[:KERNEL]")]
    allow: Vec<Allowance>,
    /// Exit 1 on these too
    #[arg(short = 'D', long, value_enum, value_delimiter = ',')]
    deny: Vec<Denial>,
}

#[derive(Clone, Debug)]
struct Allowance {
    /// `None` stands for the verdict `unknown`.
    rule: Option<Rule>,
    parameter: Option<usize>,
    kernel: Option<String>,
}

impl FromStr for Allowance {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rule, kernel) = text
            .split_once(':')
            .map_or((text, None), |(rule, kernel)| (rule, Some(kernel.to_owned())));
        let (rule, position) =
            rule.split_once('@').map_or((rule, None), |(rule, it)| (rule, Some(it)));
        let rule = (rule != UNKNOWN).then(|| rule.parse()).transpose()?;
        anyhow::ensure!(
            position.is_none() || rule == Some(Rule::MissingDependencyWait),
            "only `missing-dependency-wait` can be allowed for one parameter: leave out the `@`"
        );
        let parameter = position.map(str::parse).transpose();
        let parameter =
            parameter.context("`@` is followed by the position of a parameter, counted from 1")?;
        Ok(Self { rule, parameter, kernel })
    }
}

impl Allowance {
    fn covers(&self, kernel: &KernelReview) -> bool {
        self.kernel.as_ref().is_none_or(|name| kernel.is_called(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Denial {
    Warnings,
    /// Even where it is allowed
    Unknown,
    Unsupported,
}

impl Policy {
    pub(super) fn allow(&self, reviews: &mut [Review]) {
        for allowance @ Allowance { rule, parameter, kernel } in &self.allow {
            let has_effect = kernels(reviews).filter(|kernel| allowance.covers(kernel)).any(
                |kernel| match rule {
                    Some(rule) => kernel.findings().iter().any(|finding| finding.rule() == *rule),
                    None => kernel.unknown_reason().is_some(),
                },
            );
            if let Some(name) = kernel.as_ref().filter(|_| !has_effect && !reviews.is_empty()) {
                let rule = rule.map_or(UNKNOWN, Rule::name);
                eprintln!(
                    "warning: `--allow {rule}:{name}` has no effect, since no kernel that is called `{name}` has that"
                );
            }
            if let Some(rule) = rule {
                for review in &mut *reviews {
                    review.allow_for_parameter(*rule, kernel.as_deref(), *parameter);
                }
            }
        }
    }

    /// With a baseline, whatever is new fails, a warning too.
    pub(super) fn passes(&self, reviews: &[Review], has_baseline: bool) -> bool {
        let denies = |denial| self.deny.contains(&denial);
        let may_be_unknown = |kernel| {
            !denies(Denial::Unknown)
                && self.allow.iter().any(|it| it.rule.is_none() && it.covers(kernel))
        };
        let least =
            if has_baseline || denies(Denial::Warnings) { Level::Warning } else { Level::Error };
        let fails = |kernel| {
            let mut findings = KernelReview::findings(kernel).iter();
            findings.any(|finding| finding.level() >= least && !kernel.is_accepted(Some(finding)))
                || kernel.unknown_reason().is_some()
                    && !kernel.is_accepted(None)
                    && !may_be_unknown(kernel)
        };
        let has_unchecked = reviews.iter().flat_map(Review::unchecked).next().is_some();
        !(kernels(reviews).any(fails) || denies(Denial::Unsupported) && has_unchecked)
    }
}

fn kernels(reviews: &[Review]) -> impl Iterator<Item = &KernelReview> {
    reviews.iter().flat_map(Review::kernels)
}
