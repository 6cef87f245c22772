//! The one CAS loop.
//!
//! A lane first tries alone, which is fastest when it has the word to itself. If it keeps failing,
//! it joins the lanes of its warp that want the same word. The team reads the word once, works out
//! what each member would have seen had they come one after another, and stores the end result with
//! one CAS. A warp that keeps failing pauses, so that the word's queue in L2 stays short.
//!
//! Lanes that are done stay to the end, only a vote ends a loop, and a loop's body ends converged.
//! So every warp instruction has one mask, and its lanes reach it together, which legacy targets need.

use super::Scope;
use super::order::Orders;
use super::update::Update;
use super::word::Word;
use crate::backoff::Backoff;
use crate::lanes::{Lanes, Team};
use crate::ptx::{self, Level};

/// Fewer slow down words that collide now and then, and more slow down a hot one.
const TRIES_ALONE: u32 = 4;

/// Applies `update` to the word. Returns the word that it was applied to: `Ok` if it gave a new one.
///
/// # Safety
///
/// As for [`ptx::atom_cas`].
#[inline(always)]
pub(super) unsafe fn run<W: Word, S: Scope, U: Update<W>>(
    ptr: *mut W,
    orders: Orders,
    mut update: U,
) -> Result<W, W> {
    let lanes = Lanes::here::<U>();
    // SAFETY: the caller vouches for `ptr`. Lanes leave the loop together, so each makes every warp call.
    unsafe {
        let word = ptx::ld(ptr, orders.load, S::default());
        // The test bed's lanes are to collide as a GPU's do.
        #[cfg(not(target_arch = "nvptx64"))]
        lanes.sync();
        // Opaque, or LLVM would peel and unroll the loop.
        let mut lane = Lane { word, pending: ptx::opaque(true), wrote: false };
        // A crowd's tries alone would only lengthen the queue in L2. The look at the warp overlaps the load.
        let is_crowded = const { U::IS_MERGED && !matches!(S::LEVEL, Level::Block) }
            && lanes.is_crowded(ptr.addr() as u32);
        let mut tries = ptx::opaque(if is_crowded { 1 } else { TRIES_ALONE });
        loop {
            if lane.pending && !is_crowded {
                lane.try_alone::<S>(ptr, orders, &mut update);
            }
            tries -= 1;
            // In shared memory a vote takes longer than the tries that it could spare.
            if const { matches!(S::LEVEL, Level::Block) } && tries != 0 {
                continue;
            }
            if !lanes.any(lane.pending) {
                break;
            }
            if tries == 0 {
                // One lane makes the accesses of all, so a team must also agree on their orderings.
                let team = lanes.team_up(ptr.addr() as u64 ^ (orders.code() << 58), lane.pending);
                lane.finish_in_team::<S, U>(ptr, orders, &mut update, team, is_crowded);
                break;
            }
        }
        if lane.wrote { Ok(lane.word) } else { Err(lane.word) }
    }
}

/// How far a lane has got.
struct Lane<W> {
    /// The word as last seen, or once it is done, the word that the update was applied to.
    word: W,
    pending: bool,
    /// Whether the update gave a new word.
    wrote: bool,
}

impl<W: Word> Lane<W> {
    /// # Safety
    ///
    /// As for [`run`].
    #[inline(always)]
    unsafe fn try_alone<S: Scope>(
        &mut self,
        ptr: *mut W,
        orders: Orders,
        update: &mut impl Update<W>,
    ) {
        let new = update.apply(self.word);
        let seen = match new {
            // SAFETY: the caller vouches for `ptr`.
            Some(new) => unsafe { ptx::atom_cas(ptr, self.word, new, orders.cas, S::default()) },
            None => self.word,
        };
        *self = Self { word: seen, pending: seen != self.word, wrote: new.is_some() };
    }

    /// The last member makes the team's accesses. The syncs pass its acquire on to the others, and
    /// bring their writes under its release.
    ///
    /// # Safety
    ///
    /// As for [`run`] and [`Lanes::ballot`].
    #[inline(always)]
    unsafe fn finish_in_team<S: Scope, U: Update<W>>(
        &mut self,
        ptr: *mut W,
        orders: Orders,
        update: &mut U,
        team: Team,
        is_crowded: bool,
    ) {
        let (lanes, is_last) = (team.lanes, ptx::lane_id() == team.last());
        let mut backoff = Backoff::new();
        let mut seen = self.word;
        // The sooner a CAS in L2 follows its load, the likelier it succeeds. So a last member that needs nothing from the
        // others goes ahead, and they learn the word afterwards.
        let goes_ahead = const { U::IS_MERGED && !matches!(S::LEVEL, Level::Block) };
        // SAFETY: the caller's promise. The vote ends the loop for all lanes at once.
        unsafe {
            update.prepare(team);
            lanes.sync();
            loop {
                let mut own = (seen, None);
                let (word, new) = if goes_ahead {
                    (seen, update.apply_for_team(seen))
                } else {
                    let word = lanes.read(seen, team.last());
                    own = update.apply_in_team(team, word, self.pending);
                    let has_news = team.includes_any(lanes.ballot(self.pending && own.1.is_some()));
                    lanes.sync();
                    (word, has_news.then_some(own.1.unwrap_or(own.0)))
                };
                seen = word;
                if is_last & self.pending & new.is_some() {
                    seen = ptx::atom_cas(ptr, word, new.unwrap_or(word), orders.cas, S::default());
                }
                let failed = team.includes_any(lanes.ballot(seen != word));
                if goes_ahead {
                    own = update.apply_in_team(team, lanes.read(word, team.last()), self.pending);
                }
                let (before, after) = own;
                if self.pending {
                    *self = Self { word: before, pending: failed, wrote: after.is_some() };
                }
                if !lanes.any(self.pending) {
                    break;
                }
                // The few warps of one block make no queue worth a pause.
                if const { !matches!(S::LEVEL, Level::Block) } {
                    backoff.retreat(lanes, is_crowded);
                    if is_last && self.pending {
                        seen = ptx::ld(ptr, orders.load, S::default());
                    }
                }
                lanes.sync();
            }
            lanes.sync();
        }
    }
}
