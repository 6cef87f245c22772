//! The faults that CAS loops are known for, and the values that have an encoding of their own.
//!
//! `gpu-tests` has the model that every operation on every type is checked against.

#![cfg(not(loom))]

use std::sync::Mutex;

use half::f16;
use proptest::{prelude::*, test_runner::RngSeed};
use warplock_device::{
    atomic::{ArgMax, ArgMin, Atomic, AtomicPtr, Block, Ordering::*, PackedArray, Tagged},
    ptx::{self, cpu},
};

#[test]
fn a_nan_ends_every_loop() {
    let (word, half) = (Atomic::<f64>::new(f64::NAN), Atomic::<f16>::new(f16::NAN));
    cpu::launch(1, 16, || {
        assert!(word.fetch_mul(2.0, Relaxed).is_nan());
        assert!(word.update(Relaxed, Relaxed, |old| old + 1.0).is_nan());
        assert!(half.fetch_max(f16::NAN, Release).is_nan());
    });
    assert!(Atomic::<f32>::new(f32::NAN).compare_exchange(f32::NAN, 1.0, Relaxed, Relaxed).is_ok());
}

#[test]
fn min_and_max_know_signs_zeroes_and_nans() {
    let nan = f32::NAN;
    for (a, b, least, greatest) in [
        (-0.0, 0.0, -0.0, 0.0),
        (-1.0, 1.0, -1.0, 1.0),
        (-2.0, -1.0, -2.0, -1.0),
        (-1.0, -0.0, -1.0, -0.0),
        (nan, -1.0, -1.0, -1.0),
        (nan, 1.0, 1.0, 1.0),
        (-nan, -1.0, -1.0, -1.0),
        (-nan, 1.0_f32, 1.0_f32, 1.0_f32),
    ] {
        // A releasing update cannot stop at its first look.
        for (stored, operand, order) in
            [(a, b, Relaxed), (b, a, Relaxed), (a, b, Release), (b, a, Release)]
        {
            let (low, high) = (Atomic::<f32>::new(stored), Atomic::<f32>::new(stored));
            let olds = [low.fetch_min(operand, order), high.fetch_max(operand, order)];
            assert_eq!(olds.map(f32::to_bits), [stored.to_bits(); 2]);
            let ends = [low.into_inner(), high.into_inner()];
            assert_eq!(
                ends.map(f32::to_bits),
                [least, greatest].map(f32::to_bits),
                "{stored}, {operand}"
            );
        }
    }
}

#[test]
fn a_byte_is_deaf_to_its_neighbours_and_leaves_them_alone() {
    let bytes = PackedArray::<u8, 4>::new([0; 4]);
    cpu::launch(4, 1, || {
        for count in (0..=255).cycle().take(256 * 40) {
            let own = &bytes[ptx::block_rank()];
            assert_eq!(
                own.compare_exchange(count, count.wrapping_add(1), Relaxed, Relaxed),
                Ok(count)
            );
        }
    });
    cpu::launch(1, 16, || {
        bytes[1].fetch_sub(1, Relaxed);
    });
    assert_eq!(bytes.into_inner(), [0, 240, 0, 0]);
}

#[test]
fn a_retry_starts_from_the_newest_value() {
    let (word, mut seen) = (Atomic::<u32>::new(0), Vec::new());
    // Enough failures to go from trying alone to trying as a team.
    word.update(Relaxed, Relaxed, |old| {
        seen.push(old);
        if old < 10 {
            word.store(old + 1, Relaxed);
        }
        old + 100
    });
    assert_eq!((seen, word.into_inner()), ((0..=10).collect(), 110));
}

#[test]
fn lanes_that_share_a_cas_each_get_their_own_outcome() {
    let (stock, outcomes) = (Atomic::<u32>::new(20), Mutex::new(Vec::new()));
    cpu::launch(1, 32, || {
        let outcome = stock.fetch_update(AcqRel, Acquire, |left| left.checked_sub(1));
        outcomes.lock().unwrap().push(outcome);
    });
    let mut outcomes = outcomes.into_inner().unwrap();
    outcomes.sort();
    assert_eq!(outcomes, (1..=20).map(Ok).chain([Err(0); 12]).collect::<Vec<_>>());
}

