//! Copies and matrix instructions, which use their memory until they are waited for.
//!
//! An asynchronous operation is an epoch of an [`Agent`] other than its warp. No clock knows that epoch until a wait
//! for it has ended, so the [shadow memory](super::shadow) needs no other notion of what is pending.

use std::collections::BTreeMap;

use itertools::Itertools;
use smallvec::SmallVec;

use super::location::Location;
use super::order::{Clock, Epoch};
use super::shadow::{Strength, Touch, Viewpoint};
use super::{Active, Run};
use crate::facts::values::{
    EventId, Extent, MatrixRows, Op, Ordering, Queue, Space, Tracked, Transfer, Value,
};
use crate::limits;
use crate::machine::term::Concolic;
use crate::machine::vector::each_lane;
use crate::machine::{Input, Pass};

/// No tile, and no row of a matrix, is smaller.
const LEAST_TILE_BYTES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Agent {
    /// A queue of the warp with this number. A warpgroup's MMAs belong to its first warp.
    Queue(usize, Queue),
    /// The copies that complete on an mbarrier.
    Mbarrier(Location),
    /// The kernel that was launched before this one.
    Dependency,
}

/// What one warp has put in one queue.
#[derive(Debug, Default)]
pub(super) struct Groups {
    issued: u32,
    last: Option<EventId>,
    /// How many operations had been issued at each commit.
    commits: Vec<u32>,
}

/// A tensor copy into shared memory. Its size shows only once its mbarrier's phase is over.
#[derive(Debug)]
pub(super) struct PendingTile {
    destination: Location,
    map: u32,
    touch: Touch,
    /// What its warp knew when it started it.
    clock: Clock,
}

