//! The cases of `hung.tsv`, whose header explains the columns.

use itertools::Itertools;
use serde_json::Value;
use warplock_toolchain::Target;

use crate::{Fixture, table::rows};

/// A kernel that stalls or is busy, with what `warplock why` must say of it.
#[derive(Debug)]
pub struct HungCase {
    /// Its code.
    pub fixture: Fixture,
    /// Its symbol.
    pub kernel: &'static str,
    /// The number of blocks to launch.
    pub grid: u32,
    /// The threads of each.
    pub threads: u32,
    /// Its argument after the two buffers, if it has one.
    pub n: Option<i32>,
    waits: &'static str,
    cause: &'static str,
}

impl HungCase {
    /// Every row.
    ///
    /// # Panics
    ///
    /// If one is malformed.
    pub fn all() -> Vec<Self> {
        let case = |row| Self::parse(row).unwrap_or_else(|| panic!("bad row in hung.tsv: {row}"));
        rows(include_str!("../hung.tsv")).map(case).collect()
    }

    fn parse(row: &'static str) -> Option<Self> {
        let [build, kernel, grid, threads, n, waits, cause] = row.split('\t').collect_array()?;
        Some(Self {
            fixture: Fixture::every().into_iter().find(|fixture| fixture.build() == build)?,
            kernel,
            grid: grid.parse().ok()?,
            threads: threads.parse().ok()?,
            n: n.parse().ok(),
            waits,
            cause,
        })
    }

    /// What it is on an `sm_90` GPU.
    #[expect(clippy::missing_panics_doc, reason = "each fixture suits one of the two")]
    pub fn target(&self) -> Target {
        let mut gpus = ["sm_90", "sm_90a"].into_iter().flat_map(str::parse);
        gpus.find_map(|gpu| self.fixture.target(gpu)).expect("it runs on sm_90")
    }

    /// Whether its dump is small enough to be a fixture.
    pub fn is_kept(&self) -> bool {
        self.grid * self.threads <= 2048
    }

    /// Whether any of its threads wait.
    pub fn has_waits(&self) -> bool {
        self.waits != "-"
    }

    /// How the JSON of `warplock why` differs from the table, if it does.
    pub fn disagreement(&self, report: &Value) -> Option<String> {
        fn items(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array().into_iter().flatten()
        }
        let Some(kernel) = items(&report["kernels"]).find(|it| it["symbol"] == self.kernel) else {
            return Some(format!("{}: not running", self.kernel));
        };
        let waits = items(&kernel["waits"]).map(|wait| {
            let arrivals = wait.get("arrived").map(|it| format!(" {it}/{}", wait["expected"]));
            let what = format!(
                "{}{}",
                wait["kind"].as_str().unwrap_or_default(),
                arrivals.unwrap_or_default()
            );
            (what, wait["threads"].as_u64().unwrap_or_default())
        });
        let waits = waits.into_grouping_map().sum().into_iter().sorted().map(|(what, threads)| {
            if self.waits.starts_with('*') {
                format!("* {what}")
            } else {
                format!("{threads} {what}")
            }
        });
        let waits = waits.pad_using(1, |_| "-".to_owned()).join(", ");
        let causes = items(&kernel["causes"]).filter_map(Value::as_str).collect_vec();
        let agrees =
            waits == self.waits && matches!(causes[..], [only] if only.contains(self.cause));
        (!agrees).then(|| format!("{}: {waits}; {causes:?}", self.kernel))
    }
}
