//! One verdict on a kernel from the several launches of a recording.

use itertools::Itertools;
use warplock_formats::recording::Launches;

use crate::machine::Outcome;
use crate::wording::counted;
use crate::{Finding, Launch, Level, Rule, launch};

/// Has `examine` judge each launch. It is told whether to try the launch's neighbours, which those of one shape share.
pub(crate) fn examine_each(
    recorded: &Launches,
    mut examine: impl FnMut(&Launch, bool) -> Outcome,
) -> Outcome {
    let count = recorded.all().count();
    let (mut all, mut shapes) = (Outcome::default(), Vec::new());
    for (number, launch) in (1..).zip(recorded.all()) {
        let shape = (launch.block, launch.cluster);
        let mut outcome = examine(launch, !shapes.contains(&shape));
        shapes.push(shape);
        for finding in &mut outcome.findings {
            let which = if count == 1 {
                "its launch".to_owned()
            } else {
                format!("launch {number} of {count}")
            };
            *finding = finding.clone().note(format!("{which} has {}", launch::summary(launch)));
        }
        all.add(outcome);
    }
    // A hang that a launch has is worth more than the news that a neighbour would have it.
    let has_hung = all.findings.iter().any(|it| it.rule() == Rule::BarrierDeadlock);
    all.findings.retain(|it| !has_hung || it.rule() != Rule::ConditionalDeadlock);
    all.findings.sort_by_key(|it| Finding::level(it) != Level::Error);
    all.assumptions = all.assumptions.into_iter().unique().collect();
    all.assumptions.extend((recorded.left_out > 0).then(|| {
        let kept = counted(count as u64, "other");
        format!(
            "the launches that the recording left out, up to {} of them, do as the {kept}",
            recorded.left_out
        )
    }));
    all
}
