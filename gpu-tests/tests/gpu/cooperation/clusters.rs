//! The shared memory of a cluster.

use super::{Machine, Shape, random};

#[path = "../../../kernels/clusters.rs"]
mod kernels;

on_both!("clusters": a_block_keeps_its_memory_until_its_cluster_is_done);

fn a_block_keeps_its_memory_until_its_cluster_is_done(machine: &Machine<'_>) {
    let shape = Shape { shared_memory: 160, ..Shape::new(machine.grid(6), 40) };
    let values = random(shape.threads());
    let records = machine.run(named!(neighbours), shape, &values);
    for (records, values) in records.chunks(120).zip(values.chunks(120)) {
        for (thread, record) in records.iter().enumerate() {
            let of_first_block = if thread < 40 { 0 } else { values[80 + thread % 40] };
            assert_eq!(
                record[..3],
                [values[(thread + 80) % 120], thread as u32 / 40, of_first_block]
            );
        }
    }
}
