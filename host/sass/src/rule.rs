//! The catalogue of rules.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

/// How grave a finding is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Level {
    /// The kernel may lose updates, or hang on some data.
    Warning,
    /// The kernel can hang, crash or race.
    Error,
}

impl Level {
    /// `warning` or `error`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

macro_rules! rules {
    ($($variant:ident $name:literal $level:ident $summary:literal,)*) => {
        /// A kind of fault that the checker looks for. Parses from its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = concat!("`", $name, "`: ", $summary, ".")] $variant,)*
        }

        impl Rule {
            /// Every rule, errors first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name on the command line and in reports, such as `warp-deadlock`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The level of its findings. A race that needs made-up values is only a warning.
            pub fn level(self) -> Level {
                match self { $(Self::$variant => Level::$level,)* }
            }

            /// The fault, in one line.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }

            /// The rule's page, in Markdown.
            pub fn explanation(self) -> &'static str {
                match self { $(Self::$variant => include_str!(concat!("../rules/", $name, ".md")),)* }
            }
        }
    };
}

rules! {
    WarpDeadlock "warp-deadlock" Error "lanes spin without yielding for a write that a parked lane would make",
    SyncWhileHeld "sync-while-held" Error "a barrier, warp sync, vote or shuffle inside a lock waits for threads that still contend for it",
    Relock "relock" Error "a lock is taken again while held",
    LockLeak "lock-leak" Error "one path releases the lock and another exits holding it",
    DeadSpin "dead-spin" Error "a reachable loop that nothing can end",
    StaleExpected "stale-expected" Error "a CAS loop retries a value that it read once and never refreshes",
    WaitRemoved "wait-removed" Error "the PTX waits on a weak load and the SASS does not",
    LocalAtomic "local-atomic" Error "an unguarded atomic on local memory",
    BarrierDeadlock "barrier-deadlock" Error "threads wait on barriers, mbarriers, warp collectives, flags or registers, and none can go on",
    NotResident "not-resident" Error "all blocks wait for each other, and the grid has more than a GPU can hold at once",
    DataRace "data-race" Error "two accesses overlap, one writes, and nothing orders them",
    MissingProxyFence "missing-proxy-fence" Error "an asynchronous copy or MMA follows a plain access to the same shared memory, with no proxy fence between",
    MissingDependencyWait "missing-dependency-wait" Warning "global memory is used before `griddepcontrol.wait`, while the kernel before may still be using it",
    MissingFence "missing-fence" Warning "data under a lock or behind a signal, without acquire after reading that or release before writing it",
    NarrowScope "narrow-scope" Warning "a lock, signal or counter that blocks share, whose atomic or fence reaches one block",
    FloatCompare "float-compare" Warning "a CAS loop that ends on float equality, so NaN hangs it",
    LockOrder "lock-order" Warning "two locks taken in both orders",
    ConditionalDeadlock "conditional-deadlock" Warning "a deadlock for some arguments or data only",
    BarrierMisuse "barrier-misuse" Warning "a use of a barrier that is undefined or depends on the schedule, though it may finish",
    LappedWait "lapped-wait" Warning "a warp that nothing waits for can fall a whole phase of an mbarrier behind",
    EarlyRelease "early-release" Warning "one thread unlocks or signals for others that may still be using the data",
    UnguardedAccess "unguarded-access" Warning "data that a lock guards is read before the acquire or written after the release",
    MissedSignal "missed-signal" Warning "blocks wait for a value that can come and go before a slow one looks",
}

/// A name that is no rule's. Its message lists the rules.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no rule `{0}`; the rules are {rules}", rules = Rule::ALL.iter().join(", "))]
pub struct UnknownRule(String);

impl FromStr for Rule {
    type Err = UnknownRule;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let rule = Self::ALL.iter().find(|rule| rule.name() == name);
        rule.copied().ok_or_else(|| UnknownRule(name.to_owned()))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_parses_and_has_its_own_page() {
        for &rule in Rule::ALL {
            assert_eq!(rule.name().parse(), Ok(rule));
            assert!(rule.explanation().starts_with(&format!("# {rule}\n")));
        }
        assert!(Rule::ALL.is_sorted_by_key(|rule| std::cmp::Reverse(rule.level())));
        let error = "deadlock".parse::<Rule>().unwrap_err();
        assert!(error.to_string().contains("warp-deadlock, sync-while-held"));
    }
}
