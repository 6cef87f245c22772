//! Nodes that are linked to each other before the list's mutex is taken.

use super::storage::Nodes;
use crate::ptx;

/// Nodes linked from `first` to `last`, which has no successor.
#[derive(Clone, Copy)]
pub(super) struct Run<Link> {
    pub(super) first: Link,
    pub(super) last: Link,
    pub(super) len: u32,
}

impl<Link: Copy> Run<Link> {
    #[inline(always)]
    pub(super) fn of(link: Link) -> Self {
        Self { first: link, last: link, len: 1 }
    }

    /// Makes one run of the nodes of the lanes that are here, and has one of them `append` it. If they are
    /// not all for one list, each appends its own. Returns when this lane's node has been appended.
    ///
    /// # Safety
    ///
    /// `nodes` is a field of the list. The node is from there, has no successor, and is this lane's.
    #[inline(always)]
    pub(super) unsafe fn gather<T, N: Nodes<T, Link = Link>>(
        nodes: &N,
        link: Link,
        append: impl FnOnce(Self),
    ) {
        let (lanes, list) =
            (ptx::activemask_for::<(T, N)>(), core::ptr::from_ref(nodes).addr() as u64);
        // SAFETY: these lanes are here together, each makes every call, and each is read only if it is one
        // of them. The first barrier puts their writes before the append, and the second their return after.
        unsafe {
            // An address on the stack is another list in each lane.
            let agrees = (ptx::shfl_in_team(lanes, list, lanes.trailing_zeros()) == list)
                & !ptx::is_local(nodes);
            let team = if ptx::vote_all(lanes, agrees) { lanes } else { ptx::lanemask_eq() };
            // Each lane links to the next one up, and the highest, which is last, learns the first node.
            let later = team & ptx::lanemask_gt();
            let next = ptx::shfl_in_team(
                lanes,
                link,
                if later == 0 { team } else { later }.trailing_zeros(),
            );
            if later != 0 {
                nodes.set_next(link, next);
            }
            ptx::sync_warp(lanes);
            if ptx::opaque(later == 0) {
                append(Self { first: next, last: link, len: team.count_ones() });
            }
            ptx::sync_warp(lanes);
        }
    }
}
