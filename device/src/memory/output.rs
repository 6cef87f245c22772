//! A slice that the threads of a grid write in parallel.

use core::marker::PhantomData;

use crate::entry::Parameter;
use crate::ptx;

/// A kernel's parameter for a buffer of which each thread has its own elements: those of [`ptx::grid_stride`].
///
/// For several elements in a row, let `T` be an array. The module [`launch`](crate::launch) has an example. A launch
/// that is not typed passes it as a slice.
#[derive(Debug)]
#[repr(C)]
pub struct Output<'a, T: Send> {
    /// Being a pointer, it also keeps the whole from going to a thread that has other elements.
    start: *mut T,
    len: usize,
    elements: PhantomData<&'a mut [T]>,
}

// SAFETY: each thread's copy reaches other elements.
unsafe impl<T: Send> Parameter for Output<'_, T> {
    #[inline(always)]
    unsafe fn in_global(self) -> Self {
        // SAFETY: the caller's promise.
        Self { start: unsafe { ptx::assume_global(self.start) }, ..self }
    }
}

impl<T: Send> Output<'_, T> {
    /// The number of elements of all threads.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no thread has any.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// This thread's first element, whose index is its [rank in the grid](ptx::grid_thread_rank).
    #[inline(always)]
    pub fn first_mut(&mut self) -> Option<&mut T> {
        self.iter_mut().next().map(|(_, element)| element)
    }

    /// This thread's elements, each with its index.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        // SAFETY: each index is in bounds, comes once, and is no other thread's.
        ptx::grid_stride(self.len).map(|index| (index, unsafe { &mut *self.start.add(index) }))
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl<'a, T: Send> Output<'a, T> {
    pub(crate) fn new(elements: &'a mut [T]) -> Self {
        Self { start: elements.as_mut_ptr(), len: elements.len(), elements: PhantomData }
    }
}
