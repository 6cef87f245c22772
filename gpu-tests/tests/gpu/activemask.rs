//! A mask from `ptx::activemask` holds across a branch, in a warp that a yield has split.

use warplock_toolchain::Toolchain;

use crate::harness::{on_each_target, source};

const LINKS: u32 = 1 << 20;

/// The fault is rare and depends on timing, so this looks for its cause: with a bare `activemask`, the
/// shuffle's guard has no `MATCH`.
#[test]
fn ptxas_compares_the_lanes_masks_before_a_shuffle() {
    let (toolchain, target) = (Toolchain::new().unwrap(), "sm_90".parse().unwrap());
    let ptx = toolchain.compile(&source("activemask"), target).unwrap();
    let sass = toolchain.disassemble(&toolchain.assemble(&ptx, target).unwrap()).unwrap();
    let (before_the_shuffle, _) = sass.split_once("SHFL").unwrap();
    assert!(before_the_shuffle.contains("MATCH.ANY"), "{sass}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_shuffle_waits_for_every_lane_of_its_mask() {
    // One cycle through all the links, so that every chain reaches one that ends it.
    let mut order = Vec::from_iter(0..LINKS);
    fastrand::Rng::with_seed(6).shuffle(&mut order);
    let mut links = vec![order[0]; LINKS as usize];
    order.windows(2).for_each(|pair| links[pair[0] as usize] = pair[1]);

    on_each_target("activemask", |rig| {
        let (links, next) = (rig.gpu.upload(&*links).unwrap(), rig.gpu.upload([1_u64]).unwrap());
        let misses = rig.gpu.zeroed::<u32>(1).unwrap();
        let launch = rig.launch("draw", 132, 256).slice(&links).slice(&next).value(500_u32);
        // SAFETY: these are the kernel's parameters, and each link is the index of another.
        unsafe { launch.buffer(&misses).run() }.unwrap();
        assert_eq!(misses.to_vec().unwrap(), [0]);
        assert_eq!(next.to_vec().unwrap(), [1 + 132 * 256 * 500]);
    });
}
