//! An array that threads append to.

use core::{array, fmt, mem, ptr, slice};

use bytemuck::Pod;

use super::Full;
use super::counter::Counter;
use super::place::Place;
use super::region::{Region, collection};
use crate::{atomic::Ordering::Relaxed, group::Group, ptx};

/// An array that one phase appends to, and the next reads as a slice: a frontier, or the rows that pass a filter.
///
/// In [`push`](Self::push) a warp makes one atomic for all its lanes, and no thread waits for another. In
/// [`push_all`](Self::push_all) a whole block makes one. The values are in no particular order.
///
/// ```
/// use warplock_device::{collections::AppendBuffer, ptx};
///
/// let mut odd = AppendBuffer::with_capacity(16);
/// ptx::cpu::launch(1, 8, || {
///     if ptx::lane_id() % 2 == 1 {
///         odd.push(ptx::lane_id()).unwrap();
///     }
/// });
/// odd.as_mut_slice().sort();
/// assert_eq!(odd.as_mut_slice(), [1, 3, 5, 7]);
/// ```
///
/// Between launches, `warplock-gpu` passes the values to a kernel as a `&[T]`, and empties the buffer, both
/// without a copy.
#[repr(C)]
pub struct AppendBuffer<T> {
    /// Counts refused pushes too. `warplock-gpu` reads it at the start of the first allocation.
    pushes: Region<Counter, ()>,
    /// The second allocation, with nothing before the values.
    places: Region<(), Place<T>>,
}

collection!(<T> AppendBuffer<T> { regions: pushes, places; });

impl<T> AppendBuffer<T> {
    /// An empty buffer with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { pushes: Region::zeroed(0), places: Region::zeroed(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.places.len()
    }

    /// How many values it has, with those that are still being written.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pushes.header().0.load(Relaxed).min(self.capacity().into()) as usize
    }

    /// Whether no value has been pushed.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `value` at the end, and returns its index.
    ///
    /// # Errors
    ///
    /// [`Full`] if there is no room.
    #[inline(always)]
    pub fn push(&self, value: T) -> Result<usize, Full<T>> {
        let index = self.pushes.header().draw();
        if index >= self.capacity().into() {
            return Err(Full(value));
        }
        // SAFETY: the index is below the capacity, and no other push has drawn it.
        unsafe { self.places.item(index as u32).get().write(value) };
        Ok(index as usize)
    }

    /// Adds the `values` that the threads of `group` have, with one atomic for them all. It is a
    /// [collective](crate::group#collectives), in which all name one buffer.
    ///
    /// The atomic is what limits [`push`](Self::push), so with eight values in each of 256 threads this is several times
    /// as fast.
    ///
    /// ```
    /// use warplock_device::{collections::AppendBuffer, group::ThreadBlock, kernel, ptx};
    ///
    /// #[kernel]
    /// pub fn keep_odd(block: &mut ThreadBlock, pairs: &[[u32; 2]], odd: &AppendBuffer<u32>) {
    ///     let pair = pairs[ptx::grid_thread_rank()];
    ///     odd.push_all(block, pair.map(|number| (number % 2 == 1).then_some(number))).unwrap();
    /// }
    ///
    /// let mut odd = AppendBuffer::with_capacity(4);
    /// ptx::cpu::launch(1, 3, keep_odd(&[[1, 3], [4, 6], [8, 9]], &odd));
    /// odd.as_mut_slice().sort();
    /// assert_eq!(odd.as_mut_slice(), [1, 3, 9]);
    /// ```
    ///
    /// # Errors
    ///
    /// [`Full`], with those of this thread's values for which there was no room.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn push_all<const N: usize>(
        &self,
        group: &mut Group,
        values: [Option<T>; N],
    ) -> Result<(), Full<[Option<T>; N]>>
    where
        T: Pod,
    {
        const { assert!(N <= 1 << 16, "a thread pushes at most 65,536 values at once") };
        // A warp's first values go next to each other, and then its second, so that its stores coalesce.
        let (mut offsets, mut in_warp) = ([0; N], 0);
        for at in 0..N {
            let lanes = group.warp().ballot(values[at].is_some());
            offsets[at] = in_warp + (lanes & ptx::lanemask_lt()).count_ones();
            in_warp += lanes.count_ones();
        }
        let (places, capacity) = (self.places.first_item(), self.capacity());
        let draw = |total: u32| {
            self.pushes.header().0.fetch_add_alone(total.into(), Relaxed).min(capacity.into())
                as u32
        };
        let start = group.share_out(in_warp, draw).min(capacity);
        let (own, room) = (places.wrapping_add(start as usize), capacity - start);

        let refused = array::from_fn(|at| {
            let fits = offsets[at] < room;
            if let Some(value) = values[at].filter(|_| fits) {
                // SAFETY: the place is below the capacity. Threads that make different calls may get the same one, and
                // leave arbitrary bits, which are a `T`.
                unsafe { ptx::st_racy_global(own.add(offsets[at] as usize).cast(), value) };
            }
            values[at].filter(|_| !fits)
        });
        if in_warp > room && refused.iter().any(Option::is_some) {
            Err(Full(refused))
        } else {
            Ok(())
        }
    }

    /// The values, when no other thread can be using the buffer.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: every push has ended, and filled one of the first places.
        unsafe { slice::from_raw_parts_mut(self.places.first_item().cast(), self.len()) }
    }

    /// The values, for a kernel whose phases a [`GridBarrier`](crate::sync::GridBarrier) divides.
    ///
    /// # Safety
    ///
    /// Every push that has begun happens before this call, as a barrier between them ensures. While the slice is in use,
    /// all the threads of a [`push_all`](Self::push_all) make the same call.
    #[inline(always)]
    pub unsafe fn as_slice(&self) -> &[T]
    where
        T: Sync,
    {
        // SAFETY: those pushes filled the first places, and later ones fill others.
        unsafe { slice::from_raw_parts(self.places.first_item().cast(), self.len()) }
    }

    /// Empties the buffer from within a kernel. The values are not dropped.
    ///
    /// # Safety
    ///
    /// Barriers divide this call from every push, and from the last use of every slice of the values.
    #[inline(always)]
    pub unsafe fn reset(&self) {
        self.pushes.header().0.store(0, Relaxed);
    }
}

impl<T> Drop for AppendBuffer<T> {
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            // SAFETY: the buffer owns the values, and is not used again.
            unsafe { ptr::drop_in_place(self.as_mut_slice()) };
        }
    }
}

impl<T> fmt::Debug for AppendBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AppendBuffer").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl<T> IntoIterator for AppendBuffer<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(mut self) -> Self::IntoIter {
        // SAFETY: the buffer is emptied straight away, so each value is moved once.
        let values = self.as_mut_slice().iter().map(|value| unsafe { ptr::read(value) });
        let values: std::vec::Vec<_> = values.collect();
        *self.pushes.header_mut().0.get_mut() = 0;
        values.into_iter()
    }
}
