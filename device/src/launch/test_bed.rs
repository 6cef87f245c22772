//! A call on the CPU, where an argument is the parameter itself.

use std::vec::Vec;

use super::{Argument, Bytes, Call, Machine};
use crate::atomic::{Atomic, Value};
use crate::memory::{Matrix, Output, OutputRows, OutputTiles};
use crate::ptx::cpu::Runnable;

/// The machine that [`ptx::cpu`](crate::ptx::cpu) emulates.
#[derive(Debug)]
pub enum TestBed {}

impl Machine for TestBed {
    type Passed<'a> = Bytes;
}

// SAFETY: its threads only copy the arguments, which is what a kernel's parameters allow.
unsafe impl Sync for Call<'_, TestBed> {}

impl Runnable for Call<'_, TestBed> {
    fn cluster(&self) -> Option<u32> {
        Some(self.parts.cluster).filter(|&blocks| blocks != 0)
    }

    unsafe fn run_thread(&self) {
        // SAFETY: the caller's promise, and that of `Call::new`.
        unsafe { (self.thread)(&self.parts.arguments) }
    }
}

// SAFETY: it is the parameter.
#[diagnostic::do_not_recommend]
unsafe impl<'a, P: Copy + 'a> Argument<'a, TestBed, P> for P {
    fn pass(self) -> Bytes {
        Bytes::of(self)
    }
}

macro_rules! arguments {
    ([$($parameters:tt)*] $given:pat = $Given:ty => $P:ty: $value:expr) => {
        // SAFETY: the value is made from the borrow, and lasts as long.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, $($parameters)*> Argument<'a, TestBed, $P> for $Given {
            fn pass(self) -> Bytes {
                let $given = self;
                Bytes::of::<$P>($value)
            }
        }
    };
    (mut [$($size:tt)*] $Elements:ty) => {
        arguments!([T: Send, $($size)*] all = &'a mut $Elements => Output<'a, T>: Output::new(all));
        arguments!([T: Value, $($size)*] all = &'a mut $Elements => &'a [Atomic<T>]: atomics(all));
        arguments!([T: Send, $($size)*] (all, width) = (&'a mut $Elements, usize)
            => OutputRows<'a, T>: OutputRows(Matrix::new(all, width)));
        arguments!([T: Send, const ROWS: usize, const COLUMNS: usize, $($size)*] (all, width) = (&'a mut $Elements, usize)
            => OutputTiles<'a, T, ROWS, COLUMNS>: OutputTiles(Matrix::new(all, width)));
    };
}

arguments!([T] all = &'a Vec<T> => &'a [T]: all);
arguments!([T, const N: usize] all = &'a [T; N] => &'a [T]: all);
arguments!(mut [] [T]);
arguments!(mut [] Vec<T>);
arguments!(mut [const N: usize] [T; N]);

fn atomics<T: Value>(values: &mut [T]) -> &[Atomic<T>] {
    const { Atomic::<T>::assert_like_its_value() };
    // SAFETY: the two have one layout, and the values are borrowed exclusively.
    unsafe { core::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) }
}
