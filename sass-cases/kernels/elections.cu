// Which lanes contend: one of each warp, one at a time, or more than it seems.
#include "prelude.cuh"

static __device__ __forceinline__ unsigned lane_id() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

KERNEL(lane_zero_by_mask) {
  if ((threadIdx.x & 31) == 0) locked_add(w, out);
}
KERNEL(lane_zero_by_warp_size) {
  if (threadIdx.x % warpSize == 0) locked_add(w, out);
}
KERNEL(lane_zero_signed) {
  int t = threadIdx.x;
  if (t % 32 == 0) locked_add(w, out);
}
KERNEL(last_lane_by_register) {
  if (lane_id() == 31) locked_add(w, out);
}
KERNEL(last_thread) {
  if (threadIdx.x == blockDim.x - 1) locked_add(w, out);
}
KERNEL(below_one) {
  if (threadIdx.x >= 1) return;
  locked_add(w, out);
}
KERNEL(first_of_grid) {
  if (global_id() == 0) locked_add(w, out);
}
KERNEL(global_lane_zero) {
  if (global_id() % 32 == 0) locked_add(w, out);
}
KERNEL(every_64th) {
  if (threadIdx.x % 64 == 5) locked_add(w, out);
}
KERNEL(thread_of_block_index) {
  if (threadIdx.x == blockIdx.x) locked_add(w, out);
}
KERNEL(two_warps_one_lane_each) {
  if (threadIdx.x == 3 || threadIdx.x == 70) locked_add(w, out);
}
KERNEL(leader_and_data) {
  if (out[8 + threadIdx.x] == 0 && threadIdx.x == 0) locked_add(w, out);
}
KERNEL(elected_by_ffs) {
  unsigned wants = __ballot_sync(~0u, out[8 + threadIdx.x] == 0);
  if (lane_id() == __ffs(wants) - 1) locked_add(w, out);
}
KERNEL(elected_by_clz) {
  if (threadIdx.x % 32 == 31 - __clz(__activemask())) locked_add(w, out);
}
KERNEL(elected_by_rank) {
  unsigned below = (1u << lane_id()) - 1;
  if (__popc(__activemask() & below) == 0) locked_add(w, out);
}
KERNEL(after_reduction) {
  int sum = threadIdx.x;
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) {
    lock(w);
    *out += sum;
    unlock(w);
  }
}
KERNEL(lanes_take_turns) {
#pragma unroll 1
  for (int turn = 0; turn < 32; turn++) {
    if (threadIdx.x % 32 == turn) locked_add(w, out);
    __syncwarp();
  }
}
KERNEL(turns_without_sync) {
#pragma unroll 2
  for (int turn = 0; turn < 32; turn++)
    if (lane_id() == turn) locked_add(w, out);
}
KERNEL(threads_take_turns) {
#pragma unroll 1
  for (int turn = 0; turn < blockDim.x; turn++) {
    if (threadIdx.x == turn) locked_add(w, out);
    __syncthreads();
  }
}
KERNEL(turns_by_ballot) {
  for (unsigned left = __ballot_sync(~0u, threadIdx.x % 3); left; left &= left - 1)
    if (lane_id() == __ffs(left) - 1) locked_add(w, out);
}
KERNEL(turns_by_bit) {
  unsigned me = 1u << lane_id();
  bool wants = true;
  while (unsigned left = __ballot_sync(~0u, wants))
    if ((left & -left) == me) {
      locked_add(w, out);
      wants = false;
    }
}
KERNEL(block_holds_lock) {
  if (threadIdx.x == 0) lock(w);
  __syncthreads();
  out[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) unlock(w);
}
KERNEL(warp_holds_lock) {
  if (lane_id() == 0) lock(w);
  __syncwarp();
  out[lane_id()] += 1;
  __threadfence();
  __syncwarp();
  if (lane_id() == 0) unlock(w);
}
KERNEL(warp_spins_together) {
  int busy;
  do {
    busy = lane_id() == 0 ? atomicCAS(w, 0, 1) : 1;
  } while (__shfl_sync(~0u, busy, 0));
  __threadfence();
  out[lane_id()] += 1;
  __threadfence();
  __syncwarp();
  if (lane_id() == 0) atomicExch(w, 0);
}
KERNEL(private_locks) { locked_add(w + global_id(), out + global_id()); }
KERNEL(corner_of_square) {
  if (threadIdx.x == 0 && threadIdx.y == 0) locked_add(w, out);
}
KERNEL(corner_of_cube) {
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) locked_add(w, out);
}
KERNEL(flattened_lane_zero) {
  if ((threadIdx.y * blockDim.x + threadIdx.x) % 32 == 0) locked_add(w, out);
}
KERNEL(column_of_wide_block) {
  if (threadIdx.x == 0) locked_add(w, out + threadIdx.y);
}
KERNEL(column_of_square) {
  if (threadIdx.x == 0) locked_add(w, out);
}
KERNEL(row_of_square) {
  if (threadIdx.y == 0) locked_add(w, out);
}
KERNEL(below_two) {
  if (threadIdx.x < 2) locked_add(w, out);
}
KERNEL(half_warp_leaders) {
  if (threadIdx.x % 16 == 0) locked_add(w, out);
}
KERNEL(every_31st) {
  if (threadIdx.x % 31 == 0) locked_add(w, out);
}
KERNEL(first_warp) {
  if (threadIdx.x / 32 == 0) locked_add(w, out);
}
KERNEL(first_block) {
  if (blockIdx.x == 0) locked_add(w, out);
}
KERNEL(all_but_zero) {
  if (threadIdx.x != 0) locked_add(w, out);
}
KERNEL(leader_or_data) {
  if (threadIdx.x == 0 || out[8 + threadIdx.x] == 0) locked_add(w, out);
}
KERNEL(equals_own_data) {
  out[8 + threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (peek(out + 8 + threadIdx.x) == threadIdx.x) locked_add(w, out);
}
KERNEL(pairs_take_turns) {
#pragma unroll 1
  for (int turn = 0; turn < 16; turn++) {
    if (threadIdx.x / 2 == turn) locked_add(w, out);
    __syncwarp();
  }
}
KERNEL(leader_then_all) {
  if (threadIdx.x == 0) locked_add(w, out);
  __syncthreads();
  locked_add(w, out);
}
