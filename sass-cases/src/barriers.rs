//! The cases on barriers: those of `barriers.tsv`, whose header explains the columns, and the generated ones.

use itertools::Itertools;
use warplock_sass::{BlockShape, Launch, Rule};
use warplock_toolchain::{Source, Target};

use crate::generator::{Program, hangs, races};
use crate::{Fate, Fixture, fixture, table::rows};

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

/// What is known of a generated program that may race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RaceLabel {
    /// Whether one of its syncs was dropped or weakened. If not, it has no race.
    pub has_slip: bool,
    /// Whether `compute-sanitizer --tool racecheck` reported a hazard in it.
    pub is_found_by_racecheck: bool,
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
        let program = |row: &str| {
            let (seed, fate) = row.split_once('\t')?;
            Some((hangs::program(seed.parse().ok()?), Fate::parse(fate)?))
        };
        let programs = rows(include_str!("../generated.tsv"))
            .map(|row| program(row).unwrap_or_else(|| panic!("bad row in generated.tsv: {row}")));
        Self::of_programs("generated", programs)
    }

    /// The programs of `racy.tsv`, which all finish, and what is known of each. Building them needs nvcc.
    ///
    /// # Panics
    ///
    /// If a row of the table is malformed.
    pub fn racy() -> (Self, Vec<RaceLabel>) {
        let program = |row: &str| {
            let (seed, racecheck) = row.split_once('\t')?;
            let seed = seed.parse().ok()?;
            let label = RaceLabel {
                has_slip: races::has_slip(seed),
                is_found_by_racecheck: racecheck == "race",
            };
            Some(((races::program(seed), Some(Fate::Finishes)), label))
        };
        let (programs, labels): (Vec<_>, _) = rows(include_str!("../racy.tsv"))
            .map(|row| program(row).unwrap_or_else(|| panic!("bad row in racy.tsv: {row}")))
            .unzip();
        (Self::of_programs("racy", programs), labels)
    }

    fn of_programs(
        name: &str,
        programs: impl IntoIterator<Item = (Program, Option<Fate>)>,
    ) -> Self {
        let case = |(Program { name, code, grid, threads, n }, fate)| {
            (code, BarrierCase { kernel: name, grid, threads, n, fate, rules: None })
        };
        let (code, cases): (String, _) = programs.into_iter().map(case).unzip();
        let code = format!("#include \"sync.cuh\"\n{code}");
        Self {
            source: Source::cuda(name, fixture::with_headers(&format!("{name}.cu"), &code)),
            cases,
        }
    }
}

impl BarrierCase {
    /// Its block, and the rest of its launch, as the checker takes them.
    pub fn launch(&self) -> (Option<BlockShape>, Launch) {
        let len = BarrierSuite::WORDS;
        let mut launch = Launch { grid: Some([self.grid, 1, 1]), ..Launch::default() };
        (0..2).for_each(|_| launch.pass_buffer(vec![0; 4 * len], len));
        launch.arguments.push(self.n.to_le_bytes().to_vec().into());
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
