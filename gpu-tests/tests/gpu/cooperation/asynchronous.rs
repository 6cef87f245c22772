//! The instructions for copies, named barriers and registers.

use super::{Machine, Shape, random};

#[path = "../../../kernels/asynchronous.rs"]
mod kernels;

on_both!("asynchronous": a_warp_hands_its_copies_to_another, a_bulk_copy_goes_there_and_back);

fn a_warp_hands_its_copies_to_another(machine: &Machine<'_>) {
    let values = random(128);
    for (rank, record) in machine.run(named!(copies), Shape::new(1, 64), &values).iter().enumerate()
    {
        let copied = if rank < 32 { &[0; 4] } else { &values[4 * (rank - 32)..][..4] };
        let warp = || values[rank / 32 * 32..][..32].iter().copied();
        let reduced = [
            2,
            warp().fold(!0, |all, value| all & value) | 0xff,
            warp().fold(0, |any, value| any | value) & 0xf0f,
            warp().fold(0, |odd, value| odd ^ value),
            warp().min_by_key(|value| value.cast_signed()).unwrap(),
            warp().max_by_key(|value| value.cast_signed()).unwrap(),
        ];
        assert_eq!(record[..10], [copied, &reduced].concat());
    }
}

fn a_bulk_copy_goes_there_and_back(machine: &Machine<'_>) {
    if !matches!(machine, Machine::Gpu(rig) if rig.target.ptx().number() < 90) {
        let values = random(16);
        assert_eq!(machine.run(named!(bulk), Shape::new(1, 256), &values)[0][..], values);
    }
}
