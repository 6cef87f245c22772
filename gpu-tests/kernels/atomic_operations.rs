//! A kernel for each type of atomic, which does whatever operations the host lists.
//!
//! The host's tests include this file, and also run it on the CPU test bed.

#![cfg_attr(target_arch = "nvptx64", no_std, feature(abi_ptx))]

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};
use half::{bf16, f16};
use warplock_device::{
    atomic::{
        Atomic, Bitwise, Device, Integer, Layout, Number, Ordering::Relaxed, Packed, Padded, Value,
    },
    kernel, ptx,
};

/// A method of `Atomic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Operation {
    Load,
    Store,
    Swap,
    CompareExchange,
    /// `fetch_update` with an xor that is refused if the low word of the result is a multiple of 7.
    Update,
    Add,
    Sub,
    Mul,
    Min,
    Max,
    StoreAdd,
    StoreSub,
    StoreMin,
    StoreMax,
    And,
    Or,
    Xor,
    Nand,
    StoreAnd,
    StoreOr,
    StoreXor,
    SaturatingAdd,
    SaturatingSub,
    Inc,
    Dec,
}

/// Where the atomics are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(u32)]
pub enum Space {
    Global,
    /// For one block.
    Shared,
    /// The host moves them there and back, with `to_heap` and `from_heap`.
    Heap,
    /// For one thread.
    Stack,
}

/// One operation. Values are the low bits of a `u128`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Step {
    pub operation: Operation,
    /// Which atomic.
    pub index: u32,
    pub operand: u128,
    /// For `CompareExchange`.
    pub expected: u128,
}

/// The bytes that hold the atomics.
#[derive(Debug, Zeroable)]
#[repr(C, align(16))]
pub struct Memory(pub [Atomic<u64>; 128]);

impl Memory {
    fn copy_to(&self, other: &Self) {
        let mut index = 0;
        while let Some((from, to)) = self.0.get(index as usize).zip(other.0.get(index as usize)) {
            to.store(from.load(Relaxed), Relaxed);
            index = ptx::opaque(index + 1_u32);
        }
    }
}

fn bits(value: impl NoUninit) -> u128 {
    let mut bytes = [0; 16];
    bytes[..size_of_val(&value)].copy_from_slice(bytemuck::bytes_of(&value));
    u128::from_le_bytes(bytes)
}

fn value<T: CheckedBitPattern>(bits: u128) -> T {
    bytemuck::checked::try_pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
        .unwrap_or_else(|_| ptx::trap())
}

// Each of these gives the old value, or the operand where there is none, or `None` for another's operation.

fn any<T: Value + CheckedBitPattern, L: Layout>(
    atomic: &Atomic<T, Device, L>,
    step: &Step,
) -> Option<T> {
    let operand = value(step.operand);
    Some(match step.operation {
        Operation::Load => atomic.load(Relaxed),
        Operation::Store => (atomic.store(operand, Relaxed), operand).1,
        Operation::Swap => atomic.swap(operand, Relaxed),
        Operation::CompareExchange => {
            let outcome = atomic.compare_exchange(value(step.expected), operand, Relaxed, Relaxed);
            let (Ok(old) | Err(old)) = outcome;
            assert!(outcome.is_ok() == (bits(old) == step.expected));
            old
        }
        Operation::Update => {
            let next =
                |old| Some(bits(old) ^ step.operand).filter(|&new| !(new as u32).is_multiple_of(7));
            let outcome = atomic.fetch_update(Relaxed, Relaxed, |old| next(old).map(value));
            let (Ok(old) | Err(old)) = outcome;
            assert!(outcome.is_ok() == next(old).is_some());
            old
        }
        _ => return None,
    })
}

fn number<T: Number, L: Layout>(atomic: &Atomic<T, Device, L>, step: &Step) -> Option<T> {
    let operand = value(step.operand);
    Some(match step.operation {
        Operation::Add => atomic.fetch_add(operand, Relaxed),
        Operation::Sub => atomic.fetch_sub(operand, Relaxed),
        Operation::Mul => atomic.fetch_mul(operand, Relaxed),
        Operation::Min => atomic.fetch_min(operand, Relaxed),
        Operation::Max => atomic.fetch_max(operand, Relaxed),
        Operation::StoreAdd => (atomic.store_add(operand, Relaxed), operand).1,
        Operation::StoreSub => (atomic.store_sub(operand, Relaxed), operand).1,
        Operation::StoreMin => (atomic.store_min(operand, Relaxed), operand).1,
        Operation::StoreMax => (atomic.store_max(operand, Relaxed), operand).1,
        _ => return None,
    })
}

fn bitwise<T: Bitwise + CheckedBitPattern, L: Layout>(
    atomic: &Atomic<T, Device, L>,
    step: &Step,
) -> Option<T> {
    let operand = value(step.operand);
    Some(match step.operation {
        Operation::And => atomic.fetch_and(operand, Relaxed),
        Operation::Or => atomic.fetch_or(operand, Relaxed),
        Operation::Xor => atomic.fetch_xor(operand, Relaxed),
        Operation::Nand => atomic.fetch_nand(operand, Relaxed),
        Operation::StoreAnd => (atomic.store_and(operand, Relaxed), operand).1,
        Operation::StoreOr => (atomic.store_or(operand, Relaxed), operand).1,
        Operation::StoreXor => (atomic.store_xor(operand, Relaxed), operand).1,
        _ => return None,
    })
}

