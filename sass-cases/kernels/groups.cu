// Locks that one thread takes for its block, warp or tile.
#include "prelude.cuh"

#define DEV __device__ __forceinline__

DEV bool leads() { return threadIdx.x == 0; }

// The result of each try goes round through shared memory.
DEV void take_and_tell(int *w) {
  __shared__ int found;
  int was;
  do {
    if (leads()) found = atomicExch(w, 1);
    __syncthreads();
    was = found;
    __syncthreads();
  } while (was != 0);
}

// The winner sets a flag.
DEV void take_and_flag(int *w) {
  __shared__ bool is_ours;
  if (leads()) is_ours = false;
  __syncthreads();
  while (!is_ours) {
    __syncthreads();
    if (leads() && atomicCAS(w, 0, 1) == 0) {
      __threadfence();
      is_ours = true;
    }
    __syncthreads();
  }
}

DEV void take_and_vote(int *w) {
  while (__syncthreads_and(!leads() || atomicOr(w, 1) != 0)) {
  }
}

DEV void take_for_lanes(int *w, unsigned lanes, int width) {
  int is_ours;
  do {
    is_ours = threadIdx.x % width == 0 && atomicCAS(w, 0, 1) == 0;
  } while (!__shfl_sync(lanes, is_ours, 0, width));
  __threadfence();
}

DEV void give_back(int *w) {
  __syncthreads();
  if (leads()) unlock(w);
}

TWINS(told_leak) {
  take_and_tell(w);
  __threadfence();
  if (BAD && w[1] == 0) return;
  out[threadIdx.x] += 1;
  give_back(w);
}

TWINS(flagged_leak) {
  take_and_flag(w);
  if (BAD && w[1] == 0) return;
  out[threadIdx.x] += 1;
  give_back(w);
}

TWINS(voted_leak) {
  take_and_vote(w);
  __threadfence();
  if (BAD && w[1] == 0) return;
  out[threadIdx.x] += 1;
  give_back(w);
}

TWINS(shuffled_leak) {
  take_for_lanes(w, ~0u, 32);
  if (BAD && w[1] == 0) return;
  out[threadIdx.x % 32] += 1;
  __syncwarp();
  if (threadIdx.x % 32 == 0) unlock(w);
}

TWINS(balloted_leak) {
  while (!__any_sync(~0u, threadIdx.x % 32 == 0 && atomicCAS(w, 0, 1) == 0)) {
  }
  __threadfence();
  if (BAD && w[1] == 0) return;
  out[threadIdx.x % 32] += 1;
  __syncwarp();
  if (threadIdx.x % 32 == 0) unlock(w);
}

TWINS(told_relock) {
  take_and_tell(w);
  __threadfence();
  out[threadIdx.x] += 1;
  if (!BAD) give_back(w);
  take_and_tell(w);
  __threadfence();
  out[threadIdx.x] += 2;
  give_back(w);
}

TWINS(flagged_relock) {
  for (int round = 0; round < 2 + w[1]; round++) {
    __syncthreads();
    take_and_flag(w);
    out[threadIdx.x] += 1;
    if (!BAD) give_back(w);
  }
  if (BAD) give_back(w);
}

TWINS(voted_order) {
  int *first = w + (BAD && blockIdx.x % 2), *second = w + 1 - (BAD && blockIdx.x % 2);
  take_and_vote(first);
  take_and_vote(second);
  __threadfence();
  out[threadIdx.x] += 1;
  give_back(second);
  give_back(first);
}

TWINS(told_unfenced) {
  for (int round = 0; round < 8 + w[1]; round++) {
    take_and_tell(w);
    if (!BAD) __threadfence();
    out[threadIdx.x] += 1;
    give_back(w);
  }
}

TWINS(voted_narrowly) {
  for (int round = 0; round < 8 + w[1]; round++) {
    take_and_vote(w);
    BAD ? __threadfence_block() : __threadfence();
    out[threadIdx.x] += 1;
    give_back(w);
  }
}

// The later a warp comes in its block, the longer it takes over its sum.
DEV int slowly(int sum) {
  for (long long start = clock64(); clock64() - start < threadIdx.x / 32 * 2000;) {
  }
  return sum + 1;
}

TWINS(lone_unlock) {
  if (leads()) lock(w);
  __syncthreads();
  out[threadIdx.x] = slowly(out[threadIdx.x]);
  if (!BAD) __syncthreads();
  if (leads()) unlock(w);
}

TWINS(flagged_lone_unlock) {
  take_and_flag(w);
  out[threadIdx.x] = slowly(out[threadIdx.x]);
  __threadfence();
  if (!BAD) __syncthreads();
  if (leads()) atomicExch(w, 0);
}

TWINS(store_after_unlock) {
  take_and_flag(w);
  int sum = out[threadIdx.x];
  if (BAD) give_back(w);
  out[threadIdx.x] = slowly(sum);
  if (!BAD) give_back(w);
}

TWINS(load_before_lock) {
  if (!leads()) return;
  int sum = BAD ? peek(out) : 0;
  lock(w);
  *out = (BAD ? sum : *out) + 1;
  unlock(w);
}

// Tiles of eight lanes, each for the lock that its data picks.
TWINS(tile_sync) {
  unsigned tile = 0xffu << (threadIdx.x & 24);
  int key = w[64 + global_id() / 8];
  take_for_lanes(w + key, tile, 8);
  out[8 * key + threadIdx.x % 8] += 1;
  __syncwarp(BAD ? ~0u : tile);
  if (threadIdx.x % 8 == 0) unlock(w + key);
}

// The block's ticket, and the news that its turn has come, both go through shared memory.
TWINS(told_ticket) {
  __shared__ int ticket, is_ours;
  if (leads()) ticket = atomicAdd(w + 1, 1), is_ours = 0;
  __syncthreads();
  while (!is_ours) {
    __syncthreads();
    if (leads() && peek(w) == ticket) is_ours = 1;
    __syncthreads();
  }
  __threadfence();
  if (BAD && w[2] == 0) return;
  out[threadIdx.x] += 1;
  __syncthreads();
  if (leads()) __threadfence(), atomicAdd(w, 1);
}

// No two lanes of a warp share a word, but blocks do. Two warps that win parts of the same words block each
// other.
KERNEL(word_for_each_lane) {
  int mine = global_id() % 128;
  locked_add(w + mine, out + mine);
}

// The first warp sets a flag and goes to the barrier, for which the others leave once they have seen it.
KERNEL(flag_then_barrier) {
  __shared__ volatile int flag;
  if (leads()) flag = 0;
  __syncthreads();
  if (threadIdx.x < 32) {
    flag = 1;
  } else {
    while (flag == 0) {
    }
  }
  __syncthreads();
  out[threadIdx.x] = flag;
}

// Odd blocks take the lock, and the same bit decides who releases it.
KERNEL(odd_blocks) {
  if (!leads()) return;
  if (blockIdx.x & 1) lock(w);
  out[blockIdx.x & 1 ? 1 : 2 + blockIdx.x] += peek(w + 1);
  asm volatile("" ::: "memory");
  if (blockIdx.x & 1) unlock(w);
}
