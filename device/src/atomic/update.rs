//! How a team works out what each member would have seen alone.
//!
//! The time between a team's load and its CAS bounds how often a hot word can change, so operations
//! that allow it have a quicker way than [`InTurn`].

use super::word::Word;
use crate::lanes::Team;
use crate::ptx;

/// How one lane changes a word.
pub(super) trait Update<W> {
    /// Whether it has [`apply_for_team`](Self::apply_for_team).
    const IS_MERGED: bool = false;

    /// The word that is to replace `word`, if any.
    fn apply(&mut self, word: W) -> Option<W>;

    /// Works out what does not depend on the word, once the team is known.
    ///
    /// # Safety
    ///
    /// As for [`Lanes::ballot`](crate::lanes::Lanes::ballot).
    #[inline(always)]
    unsafe fn prepare(&mut self, _team: Team) {}

    /// In the last member of a team that is prepared, what they all make of `word`, with no help from the others.
    #[inline(always)]
    fn apply_for_team(&mut self, _word: W) -> Option<W> {
        None
    }

    /// What the members below this lane make of `word`, and what this lane makes of that. For a lane
    /// that is not `pending` the result means nothing.
    ///
    /// # Safety
    ///
    /// As for [`Lanes::ballot`](crate::lanes::Lanes::ballot).
    unsafe fn apply_in_team(&mut self, team: Team, word: W, pending: bool) -> (W, Option<W>);
}

/// Any function of the word. The members of a team run it one after another.
pub(super) struct InTurn<F>(pub(super) F);

impl<W: Word, F: FnMut(W) -> Option<W>> Update<W> for InTurn<F> {
    #[inline(always)]
    fn apply(&mut self, word: W) -> Option<W> {
        self.0(word)
    }

    #[inline(always)]
    unsafe fn apply_in_team(&mut self, team: Team, word: W, pending: bool) -> (W, Option<W>) {
        let previous = team.previous().unwrap_or(0);
        // How many turns there are to wait.
        let mut wait = if pending { team.rank().cast_signed() } else { -1 };
        let (mut handed, mut before, mut after, mut wrote) = (word, word, word, false);
        loop {
            // SAFETY: the caller's promise. The vote ends the loop for all lanes at once.
            let is_last_turn = unsafe { !team.lanes.any(wait > 0) };
            if wait == 0 {
                let new = self.0(handed);
                (before, after, wrote) = (handed, new.unwrap_or(handed), new.is_some());
            }
            wait -= 1;
            // SAFETY: the caller's promise, and the vote ends the loop for all lanes at once.
            unsafe {
                team.lanes.sync();
                handed = team.lanes.read(after, previous);
                if is_last_turn {
                    return (before, wrote.then_some(after));
                }
            }
        }
    }
}

/// A cheap function of the word and an operand. Each member runs it for all those below, with
/// shuffles that do not wait for each other.
pub(super) struct Replayed<W, F> {
    pub(super) operand: W,
    pub(super) apply: F,
}

impl<W: Word, F: Fn(W, W) -> W> Update<W> for Replayed<W, F> {
    #[inline(always)]
    fn apply(&mut self, word: W) -> Option<W> {
        Some((self.apply)(word, self.operand))
    }

    #[inline(always)]
    unsafe fn apply_in_team(&mut self, team: Team, mut word: W, _: bool) -> (W, Option<W>) {
        // Left for ptxas to unroll.
        let mut lane = ptx::opaque(0);
        loop {
            // SAFETY: the caller's promise, and every lane takes as many turns.
            let operand = unsafe { team.lanes.read(self.operand, lane) };
            if team.includes_any(ptx::lanemask_lt() & (1 << lane)) {
                word = (self.apply)(word, operand);
            }
            lane += 1;
            if lane == ptx::WARP_SIZE {
                return (word, self.apply(word));
            }
        }
    }
}

/// An operation whose operands can be merged: `apply(apply(word, a), b)` is `apply(word, merge(a, b))`.
///
/// A team merges them beforehand, so its CAS follows its load as closely as a single lane's does.
pub(super) struct Merged<W, Apply, Merge> {
    operand: W,
    /// The merged operands of the members below this lane.
    below: W,
    /// The same with this lane's.
    total: W,
    apply: Apply,
    merge: Merge,
}

impl<W: Word, Apply: Fn(W, W) -> Option<W>, Merge: Fn(W, W) -> W> Merged<W, Apply, Merge> {
    #[inline(always)]
    pub(super) fn new(operand: W, apply: Apply, merge: Merge) -> Self {
        Self { operand, below: operand, total: operand, apply, merge }
    }
}

impl<W: Word, Apply: Fn(W, W) -> Option<W>, Merge: Fn(W, W) -> W> Update<W>
    for Merged<W, Apply, Merge>
{
    const IS_MERGED: bool = true;

    #[inline(always)]
    fn apply(&mut self, word: W) -> Option<W> {
        (self.apply)(word, self.operand)
    }

    /// A scan by pointer jumping: each round doubles the run of members that `total` covers.
    #[inline(always)]
    unsafe fn prepare(&mut self, team: Team) {
        const NONE: u32 = u32::MAX;
        let previous = team.previous().unwrap_or(NONE);
        let (mut total, mut uncovered) = (self.operand, ptx::opaque(previous));
        // SAFETY: the caller's promise, and the vote ends the loop for all lanes at once.
        unsafe {
            loop {
                let (theirs, further) =
                    (team.lanes.read(total, uncovered), team.lanes.read(uncovered, uncovered));
                if uncovered != NONE {
                    (total, uncovered) = ((self.merge)(theirs, total), further);
                }
                if !team.lanes.any(uncovered != NONE) {
                    break;
                }
            }
            (self.below, self.total) = (team.lanes.read(total, previous), total);
        }
    }

    #[inline(always)]
    fn apply_for_team(&mut self, word: W) -> Option<W> {
        (self.apply)(word, self.total)
    }

    #[inline(always)]
    unsafe fn apply_in_team(&mut self, team: Team, word: W, _: bool) -> (W, Option<W>) {
        let before =
            (self.apply)(word, self.below).filter(|_| team.previous().is_some()).unwrap_or(word);
        (before, self.apply(before))
    }
}
