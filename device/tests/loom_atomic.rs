//! Every interleaving of two threads on the atomics. Run with `RUSTFLAGS='--cfg loom'`.

#![cfg(loom)]

use std::sync::Arc;

use loom::thread;
use warplock_device::{
    atomic::{Atomic, Device, Ordering, Ordering::*, PackedArray, fence},
    ptx::cpu::model,
};

fn pass_a_message(publish: fn(&Atomic<f32>), order: Ordering) {
    model(move || {
        let shared = Arc::new((Atomic::<u32>::new(1), Atomic::<f32>::new(2.0)));
        let theirs = Arc::clone(&shared);
        // The writer goes first. Loom recalls only the latest load of a word, which would be the writer's own.
        let reader = thread::spawn(move || {
            if theirs.1.load(order) == 6.0 {
                assert_eq!(theirs.0.load(Relaxed), 7, "stale data");
            }
        });
        shared.0.store(7, Relaxed);
        publish(&shared.1);
        reader.join().unwrap();
    });
}

#[test]
fn a_cas_loop_releases() {
    pass_a_message(|flag| _ = flag.fetch_mul(3.0, Release), Acquire);
    pass_a_message(|flag| _ = flag.fetch_max(6.0, SeqCst), SeqCst);
    pass_a_message(
        |flag| {
            fence(Release, Device);
            flag.store_add(4.0, Relaxed);
        },
        Acquire,
    );
}

#[test]
#[should_panic = "stale data"]
fn loom_sees_a_missing_release() {
    pass_a_message(|flag| _ = flag.fetch_mul(3.0, Relaxed), Acquire);
}

#[test]
fn a_neighbours_change_fails_no_exchange_and_is_not_lost() {
    model(|| {
        let bytes = Arc::new(PackedArray::<u8, 4>::new([3; 4]));
        let theirs = Arc::clone(&bytes);
        let neighbour = thread::spawn(move || {
            theirs[1].fetch_add(254, Relaxed);
            theirs[3].store(9, Relaxed);
        });
        assert_eq!(bytes[2].compare_exchange(3, 4, Relaxed, Relaxed), Ok(3));
        neighbour.join().unwrap();
        assert_eq!(Arc::into_inner(bytes).unwrap().into_inner(), [3, 1, 4, 9]);
    });
}