impl Run<'_> {
    pub(super) fn transfer(&mut self, active: Active, id: EventId, transfer: &Transfer) {
        if transfer.space == Space::Global && self.setup.pass != Pass::Grid {
            return self.watch_dependency(active.warp, id);
        }
        let mut touch = Touch { writes: transfer.writes, ..self.start_touch(active.warp, id) };
        match transfer.queue {
            // Of a copy from global memory, only its place among the fences is of interest.
            Some(Queue::Copies) if transfer.space == Space::Global => {
                touch.strength = Strength::Strong;
            }
            Some(queue) => {
                let groups = self.warps[active.warp].queues.entry(queue).or_default();
                groups.issued += 1;
                groups.last = Some(id);
                let tick = groups.issued;
                touch.epoch = Epoch { agent: self.queue_agent(active.warp, queue), tick };
                if queue.uses_async_proxy() {
                    touch.strength = Strength::Proxy;
                }
            }
            None => {}
        }
        let rank = self.rank(active.warp);
        let ranges = self.ranges(active, transfer);
        let is_by_lane = transfer.queue == Some(Queue::Copies)
            && ranges.len() == active.lanes.count_ones() as usize;
        let mut lanes = each_lane(if is_by_lane { active.lanes } else { 0 });
        for (address, size) in ranges {
            touch.lanes = lanes.next().map_or(0, |lane| 1 << lane);
            let location = match transfer.space {
                Space::Global => Location::Global(address.number & !3),
                Space::Tensor => Location::Tensor { rank: rank as u32, address: address.number },
                _ => Location::in_block(rank, address.number),
            };
            touch.address = address.origin();
            self.touch((location, 0, size.min(limits::COPY_BYTES)), touch, &[]);
        }
    }

    /// The start and the size of each range of bytes that a transfer is sure to use.
    fn ranges(&mut self, active: Active, transfer: &Transfer) -> SmallVec<[(Concolic, u32); 32]> {
        let addresses = self.read(active, transfer.address);
        let first = addresses.first(active.lanes);
        match transfer.extent {
            Extent::PerLane { lanes, bytes } => {
                let lanes = each_lane(active.lanes).take_while(|&lane| lane < lanes as usize);
                lanes.map(|lane| (addresses.at(lane), bytes)).dedup().collect()
            }
            Extent::Bytes(size) => {
                let size = self.read(active, size).first(active.lanes);
                SmallVec::from_slice(&[(first, sure_size(size))])
            }
            Extent::Tile(map) if transfer.space == Space::Shared => {
                let given = self.box_bytes(active, map);
                SmallVec::from_slice(&[(first, given.unwrap_or_else(|| self.guess_tile(first)))])
            }
            Extent::Tile(_) => SmallVec::from_slice(&[(first, LEAST_TILE_BYTES)]),
            Extent::Matrix { high, rows } => {
                let high = self.read(active, high).first(active.lanes);
                let place = (active.warp - self.warpgroup_of(active.warp).start) as u32;
                let groups = match rows {
                    _ if high.term.is_some() => 0..1,
                    MatrixRows::First(count) => 0..count,
                    MatrixRows::Own => 2 * place..2 * place + 2,
                };
                // A descriptor has addresses and strides in 14 bits, in units of 16 bytes. Swizzling leaves the start
                // of each group of eight rows in place.
                let terms = &mut self.world.terms;
                let units = terms.binary(Op::And, first, 0x3fff);
                let start = terms.binary(Op::Mul, units, 16);
                let stride = (high.number & 0x3fff) * 16;
                groups
                    .map(|it| (terms.binary(Op::Add, start, it * stride), LEAST_TILE_BYTES))
                    .collect()
            }
            Extent::Columns { count, in_all_lanes } => {
                let (own, column) = (first.number >> 20 & 7, first.number & 0x1ff);
                let rows = if in_all_lanes { (0..8).step_by(2) } else { (own..own + 1).step_by(1) };
                rows.map(|row| {
                    (Concolic { number: tensor_address(row, column), ..first }, 4 * count)
                })
                .collect()
            }
        }
    }

    /// What a tensor copy moves, if the launch has its map.
    pub(super) fn box_bytes(&mut self, active: Active, map: Option<Value>) -> Option<u32> {
        let (arguments, map) = (self.world.arguments, map?);
        arguments.box_bytes(|| self.read(active, map).first(active.lanes).number)
    }

    fn guess_tile(&mut self, start: Concolic) -> u32 {
        let offset = Location::in_block(0, start.number).address();
        let size = self.world.input(Input::StoredTile(offset));
        if size.number == 0 {
            self.unsized_tiles.insert(offset);
        } else if size.number > LEAST_TILE_BYTES {
            self.trace.note(size);
        }
        size.number.max(LEAST_TILE_BYTES)
    }

    /// Sizes for the stored tiles that have none yet, once the block has finished. Words that threads wrote after the
    /// start of a tile, and that nothing read, can only have been meant for its store.
    pub(super) fn measure_tiles(&self) -> BTreeMap<Input, u32> {
        let size = |offset: u32| {
            let rest = Location::in_block(0, offset + LEAST_TILE_BYTES);
            LEAST_TILE_BYTES + self.shadow.unread_bytes(rest)
        };
        self.unsized_tiles.iter().map(|&offset| (Input::StoredTile(offset), size(offset))).collect()
    }

    pub(super) fn order(&mut self, active: Active, guard: Value, ordering: Ordering) {
        let lanes = self.read(active, guard).truths(active.lanes);
        match ordering {
            _ if lanes == 0 => {}
            Ordering::Commit(queue) => {
                let groups = self.warps[active.warp].queues.entry(queue).or_default();
                groups.commits.push(groups.issued);
            }
            Ordering::Wait(queue, pending) => {
                let groups = self.warps[active.warp].queues.get(&queue);
                let done = groups.and_then(|it| it.commits.iter().rev().nth(pending as usize));
                if let Some(&tick) = done {
                    let agent = self.queue_agent(active.warp, queue);
                    let own = &mut self.warps[active.warp];
                    if queue == Queue::Copies && tick > own.clock.ticks(agent as usize) {
                        let first = own.unshared_copies.clone().next();
                        own.unshared_copies =
                            first.unwrap_or(own.clock.ticks(agent as usize) + 1)..tick + 1;
                    }
                    own.clock.learn(Epoch { agent, tick });
                }
            }
            Ordering::ProxyFence => self.warps[active.warp].clock.fence_proxy(),
            Ordering::LaneFence => self.sync_lanes_of(active.warp, lanes),
            Ordering::DependencyWait => {
                let epoch = Epoch { agent: self.agent(Agent::Dependency), tick: 1 };
                self.warps[active.warp].clock.learn(epoch);
                self.dependency = Some(epoch);
            }
        }
    }

    /// Notes the bulk stores that are still reading the shared memory of a block which has exited.
    pub(super) fn check_bulk_stores(&mut self) {
        // The GEMMs of CUTLASS exit so on Blackwell. So does cuBLAS's own SASS, which waits in control bits, on any GPU.
        let kernel = self.setup.slice.program.kernel;
        if kernel.architecture >= 100 || !kernel.bulk_store_waits.is_empty() {
            return;
        }
        for warp in 0..self.warps.len() {
            let groups = self.warps[warp].queues.get(&Queue::BulkStores);
            let Some(&Groups { issued, last: Some(store), .. }) = groups else { continue };
            let agent = self.queue_agent(warp, Queue::BulkStores);
            if self.warps[warp].clock.ticks(agent as usize) < issued {
                self.trace.untimely_uses.insert(store);
            }
        }
    }

    /// Makes the current phase of each of `mbarriers` wait for some asynchronous work. With multicast, the copy for
    /// each goes to the block that has its place in `ranks`.
    pub(super) fn track(
        &mut self,
        active: Active,
        id: EventId,
        (tracked, bytes): (Tracked, Option<Concolic>),
        mbarriers: &[Location],
        ranks: &[usize],
    ) {
        for (place, &mbarrier) in mbarriers.iter().enumerate() {
            let epoch = match tracked {
                Tracked::Queue(queue) => {
                    let groups = self.warps[active.warp].queues.get(&queue);
                    let tick = groups.map_or(0, |it| it.issued);
                    Epoch { agent: self.queue_agent(active.warp, queue), tick }
                }
                Tracked::Copy { .. } | Tracked::Tile { .. } => {
                    let epoch = self.next_delivery(mbarrier);
                    let touch = Touch { epoch, writes: true, ..self.start_touch(active.warp, id) };
                    self.copy(active, touch, (tracked, bytes), mbarrier, ranks.get(place).copied());
                    epoch
                }
            };
            self.mbarriers.entry(mbarrier).and_modify(|it| it.clock.learn(epoch));
        }
    }

    /// `bytes` is the negative number that the mbarrier is told, if that is known.
    fn copy(
        &mut self,
        active: Active,
        mut touch: Touch,
        (tracked, bytes): (Tracked, Option<Concolic>),
        mbarrier: Location,
        rank: Option<usize>,
    ) {
        let (Tracked::Copy { destination, .. } | Tracked::Tile { destination, .. }) = tracked
        else {
            return;
        };
        let destinations = self.read(active, destination);
        let size =
            bytes.map_or(0, |it| sure_size(Concolic { number: it.number.wrapping_neg(), ..it }));
        let is_bulk = !matches!(tracked, Tracked::Copy { is_bulk: false, .. });
        touch.strength = if is_bulk { Strength::Proxy } else { Strength::Plain };
        for lane in each_lane(active.lanes).take(if is_bulk { 1 } else { 32 }) {
            let address = destinations.at(lane);
            let addressed = self.in_cluster(active.warp, address.number);
            let destination =
                rank.map_or(addressed, |rank| Location::in_block(rank, address.number));
            touch.address = address.origin();
            if let (Tracked::Tile { map, .. }, None) = (tracked, bytes) {
                let map = self.read(active, map).first(active.lanes).number;
                let clock = self.warps[active.warp].clock.clone();
                let tile = PendingTile { destination, map, touch, clock };
                self.mbarriers.entry(mbarrier).and_modify(|it| it.tiles.push(tile));
            } else if is_bulk || addressed.rank() == mbarrier.rank() {
                self.touch((destination, 0, size), touch, &[]);
            }
        }
        if let Tracked::Copy { source: Some(source), .. } = tracked {
            let address = self.read(active, source).first(active.lanes);
            let location = Location::in_block(self.rank(active.warp), address.number);
            let address = address.origin();
            self.touch((location, 0, size), Touch { writes: false, address, ..touch }, &[]);
        }
    }

    /// Tiles of one tensor map share the `bytes` that their phase expected. Of others, only the start is known.
    pub(super) fn land_tiles(&mut self, tiles: &[PendingTile], bytes: u32) {
        let is_even = tiles.iter().map(|tile| tile.map).all_equal();
        for tile in tiles {
            let share = if is_even { bytes / tiles.len() as u32 } else { 0 };
            let size = share.clamp(LEAST_TILE_BYTES, limits::COPY_BYTES);
            let viewpoint =
                Viewpoint { clock: &tile.clock, lanes_synced: &[0; 32], unshared_copies: &(0..0) };
            self.world.steps += u64::from(size) / 8;
            self.shadow.touch(viewpoint, (tile.destination, 0, size), tile.touch, &[]);
        }
    }

    /// The epoch of the copies in an mbarrier's current phase.
    fn next_delivery(&mut self, mbarrier: Location) -> Epoch {
        let agent = self.agent(Agent::Mbarrier(mbarrier));
        // The count of changes, unlike that of phases, goes on when an mbarrier is made anew.
        Epoch { agent, tick: self.memory.last_change(mbarrier) as u32 }
    }

    fn queue_agent(&mut self, warp: usize, queue: Queue) -> u32 {
        let owner = if queue == Queue::WarpgroupMma { self.warpgroup_of(warp).start } else { warp };
        self.agent(Agent::Queue(owner, queue))
    }

    fn agent(&mut self, agent: Agent) -> u32 {
        let next = self.warps.len() + self.agents.len();
        *self.agents.entry(agent).or_insert(next as u32)
    }
}

/// Tensor memory is laid out here as eight rows of 16 lanes, each with a word for each of its 512 columns.
pub(super) fn tensor_address(row: u32, column: u32) -> u32 {
    4 * (512 * row + column)
}

/// A made-up size may be far more than the kernel is ever given.
fn sure_size(size: Concolic) -> u32 {
    size.number.min(if size.term.is_some() { LEAST_TILE_BYTES } else { limits::COPY_BYTES })
}
