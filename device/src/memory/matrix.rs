//! A matrix that the threads of a grid write in parallel.
//!
//! How it is cut is in the parameter's type, and its width comes from the host. If a thread could choose either, two
//! could choose differently, and be given the same element.

use core::marker::PhantomData;

use crate::entry::Parameter;
use crate::ptx;

/// Rows of `width` elements, one after another. A launch passes these three words.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Matrix<'a, T> {
    /// Being a pointer, it also keeps the whole from going to a thread that has other elements.
    start: *mut T,
    height: usize,
    width: usize,
    elements: PhantomData<&'a mut [T]>,
}

impl<'a, T> Matrix<'a, T> {
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) fn new(elements: &'a mut [T], width: usize) -> Self {
        let len = elements.len();
        assert!(len.is_multiple_of(width), "{len} elements are not whole rows of {width}");
        let height = len.checked_div(width).unwrap_or(0);
        Self { start: elements.as_mut_ptr(), height, width, elements: PhantomData }
    }

    /// # Safety
    ///
    /// As for [`Parameter::in_global`].
    #[inline(always)]
    unsafe fn in_global(self) -> Self {
        // SAFETY: the caller's promise.
        Self { start: unsafe { ptx::assume_global(self.start) }, ..self }
    }

    /// # Safety
    ///
    /// The element is in bounds and this thread's, and nothing else refers to it for as long as `'b`.
    #[inline(always)]
    unsafe fn element<'b>(&self, row: usize, column: usize) -> &'b mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.start.add(row * self.width + column) }
    }
}

macro_rules! sides {
    () => {
        /// The number of rows of the whole matrix.
        #[inline(always)]
        pub fn height(&self) -> usize {
            self.0.height
        }

        /// The number of elements in a row.
        #[inline(always)]
        pub fn width(&self) -> usize {
            self.0.width
        }
    };
}

/// A kernel's parameter for a matrix whose rows the blocks share out, and their threads the elements of each.
///
/// ```
/// use warplock_device::{group::ThreadBlock, kernel, memory::OutputRows, ptx};
///
/// /// Divides each row by its sum.
/// #[kernel]
/// pub fn normalise(block: &mut ThreadBlock, mut shares: OutputRows<f32>, numbers: &[f32]) {
///     let width = shares.width();
///     for (row, shares) in shares.iter_mut() {
///         let numbers = &numbers[row * width..][..width];
///         let own = block.stride(width).map(|column| numbers[column]).sum::<f32>();
///         let sum = block.sum(own);
///         for (column, share) in shares {
///             *share = numbers[column] / sum;
///         }
///     }
/// }
///
/// let mut shares = [0.0; 6];
/// ptx::cpu::launch(2, 2, normalise((&mut shares, 3), &[1.0, 1.0, 2.0, 0.0, 6.0, 2.0]));
/// assert_eq!(shares, [0.25, 0.25, 0.5, 0.0, 0.75, 0.25]);
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct OutputRows<'a, T: Send>(pub(crate) Matrix<'a, T>);

// SAFETY: each thread's copy reaches other elements.
unsafe impl<T: Send> Parameter for OutputRows<'_, T> {
    #[inline(always)]
    unsafe fn in_global(self) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { self.0.in_global() })
    }
}

impl<T: Send> OutputRows<'_, T> {
    sides!();

    /// This block's rows, each with its index: the block's rank, and on in steps of the grid's size. A row is this
    /// thread's elements of it, each with its column: those of [`Group::stride`](crate::group::Group::stride).
    #[inline(always)]
    pub fn iter_mut(
        &mut self,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = (usize, &mut T)>)> {
        let matrix = &self.0;
        ptx::stride(ptx::block_rank(), ptx::grid_dim().count(), matrix.height).map(move |row| {
            let columns =
                ptx::stride(ptx::thread_rank() as usize, ptx::block_dim().count(), matrix.width);
            // SAFETY: each element is in bounds, comes once, and is no other thread's.
            (row, columns.map(move |column| (column, unsafe { matrix.element(row, column) })))
        })
    }
}

/// A kernel's parameter for a matrix of which each thread has one tile of `ROWS` × `COLUMNS` elements.
///
/// The tiles lie as the threads do in a grid of two dimensions, with x along a row. So a block of 16 × 16 threads with
/// tiles of 4 × 4 has a square of 64 × 64. Tiles are cut off at the matrix's edges, and the launch must cover it.
///
/// ```
/// use warplock_device::{kernel, memory::OutputTiles, ptx};
///
/// #[kernel]
/// pub fn times_table(mut products: OutputTiles<usize, 2, 1>) {
///     let (top, left) = products.corner();
///     for row in 0..2 {
///         if let Some(product) = products.get_mut(row, 0) {
///             *product = (top + row + 1) * (left + 1);
///         }
///     }
/// }
///
/// let mut products = [0; 9];
/// ptx::cpu::launch(2, (2, 2, 1), times_table((&mut products, 3)));
/// assert_eq!(products, [1, 2, 3, 2, 4, 6, 3, 6, 9]);
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct OutputTiles<'a, T: Send, const ROWS: usize, const COLUMNS: usize>(
    pub(crate) Matrix<'a, T>,
);

// SAFETY: each thread's copy reaches other elements.
unsafe impl<T: Send, const ROWS: usize, const COLUMNS: usize> Parameter
    for OutputTiles<'_, T, ROWS, COLUMNS>
{
    #[inline(always)]
    unsafe fn in_global(self) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { self.0.in_global() })
    }
}

impl<T: Send, const ROWS: usize, const COLUMNS: usize> OutputTiles<'_, T, ROWS, COLUMNS> {
    sides!();

    /// The row and the column in the matrix at which this thread's tile begins. They may lie outside it.
    #[inline(always)]
    pub fn corner(&self) -> (usize, usize) {
        const { assert!(ROWS <= 1 << 16 && COLUMNS <= 1 << 16, "a tile has sides of at most 65,536") };
        let wide = |ptx::Dim3 { x, y, z }| [x as usize, y as usize, z as usize];
        let [grid, block, sides, thread] = [
            wide(ptx::grid_dim()),
            wide(ptx::block_idx()),
            wide(ptx::block_dim()),
            wide(ptx::thread_idx()),
        ];
        // The layers along z lie below each other.
        let down = ((block[2] * grid[1] + block[1]) * sides[2] + thread[2]) * sides[1] + thread[1];
        (down * ROWS, (block[0] * sides[0] + thread[0]) * COLUMNS)
    }

    /// An element of this thread's tile, counted from its [corner](Self::corner), unless the matrix ends before it.
    ///
    /// # Panics
    ///
    /// If a tile has no such row or column.
    #[inline(always)]
    pub fn get_mut(&mut self, row: usize, column: usize) -> Option<&mut T> {
        assert!(row < ROWS && column < COLUMNS, "a thread's tile has no such element");
        let (top, left) = self.corner();
        let (row, column) = (top + row, left + column);
        // SAFETY: it is in bounds and in this thread's tile, and `self` stays borrowed.
        (row < self.0.height && column < self.0.width)
            .then(|| unsafe { self.0.element(row, column) })
    }
}
