//! The mistakes in a kernel's signature that the compiler refuses, each with what it says.

use rayon::prelude::*;
use warplock_toolchain::{Error, Source, Toolchain};

#[test]
fn a_kernel_that_could_race_or_is_malformed_is_refused_with_the_remedy() {
    let cases = [
        ("#[kernel] fn k(bins: &mut [f32]) {}", "take an `Output<T>`"),
        (
            "#[kernel] fn k(slot: &mut u32) {}",
            "cannot take `&mut u32`, since every thread would hold it",
        ),
        (
            "type Bins<'a> = &'a mut [u32]; #[kernel] fn k(bins: Bins<'_>) {}",
            "cannot share `&mut [u32]`",
        ),
        ("#[kernel] fn k(count: &Cell<u32>) {}", "cannot share `&core::cell::Cell<u32>`"),
        ("#[kernel] fn k(count: &RefCell<u32>) {}", "take an `Atomic` or a `Mutex` by reference"),
        ("#[kernel] fn k(a: &mut ThreadBlock, b: &mut ThreadBlock) {}", "takes one `ThreadBlock`"),
        ("#[kernel] fn k(_: &mut ThreadBlock<64, 64>) {}", "from 1 to 1024 threads"),
        ("#[kernel(threads = 256)] fn k() {}", "take a parameter such as `&mut ThreadBlock<256>`"),
        ("#[kernel(max_threads = 64)] fn k(_: &mut ThreadBlock<32>) {}", "needs no `max_threads`"),
        ("#[kernel] fn k<T>() {}", "instances(k_f32<f32>)"),
        ("#[kernel(instances(a<u8, u8>))] fn k<T>() {}", "the function's 1 generic argument(s)"),
        ("#[kernel] fn k() -> u32 { 0 }", "a kernel returns nothing"),
        ("#[kernel] fn k(#[shared] x: &mut [f32; 4]) {}", "takes a `Tile`"),
        ("#[kernel] fn k(#[shared] x: &Cell<u32>) {}", "cannot be `#[shared]` like this"),
        (
            "#[kernel] fn k(#[shared] x: &'static Atomic<u32>) {}",
            "requires that borrow lasts for `'static`",
        ),
        ("#[kernel] fn k(#[shared(of = x)] x: &u32) {}", "name a parameter that the host passes"),
        (
            "#[kernel] fn k(#[shared] a: Tile<u8>, #[shared] b: Tile<u8>) {}",
            "put the arrays in a tuple",
        ),
        ("#[kernel] fn k(#[shared] a: Tile<[bool; 4]>) {}", "a `Tile` cannot hold `bool`"),
        (
            "#[kernel] fn k(block: &mut ThreadBlock, #[shared] mut tile: Tile<[u32; 4]>) {
                let old = tile.fill(block, |_| ());
                tile.fill(block, |tile| tile[0].set(old[1]));
            }",
            "cannot borrow `tile` as mutable more than once",
        ),
        ("#[derive(Portable)] struct Pair(u8, u32);", "add `#[repr(C)]`"),
        (
            "#[derive(Portable)] #[repr(C)] struct Far(&'static u8);",
            "may not mean the same on the host",
        ),
    ];
    cases.par_iter().for_each(|(item, remedy)| {
        let text = format!(
            "#![no_std]
            #![forbid(unsafe_code)]
            #![allow(unused)]
            use core::cell::*;
            use warplock_device::{{Portable, atomic::*, group::*, kernel, memory::*}};
            {item}"
        );
        let source = Source::rust("mistake", text);
        match Toolchain::new().unwrap().compile(&source, "sm_90".parse().unwrap()) {
            Err(Error::Rejected(said)) => {
                assert!(said.to_string().contains(remedy), "{item}: {said}");
            }
            other => panic!("`{item}` was taken: {:?}", other.map(drop)),
        }
    });
}
