//! How the lanes of a warp wait for each other, as [`scheduler`](crate::facts::scheduler) states it.

use super::warp::{Group, State};
use super::{Active, Run};
use crate::facts::values::{EventId, EventKind, ReconvergencePoint};
use crate::isa;
use crate::machine::vector::{LaneMask, each_lane};

impl Run<'_> {
    pub(super) fn set_out(&mut self, active: Active, point: ReconvergencePoint) -> State {
        let opened = &mut self.warps[active.warp].opened;
        opened.retain(|&(other, lanes)| other != point || lanes & active.lanes == 0);
        opened.push((point, active.lanes));
        State::Ready
    }

    /// Lets go the groups whose lanes have all come, or will not.
    pub(super) fn settle_lanes(&mut self, warp: usize) {
        let is_among_lanes =
            |group: &Group| matches!(group.state, State::Reconverging | State::Syncing(_));
        if !self.warps[warp].groups.iter().any(is_among_lanes) {
            return;
        }
        for index in 0..self.warps[warp].groups.len() {
            match self.warps[warp].groups[index].state {
                State::Reconverging => self.reconverge(warp, index),
                State::Syncing(_) => self.sync_lanes(warp, index),
                _ => {}
            }
        }
        // Lanes that broke out of a region never come to its end.
        if self.warps[warp].groups.iter().all(is_among_lanes) {
            self.stop_reconverging(warp);
        }
    }

    fn point_of(&self, group: &Group) -> Option<ReconvergencePoint> {
        let event = self.setup.slice.program.event(self.event_of(group)?);
        let (State::Reconverging, &EventKind::Join(point)) = (&group.state, &event.kind) else {
            return None;
        };
        Some(point)
    }

    fn reconverge(&mut self, warp: usize, index: usize) {
        let own = &self.warps[warp];
        let (point, lanes) = (self.point_of(&own.groups[index]), own.groups[index].lanes);
        let party =
            own.opened.iter().rfind(|opened| Some(opened.0) == point && opened.1 & lanes != 0);
        let party = party.map_or(lanes, |&(_, party)| party & own.live | lanes);
        if party & !own.lanes_where(|group| self.point_of(group) == point) == 0 {
            self.warps[warp].release(|group| group.lanes & party != 0);
        }
    }

    /// Lets the first group that waits to reconverge go on without the others. Returns whether there was one.
    fn stop_reconverging(&mut self, warp: usize) -> bool {
        let groups = self.warps[warp]
            .groups
            .iter()
            .filter(|group| matches!(group.state, State::Reconverging));
        let first = groups.map(|group| (group.block, group.next)).min();
        self.warps[warp].release(|group| {
            matches!(group.state, State::Reconverging) && Some((group.block, group.next)) == first
        })
    }

    /// Lanes that wait for anything else yield to those that wait to reconverge with them.
    pub(super) fn yield_to_parked_lanes(&mut self) -> bool {
        (0..self.warps.len()).any(|warp| {
            let is_free = !self.warps[warp]
                .groups
                .iter()
                .any(|group| matches!(group.state, State::Barrier(_)));
            let yields = is_free && self.stop_reconverging(warp);
            self.warps[warp].has_yielded |= yields;
            yields
        })
    }

    fn sync_lanes(&mut self, warp: usize, index: usize) {
        let own = &self.warps[warp];
        let group = &own.groups[index];
        let State::Syncing(masks) = &group.state else { return };
        let mut done = 0;
        for lane in each_lane(group.lanes) {
            if done >> lane & 1 == 0 {
                let party = masks.at(lane).number & own.live | 1 << lane;
                done |= if self.missing_lanes(warp, group, party) == 0 { party } else { 0 };
                if done == 0 && matches!(masks, super::Vector::Same(_)) {
                    return;
                }
            }
        }
        self.sync_lanes_of(warp, done);
        let groups = &mut self.warps[warp].groups;
        for index in 0..groups.len() {
            let (going, staying) = (groups[index].lanes & done, groups[index].lanes & !done);
            if going != 0 {
                if staying != 0 {
                    groups.push(Group { lanes: staying, ..groups[index].clone() });
                }
                (groups[index].lanes, groups[index].together) = (going, done);
                groups[index].pass();
            }
        }
    }

    /// Those of `party` that are not at a warp sync which meets that of `group`.
    pub(super) fn missing_lanes(&self, warp: usize, group: &Group, party: LaneMask) -> LaneMask {
        let (own, event) = (&self.warps[warp], self.event_of(group));
        let present =
            own.groups.iter().map(|other| match (&other.state, event.zip(self.event_of(other))) {
                (State::Syncing(_), Some((a, b))) if self.is_same_instruction(a, b) => other.lanes,
                (State::Syncing(masks), Some((a, b))) if self.are_alike(a, b) => {
                    let agreeing = each_lane(other.lanes)
                        .filter(|&lane| masks.at(lane).number & own.live == party);
                    agreeing.fold(0, |lanes, lane| lanes | 1 << lane)
                }
                _ => 0,
            });
        present.fold(party, |missing, lanes| missing & !lanes)
    }

    fn is_same_instruction(&self, a: EventId, b: EventId) -> bool {
        let program = self.setup.slice.program;
        program.event(a).instruction == program.event(b).instruction
    }

    /// Whether two warp syncs are collective, and for the same operation.
    fn are_alike(&self, a: EventId, b: EventId) -> bool {
        let program = self.setup.slice.program;
        let operation = |id: EventId| {
            let event = program.event(id);
            let EventKind::WarpSync { is_collective: true, .. } = event.kind else { return None };
            let rest = program.kernel.instructions[event.instruction + 1..].iter();
            let mut region = rest.take_while(|next| next.text.as_ref() != "ENDCOLLECTIVE");
            Some(
                region
                    .find(|next| matches!(next.class, isa::Class::Collective | isa::Class::Barrier))
                    .map(|next| isa::split(&next.text).1),
            )
        };
        operation(a).is_some() && operation(a) == operation(b)
    }
}
