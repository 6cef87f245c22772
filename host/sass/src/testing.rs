//! Small listings for the unit tests.

use std::fmt::Write;

use crate::facts::flow::{Flow, Pointees};
use crate::facts::program::Program;
use crate::{Kernel, Listing};

/// A listing from instructions and `label:`s, parted by semicolons. `->label` names a target.
pub(crate) fn listing(architecture: u32, code: &str) -> String {
    let mut text = format!("code for sm_{architecture}\nFunction : test\n");
    for (index, mut line) in code.split(';').map(str::trim).enumerate() {
        if let Some((label, rest)) = line.split_once(':') {
            writeln!(text, ".{label}:").unwrap();
            line = rest;
        }
        let line = line
            .split_once("->")
            .map_or(line.to_owned(), |(before, label)| format!("{before}`(.{label})"));
        writeln!(text, "/*{:04x}*/ {line} ;", index * 16).unwrap();
    }
    // A second function keeps a fragment from being refused as a truncated listing.
    text.push_str("Function : end\n/*0000*/ EXIT ;");
    text
}

pub(crate) fn kernel(architecture: u32, code: &str) -> Kernel {
    Listing::parse(&listing(architecture, code)).unwrap().kernels().next().unwrap().read()
}

pub(crate) fn flow(kernel: &Kernel) -> Flow {
    Flow::new(kernel, &Pointees::default())
}

pub(crate) fn program(kernel: &Kernel) -> Program<'_> {
    Program::new(kernel, flow(kernel))
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Whether some sync was reached only by forcing a branch.
pub(crate) fn was_forced(analysis: &crate::Analysis) -> bool {
    analysis.assumptions().iter().any(|it| it.contains("forcing a branch"))
}
