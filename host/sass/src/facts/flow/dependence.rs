//! Post-dominators and control dependence, after Ferrante, Ottenstein and Warren (TOPLAS 1987).
//!
//! A block *post-dominates* another if every path from that other to the kernel's end goes through it.
//! A block *depends on* a branch if one arm of the branch is sure to lead to it and another is not.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::BlockId;

pub(crate) type Successors = IndexVec<BlockId, SmallVec<[BlockId; 2]>>;

#[derive(Debug)]
pub(crate) struct Dependence {
    /// The graph that was analysed.
    pub successors: Successors,
    /// Each block's immediate post-dominator. `None` if its paths meet only at the kernel's end.
    pub post_dominator: IndexVec<BlockId, Option<BlockId>>,
    /// The branches on which each block is directly control-dependent.
    pub branches: IndexVec<BlockId, SmallVec<[BlockId; 2]>>,
}

impl Dependence {
    pub(crate) fn new(successors: Successors) -> Self {
        let post_dominator = post_dominators(&successors);
        let mut branches: IndexVec<BlockId, SmallVec<_>> =
            index_vec![SmallVec::new(); successors.len()];
        for (branch, arms) in successors.iter_enumerated().filter(|(_, arms)| arms.len() > 1) {
            for &arm in arms {
                let onwards = std::iter::successors(Some(arm), |&block| post_dominator[block]);
                for block in onwards.take_while(|&block| Some(block) != post_dominator[branch]) {
                    branches[block].push(branch);
                }
            }
        }
        Self { successors, post_dominator, branches }
    }
}

/// Cooper, Harvey and Kennedy's dominator algorithm, on the reversed graph. An endless loop is treated as if it
/// exited at its last block.
fn post_dominators(successors: &Successors) -> IndexVec<BlockId, Option<BlockId>> {
    let end = successors.next_idx();
    let mut predecessors: Successors = index_vec![SmallVec::new(); successors.len()];
    for (from, arms) in successors.iter_enumerated() {
        arms.iter().for_each(|&to| predecessors[to].push(from));
    }

    let (mut postorder, mut lasts) = (Vec::new(), Vec::new());
    let mut seen: IndexVec<BlockId, _> = index_vec![false; successors.len()];
    let exits = successors.indices().filter(|&block| successors[block].is_empty());
    for last in exits.chain(successors.indices().rev()) {
        lasts.extend((!seen[last]).then_some(last));
        let mut pending = vec![(last, false)];
        while let Some((block, is_done)) = pending.pop() {
            if is_done {
                postorder.push(block);
            } else if !std::mem::replace(&mut seen[block], true) {
                pending.push((block, true));
                pending.extend(predecessors[block].iter().map(|&from| (from, false)));
            }
        }
    }
    let mut rank: IndexVec<BlockId, _> = index_vec![usize::MAX; successors.len() + 1];
    postorder.iter().enumerate().for_each(|(position, &block)| rank[block] = position);

    let mut parents: IndexVec<BlockId, Option<BlockId>> = index_vec![None; successors.len()];
    lasts.iter().for_each(|&last| parents[last] = Some(end));
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in postorder.iter().rev() {
            let common = |mut a: BlockId, mut b: BlockId| {
                while a != b {
                    let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                    *lower = parents[*lower].unwrap_or(end);
                }
                a
            };
            let settled = successors[block].iter().copied().filter(|&to| parents[to].is_some());
            let parent = settled.chain(parents[block].filter(|&old| old == end)).reduce(common);
            has_changed |= std::mem::replace(&mut parents[block], parent) != parent;
        }
    }
    parents.into_iter().map(|parent| parent.filter(|&parent| parent != end)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependence(edges: &[&[usize]]) -> Vec<(Option<usize>, Vec<usize>)> {
        let arms = |arms: &&[usize]| arms.iter().map(|&to| BlockId::new(to)).collect();
        let Dependence { post_dominator, branches, .. } =
            Dependence::new(edges.iter().map(arms).collect());
        let branches = branches.iter().map(|all| all.iter().map(|at| at.index()).collect());
        post_dominator.iter().map(|block| block.map(BlockId::index)).zip(branches).collect()
    }

    #[test]
    fn an_arm_depends_on_its_branch_and_a_loop_on_its_own() {
        assert_eq!(
            dependence(&[&[1, 2], &[2], &[2, 3], &[]]),
            [(Some(2), vec![]), (Some(2), vec![0]), (Some(3), vec![2]), (None, vec![])]
        );
    }

    #[test]
    fn what_follows_an_early_exit_or_an_endless_loop_depends_on_the_branch_to_it() {
        for last in [&[][..], &[2]] {
            let found = dependence(&[&[1, 2], &[], last]);
            assert_eq!(found, [(None, vec![]), (None, vec![0]), (None, vec![0])]);
        }
    }
}
