// Each asks the GPU one question about its barriers, whose answer the checker's machine follows.
#include "sync.cuh"

// Does a named barrier with a count stop waiting for warps that exit?
CASE(128, count_after_exit) {
  if (TID < 64) {
    __nanosleep(n);
    bar_sync(1, 128);
    out[TID] = 1;
  }
}
CASE(128, count_above_block) {
  bar_sync(1, 256);
  out[TID] = 1;
}
CASE(128, count_with_bystander) {
  MBARRIER(b, 64);
  if (TID < 64) {
    bar_sync(1, 128);
    mb_arrive(&b);
  } else if (TID < 96)
    mb_wait(&b, 0);
}
CASE(64, count_after_arrival_and_exit) {
  if (TID < 32)
    bar_arrive(1, 64);
  else {
    __nanosleep(20000);
    bar_sync(1, 64);
    out[TID] = 1;
  }
}
// Does a warp count as 32 threads, however many of its lanes arrive?
CASE(96, part_of_a_warp) {
  MBARRIER(b, 1);
  if (TID >= 64) {
    mb_wait(&b, 0);
    return;
  }
  if (TID % 32 >= 8) return;
  bar_sync(1, 64);
  if (TID == 0) mb_arrive(&b);
}
CASE(64, lanes_in_two_arms) {
  if (TID >= 32) {
    __syncthreads();
    out[TID] = 2;
  } else if (TID & 1) {
    for (int k = 0; k < n; k++) atomicAdd(out, k);
    __syncthreads();
    atomicOr(out + 1, TID);
  } else {
    __syncthreads();
    for (int k = 0; k < n; k++) atomicXor(out + 2, k);
  }
}
CASE(64, lanes_skip_a_barrier) {
  MBARRIER(b, 1);
  if (TID & 1)
    mb_wait(&b, 0);
  else {
    __syncthreads();
    if (TID == 0) mb_arrive(&b);
  }
  out[TID] = 1;
}
CASE(64, lanes_predicated_off) {
  MBARRIER(b, 1);
  ASM("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p bar.sync 1, 64; }", "r"(TID & 1));
  if (TID == 0) mb_arrive(&b);
  mb_wait(&b, 0);
}
CASE(64, unaligned_barrier) {
  if (TID & 1) {
    for (int k = 0; k < n; k++) atomicAdd(out, k);
    ASM("barrier.sync 1, 64;");
    atomicOr(out + 1, TID);
  } else {
    ASM("barrier.sync 1, 64;");
    for (int k = 0; k < n; k++) atomicXor(out + 2, k);
  }
}
CASE(64, unaligned_barrier_skipped) {
  MBARRIER(b, 1);
  if (TID & 1)
    mb_wait(&b, 0);
  else {
    ASM("barrier.sync 1, 64;");
    if (TID == 0) mb_arrive(&b);
  }
  out[TID] = 1;
}
// Which count holds if two are given?
CASE(96, count_large_then_small) {
  MBARRIER(b, 64);
  if (TID >= 64) return mb_wait(&b, 0);
  if (TID < 32)
    bar_sync(1, 96);
  else {
    __nanosleep(20000);
    bar_sync(1, 64);
  }
  mb_arrive(&b);
}
CASE(96, count_small_then_large) {
  MBARRIER(b, 64);
  if (TID >= 64) return mb_wait(&b, 0);
  if (TID < 32)
    bar_sync(1, 64);
  else {
    __nanosleep(20000);
    bar_sync(1, 96);
  }
  mb_arrive(&b);
}
// Do warp syncs at two places meet, and with two masks?
CASE(32, warp_syncs_in_two_arms) {
  if (TID & 1) {
    for (int k = 0; k < n; k++) atomicAdd(out, k);
    __syncwarp();
    atomicOr(out + 1, TID);
  } else {
    __syncwarp();
    for (int k = 0; k < n; k++) atomicXor(out + 2, k);
  }
}
CASE(32, warp_syncs_in_a_row) {
  if (TID < 4) {
    out[TID] = __shfl_xor_sync(~0u, in[TID], 1);
  }
  __syncwarp();
  out[32 + TID] = out[TID ^ 5];
}
CASE(32, warp_syncs_with_two_masks) {
  if (TID < 8) {
    atomicAdd(out, 1);
    __syncwarp(0xffff);
    atomicOr(out + 1, TID);
  } else {
    __syncwarp(0xffffffff);
    for (int k = 0; k < n; k++) atomicXor(out + 2, k);
  }
  MBARRIER(b, 32);
}
CASE(32, shuffles_in_two_arms) {
  if (TID & 1) {
    for (int k = 0; k < n; k++) atomicAdd(out, k);
    out[TID] = __shfl_xor_sync(~0u, in[TID], 1);
  } else {
    int v = __shfl_xor_sync(~0u, TID, 3);
    for (int k = 0; k < n; k++) atomicXor(out + 2, v);
  }
}
CASE(32, shuffle_beside_warp_sync) {
  if (TID & 1) {
    for (int k = 0; k < n; k++) atomicAdd(out, k);
    out[TID] = __shfl_xor_sync(~0u, in[TID], 1);
  } else {
    __syncwarp();
    for (int k = 0; k < n; k++) atomicXor(out + 2, k);
  }
  __syncwarp();
  out[32 + TID] = out[TID ^ 5];
}
CASE(32, shuffle_beside_exit) {
  if (TID < n) out[TID] = __shfl_xor_sync(~0u, in[TID], 1);
  out[32 + TID] = 1;
}
// What becomes of more arrivals, or more bytes, than a phase expects?
CASE(64, warp_overflows_phase) {
  MBARRIER(b, 20);
  if (TID < 32) mb_arrive(&b);
  mb_wait(&b, 0);
}
CASE(64, warp_fills_two_phases) {
  MBARRIER(b, 16);
  if (TID < 32) mb_arrive(&b);
  __syncthreads();
  mb_wait(&b, 0);
}
CASE(64, more_bytes_than_expected) {
  __shared__ alignas(128) int tile[128];
  MBARRIER(b, 1);
  if (TID == 0) mb_arrive_tx(&b, 256), bulk_load(tile, in, 512, &b);
  mb_wait(&b, 0);
}
CASE(64, arrival_while_bytes_are_owed) {
  __shared__ alignas(128) int tile[128];
  MBARRIER(b, 1);
  if (TID == 0) mb_arrive_tx(&b, 512), mb_arrive(&b), bulk_load(tile, in, 512, &b);
  mb_wait(&b, 0);
}
// Do warps that exit give their registers to the pool?
CASE(384, registers_after_exit) {
  if (TID >= 128) {
    take_registers<240>();
    bar_sync(1, 256);
    out[TID] = 1;
  }
}
CASE(384, registers_after_release_and_exit) {
  if (TID < 128)
    keep_registers<40>();
  else {
    take_registers<240>();
    out[TID] = 1;
  }
}
// Does a thread that needs 255 registers start with 256?
CASE(256, registers_rounded_up) {
  take_registers<256>();
  out[TID] = 1;
}
// Does the cluster's barrier stop waiting for warps and blocks that exit?
CLUSTER_CASE(64, cluster_after_warp_exit) {
  if (TID < 32) {
    cluster_sync();
    out[TID] = 1;
  }
}
CLUSTER_CASE(64, cluster_after_block_exit) {
  if (cluster_rank() == 0) {
    cluster_sync();
    out[TID] = 1;
  }
}
CLUSTER_CASE(64, cluster_wait_alone) {
  if (TID < 32) cluster_arrive();
  cluster_wait();
  out[TID] = 1;
}
