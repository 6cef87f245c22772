//! The allocation of Blackwell's tensor memory, of which a block has 16 units of 32 columns.

use super::location::Location;
use super::shadow::Touch;
use super::transfer::tensor_address;
use super::warp::State;
use super::{Active, Run};
use crate::facts::values::{EventId, TensorMemory};
use crate::machine::fault::MisuseKind;
use crate::machine::vector::{Vector, each_lane};

pub(super) const UNITS: u32 = 16;
pub(super) const UNIT_COLUMNS: u32 = 32;

impl Run<'_> {
    pub(super) fn tensor_memory(
        &mut self,
        active: Active,
        id: EventId,
        operation: TensorMemory,
    ) -> State {
        let rank = self.rank(active.warp);
        match operation {
            // A pair of blocks shares its memory through code that is not modelled.
            TensorMemory::Allocate { result, is_for_pair: true, .. } => {
                self.assign(active, result, Vector::Same(0.into()));
            }
            TensorMemory::Allocate { units, result, .. } => {
                let units = self.read(active, units).first(active.lanes).number.clamp(1, UNITS);
                let taken = self.blocks[rank].tensor_units;
                let mask = |first: u32| ((1 << units) - 1) << first;
                let mut places = (0..=UNITS - units).step_by(units as usize);
                let Some(first) = places.find(|&first| taken & mask(first) == 0) else {
                    return State::TensorMemory(units);
                };
                self.blocks[rank].tensor_units |= mask(first);
                self.blocks[rank].last_allocation = Some(self.now(active.warp, id));
                self.assign(active, result, Vector::Same(first.into()));
            }
            TensorMemory::Free { kept } => {
                // The mask comes from a word that the allocating thread stored, and may not have been followed.
                let kept = self.read(active, kept).first(active.lanes);
                let freed = if kept.term.is_some() { u32::MAX } else { !kept.number };
                self.free_units(active.warp, id, freed & self.blocks[rank].tensor_units);
            }
        }
        State::Ready
    }

    fn free_units(&mut self, warp: usize, id: EventId, units: u32) {
        let rank = self.rank(warp);
        self.blocks[rank].tensor_units &= !units;
        if self.setup.slice.is_watched(id) {
            // Another block can have the memory at once, so freeing it is as good as writing it.
            let touch = Touch { writes: true, ..self.start_touch(warp, id) };
            for (unit, row) in itertools::iproduct!(each_lane(units).collect::<Vec<_>>(), 0..8) {
                let address = tensor_address(row, unit as u32 * UNIT_COLUMNS);
                let location = Location::Tensor { rank: rank as u32, address };
                self.touch((location, 0, 4 * UNIT_COLUMNS), touch, &[]);
            }
        }
        for other in self.warps_of(rank) {
            let groups = self.warps[other].groups.iter_mut();
            let waiting = groups.filter(|group| matches!(group.state, State::TensorMemory(_)));
            waiting.for_each(|group| group.state = State::Ready);
        }
    }

    /// Reports the memory that a block which has exited still holds.
    pub(super) fn check_tensor_memory(&mut self, rank: usize) {
        let block = &self.blocks[rank];
        if let Some(allocation) = block.last_allocation.filter(|_| block.tensor_units != 0) {
            let columns = block.tensor_units.count_ones() * UNIT_COLUMNS;
            self.misuse(MisuseKind::TensorMemoryLeak { columns }, allocation, None);
        }
    }
}
