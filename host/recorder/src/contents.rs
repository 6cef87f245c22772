//! The small buffers that steer a kernel, such as offsets and lengths.
//!
//! A framework's allocator hides where a buffer ends, and nothing tells its type. So the first bytes behind each pointer
//! are copied, and are kept for as long as they look like small integers. Floats do not.
//!
//! The copies go into the launch's stream just ahead of it. They see what the kernel will, and nobody waits for them.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering},
};

use cudarc::driver::sys;
use rustc_hash::FxHashMap;
use warplock_formats::{
    launch::Launch,
    value::{Pointer, Value},
};

use crate::{calls::Stream, describe::Description, driver::query, lock};

const BYTES_PER_POINTER: u64 = 4096;
const MOST_POINTERS: usize = 24;
/// Memory is mapped in pages of this size, and the next one of an allocation may be missing.
const PAGE_BYTES: u64 = 2 << 20;
const STAGING_WORDS: usize = 2 << 20;
const SMALL_INTEGERS: std::ops::Range<i32> = -(1 << 25)..1 << 25;

/// The staging memory of each context. It is `None` where there is none to be had, or none yet.
#[derive(Debug, Default)]
pub(crate) struct Stages(Mutex<FxHashMap<usize, Option<Stage>>>);

/// Host memory that the GPU copies into. It is never freed, so it can be read after its context has gone.
#[derive(Debug)]
struct Stage {
    words: &'static [AtomicU32],
    /// Its address on the GPU.
    address: u64,
    used: usize,
    /// Each [`Copies`] has a clone. With none, the memory can be used again.
    lease: Arc<()>,
}

/// The copies for one launch.
#[derive(Debug)]
pub(crate) struct Copies {
    /// The GPU sets it after the last copy.
    done: &'static AtomicU32,
    parts: Vec<(Pointer, &'static [AtomicU32])>,
    _lease: Arc<()>,
}

impl Stages {
    pub(crate) fn forget(&self, context: usize) {
        lock(&self.0).remove(&context);
    }

    /// Starts the copies. `stream` is one of this thread's context, and is not capturing.
    pub(crate) fn copy(&self, description: &Description, stream: Stream) -> Option<Copies> {
        let targets = &description.targets;
        let ranges =
            targets.iter().take(MOST_POINTERS).filter(|(start, _)| start.is_multiple_of(4));
        let ranges = ranges.map(|(&start, (pointer, region))| {
            let next = targets.range(start + 1..).next().map_or(u64::MAX, |(&next, _)| next);
            let ends =
                [next, region.start + region.bytes, (start + 1).next_multiple_of(PAGE_BYTES)];
            let end = ends.into_iter().fold(start + BYTES_PER_POINTER, u64::min);
            (start, pointer, (end - start) as usize / 4)
        });
        let ranges: Vec<_> = ranges.collect();
        let total = ranges.iter().map(|&(.., words)| words).sum::<usize>();
        // Registering memory may wait for the kernels that are running, so the context's first launch has to do it.
        let (room, address, lease) = self.reserve(stream.context, total + 1)?;
        let (done, mut room) = room.split_first().filter(|_| total > 0)?;
        done.store(0, Ordering::Release);

        let mut parts = Vec::new();
        for (start, pointer, words) in ranges {
            let part = room.split_off(..words)?;
            // SAFETY: the part lives for ever and is only read atomically. The driver checks the source's range.
            let status = unsafe {
                sys::cuMemcpyDtoHAsync_v2(
                    part.as_ptr().cast_mut().cast(),
                    start,
                    4 * words,
                    stream.handle as _,
                )
            };
            parts.extend(status.result().ok().map(|()| (pointer.clone(), part)));
        }
        // SAFETY: that is the address of `done`. The write comes after all earlier work of the stream.
        if unsafe { sys::cuStreamWriteValue32_v2(stream.handle as _, address, 1, 0) }
            .result()
            .is_err()
        {
            // Nothing will tell when the copies end, so their memory must not be used again.
            std::mem::forget(lease);
            return None;
        }
        Some(Copies { done, parts, _lease: lease })
    }

    /// So many words, with their address on the GPU.
    fn reserve(
        &self,
        context: usize,
        count: usize,
    ) -> Option<(&'static [AtomicU32], u64, Arc<()>)> {
        let mut stages = lock(&self.0);
        if !stages.contains_key(&context) {
            stages.insert(context, None);
            drop(stages);
            let stage = Stage::new();
            stages = lock(&self.0);
            stages.insert(context, stage);
        }
        let stage = stages.get_mut(&context)?.as_mut()?;
        let start = if Arc::strong_count(&stage.lease) == 1 { 0 } else { stage.used };
        let words = stage.words.get(start..start + count)?;
        stage.used = start + count;
        Some((words, stage.address + 4 * start as u64, Arc::clone(&stage.lease)))
    }
}

impl Stage {
    fn new() -> Option<Self> {
        let bytes = 4 * STAGING_WORDS;
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, zeroed and never unmapped. It has pages of its own, which the driver needs, as
        // it refuses to register a page twice.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0);
            (start != libc::MAP_FAILED).then_some(())?;
            sys::cuMemHostRegister_v2(start, bytes, sys::CU_MEMHOSTREGISTER_DEVICEMAP)
                .result()
                .ok()?;
            let address = query(|address| sys::cuMemHostGetDevicePointer_v2(address, start, 0))?;
            let words = std::slice::from_raw_parts(start.cast(), STAGING_WORDS);
            Some(Self { words, address, used: 0, lease: Arc::default() })
        }
    }
}

impl Copies {
    pub(crate) fn have_arrived(&self) -> bool {
        self.done.load(Ordering::Acquire) != 0
    }

    /// Gives the launch what has arrived. Returns whether that has other numbers than zeros.
    pub(crate) fn add_to(&self, launch: &mut Launch) -> bool {
        let mut has_numbers = false;
        for (Pointer { to, offset, .. }, words) in &self.parts {
            let value =
                steering(words.iter().map(|word| word.load(Ordering::Relaxed).cast_signed()));
            has_numbers |= matches!(value, Some(Value::Struct(_)));
            if let (Some(value), Some(allocation)) = (value, launch.allocations.get_mut(to)) {
                allocation.contents.insert(*offset, value);
            }
        }
        has_numbers
    }
}

/// The small integers that a buffer starts with.
fn steering(words: impl Iterator<Item = i32>) -> Option<Value> {
    let mut numbers: Vec<_> = words.take_while(|word| SMALL_INTEGERS.contains(word)).collect();
    let significant = numbers.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1);
    let zeros = Value::Zeros(4 * numbers.drain(significant..).len() as u32);
    match (significant, zeros) {
        (0, Value::Zeros(0)) => None,
        (0, zeros) => Some(zeros),
        (_, zeros) => Some(Value::Struct(vec![Value::I32(numbers.into()), zeros])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_kept_and_floats_are_not() {
        let float = 0.5_f32.to_bits().cast_signed();
        assert_eq!(steering([float, 3].into_iter()), None);
        assert_eq!(steering([0, 0, float].into_iter()), Some(Value::Zeros(8)));
        let offsets = Value::Struct(vec![Value::I32(vec![0, -1, 9].into()), Value::Zeros(4)]);
        assert_eq!(steering([0, -1, 9, 0, float, 2].into_iter()), Some(offsets));
    }
}