#[test]
fn an_owned_atomic_is_a_whole_aligned_word() {
    fn layout<T>() -> [usize; 2] {
        [size_of::<T>(), align_of::<T>()]
    }
    assert_eq!(
        [layout::<Atomic<bool>>(), layout::<Atomic<f16>>(), layout::<Atomic<[u8; 4]>>()],
        [[4; 2]; 3]
    );
    assert_eq!(
        [layout::<Atomic<f64>>(), layout::<AtomicPtr<u8>>(), layout::<Atomic<Tagged<u8>>>()],
        [[8; 2]; 3]
    );
    assert_eq!([layout::<Atomic<u128>>(), layout::<PackedArray<u8, 8>>()], [[16, 16], [8, 4]]);
}

#[test]
#[should_panic = "aligned to its size"]
fn a_misaligned_address_is_refused() {
    let mut words = [0_u32; 2];
    // SAFETY: the bytes are ours.
    unsafe { Atomic::<u16>::from_ptr(words.as_mut_ptr().byte_add(1).cast()) };
}

#[test]
fn a_wait_returns_the_new_value() {
    let flag = Atomic::<f32>::new(0.0);
    cpu::launch(2, 1, || match ptx::block_rank() {
        0 => assert!(flag.wait(0.0, Acquire).is_sign_negative()),
        _ => flag.store(-0.0, Release),
    });
}

#[test]
fn a_pointer_moves_and_takes_marks() {
    let mut array = [0_u32; 4];
    let [first, last] = [&raw mut array[0], &raw mut array[3]];
    let atomic = AtomicPtr::<u32>::default();
    assert_eq!(atomic.compare_exchange(first, last, Relaxed, Relaxed), Err(std::ptr::null_mut()));
    assert!(atomic.swap(last, Relaxed).is_null());
    assert_eq!(atomic.fetch_ptr_sub(3, Relaxed), last);
    assert_eq!(atomic.fetch_or(1, Relaxed), first);
    assert_eq!(atomic.fetch_and(!1, Relaxed).addr(), first.addr() + 1);
    assert_eq!(atomic.fetch_update(Relaxed, Relaxed, |old| Some(old.wrapping_add(3))), Ok(first));
    assert_eq!(atomic.update(Relaxed, Relaxed, |_| first), last);
    assert_eq!(atomic.try_update(Relaxed, Relaxed, |_| None), Err(first));
}

#[test]
fn the_scope_need_not_be_named_unless_it_is_narrow() {
    let mut plain = 1_u32;
    // SAFETY: nothing else uses the word meanwhile.
    assert_eq!(unsafe { Atomic::from_ptr(&raw mut plain) }.swap(2, Relaxed), 1);
    assert_eq!(Atomic::new(plain).load(Relaxed), 2);
    assert_eq!(Atomic::<_, Block>::scoped(plain).load(Relaxed), 2);
    let counts: [Atomic<u32, Block>; 100] = bytemuck::Zeroable::zeroed();
    assert_eq!(counts[99].load(Relaxed), 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_best_candidate_wins_in_any_order(
        candidates in prop::collection::vec((prop_oneof![prop::num::f64::ANY, Just(1.0), Just(-0.0)], 0..9_u32), 0..12),
    ) {
        let (least, greatest) = (Atomic::<ArgMin<f64>>::default(), Atomic::<ArgMax<f32>>::default());
        for &(value, index) in &candidates {
            least.fetch_min(ArgMin::new(value, index), Relaxed);
            greatest.fetch_max(ArgMax::new(value as f32, index), Release);
        }
        let numbers = candidates.into_iter().filter(|(value, _)| !value.is_nan());
        let narrowed = numbers.clone().map(|(value, index)| (value as f32, index));
        let expected = (
            numbers.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))),
            narrowed.min_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))),
        );
        // The text tells -0.0 from 0.0.
        let found = (least.into_inner().get(), greatest.into_inner().get());
        prop_assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    }

    #[test]
    fn an_integer_candidate_keeps_its_value(value: i8, index in 0..u32::MAX) {
        prop_assert_eq!([ArgMin::new(value, index).get(), ArgMax::new(value, index).get()], [Some((value, index)); 2]);
    }

    #[test]
    fn a_tag_and_its_pointer_leave_each_other_alone(slot in 0..1_usize << 45, tag: u32) {
        let ptr = std::ptr::without_provenance_mut::<u64>(slot * 8);
        let tagged = Tagged::new(ptr, tag);
        prop_assert_eq!((tagged.ptr(), tagged.tag()), (ptr, tag % (1 << 19)));
        prop_assert_eq!(tagged.with_tag(u32::MAX).succeeded_by(ptr), Tagged::new(ptr, 0));
    }
}
