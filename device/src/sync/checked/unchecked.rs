//! What stands for `watch.rs` without the feature `checked`: nothing.

#[derive(Clone, Copy)]
pub(in crate::sync) struct Watch;

impl Watch {
    #[inline(always)]
    pub(in crate::sync) fn new<L>(_: &L) -> Self {
        Self
    }

    #[inline(always)]
    pub(in crate::sync) fn lock<L>(_: &L) -> Self {
        Self
    }

    #[inline(always)]
    pub(in crate::sync) fn waiting(&self, places: u32) -> u32 {
        places
    }

    #[inline(always)]
    pub(in crate::sync) fn acquired(&self) {}

    #[inline(always)]
    pub(in crate::sync) fn released(&self) {}
}
