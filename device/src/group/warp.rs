//! Collectives of a warp, which go from register to register.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::Group;
use crate::atomic::Number;
use crate::lanes::Lanes;
use crate::ptx::{self, WARP_SIZE};

/// The lanes of one warp of a [`Group`]: 32, or fewer in the last warp of a block.
#[derive(Debug)]
pub struct Warp<'a> {
    size: u32,
    group: PhantomData<&'a mut Group>,
}

impl Warp<'_> {
    #[inline(always)]
    pub(crate) fn new(size: u32) -> Self {
        Self { size, group: PhantomData }
    }

    /// This lane's number.
    #[inline(always)]
    pub fn rank(&self) -> u32 {
        ptx::lane_id()
    }

    /// The number of lanes.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Waits for the warp. What any lane did before happens before what all do after.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sync(&mut self) {
        // SAFETY: see `ensure_together`.
        unsafe { self.ensure_together().sync() }
    }

    /// The lanes in which `predicate` holds, a bit for each.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn ballot(&mut self, predicate: bool) -> u32 {
        // SAFETY: see `ensure_together`.
        unsafe { self.ensure_together().ballot(predicate) }
    }

    /// Whether `predicate` holds in some lane.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn any(&mut self, predicate: bool) -> bool {
        // SAFETY: see `ensure_together`.
        unsafe { self.ensure_together().any(predicate) }
    }

    /// Whether `predicate` holds in every lane.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn all(&mut self, predicate: bool) -> bool {
        !self.any(!predicate)
    }

    /// The `value` of lane `from`, modulo 32. Each lane may name another, which makes this a shuffle.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn broadcast<T: Pod>(&mut self, value: T, from: u32) -> T {
        // SAFETY: see `ensure_together`.
        unsafe { self.ensure_together().read(value, from) }
    }

    /// The values of all lanes, combined. Every lane gets it.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        // This is no loop, since LLVM must never copy a shuffle.
        let value = self.join_runs(value, 1, &combine);
        let value = self.join_runs(value, 2, &combine);
        let value = self.join_runs(value, 4, &combine);
        let value = self.join_runs(value, 8, &combine);
        self.join_runs(value, 16, &combine)
    }

    /// From the total of each run of `len` lanes to that of each run of twice as many.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn join_runs<T: Pod>(&mut self, value: T, len: u32, combine: impl Fn(T, T) -> T) -> T {
        let (lanes, lane) = (self.ensure_together(), ptx::lane_id());
        // Of the neighbouring run in a short warp, only the first lane is sure to exist.
        let (neighbour, is_whole) = ((lane ^ len) & !(len - 1), self.size == WARP_SIZE);
        // SAFETY: see `ensure_together`.
        let theirs = unsafe {
            if is_whole {
                ptx::shfl_bfly(u32::MAX, value, len)
            } else {
                lanes.read(value, neighbour)
            }
        };
        let (left, right) = if lane & len == 0 { (value, theirs) } else { (theirs, value) };
        if is_whole || neighbour < self.size { combine(left, right) } else { value }
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is one instruction from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))]
        if const { size_of::<T>() == 4 && !T::KIND.is_float() } {
            // SAFETY: see `ensure_together`.
            return bytemuck::cast(unsafe {
                ptx::redux_add(self.ensure_together().mask(), bytemuck::cast(value))
            });
        }
        self.reduce(value, T::plus)
    }

    /// The values of the lanes up to this one, combined.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let value = self.join_below(value, 1, &combine);
        let value = self.join_below(value, 2, &combine);
        let value = self.join_below(value, 4, &combine);
        let value = self.join_below(value, 8, &combine);
        self.join_below(value, 16, &combine)
    }

    /// From the total of the `len` lanes that end at this one to that of twice as many.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn join_below<T: Pod>(&mut self, value: T, len: u32, combine: impl Fn(T, T) -> T) -> T {
        let below = self.below(value, len);
        if ptx::lane_id() >= len { hidden(combine(below, value)) } else { value }
    }

    /// `initial` and the values of the lanes below this one, combined, and the same with those of all lanes.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        let inclusive = combine(initial, self.inclusive_scan(value, &combine));
        let below = self.below(inclusive, 1);
        (
            if ptx::lane_id() == 0 { initial } else { below },
            self.broadcast(inclusive, self.size - 1),
        )
    }

    /// The `value` of the lane `distance` below, or this lane's if there is none.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn below<T: Pod>(&mut self, value: T, distance: u32) -> T {
        // SAFETY: see `ensure_together`.
        unsafe { ptx::shfl_up(self.ensure_together().mask(), value, distance) }
    }

    /// The lanes, for an instruction on them that is sound whichever of them make the call.
    ///
    /// From `sm_70` on, it waits for those that are missing, and reads arbitrary bits from those that have exited. On a
    /// legacy target it would be undefined, so this ends the kernel if they cannot be brought together.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn ensure_together(&self) -> Lanes {
        let lanes = Lanes::lowest(self.size);
        if cfg!(target_arch = "nvptx64") && ptx::is_legacy() {
            // For a GPU from Volta on, ptxas may leave a branch's lanes apart until an instruction needs them all.
            // SAFETY: it touches no memory. It waits for the lanes there, and does nothing on an earlier GPU.
            unsafe { lanes.sync() };
            assert!(Lanes::here::<()>() == lanes);
        }
        lanes
    }
}

/// Keeps LLVM from turning a scan's predicated addition into a selection and two additions.
#[inline(always)]
fn hidden<T: Pod>(value: T) -> T {
    if size_of::<T>() == 4 {
        bytemuck::cast::<u32, T>(ptx::opaque(bytemuck::cast(value)))
    } else {
        value
    }
}