fn integer<T: Integer, L: Layout>(atomic: &Atomic<T, Device, L>, step: &Step) -> Option<T> {
    let operand = value(step.operand);
    Some(match step.operation {
        Operation::SaturatingAdd => atomic.fetch_saturating_add(operand, Relaxed),
        Operation::SaturatingSub => atomic.fetch_saturating_sub(operand, Relaxed),
        Operation::Inc => atomic.fetch_inc(operand, Relaxed),
        Operation::Dec => atomic.fetch_dec(operand, Relaxed),
        _ => return number(atomic, step).or_else(|| bitwise(atomic, step)),
    })
}

/// Runs `body` on a copy of `memory` in `space`, and copies the result back.
///
/// # Safety
///
/// Every thread of the block makes this call.
#[inline(always)]
unsafe fn in_space(space: Space, [memory, shared]: [&Memory; 2], body: impl FnOnce(&Memory)) {
    let is_copier = matches!(space, Space::Shared | Space::Stack) && ptx::thread_rank() == 0;
    let mut stack = core::mem::MaybeUninit::<Memory>::uninit();
    let place = match space {
        Space::Global | Space::Heap => memory,
        Space::Shared => shared,
        Space::Stack => stack.write(Memory::zeroed()),
    };
    if is_copier {
        memory.copy_to(place);
    }
    // SAFETY: every thread reaches each barrier.
    unsafe {
        ptx::sync_threads();
        body(place);
        ptx::sync_threads();
    }
    if is_copier {
        place.copy_to(memory);
    }
}

/// Copies `memory` to the heap, with one thread.
#[cfg(target_arch = "nvptx64")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn to_heap(memory: &Memory, copy: &mut *mut Memory) {
    *copy = ptx::malloc(size_of::<Memory>()).cast();
    // SAFETY: the block is large enough and aligned, and is only stored to.
    memory.copy_to(unsafe { copy.as_ref() }.unwrap());
}

/// Copies `copy` back and frees it, with one thread.
///
/// # Safety
///
/// `copy` is from `to_heap`, and is not used again.
#[cfg(target_arch = "nvptx64")]
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn from_heap(memory: &Memory, copy: *mut Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        (*copy).copy_to(memory);
        ptx::free(copy.cast());
    }
}

/// What a kernel is on the CPU test bed.
#[cfg(not(target_arch = "nvptx64"))]
pub type Kernel = for<'a> fn(
    &'a Memory,
    Space,
    &'a [Step],
    &'a [[Atomic<u64>; 2]],
)
    -> warplock_device::launch::Call<'a, warplock_device::launch::TestBed>;

macro_rules! kernels {
    ($($(#[since = $sm:literal])? $name:ident: $T:ty, $Layout:ty, $more:ident;)*) => {
        $(
            #[cfg(any(not(target_arch = "nvptx64"), all($(target_feature = $sm)?)))]
            /// Shares the steps out among the threads, and stores the old value of each.
            #[kernel]
            pub fn $name(
                memory: &Memory,
                space: Space,
                steps: &[Step],
                olds: &[[Atomic<u64>; 2]],
                #[shared] shared: &Memory,
            ) {
                let run = |memory: &Memory| {
                    let atomics = core::ptr::from_ref(memory).cast::<Atomic<$T, Device, $Layout>>();
                    let mut next = ptx::grid_thread_rank();
                    while let Some(step) = steps.get(next) {
                        // SAFETY: the host fills the memory with such atomics, and keeps indices inside it.
                        let atomic = unsafe { &*atomics.add(step.index as usize) };
                        let old = bits(any(atomic, step).or_else(|| $more(atomic, step)).unwrap());
                        olds[next][0].store(old as u64, Relaxed);
                        olds[next][1].store((old >> 64) as u64, Relaxed);
                        next += ptx::grid_dim().count() * ptx::block_dim().count();
                    }
                };
                // SAFETY: every thread is here.
                unsafe { in_space(space, [memory, shared], run) };
            }
        )*

        /// Every kernel, by name.
        #[cfg(not(target_arch = "nvptx64"))]
        pub const KERNELS: &[(&str, Kernel)] = &[$((stringify!($name), |memory, space, steps, olds| $name(memory, space, steps, olds))),*];
    };
}

kernels! {
    packed_bool: bool, Packed, bitwise;
    packed_u8: u8, Packed, integer;
    packed_i8: i8, Packed, integer;
    packed_u16: u16, Packed, integer;
    packed_i16: i16, Packed, integer;
    packed_f16: f16, Packed, number;
    packed_bf16: bf16, Packed, number;
    owned_bool: bool, Padded, bitwise;
    owned_u8: u8, Padded, integer;
    owned_i8: i8, Padded, integer;
    owned_u16: u16, Padded, integer;
    owned_i16: i16, Padded, integer;
    owned_f16: f16, Padded, number;
    owned_bf16: bf16, Padded, number;
    owned_u32: u32, Padded, integer;
    owned_i32: i32, Padded, integer;
    owned_f32: f32, Padded, number;
    owned_u64: u64, Padded, integer;
    owned_i64: i64, Padded, integer;
    owned_usize: usize, Padded, integer;
    owned_f64: f64, Padded, number;
    #[since = "sm_90"]
    owned_u128: u128, Padded, integer;
    #[since = "sm_90"]
    owned_i128: i128, Padded, integer;
}
