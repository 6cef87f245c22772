//! The workloads, a module for each family. Their kernels and peers are in `host/bench`.

mod atomics;
mod barrier;
mod collections;
mod float;
mod frontier;
mod groups;
mod jobs;
mod launch;
mod lock;
mod pipeline;
mod rows;
mod semaphore;
mod table;

use super::workload::Workload;

/// Every workload, in the order of the results.
pub(super) fn all() -> Vec<Workload> {
    let families = [
        // One line for each family.
        lock::workloads,
        semaphore::workloads,
        barrier::workloads,
        groups::workloads,
        pipeline::workloads,
        atomics::workloads,
        table::workloads,
        frontier::workloads,
        collections::workloads,
        float::workloads,
        jobs::workloads,
        launch::workloads,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_workload_has_a_name_of_its_own_and_a_peer() {
        let workloads = all();
        assert_eq!(workloads.iter().map(|workload| &workload.name).duplicates().next(), None);
        assert_eq!(
            workloads
                .iter()
                .find(|workload| workload.peers.is_empty())
                .map(|workload| &workload.name),
            None
        );
    }
}
