//! The built-in experiments.

mod litmus;
mod locks;
mod scenarios;

use anyhow::ensure;
use itertools::Itertools;

use super::experiment::Topic;

/// One topic for each file of `device/kernels` that can be launched.
pub(crate) fn all() -> Vec<Topic> {
    locks::topics().into_iter().chain(scenarios::topics()).chain([litmus::topic()]).collect()
}

/// The experiments with these names, where a topic's name stands for all of its own.
pub(super) fn select(names: &[String]) -> anyhow::Result<Vec<Topic>> {
    let mut topics = all();
    let known = topics
        .iter()
        .flat_map(|topic| topic.experiments.iter().map(|experiment| topic.name_of(experiment)));
    let known: Vec<_> = known.collect();
    for name in names {
        ensure!(
            known.iter().any(|known| covers(name, known)),
            "there is no experiment `{name}`: name one of {}, or a file of your own",
            topics.iter().map(|topic| topic.name).join(", ")
        );
    }
    let mut wanted = known.iter().map(|known| names.iter().any(|name| covers(name, known)));
    for topic in &mut topics {
        topic.experiments.retain(|_| wanted.next() == Some(true));
    }
    topics.retain(|topic| !topic.experiments.is_empty());
    Ok(topics)
}

fn covers(name: &str, experiment: &str) -> bool {
    let [name, experiment] = [name, experiment].map(|name| name.replace('_', "-") + "/");
    experiment.starts_with(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_covers_whole_parts_with_either_separator() {
        assert!(covers("in-loop", "in_loop"));
        assert!(covers("linked_list", "linked-list/relock"));
        assert!(!covers("in_loop", "in_loop_opaque"));
    }

    #[test]
    fn only_what_is_named_is_selected_and_once() {
        let topics = select(&["ticket", "spin", "ticket"].map(String::from)).unwrap();
        assert_eq!(topics.iter().map(|topic| topic.name).collect_vec(), ["spin", "ticket"]);
    }
}
