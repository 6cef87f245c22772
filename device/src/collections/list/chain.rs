//! The part of a list that its mutex guards.

use super::{run::Run, storage::Nodes};

/// Nodes linked from first to last. Its methods cannot reach the mutex, so none can take it again.
///
/// Each unsafe method needs the storage that all the chain's nodes are from.
#[repr(C)]
pub(super) struct Chain<Link> {
    pub(super) first: Option<Link>,
    last: Option<Link>,
    /// The values are numbered as they come. This is the number of the first.
    pub(super) popped: u64,
    pub(super) len: usize,
}

// SAFETY: a link is only followed by whoever has the chain. The list says whether its values may be sent.
unsafe impl<Link> Send for Chain<Link> {}

// SAFETY: both kinds of link are never zero, so zero is none.
unsafe impl<Link> bytemuck::Zeroable for Chain<Link> {}

impl<Link: Copy> Chain<Link> {
    pub(super) const EMPTY: Self = Self { first: None, last: None, popped: 0, len: 0 };

    /// Takes over a run of nodes.
    #[inline(always)]
    pub(super) unsafe fn append<T>(&mut self, nodes: &impl Nodes<T, Link = Link>, run: Run<Link>) {
        match self.last.replace(run.last) {
            // SAFETY: the chain owns its last node.
            Some(last) => unsafe { nodes.set_next(last, run.first) },
            None => self.first = Some(run.first),
        }
        self.len += run.len as usize;
    }

    /// Hands the first node to the caller.
    #[inline(always)]
    pub(super) unsafe fn pop<T>(&mut self, nodes: &impl Nodes<T, Link = Link>) -> Option<Link> {
        let link = self.first?;
        // SAFETY: the chain owns its first node.
        self.first = unsafe { nodes.next(link) };
        self.last = self.first.and(self.last);
        self.popped += 1;
        self.len -= 1;
        Some(link)
    }
}
