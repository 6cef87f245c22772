//! Claiming a queue's next position without waiting.

use crate::atomic::Update;
use crate::lanes::Team;
use crate::ptx;

/// Steps a position if its turn has come, which the function tells.
///
/// A team looks at its slots all at once, and claims them up to the first that is not ready.
pub(super) struct Claim<F>(pub(super) F);

impl<F: Fn(u64) -> bool> Update<u64> for Claim<F> {
    /// Lanes that are here together nearly always want the same queue.
    const TRIES_ALONE: u32 = 1;

    #[inline(always)]
    fn apply(&mut self, position: u64) -> Option<u64> {
        self.0(position).then_some(position + 1)
    }

    #[inline(always)]
    unsafe fn apply_in_team(
        &mut self,
        team: Team,
        first: u64,
        pending: bool,
    ) -> (u64, Option<u64>) {
        let is_early = pending && !self.0(first + u64::from(team.rank()));
        // SAFETY: the caller's promise.
        let early = unsafe { team.lanes.ballot(ptx::opaque(is_early)) } & team.members;
        let served = team.members & early.wrapping_sub(1) & !early;
        let position = first + u64::from((served & ptx::lanemask_lt()).count_ones());
        (position, (served & ptx::lanemask_eq() != 0).then_some(position + 1))
    }
}
