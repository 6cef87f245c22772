//! Which groups of threads wait for which, and where that leads.

use fixedbitset::FixedBitSet;
use itertools::Itertools;

/// Its nodes are numbered from 0, and an edge leads from a waiter to a group that could end its wait.
pub(crate) struct WaitForGraph {
    edges: Vec<Vec<usize>>,
    /// The transitive closure of the edges.
    reachable: Vec<FixedBitSet>,
}

impl WaitForGraph {
    pub(crate) fn new(edges: Vec<Vec<usize>>) -> Self {
        let mut reachable: Vec<FixedBitSet> =
            edges.iter().map(|it| it.iter().copied().collect()).collect();
        // Warshall's algorithm.
        for via in 0..edges.len() {
            let further = reachable[via].clone();
            reachable
                .iter_mut()
                .filter(|it| it.contains(via))
                .for_each(|it| it.union_with(&further));
        }
        Self { edges, reachable }
    }

    /// Whether all that a group waits for, at any remove, waits for it in turn. Every other wait follows from such a one.
    pub(crate) fn is_root(&self, group: usize) -> bool {
        self.reachable[group].ones().all(|other| self.reachable[other].contains(group))
    }

    /// One cycle from each set of roots that wait for each other. It starts at its lowest group.
    pub(crate) fn cycles(&self) -> impl Iterator<Item = Vec<usize>> {
        let count = self.edges.len();
        let is_first = |&it: &usize| self.is_root(it) && self.reachable[it].minimum() == Some(it);
        (0..count).filter(is_first).map(move |start| {
            let next = |&at: &usize| self.edges[at].iter().copied().min_by_key(|&it| it == at);
            // After as many steps as there are groups, the walk is inside a cycle.
            let walk = std::iter::successors(Some(start), next).skip(count).take(count);
            let mut cycle = walk.unique().collect_vec();
            let lowest = cycle.iter().position_min().unwrap_or_default();
            cycle.rotate_left(lowest);
            cycle
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_that_something_else_could_break_is_no_root() {
        // 0 leads into the cycle of 1 and 2. That of 3 and 4 could be ended by 5, which waits for nobody.
        let edges = [&[1][..], &[2], &[1], &[4], &[3, 5], &[], &[6]];
        let graph = WaitForGraph::new(edges.map(Vec::from).into());
        assert_eq!((0..edges.len()).filter(|&it| graph.is_root(it)).collect_vec(), [1, 2, 5, 6]);
        assert_eq!(graph.cycles().collect_vec(), [vec![1, 2], vec![6]]);
    }
}
