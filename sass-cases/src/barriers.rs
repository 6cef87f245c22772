//! The cases on barriers: those of `barriers.tsv`, whose header explains the columns, and the generated ones.

use itertools::Itertools;
use warplock_sass::{Argument, BlockShape, Launch, Rule};
use warplock_toolchain::{Source, Target};

use crate::{Fate, Fixture, fixture, generator, table::rows};

/// A kernel that takes a buffer of zeros to read, one to write, and a count.
#[derive(Debug)]
pub struct BarrierCase {
    /// Its symbol.
    pub kernel: String,
    /// The number of blocks to launch.
    pub grid: u32,
    /// The threads of each.
    pub threads: u32,
    /// Its last argument.
    pub n: i32,
    /// What it does on a GPU, or `None` if that depends on timing.
    pub fate: Option<Fate>,
    /// The rules that it breaks with that launch, and with none given. A generated case has no labels.
    pub rules: Option<[Vec<Rule>; 2]>,
}

/// A module, with the cases that are its kernels.
#[derive(Debug)]
pub struct BarrierSuite {
    /// Its code.
    pub source: Source,
    /// Its kernels.
    pub cases: Vec<BarrierCase>,
}

impl BarrierSuite {
    /// The words of each buffer.
    pub const WORDS: usize = 4096;

    /// The target that they are all for.
    #[expect(clippy::missing_panics_doc, reason = "the name is a target's")]
    pub fn target() -> Target {
        "sm_90a".parse().expect("it is a target")
    }

    /// The cases that the rules were built against, from their committed PTX.
    ///
    /// # Panics
    ///
    /// If a row of the table is malformed.
    pub fn known() -> Vec<Self> {
        let suite = |fixture: Fixture| {
            let own = rows(include_str!("../barriers.tsv"))
                .filter(|row| row.split('\t').next() == Some(fixture.build()));
            let cases = own
                .map(|row| parse(row).unwrap_or_else(|| panic!("bad row in barriers.tsv: {row}")));
            Self { source: fixture.ptx(), cases: cases.collect() }
        };
        Fixture::on_barriers().into_iter().map(suite).collect()
    }

    /// The programs whose seeds and fates are in `generated.tsv`. Building them needs nvcc.
    ///
    /// # Panics
    ///
    /// If a row of the table is malformed.
    pub fn generated() -> Self {
        let case = |row: &str| {
            let (seed, fate) = row.split_once('\t')?;
            let generator::Program { code, grid, threads, n } =
                generator::program(seed.parse().ok()?);
            let (kernel, fate) = (format!("generated_{seed}"), Fate::parse(fate)?);
            Some((code, BarrierCase { kernel, grid, threads, n, fate, rules: None }))
        };
        let all = rows(include_str!("../generated.tsv"));
        let (code, cases): (String, _) = all
            .map(|row| case(row).unwrap_or_else(|| panic!("bad row in generated.tsv: {row}")))
            .unzip();
        Self {
            source: Source::cuda(
                "generated",
                fixture::with_headers("generated.cu", &format!("#include \"sync.cuh\"\n{code}")),
            ),
            cases,
        }
    }
}

impl BarrierCase {
    /// Its block, and the rest of its launch, as the checker takes them.
    pub fn launch(&self) -> (Option<BlockShape>, Launch) {
        let len = BarrierSuite::WORDS;
        let buffer = Argument::Buffer { bytes: vec![0; 4 * len], len };
        let mut launch = Launch::default();
        launch.grid = Some([self.grid, 1, 1]);
        launch.arguments =
            vec![buffer.clone(), buffer, Argument::Value(self.n.to_le_bytes().into())];
        (BlockShape::new(self.threads, 1, 1).ok(), launch)
    }
}

fn parse(row: &str) -> Option<BarrierCase> {
    let [_, kernel, grid, threads, n, given, guessed, fate] = row.split('\t').collect_array()?;
    let rules = |names: &str| {
        names
            .split(' ')
            .filter(|&name| name != "clean")
            .map(|name| name.parse().ok())
            .collect::<Option<_>>()
    };
    Some(BarrierCase {
        kernel: kernel.to_owned(),
        grid: grid.parse().ok()?,
        threads: threads.parse().ok()?,
        n: n.parse().ok()?,
        fate: Fate::parse(fate)?,
        rules: Some([rules(given)?, rules(guessed)?]),
    })
}
