//! Warp instructions: each lane offers a value, and learns those of all.

use std::sync::Arc;
use std::vec::Vec;

use super::meeting::Site;
use super::thread::with_thread;
use crate::ptx::lane_id;

/// The values that the lanes gave to one instruction.
pub(in crate::ptx) struct Values<T>(Vec<(u32, T)>);

impl<T: Copy> Values<T> {
    pub(in crate::ptx) fn iter(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|&(_, value)| value)
    }

    pub(in crate::ptx) fn of(&self, lane: u32) -> Option<T> {
        self.0.iter().find(|&&(other, _)| other == lane).map(|&(_, value)| value)
    }

    pub(in crate::ptx) fn lanes_with(&self, value: T) -> u32
    where
        T: PartialEq,
    {
        self.0.iter().filter(|&&(_, theirs)| theirs == value).map(|(lane, _)| 1 << lane).sum()
    }
}

pub(in crate::ptx) fn exchange<T: Copy + Send + Sync + 'static>(
    instruction: &'static str,
    mask: u32,
    value: T,
) -> Values<T> {
    let party = with_thread(|thread| {
        thread.warp().meeting.meet(lane_id(), instruction, mask, Arc::new(value))
    });
    let value = |offer: &super::meeting::Offer| {
        *offer.downcast_ref().expect("one instruction has one type")
    };
    Values(party.iter().map(|(lane, offer)| (*lane, value(offer))).collect())
}

/// The lanes that reach `site` at about the same time as this one.
pub(in crate::ptx) fn gather(site: Site) -> u32 {
    with_thread(|thread| thread.warp().meeting.gather(lane_id(), site))
        .iter()
        .map(|(lane, _)| 1 << lane)
        .sum()
}
