//! The side that reads.

use core::mem;
use core::ops::Deref;

use bytemuck::Pod;

use super::copy;
use super::ring::{Cursor, END, Ring};
use crate::atomic::Ordering::Relaxed;

/// A thread that reads the stages of a [`Pipeline`](super::Pipeline). Every consumer gets every stage, in order.
#[derive(Debug)]
pub struct Consumer<'a, T, const LEN: usize, const STAGES: usize>(Cursor<'a, T, LEN, STAGES>);

impl<'a, T: Pod, const LEN: usize, const STAGES: usize> Consumer<'a, T, LEN, STAGES> {
    /// Waits for the next stage, or for the producer to have finished.
    #[inline(always)]
    pub fn wait(&mut self) -> Option<Stage<'_, 'a, T, LEN, STAGES>> {
        let signals = self.0.signals();
        signals.full.wait_for_parity(self.0.is_odd);
        let len = signals.len.load(Relaxed);
        if len == END { None } else { Some(Stage { cursor: &mut self.0, len }) }
    }

    /// Runs `consume`, and then lets the rest of the stream pass.
    ///
    /// # Safety
    ///
    /// The thread is a consumer, and makes this call once.
    #[inline(always)]
    pub(super) unsafe fn serve(ring: &'a Ring<T, LEN, STAGES>, consume: impl FnOnce(&mut Self)) {
        let mut consumer = Self(Cursor::new(ring));
        consume(&mut consumer);
        ring.listeners.store_sub(1, Relaxed);
        // These stages are not read, and so need no fence.
        while consumer.wait().map(mem::forget).is_some() {
            consumer.0.release();
        }
        consumer.0.signals().empty.arrive(1);
    }
}

/// A full stage, which dereferences to its elements. Dropping it lets the producer fill it again, once every consumer
/// has.
#[derive(Debug)]
pub struct Stage<'s, 'a, T, const LEN: usize, const STAGES: usize> {
    cursor: &'s mut Cursor<'a, T, LEN, STAGES>,
    len: u32,
}

impl<T, const LEN: usize, const STAGES: usize> Deref for Stage<'_, '_, T, LEN, STAGES> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the producer's length is at most `LEN`, any bits are a `T`, and nothing writes the stage before this
        // thread has arrived.
        unsafe {
            core::hint::assert_unchecked(self.len as usize <= LEN);
            core::slice::from_raw_parts(self.cursor.elements(), self.len as usize)
        }
    }
}

impl<T, const LEN: usize, const STAGES: usize> Drop for Stage<'_, '_, T, LEN, STAGES> {
    #[inline(always)]
    fn drop(&mut self) {
        // Or the next copy could overwrite what this thread's loads have yet to read.
        copy::fence_for_copies();
        self.cursor.release();
    }
}
