//! `data-race`: two accesses overlap, one writes, and nothing orders them.

use std::collections::BTreeMap;

use super::{Reporter, evidence};
use crate::facts::values::{
    EventId, EventKind, Extent, Mbarrier, Queue, TensorMemory, Tracked, Transfer,
};
use crate::machine::arguments::global_use;
use crate::machine::race::{Lack, Race, Side};
use crate::machine::search::Sighting;
use crate::machine::{Evidence, Input, Shape};
use crate::{Finding, Label, Rule};

impl Reporter<'_> {
    pub(in crate::machine) fn race(&self, sighting: &Sighting) -> Finding {
        let Sighting { race, evidence, is_steered_by_data, .. } = sighting;
        let finding = match race.lack {
            Lack::Sync | Lack::LaneSync => self.data_race(race, evidence.shape),
            Lack::ProxyFence => self.missing_proxy_fence(race, evidence.shape),
            Lack::Release | Lack::Scope | Lack::Acquire => self.missing_fence(race, evidence.shape),
        };
        let is_tile = |side: &Side| self.program.event(side.event).kind.is_tensor_copy();
        let extent = (evidence.has_unsized_copy && race.sides.iter().any(is_tile)).then_some(
            "the size of a tensor copy is not in the code: it is taken from the bytes that its mbarrier expects",
        );
        let is_stored_tile = |side: &Side| {
            let kind = &self.program.event(side.event).kind;
            matches!(kind, EventKind::Transfer(Transfer { extent: Extent::Tile(_), .. }))
        };
        let is_guessed = evidence.values.iter().any(|it| matches!(it.0, Input::StoredTile(_)));
        let guess = (is_guessed && race.sides.iter().any(is_stored_tile)).then_some(
            "the size of a tensor store is not in the code: it is taken to cover what threads write there and never read",
        );
        let finding = extent.into_iter().chain(guess).fold(finding, Finding::note);
        let is_certain =
            race.lack != Lack::LaneSync && evidence.is_of_the_launch() && !is_steered_by_data;
        finding.warning_unless(is_certain).note(evidence::launch(self.arguments, evidence))
    }

    pub(in crate::machine) fn abandoned_store(
        &self,
        untimely_uses: &BTreeMap<EventId, Evidence>,
    ) -> Option<Finding> {
        let is_shared = |&id: &EventId| global_use(&self.program.event(id).kind).is_none();
        let (&store, evidence) = untimely_uses.iter().find(|(id, _)| is_shared(id))?;
        let finding = Finding::new(
            Rule::DataRace,
            "the block can exit while a bulk copy still reads its shared memory",
            self.program.label(store, "nothing waits for this copy"),
            "commit the copy, and run `cp.async.bulk.wait_group.read 0` in the same thread before it exits",
        );
        Some(finding.warning_unless(false).note(evidence::launch(self.arguments, evidence)))
    }

    fn data_race(&self, race: &Race, shape: Shape) -> Finding {
        let [first, second] = self.in_program_order(race);
        let ending =
            if first.is_asynchronous { "may still be at it" } else { "nothing orders the two" };
        let message = format!(
            "{} {}, and {} it, {} {ending}",
            self.action(first, shape),
            self.place(race.location),
            self.action(second, shape),
            if first.is_asynchronous { "while the first" } else { "and" },
        );
        let remedy = match self.wait_for(first).filter(|_| race.lack == Lack::Sync) {
            Some(wait) => format!(
                "{wait} before the second access; if that is in another warp, sync the two after the wait"
            ),
            None => {
                let sync = match race.lack {
                    Lack::LaneSync => self.language.warp_sync(),
                    _ if first.block == second.block => self.language.barrier(),
                    _ if race.location.rank().is_some() => "a sync of the cluster",
                    _ => "a barrier for the grid, or the end of a kernel,",
                };
                let round =
                    if second.event < first.event { ", before the loop goes round" } else { "" };
                format!("put {sync} between the two{round}")
            }
        };
        Finding::new(Rule::DataRace, message, self.access_label(second, shape), remedy)
            .with([self.access_label(first, shape)])
    }

    /// The access that is meant to come first, and then the other.
    fn in_program_order(&self, race: &Race) -> [Side; 2] {
        let [a, b] = race.sides;
        if a.is_asynchronous {
            return [a, b];
        }
        let [earlier, later] = if a.event <= b.event { [a, b] } else { [b, a] };
        // With a barrier between them in the code, it is the next round's first access that comes too soon.
        let mut between =
            self.program.events().filter(|&(id, _)| earlier.event < id && id < later.event);
        let flow = &self.program.flow;
        let goes_round = flow
            .can_reach(self.program.block_of(later.event), self.program.block_of(earlier.event));
        if goes_round && between.any(|(_, it)| it.kind.waits_for_warps()) {
            [later, earlier]
        } else {
            [earlier, later]
        }
    }

    /// How to wait for an access, if it is asynchronous.
    fn wait_for(&self, side: Side) -> Option<&'static str> {
        Some(match self.program.event(side.event).kind {
            EventKind::Mbarrier(_) => "wait for the copy's mbarrier",
            EventKind::Transfer(Transfer { queue, .. }) => match queue? {
                Queue::Copies => {
                    "commit the copy, and wait for its group with `cp.async.wait_group`,"
                }
                Queue::BulkWrites => {
                    "commit the copy, and wait for it with `cp.async.bulk.wait_group` without `.read`,"
                }
                Queue::BulkStores => {
                    "commit the copy, and wait for it with `cp.async.bulk.wait_group.read`,"
                }
                Queue::WarpgroupMma => "commit the MMA, and wait for it with `wgmma.wait_group`,",
                Queue::TensorCore => {
                    "track the MMA with `tcgen05.commit`, and wait for that mbarrier,"
                }
            },
            _ => return None,
        })
    }

    pub(super) fn access_label(&self, side: Side, shape: Shape) -> Label {
        self.program.label(side.event, format!("{} here", self.action(side, shape)))
    }

    /// `thread 5 reads`, `a bulk copy from warp 4 writes`.
    pub(super) fn action(&self, side: Side, shape: Shape) -> String {
        let warp = || evidence::warps(shape, &[side.warp]);
        let verb = if side.writes { "writes" } else { "reads" };
        let engine = match self.program.event(side.event).kind {
            EventKind::TensorMemory(TensorMemory::Free { .. }) => {
                return format!("{} frees", warp());
            }
            EventKind::Transfer(Transfer {
                queue: Some(Queue::WarpgroupMma | Queue::TensorCore),
                ..
            }) => "an MMA",
            EventKind::Transfer(Transfer { queue: Some(Queue::Copies), .. }) => "a `cp.async`",
            EventKind::Mbarrier(Mbarrier {
                tracks: Some(Tracked::Copy { is_bulk: false, .. }),
                ..
            }) => "an `st.async`",
            _ if side.is_asynchronous => "a bulk copy",
            _ => {
                let thread = side.lane.map(|lane| evidence::thread(shape, side.warp, lane));
                return format!("{} {verb}", thread.unwrap_or_else(warp));
            }
        };
        format!("{engine} from {} {verb}", warp())
    }
}
