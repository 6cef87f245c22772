//! A slice that the threads of a grid write in parallel.

use core::marker::PhantomData;

use crate::ptx;

/// A kernel's parameter for a buffer of which each thread has its own elements: those of [`ptx::grid_stride`].
///
/// The host passes it as a slice. For several elements in a row, let `T` be an array. Where another thread is to
/// write an element, such as one for each block, take a slice of atomics.
///
/// ```
/// use warplock_device::{kernel, memory::Output, ptx};
///
/// kernel! {
///     pub fn double(doubled: Output<u32>, numbers: &[u32]) {
///         for (index, double) in doubled.iter_mut() {
///             *double = 2 * numbers[index];
///         }
///     }
/// }
///
/// let mut doubled = [0; 5];
/// let output = Output::from(&mut doubled[..]);
/// // SAFETY: each thread calls the kernel once, with the same arguments.
/// ptx::cpu::launch(2, 2, || unsafe { double(output.alias(), &[1, 2, 3, 4, 5]) });
/// assert_eq!(doubled, [2, 4, 6, 8, 10]);
/// ```
#[derive(Debug)]
#[repr(C)]
pub struct Output<'a, T: Send> {
    /// Being a pointer, it also keeps the whole from going to a thread that has other elements.
    start: *mut T,
    len: usize,
    elements: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared reference reaches no element.
unsafe impl<T: Send> Sync for Output<'_, T> {}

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

    /// A thread's own copy, which a launch on a GPU makes for it. This is for the CPU test bed.
    ///
    /// # Safety
    ///
    /// The copies that are in use at any time belong to different threads of one launch.
    #[inline(always)]
    pub unsafe fn alias(&self) -> Output<'_, T> {
        Output { ..*self }
    }
}

impl<'a, T: Send> From<&'a mut [T]> for Output<'a, T> {
    fn from(elements: &'a mut [T]) -> Self {
        Self { start: elements.as_mut_ptr(), len: elements.len(), elements: PhantomData }
    }
}
