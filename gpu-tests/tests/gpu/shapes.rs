//! `warplock-gpu`: clusters, and shared memory beyond what a kernel has unasked.

use warplock_gpu::{Error, Gpu, Kernel, Launch};

use crate::harness;

/// A kernel with 1 KiB of static shared memory, each of whose blocks adds its cluster's size to a word.
fn kernel(gpu: &Gpu, directives: &str) -> Kernel {
    let ptx = format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 total) {directives} {{
            .shared .u32 own[256]; .reg .u64 %total; .reg .u32 %size;
            ld.param.u64 %total, [total]; mov.u32 %size, %cluster_nctarank;
            st.volatile.shared.u32 [own + 1020], %size; red.add.u32 [%total], %size; ret; }}"
    );
    gpu.load(ptx.as_bytes()).unwrap().kernel("k").unwrap()
}

fn total(gpu: &Gpu, launch: Launch<'_>) -> Result<u32, Error> {
    let total = gpu.zeroed::<u32>(1)?;
    // SAFETY: the kernel takes one word.
    unsafe { launch.value(total.address()).run() }?;
    Ok(total.to_vec()?[0])
}

#[test]
#[ignore = "needs a GPU of sm_90 or later"]
fn blocks_are_launched_in_the_clusters_that_were_asked_for() {
    let gpu = harness::gpu();
    let (free, fixed) = (kernel(&gpu, ""), kernel(&gpu, ".reqnctapercluster 2"));
    for (launch, expected) in [
        (free.launch(16, 1), 16),
        (free.launch(16, 1).cluster(4), 16 * 4),
        (free.launch([4, 4], 1).cluster([2, 4]).cooperative(), 16 * 8),
        (free.launch(16, 1).cluster(16), 16 * 16),
        (fixed.launch(16, 1), 16 * 2),
        (fixed.launch(16, 1).cluster(2), 16 * 2),
    ] {
        assert_eq!(total(&gpu, launch).unwrap(), expected);
    }
    for (launch, expected) in [
        (free.launch(6, 1).cluster(4), "a grid of 6 is not a whole number of them"),
        (free.launch(6, 1).cluster(0), "a grid of 6 is not a whole number of them"),
        (free.launch(64, 1).cluster(64), "the GPU has no room for one"),
        (free.launch(1 << 20, 1).cluster(2).cooperative(), "cannot be resident at once"),
        (fixed.launch(3, 1), "a grid of 3 is not a whole number of them"),
        (fixed.launch(4, 1).cluster(4), "it was compiled for clusters of 2"),
    ] {
        let message = total(&gpu, launch).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
#[ignore = "needs a GPU of sm_90 or later"]
fn a_block_can_have_all_the_shared_memory_that_its_static_part_leaves() {
    let gpu = harness::gpu();
    assert!(kernel(&gpu, "").largest_resident_grid(256, 64 << 10).unwrap() > 0);
    let kernel = kernel(&gpu, "");
    let with = |bytes| total(&gpu, kernel.launch(1, 1).shared_memory(bytes));
    assert_eq!(with(48 << 10).unwrap(), 1);
    let Err(Error::SharedMemory { most, .. }) = with(u32::MAX) else { panic!("it was launched") };
    assert_eq!(with(most).unwrap(), 1);
    assert!(matches!(with(most + 1), Err(Error::SharedMemory { .. })));
}
