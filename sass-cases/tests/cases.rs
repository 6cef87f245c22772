//! The checker against `cases.tsv`. `CASES=spins,flags` keeps the long test to those builds.

use itertools::Itertools;
use rayon::prelude::*;
use sass_cases::{BarrierSuite, Case, Expectation, Fate, Fixture};
use warplock_review::{Input, KernelReview, Reviewer};
use warplock_sass::{BlockShape, Finding, Level, PtxModule, Rule};
use warplock_toolchain::{Source, Toolchain};

/// A shape is given only where the checker could not assume it.
fn stated_shape(case: &Case) -> Option<BlockShape> {
    Some(case.block).filter(|block| block.dimensions()[1..] != [1, 1])
}

fn outcome(kernel: &KernelReview) -> String {
    let rules = kernel.findings().iter().map(|finding| finding.rule().name()).dedup();
    format!("{} [{}]", kernel.verdict(), rules.chain(kernel.unknown_reason()).join(", "))
}

/// Says how the reviews of one case differ from what is expected, if they do.
fn disagreement(reviews: &[&KernelReview], expected: &Expectation) -> Option<String> {
    assert!(!reviews.is_empty());
    let wrong = reviews.iter().filter_map(|kernel| {
        let gpu = kernel.target().unwrap().sass();
        let found = kernel.findings().iter().map(Finding::rule).collect_vec();
        let is_right = kernel.unknown_reason().is_none() && expected.is_met_by(&found, gpu);
        let rules = expected.rules(gpu).iter().join(", ");
        (!is_right).then(|| (format!("expected [{rules}], got {}", outcome(kernel)), gpu))
    });
    let wrong = wrong.into_group_map();
    let mut lines = wrong.iter().map(|(text, gpus)| format!("{text} on {}", gpus.iter().join(" ")));
    match (wrong.is_empty(), expected.is_missed) {
        (true, true) => Some("is now right, so remove MISSED".to_owned()),
        (false, false) => Some(lines.join("; ")),
        _ => None,
    }
}

/// A line for each case of `fixture` on which the review of `source` and the table disagree.
fn disagreements(fixture: &Fixture, source: &Source) -> Vec<String> {
    let mut lines = Vec::new();
    for (shape, cases) in fixture.cases().into_group_map_by(|(case, _)| stated_shape(case)) {
        let reviewer = Reviewer::new(Toolchain::new().unwrap()).block(shape);
        let review = reviewer.review(&Input::from(source.clone())).unwrap();
        lines.extend(cases.into_iter().filter_map(|(case, expected)| {
            let reviews = review.kernels().iter().filter(|kernel| kernel.symbol() == case.kernel);
            let how = disagreement(&reviews.collect_vec(), expected)?;
            Some(format!("{} {}: {how}", fixture.file_name(), case.kernel))
        }));
    }
    lines
}

fn assert_none(lines: Vec<String>) {
    assert!(lines.is_empty(), "{} wrong:\n{}", lines.len(), lines.into_iter().sorted().join("\n"));
}

/// Reviews the committed PTX of the builds that `chosen` picks, on every GPU that can run it.
fn examine(chosen: impl Fn(&str) -> bool) {
    let fixtures = Fixture::all().into_iter().filter(|each| chosen(each.build())).collect_vec();
    assert!(!fixtures.is_empty(), "no such build; see the first column of cases.tsv");
    assert_none(fixtures.par_iter().flat_map(|each| disagreements(each, &each.ptx())).collect());
}

#[test]
fn the_classic_cases_get_their_rules_and_no_others() {
    examine(|build| build == "classic");
}

#[test]
fn every_other_spelling_gets_its_rules_and_no_others() {
    match std::env::var("CASES") {
        Ok(only) => examine(|build| only.split(',').contains(&build)),
        Err(_) => examine(|build| build != "classic"),
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn relocatable_code_from_nvcc_gets_the_same_rules() {
    let fixtures = Fixture::all().into_iter().filter(|each| each.build().starts_with("calls"));
    let relocatable = |fixture: Fixture| {
        // From sm_70 on, ptxas gives relocatable code a YIELD even if its PTX is legacy.
        let mut gpus = ["sm_61", "sm_75"].into_iter();
        let target = gpus.find_map(|gpu| fixture.target(gpu.parse().unwrap())).unwrap();
        let gencode =
            format!("-gencode=arch=compute_{},code={}", target.ptx().number(), target.sass());
        disagreements(&fixture, &fixture.source().with_flags(["-rdc=true", &gencode]))
    };
    assert_none(fixtures.flat_map(relocatable).collect());
}

#[test]
fn the_table_has_a_row_for_every_kernel() {
    for fixture in Fixture::all() {
        let ptx = PtxModule::parse(fixture.ptx().text());
        let rows = fixture.cases().map(|(case, _)| case.kernel).sorted().collect_vec();
        assert_eq!(ptx.kernels().sorted().collect_vec(), rows, "{}", fixture.file_name());
    }
}

#[test]
fn the_table_has_every_rule_and_agrees_with_the_gpu() {
    let (fixtures, gpu) = (Fixture::all(), "sm_90".parse().unwrap());
    let cases = fixtures.iter().flat_map(Fixture::cases).collect_vec();
    let on_barriers = BarrierSuite::known().into_iter().flat_map(|suite| suite.cases);
    let on_barriers = on_barriers.flat_map(|case| case.rules).flatten().concat();
    for rule in Rule::ALL {
        let is_labelled = cases.iter().any(|(_, expected)| expected.rules(gpu).contains(rule));
        assert!(is_labelled || on_barriers.contains(rule), "no {rule}");
    }
    for (case, expected) in cases {
        // A kernel whose wait was removed ends, and that is its fault.
        let hangs = |rule: &Rule| {
            rule.level() == Level::Error && !matches!(rule, Rule::WaitRemoved | Rule::DataRace)
        };
        let rules = expected.rules(gpu);
        let may_hang =
            |rule| hangs(rule) || [Rule::ConditionalDeadlock, Rule::MissedSignal].contains(rule);
        match expected.fate {
            Some(Fate::Stalls) => assert!(rules.iter().any(may_hang), "{}", case.kernel),
            Some(Fate::Finishes) => assert!(!rules.iter().any(hangs), "{}", case.kernel),
            Some(Fate::Miscounts) => {
                assert!(!rules.is_empty() && !rules.iter().any(hangs), "{}", case.kernel);
            }
            Some(Fate::Fails) | None => {}
        }
    }
}
