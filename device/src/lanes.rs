//! Lanes of a warp that run together, and the teams among them that want the same word or lock.

use core::mem::MaybeUninit;

use crate::ptx;

/// How often lanes try to [regroup](Lanes::regroup).
const REGROUPINGS: u32 = if cfg!(target_arch = "nvptx64") { 6 } else { 1 };

/// Lanes that run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lanes(u32);

impl Lanes {
    pub(crate) const WHOLE_WARP: Self = Self(u32::MAX);

    /// This lane by itself.
    #[inline(always)]
    pub(crate) fn alone() -> Self {
        Self(ptx::lanemask_eq())
    }

    /// The lowest `count` lanes, which is from 1 to 32.
    #[inline(always)]
    pub(crate) fn lowest(count: u32) -> Self {
        Self(u32::MAX >> (ptx::WARP_SIZE - count))
    }

    #[inline(always)]
    pub(crate) fn mask(self) -> u32 {
        self.0
    }

    /// The lanes that are here. `K` is what the calling code is generic over.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub(crate) fn here<K>() -> Self {
        Self(ptx::activemask_for::<K>())
    }

    #[inline(always)]
    pub(crate) fn includes(self, lane: u32) -> bool {
        self.0 >> lane & 1 == 1
    }

    /// The team of the lanes that are `willing` and have this one's `key`. For a lane that is not
    /// willing it is empty.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn team_up(self, key: u64, willing: bool) -> Team {
        // Matching takes longer the more keys there are, so the others share one.
        // SAFETY: the caller's promise.
        let members = unsafe { lanes_with(self.0, if willing { key } else { 0 }) };
        Team { lanes: self, members: if willing { members } else { 0 } }
    }

    /// As [`team_up`](Self::team_up), but quicker: only the lanes with the first one's `key` are a team, and each of
    /// the others is alone.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn like_first(self, key: u64) -> Team {
        // SAFETY: the caller's promise.
        let alike = unsafe { self.ballot(self.read(key, self.0.trailing_zeros()) == key) };
        let own = ptx::lanemask_eq();
        Team { lanes: self, members: if alike & own == 0 { own } else { alike } }
    }

    /// Whether several lanes have the first one's `key`: a quick guess at whether the teams would be large.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn is_crowded(self, key: u32) -> bool {
        // SAFETY: the caller's promise.
        let alike = unsafe { self.ballot(self.read(key, self.0.trailing_zeros()) == key) };
        alike.count_ones() >= 4
    }

    /// The lanes for which `predicate` holds.
    ///
    /// # Safety
    ///
    /// Each of these lanes makes the same call.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn ballot(self, predicate: bool) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { ptx::vote_ballot(self.0, predicate) }
    }

    /// Whether `predicate` holds for any lane.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn any(self, predicate: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { ptx::vote_any(self.0, predicate) }
    }

    /// The `value` of `lane`.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn read<T: bytemuck::Pod>(self, value: T, lane: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { ptx::shfl_in_team(self.0, value, lane) }
    }

    /// The bytes of the `value` of `lane`.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn read_bytes<T>(self, value: &MaybeUninit<T>, lane: u32) -> MaybeUninit<T> {
        // SAFETY: the caller's promise.
        unsafe { ptx::shfl_bytes(self.0, value, lane) }
    }

    /// Orders the lanes' accesses, so that one lane's acquire or release serves all.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn sync(self) {
        // SAFETY: the caller's promise.
        unsafe { ptx::sync_warp(self.0) }
    }

    /// Waits for these lanes, and tries to have them run together again. On a legacy target they do by themselves.
    ///
    /// The last to come tend to leave a sync by themselves. A pause lets the others catch up, most times.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) unsafe fn regroup(self) {
        let mut tries = 0;
        while !ptx::is_legacy() && ptx::opaque(!self.are_here() & (tries < REGROUPINGS)) {
            // SAFETY: either all these lanes were at the test together or none was, so all go round equally often.
            unsafe { self.sync() };
            ptx::pause(0);
            tries += ptx::opaque_one();
        }
    }

    /// Whether all these lanes run this instruction together. The test bed's are threads, which never do.
    #[inline(always)]
    fn are_here(self) -> bool {
        cfg!(target_arch = "nvptx64") && ptx::activemask() & self.0 == self.0
    }
}

/// One lane's view of its team. All the teams work in step, so that every warp instruction has the
/// same mask: lanes with different masks would take turns.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    /// The lanes of all the teams.
    pub(crate) lanes: Lanes,
    pub(crate) members: u32,
}

impl Team {
    /// The members, for what they do without the other teams.
    #[inline(always)]
    pub(crate) fn apart(self) -> Lanes {
        Lanes(self.members)
    }

    /// How many members are below this lane.
    #[inline(always)]
    pub(crate) fn rank(self) -> u32 {
        (self.members & ptx::lanemask_lt()).count_ones()
    }

    /// The nearest member below this lane.
    #[inline(always)]
    pub(crate) fn previous(self) -> Option<u32> {
        (self.members & ptx::lanemask_lt()).checked_ilog2()
    }

    /// The highest member.
    #[inline(always)]
    pub(crate) fn last(self) -> u32 {
        (self.members | 1).ilog2()
    }

    /// Whether any of `lanes` is a member.
    #[inline(always)]
    pub(crate) fn includes_any(self, lanes: u32) -> bool {
        self.members & lanes != 0
    }
}

/// `address` as the first lane has it, if the whole warp is here with the same one.
///
/// L2 takes the lanes of an atomic on one word one by one. ptxas merges their additions if it can prove that they have
/// one address, as it can of this shuffle's result.
#[cfg(target_arch = "nvptx64")]
#[rustc_force_inline]
pub(crate) fn common_address<T>(address: *mut T) -> Option<*mut T> {
    const WARP: Lanes = Lanes::WHOLE_WARP;
    // The bare mask is quicker to read, and the shuffles below do not use it.
    if ptx::convergent_intrinsic() != WARP.0 {
        return None;
    }
    // SAFETY: all the lanes are here.
    unsafe {
        let first = WARP.read(address.expose_provenance(), 0);
        let is_common = !WARP.any(first != address.addr());
        is_common.then_some(core::ptr::with_exposed_provenance_mut(first))
    }
}

/// The lanes of `mask` that have the same `key` as this one.
///
/// # Safety
///
/// As for [`ptx::sync_warp`].
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
unsafe fn lanes_with(mask: u32, key: u64) -> u32 {
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
    if !ptx::is_legacy() {
        // SAFETY: the caller's promise.
        return unsafe { ptx::match_any(mask, key) };
    }
    // One round for each distinct key.
    let (mut unmatched, mut members) = (ptx::opaque(mask), 0);
    loop {
        // SAFETY: `unmatched` is the same in all lanes, so all make these calls.
        let (is_mine, lanes) = unsafe {
            let is_mine = ptx::shfl_in_team(mask, key, unmatched.trailing_zeros()) == key;
            (is_mine, ptx::vote_ballot(mask, ptx::opaque(is_mine)))
        };
        members |= if is_mine { lanes } else { 0 };
        unmatched &= !lanes;
        if unmatched == 0 {
            return members;
        }
    }
}
