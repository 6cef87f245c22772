//! The CPU test bed. `gpu-tests` holds its instructions to what a GPU does.

#![cfg(not(loom))]

use std::{collections::BTreeSet, sync::Mutex};

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    ptx::{self, cpu},
};

#[test]
fn every_thread_has_a_place_of_its_own() {
    let places = Mutex::new(BTreeSet::new());
    cpu::launch((1, 2, 1), (5, 4, 2), || {
        let ptx::Dim3 { x, y, z } = ptx::thread_idx();
        assert_eq!(ptx::lane_id(), (x + 5 * y + 20 * z) % 32);
        places.lock().unwrap().insert(ptx::grid_thread_rank());
    });
    assert!(places.into_inner().unwrap().into_iter().eq(0..80));
}

#[test]
fn lanes_on_different_paths_are_never_together() {
    cpu::launch(1, 32, || {
        let (mask, side) = match ptx::lane_id() % 2 {
            0 => (ptx::activemask(), 0x5555_5555),
            _ => (ptx::activemask(), 0xaaaa_aaaa_u32),
        };
        assert_eq!(mask & !side, 0);
        // SAFETY: these lanes are together.
        assert_eq!(unsafe { ptx::match_any(mask, mask) }, mask);
    });
}

#[test]
fn a_shared_variable_is_one_for_each_block() {
    let addresses = Mutex::new(BTreeSet::new());
    let blocks_done = Atomic::<u32>::new(0);
    cpu::launch(2, 2, || {
        let (first, second) = (ptx::shared!(u8), ptx::shared!(u8));
        assert!(ptx::is_shared(first) && ptx::is_global(&raw const blocks_done));
        addresses.lock().unwrap().extend([first.addr(), second.addr()]);
        // Both blocks stay until both have their variables, or an address could be used again.
        let mut done = blocks_done.fetch_add(1, Relaxed) + 1;
        while done < 4 {
            done = blocks_done.wait(done, Relaxed);
        }
    });
    assert_eq!(addresses.into_inner().unwrap().len(), 4);
}

#[test]
#[should_panic = "the kernel trapped"]
fn a_trap_ends_the_threads_that_wait() {
    let never = Atomic::<bool>::new(false);
    cpu::launch(1, 3, || match ptx::thread_rank() {
        0 => ptx::trap(),
        1 => assert!(never.wait(false, Relaxed)),
        // SAFETY: the test bed allows what a GPU does not.
        _ => unsafe { ptx::sync_threads() },
    });
}
