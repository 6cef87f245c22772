//! Any sequence of calls on a collection gives what `std`'s gives, held to the same capacity.

#![cfg(not(loom))]

use std::collections::{BTreeMap, VecDeque};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use warplock_device::collections::{Full, HashMap, List, Queue, Stack};

/// Small ones, and one with several free lists.
fn capacity() -> impl Strategy<Value = u32> {
    prop_oneof![3 => 0..6_u32, 1 => Just(64)]
}

/// A value to push, or a pop.
fn steps() -> impl Strategy<Value = Vec<Option<u8>>> {
    vec(proptest::option::weighted(0.7, any::<u8>()), 0..250)
}

fn push(model: &mut VecDeque<u8>, capacity: u32, value: u8) -> Result<(), Full<u8>> {
    (model.len() < capacity as usize).then(|| model.push_back(value)).ok_or(Full(value))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn list(capacity in capacity(), steps in steps()) {
        let (list, mut model) = (List::with_capacity(capacity), VecDeque::new());
        for step in steps {
            match step {
                Some(value) => prop_assert_eq!(list.push_back(value), push(&mut model, capacity, value)),
                None => prop_assert_eq!(list.pop_front(), model.pop_front()),
            }
            prop_assert_eq!((list.front(), list.len()), (model.front().copied(), model.len()));
        }
        prop_assert_eq!(&VecDeque::from_iter(&list), &model);
        prop_assert_eq!(VecDeque::from_iter(list), model);
    }

    #[test]
    fn queue(capacity in capacity(), steps in steps()) {
        let (queue, mut model) = (Queue::with_capacity(capacity), VecDeque::new());
        for step in steps {
            match step {
                Some(value) => prop_assert_eq!(queue.try_push(value), push(&mut model, capacity, value)),
                None => prop_assert_eq!(queue.try_pop(), model.pop_front()),
            }
        }
        prop_assert_eq!(VecDeque::from_iter(queue), model);
    }

    #[test]
    fn stack(capacity in capacity(), steps in steps()) {
        let (stack, mut model) = (Stack::with_capacity(capacity), VecDeque::new());
        for step in steps {
            match step {
                Some(value) => prop_assert_eq!(stack.push(value), push(&mut model, capacity, value)),
                None => prop_assert_eq!(stack.pop(), model.pop_back()),
            }
        }
        prop_assert!(stack.into_iter().eq(model.into_iter().rev()));
    }

    #[test]
    fn map(capacity in 0..12_u32, steps in vec((0..5_u8, 0..16_u8, any::<[u64; 3]>()), 0..200)) {
        let (map, mut model) = (HashMap::with_capacity(capacity), BTreeMap::new());
        for (step, key, value) in steps {
            let has_room = model.len() < capacity as usize || model.contains_key(&key);
            let (room, full) = (has_room.then_some(()), Full((key, value)));
            let reverse = |held: &mut [u64; 3]| (*held, held.reverse()).0;
            match step {
                0 => prop_assert_eq!(map.insert(key, value), room.map(|()| model.insert(key, value)).ok_or(full)),
                1 => prop_assert_eq!(
                    map.upsert(key, value, reverse),
                    room.map(|()| reverse(model.entry(key).or_insert(value))).ok_or(full)
                ),
                2 => prop_assert_eq!(map.update(&key, reverse), model.get_mut(&key).map(reverse)),
                3 => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                _ => prop_assert_eq!(map.get(&key), model.get(&key).copied()),
            }
            prop_assert_eq!(map.contains_key(&key), model.contains_key(&key));
        }
        prop_assert_eq!(BTreeMap::from_iter(map), model);
    }
}
