//! Collectives of a warp, which go from register to register.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::{Group, LiveWarp};
use crate::atomic::Number;
use crate::lanes::Lanes;
use crate::ptx;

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
        // SAFETY: see `gather`.
        unsafe { self.gather().sync() }
    }

    /// The lanes in which `predicate` holds, a bit for each.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn ballot(&mut self, predicate: bool) -> u32 {
        // SAFETY: see `gather`.
        unsafe { self.gather().ballot(predicate) }
    }

    /// Whether `predicate` holds in some lane.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn any(&mut self, predicate: bool) -> bool {
        // SAFETY: see `gather`.
        unsafe { self.gather().any(predicate) }
    }

    /// Whether `predicate` holds in every lane.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn all(&mut self, predicate: bool) -> bool {
        !self.any(!predicate)
    }

    /// The `value` of lane `from`, modulo 32. Each lane may name another, which makes this a shuffle.
    ///
    /// # Panics
    ///
    /// If the warp has no such lane, or it has returned.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn broadcast<T: Pod>(&mut self, value: T, from: u32) -> T {
        self.live().broadcast(value, from)
    }

    /// The values of all lanes, combined. Every lane gets it.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        self.live().reduce(value, combine)
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is one instruction from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        self.live().sum(value)
    }

    /// The values of the lanes up to this one, combined.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        self.live().inclusive_scan(value, combine)
    }

    /// `initial` and the values of the lanes below this one, combined, and the same with those of all lanes.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        let warp = self.live();
        let inclusive = combine(initial, warp.inclusive_scan(value, &combine));
        let below = warp.previous(inclusive);
        (if warp.is_first() { initial } else { below }, warp.last(inclusive))
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn live(&mut self) -> LiveWarp<'_> {
        LiveWarp::of(Warp::new(self.size))
    }

    /// The mask for an instruction on the warp, which is sound whichever lanes make the call.
    ///
    /// From Volta on, the instruction waits for the lanes that have not exited. An earlier GPU runs it with those that
    /// are here. Either way, a lane that is missing gives arbitrary bits.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn gather(&self) -> Lanes {
        let lanes = Lanes::lowest(self.size);
        if cfg!(target_arch = "nvptx64") && ptx::is_legacy() {
            // For a GPU from Volta on, ptxas may leave a branch's lanes apart until an instruction needs them all.
            // SAFETY: it touches no memory. It waits for the lanes there, and does nothing on an earlier GPU.
            unsafe { lanes.sync() };
        }
        lanes
    }
}
