//! The checker against `barriers.tsv`, `generated.tsv` and `racy.tsv`.

use itertools::Itertools;
use rayon::prelude::*;
use sass_cases::{BarrierCase, BarrierSuite, Fate, Fixture};
use warplock_review::{Input, Review, Reviewer};
use warplock_sass::{Finding, PtxModule, Rule, Verdict};
use warplock_toolchain::{Source, Target, Toolchain};

fn review(source: &Source, target: Target, case: &BarrierCase, is_launch_given: bool) -> Review {
    let mut reviewer =
        Reviewer::new(Toolchain::new().unwrap()).targets([target]).kernel(case.kernel.clone());
    if is_launch_given {
        let (block, launch) = case.launch();
        reviewer = reviewer.block(block).launch(launch);
    }
    reviewer.review(&Input::from(source.clone())).unwrap()
}

fn rules(review: &Review) -> Vec<Rule> {
    review.kernels()[0].findings().iter().map(Finding::rule).dedup().collect()
}

fn assert_none(lines: &[String]) {
    assert!(lines.is_empty(), "{} wrong:\n{}", lines.len(), lines.join("\n"));
}

#[test]
fn each_known_case_gets_its_rules_with_its_launch_and_without() {
    let suites = BarrierSuite::known();
    let cases = suites.iter().flat_map(|suite| suite.cases.iter().map(move |case| (suite, case)));
    let wrong = cases.cartesian_product([true, false]).par_bridge().filter_map(
        |((suite, case), is_given)| {
            let review = review(&suite.source, BarrierSuite::target(), case, is_given);
            let expected = &case.rules.as_ref().unwrap()[usize::from(!is_given)];
            let is_right =
                rules(&review) == *expected && review.kernels()[0].unknown_reason().is_none();
            (!is_right).then(|| {
                format!(
                    "{} (launch given: {is_given}): expected {expected:?}\n{review}",
                    case.kernel
                )
            })
        },
    );
    assert_none(&wrong.collect::<Vec<_>>());
}

/// Each generation spells an mbarrier in its own way.
#[test]
fn libcus_cases_get_the_same_rules_on_blackwell() {
    let BarrierSuite { source, cases } =
        BarrierSuite::known().into_iter().find(|suite| suite.source.name() == "libcu").unwrap();
    let source = Source::ptx("libcu", source.text().replace(".target sm_90a", ".target sm_90"));
    let runs = cases.iter().cartesian_product(["compute_90:sm_100", "compute_90:sm_120"]);
    let wrong = runs.par_bridge().filter_map(|(case, target)| {
        let review = review(&source, target.parse().unwrap(), case, true);
        let is_right = rules(&review) == case.rules.as_ref().unwrap()[0]
            && review.kernels()[0].unknown_reason().is_none();
        (!is_right).then(|| review.to_string())
    });
    assert_none(&wrong.collect::<Vec<_>>());
}

#[test]
fn tensor_memory_is_allocated_waited_for_and_freed() {
    let reviewer = Reviewer::new(Toolchain::new().unwrap());
    let fixture = Fixture::on_tensor_memory();
    let review = reviewer.targets([fixture.native()]).review(&fixture.ptx().into()).unwrap();
    assert_eq!(review.kernels().len(), 8);
    for kernel in review.kernels() {
        let expected: &[Rule] = match kernel.name() {
            "too_many_columns_bad" => &[Rule::BarrierDeadlock],
            "never_freed_bad" => &[Rule::BarrierMisuse],
            "freed_while_read_bad" | "read_before_the_mma_is_over_bad" => &[Rule::DataRace],
            _ => &[],
        };
        let found = kernel.findings().iter().map(Finding::rule).dedup().collect_vec();
        assert_eq!((&found[..], kernel.unknown_reason()), (expected, None), "{review}");
    }
}

#[test]
fn the_table_has_a_row_for_every_kernel_and_agrees_with_the_gpu() {
    for BarrierSuite { source, cases } in BarrierSuite::known() {
        let rows = cases.iter().map(|case| case.kernel.as_str()).sorted().dedup().collect_vec();
        assert_eq!(PtxModule::parse(source.text()).kernels().sorted().collect_vec(), rows);
        for BarrierCase { kernel, fate, rules, .. } in cases {
            let [given, _] = rules.unwrap();
            let hangs =
                given.iter().any(|it| matches!(it, Rule::BarrierDeadlock | Rule::NotResident));
            let is_misuse = given.contains(&Rule::BarrierMisuse);
            let agrees = match fate {
                // Another kernel might write a word that no block does, so a wait for one is only a warning.
                Some(Fate::Stalls) => hangs || given == [Rule::ConditionalDeadlock],
                Some(Fate::Finishes) => !hangs,
                Some(Fate::Fails | Fate::Miscounts) => is_misuse,
                None => !given.is_empty(),
            };
            assert!(agrees, "{kernel}");
        }
    }
}

