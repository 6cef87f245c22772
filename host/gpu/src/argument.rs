//! What a typed launch takes for each kind of parameter.

use cudarc::driver::{DevicePtr, DeviceSlice};
use warplock_device::{
    Portable,
    atomic::{Atomic, System, Value},
    collections::{AppendBuffer, HashMap, Heap, List, Pool, Queue, Stack, Table, WorkQueue},
    launch::{Argument, Bytes, Machine, Remote},
    memory::{Output, OutputRows, OutputTiles},
};

use crate::{Appended, Buffer, Error, Gpu, HeapList, Launch, Mapped, OnGpu, Result};

/// Adds an argument to a launch.
type Pass<'a> = Box<dyn FnOnce(Launch<'a>) -> Result<Launch<'a>> + 'a>;

impl Machine for Gpu {
    type Passed<'a> = Pass<'a>;
}

impl Remote for Gpu {
    fn pass_value<'a>(value: Bytes) -> Pass<'a> {
        Box::new(|mut launch| {
            launch.arguments.push(value);
            Ok(launch)
        })
    }
}

macro_rules! arguments {
    ($([$($parameters:tt)*] $Given:ty => $P:ty: $pass:expr;)*) => {$(
        // SAFETY: the memory holds values of the parameter's own type, whose bytes mean the same on the GPU. It is
        // borrowed exclusively unless the parameter is a shared reference to that type.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, $($parameters)*> Argument<'a, Gpu, $P> for $Given {
            fn pass(self) -> Pass<'a> {
                Box::new(move |launch| $pass(launch, self))
            }
        }
    )*};
}

arguments! {
    [T: Portable] &'a Buffer<T> => &'a [T]: slice;
    [T: Portable] &'a Buffer<T> => &'a T: exactly::<1, T>;
    [T: Portable, const N: usize] &'a Buffer<T> => &'a [T; N]: exactly::<N, T>;
    [T: Portable + Value] &'a mut Buffer<T> => &'a [Atomic<T>]: as_atomics;
    [T: Portable + Send] &'a mut Buffer<T> => Output<'a, T>: slice::<T, Buffer<T>>;
    [T: Portable + Send] (&'a mut Buffer<T>, usize) => OutputRows<'a, T>: matrix;
    [T: Portable + Send, const ROWS: usize, const COLUMNS: usize]
        (&'a mut Buffer<T>, usize) => OutputTiles<'a, T, ROWS, COLUMNS>: matrix;

    // The host uses mapped memory while the kernel runs, which only these atomics allow.
    [T: Portable + Value] &'a Mapped<Atomic<T, System>> => &'a [Atomic<T, System>]: slice;
    [T: Portable + Value] &'a Mapped<Atomic<T, System>> => &'a Atomic<T, System>: exactly::<1, _>;
    [T: Portable + Value, const N: usize]
        &'a Mapped<Atomic<T, System>> => &'a [Atomic<T, System>; N]: exactly::<N, _>;

    [T: Portable] &'a Appended<'_, T> => &'a [T]: slice;
    [T: Portable] &'a HeapList<T> => &'a List<T, Heap>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<AppendBuffer<T>> => &'a AppendBuffer<T>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<List<T>> => &'a List<T>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<Pool<T>> => &'a Pool<T>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<Queue<T>> => &'a Queue<T>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<Stack<T>> => &'a Stack<T>: exactly::<1, _>;
    [T: Portable] &'a OnGpu<WorkQueue<T>> => &'a WorkQueue<T>: exactly::<1, _>;
    [K: Portable, V: Portable] &'a OnGpu<Table<K, V>> => &'a Table<K, V>: exactly::<1, _>;
    [K: Portable, V: Portable] &'a OnGpu<HashMap<K, V>> => &'a HashMap<K, V>: exactly::<1, _>;
}

fn slice<'a, T, B: DevicePtr<T>>(launch: Launch<'a>, buffer: &'a B) -> Result<Launch<'a>> {
    Ok(launch.slice(buffer))
}

fn as_atomics<'a, T: Value>(launch: Launch<'a>, buffer: &'a Buffer<T>) -> Result<Launch<'a>> {
    const { Atomic::<T>::assert_like_its_value() };
    slice(launch, buffer)
}

fn exactly<'a, const LEN: usize, T>(
    launch: Launch<'a>,
    buffer: &'a impl DevicePtr<T>,
) -> Result<Launch<'a>> {
    let given = DeviceSlice::len(buffer);
    if given != LEN {
        let (kernel, position) = next_place(&launch);
        return Err(Error::ArgumentLength { kernel, position, expected: LEN, given });
    }
    Ok(launch.buffer(buffer))
}

fn matrix<'a, T>(
    mut launch: Launch<'a>,
    (buffer, width): (&'a mut Buffer<T>, usize),
) -> Result<Launch<'a>> {
    let len = buffer.len();
    if !len.is_multiple_of(width) {
        let (kernel, position) = next_place(&launch);
        return Err(Error::ArgumentWidth { kernel, position, len, width });
    }
    let (address, height) = (launch.borrow(buffer), len.checked_div(width).unwrap_or(0));
    Ok(launch.value([address, height as u64, width as u64]))
}

/// The kernel, and the position of the argument that is being passed.
fn next_place(launch: &Launch<'_>) -> (String, usize) {
    (launch.kernel.name().into(), launch.arguments.len() + 1)
}

/// Each call but the first must not compile.
#[cfg(doctest)]
mod mistakes {
    macro_rules! calls {
        ($($name:ident: $kind:literal, $call:literal;)*) => {$(
            #[doc = concat!("```", $kind, "
                use warplock_device::{atomic::Atomic, collections::Table, kernel, memory::Output};
                #[kernel] fn saxpy(_y: Output<f32>, _x: &[f32], _a: f32, _n: u32) {}
                #[kernel] fn mark(_flags: &[Atomic<u8>]) {}
                #[kernel] fn fill(_table: &Table<u32, u32>) {}
                let gpu = warplock_gpu::Gpu::open()?;
                let (mut y, x) = (gpu.zeroed::<f32>(4)?, gpu.zeroed::<f32>(4)?);
                _ = gpu.load(&[])?.launch(1, ", $call, ");
                Ok::<(), warplock_gpu::Error>(())\n```")]
            mod $name {}
        )*};
    }

    calls! {
        right: "no_run", "saxpy(&mut y, &x, 3.0, 4)";
        swapped_values: "compile_fail,E0277", "saxpy(&mut y, &x, 4_u32, 3.0_f32)";
        other_elements: "compile_fail,E0277", "saxpy(&mut y, &gpu.zeroed::<u32>(4)?, 3.0, 4)";
        shared_output: "compile_fail,E0277", "saxpy(&y, &x, 3.0, 4)";
        output_is_input: "compile_fail,E0502", "saxpy(&mut y, &y, 3.0, 4)";
        bytes_for_atomics: "compile_fail,E0277", "mark(&gpu.zeroed::<u8>(4)?)";
        lent_bytes_for_atomics: "compile_fail,E0080", "mark(&mut gpu.zeroed::<u8>(4)?)";
        table_in_a_buffer: "compile_fail,E0277", "fill(&gpu.upload([Table::<u32, u32>::with_capacity(4)])?)";
    }
}