/// There libcu++ asks at run time where a barrier lies, and loads its constants from global memory.
#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn libcus_cases_get_no_wrong_rule_from_a_debug_build_of_nvcc() {
    let fixture = Fixture::on_barriers().into_iter().find(|it| it.build() == "libcu").unwrap();
    let input = Input::from(fixture.source().with_flags(["-G"]));
    let reviewer = Reviewer::new(Toolchain::new().unwrap()).targets([BarrierSuite::target()]);
    let review = reviewer.review(&input).unwrap();
    let suite = BarrierSuite::known().into_iter().find(|it| it.source.name() == "libcu").unwrap();
    let (unknown, decided): (Vec<_>, Vec<_>) =
        review.kernels().iter().partition(|kernel| kernel.verdict() == Verdict::Unknown);
    assert!(unknown.len() <= 2 && decided.len() >= 14, "{review}");
    for kernel in decided {
        let case = suite.cases.iter().find(|case| case.kernel == kernel.name()).unwrap();
        let found = kernel.findings().iter().map(Finding::rule).dedup().collect_vec();
        assert_eq!(found, case.rules.as_ref().unwrap()[1], "{}", case.kernel);
    }
}

/// With `--nocapture`, this prints the score.
#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn generated_programs_from_nvcc_get_the_verdicts_that_their_fates_call_for() {
    let BarrierSuite { source, cases } = BarrierSuite::generated();
    Toolchain::new().unwrap().build(&source, BarrierSuite::target()).unwrap();
    let without_races = |case| {
        // The exchanges of a program share their data, with no thought for races.
        let mut review = review(&source, BarrierSuite::target(), case, true);
        review.allow(Rule::DataRace, None);
        review.allow(Rule::MissingProxyFence, None);
        (case, review)
    };
    let reviews: Vec<_> = cases.par_iter().map(without_races).collect();
    let score = reviews
        .iter()
        .counts_by(|(case, review)| format!("{:?}: {}", case.fate, review.kernels()[0].verdict()));
    println!(
        "{}",
        score.iter().sorted().map(|(kind, count)| format!("{count:>4} {kind}")).join("\n")
    );

    let wrong = reviews.iter().filter_map(|(case, review)| {
        let is_right = match (case.fate, review.kernels()[0].verdict()) {
            (Some(Fate::Stalls), verdict) => verdict == Verdict::Error,
            (Some(Fate::Finishes), Verdict::Clean) => true,
            // One that fails, or that won a race.
            _ => {
                rules(review).iter().any(|it| matches!(it, Rule::BarrierMisuse | Rule::LappedWait))
            }
        };
        (!is_right).then(|| format!("{} {:?}\n{review}", case.kernel, case.fate))
    });
    assert_none(&wrong.collect_vec());
}

/// With `--nocapture`, this prints the score.
#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn racy_programs_from_nvcc_get_every_race_that_racecheck_finds_and_sound_ones_none() {
    let (BarrierSuite { source, cases }, labels) = BarrierSuite::racy();
    Toolchain::new().unwrap().build(&source, BarrierSuite::target()).unwrap();
    let reviews: Vec<_> =
        cases.par_iter().map(|case| review(&source, BarrierSuite::target(), case, true)).collect();
    let score = labels.iter().zip(&reviews).counts_by(|(label, review)| (label, rules(review)));
    for ((label, rules), count) in score.into_iter().sorted() {
        println!("{count:>4} {label:?} {rules:?}");
    }

    let wrong = labels.iter().zip(&reviews).filter(|(label, review)| {
        let is_clean = review.kernels()[0].verdict() == Verdict::Clean;
        label.is_found_by_racecheck && !rules(review).contains(&Rule::DataRace)
            || !label.has_slip && !is_clean
    });
    let wrong =
        wrong.map(|(label, review)| format!("{} {label:?}\n{review}", review.kernels()[0].name()));
    assert_none(&wrong.collect_vec());
}
