// Waits for a flag or a count: between lanes, warps and blocks.
#include "prelude.cuh"

static __device__ __forceinline__ void await(int *flag) {
  while (peek(flag) == 0) {
  }
  __threadfence();
}
static __device__ __forceinline__ void signal(int *flag) {
  __threadfence();
  poke(flag, 1);
}

KERNEL(lane_waits_for_lane) {
  if (threadIdx.x == 0) await(w);
  out[threadIdx.x] = 1;
  if (threadIdx.x == 1) signal(w);
}
KERNEL(chain_of_lanes) {
  int t = threadIdx.x;
  if (t > 0) await(w + t - 1);
  out[t + 1] = out[t] + 1;
  signal(w + t);
}
KERNEL(turn_counter) {
  while (peek(w) != threadIdx.x) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  poke(w, threadIdx.x + 1);
}
KERNEL(turn_by_cas) {
  int t = threadIdx.x;
  while (atomicCAS(w, t, t) != t) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  atomicAdd(w, 1);
}
// Whichever side the warp runs first waits for the other.
KERNEL(handshake) {
  if (threadIdx.x & 1) {
    signal(w);
    await(w + 1);
    out[0] = 1;
  } else {
    await(w);
    out[1] = 2;
    atomicExch(w + 1, 1);
  }
}
KERNEL(set_before_wait) {
  if (threadIdx.x == 0) {
    *out = 7;
    signal(w);
  }
  __syncwarp();
  await(w);
  out[1 + threadIdx.x] = *out;
}
KERNEL(warp_waits_for_warp) {
  if (threadIdx.x < 32) {
    await(w);
    out[32 + threadIdx.x] = *out;
  } else if (threadIdx.x == 32) {
    *out = 7;
    signal(w);
  }
}
KERNEL(warps_in_order) {
  int warp = threadIdx.x / 32;
  while (peek(w) != warp) {
  }
  __threadfence();
  out[threadIdx.x % 32] += 1;
  __threadfence();
  __syncwarp();
  if (threadIdx.x % 32 == 0) poke(w, warp + 1);
}
KERNEL(block_waits_for_block) {
  if (blockIdx.x == 1) {
    await(w);
    out[1 + threadIdx.x] = *out;
  } else if (threadIdx.x == 0) {
    *out = 7;
    signal(w);
  }
}
KERNEL(chain_of_blocks) {
  int b = blockIdx.x;
  if (threadIdx.x == 0 && b > 0) await(w + b - 1);
  __syncthreads();
  out[threadIdx.x] += b;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) signal(w + b);
}
KERNEL(blocks_in_order) {
  while (atomicAdd(w, 0) != blockIdx.x) {
  }
  __threadfence();
  out[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(w, 1);
}
// A split-K reduction's semaphore: one thread looks, and the block agrees.
KERNEL(block_polls_together) {
  int state = -1;
  while (__syncthreads_and(state != blockIdx.x))
    if (threadIdx.x == 0) state = peek(w);
  __threadfence();
  out[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) poke(w, blockIdx.x + 1);
}
KERNEL(grid_barrier) {
  out[global_id()] = 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(w, 1);
    while (peek(w) < gridDim.x) {
    }
    __threadfence();
  }
  __syncthreads();
  out[1024 + global_id()] = out[threadIdx.x];
}
KERNEL(grid_barrier_all_wait) {
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(w, 1);
  while (atomicCAS(w, gridDim.x, gridDim.x) != gridDim.x) {
  }
  out[global_id()] = 1;
}
KERNEL(every_thread_arrives) {
  atomicAdd(w, 1);
  while (peek(w) < gridDim.x * blockDim.x) {
  }
  out[global_id()] = 1;
}
KERNEL(sense_reversing_barrier) {
#pragma unroll 1
  for (int round = 0; round < 3; round++) {
    out[global_id()] += 1;
    __syncthreads();
    if (threadIdx.x == 0) {
      int phase = peek(w + 1);
      __threadfence();
      if (atomicAdd(w, 1) == gridDim.x - 1) {
        poke(w, 0);
        __threadfence();
        poke(w + 1, phase + 1);
      } else {
        while (peek(w + 1) == phase) {
        }
      }
      __threadfence();
    }
    __syncthreads();
  }
}
// Xiao and Feng's barrier: a lane of the first block watches each block.
KERNEL(flag_array_barrier) {
  int t = threadIdx.x;
  if (t == 0) signal(w + blockIdx.x);
  if (blockIdx.x == 0) {
    if (t < gridDim.x) await(w + t);
    __syncthreads();
    if (t < gridDim.x) signal(w + 32 + t);
  }
  if (t == 0) await(w + 32 + blockIdx.x);
  __syncthreads();
  out[global_id()] = 1;
}
KERNEL(last_block_sums) {
  __shared__ bool last;
  out[1 + blockIdx.x] = 1;
  __threadfence();
  if (threadIdx.x == 0) last = atomicInc((unsigned *)w, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (last && threadIdx.x < gridDim.x) atomicAdd(out, out[1 + threadIdx.x]);
}
// The low two bits of a tile's word say whether the rest is its own sum (1) or its prefix (2).
KERNEL(look_back_by_thread) {
  if (threadIdx.x != 0) return;
  int tile = atomicAdd(w + 99, 1), sum = 0;
  poke(w + tile, 4 | 1);
  for (int at = tile - 1; at >= 0; at--) {
    int word;
    do word = peek(w + at);
    while ((word & 3) == 0);
    sum += word >> 2;
    if (word & 2) break;
  }
  poke(w + tile, (sum + 1) << 2 | 2);
  out[tile] = sum;
}
KERNEL(look_back_by_warp) {
  int tile = blockIdx.x, sum = 0;
  if (threadIdx.x == 0) poke(w + tile, 4 | 1);
  for (int at = tile - 1 - (int)threadIdx.x;; at -= 32) {
    int word;
    do word = at < 0 ? 2 : peek(w + at);
    while (__any_sync(~0u, (word & 3) == 0));
    sum += word >> 2;
    if (__any_sync(~0u, word & 2)) break;
  }
  if (threadIdx.x == 0) poke(w + tile, (sum + 1) << 2 | 2);
}
// As in a one-sweep radix sort: each lane follows its own digit through the earlier blocks.
KERNEL(look_back_by_lane) {
  int *mine = w + global_id(), sum = 0;
  poke(mine, 4 | 1);
  for (int b = blockIdx.x - 1; b >= 0; b--) {
    int word;
    do word = peek(w + b * blockDim.x + threadIdx.x);
    while (word == 0);
    sum += word >> 2;
    if (word & 2) break;
  }
  poke(mine, (sum + 1) << 2 | 2);
}
// The loser waits for the winner to finish the set-up, after the winner has done so.
KERNEL(once_then_wait) {
  if (atomicCAS(w, 0, 1) == 0) {
    *out = 7;
    __threadfence();
    atomicExch(w, 2);
  }
  __syncwarp();
  while (peek(w) != 2) {
  }
  __threadfence();
  out[1 + global_id()] = *out;
}
KERNEL(wait_then_once) {
  bool won = atomicCAS(w, 0, 1) == 0;
  while (!won && peek(w) != 2) {
  }
  __threadfence();
  out[1 + threadIdx.x] = 7;
  __threadfence();
  if (won) atomicExch(w, 2);
}
// A triangular solve with a thread for each row, whose row may need one of the same warp.
KERNEL(rows_depend_on_rows) {
  int row = global_id(), sum = 1;
  for (int k = row / 2; k > 0; k /= 2) {
    await(w + k);
    sum += out[k];
  }
  out[row] = sum;
  signal(w + row);
}
KERNEL(ring_between_blocks) {
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (int i = 0; i < 8; i++)
    if (blockIdx.x == 0) {
      while (i - peek(w + 1) >= 2) {
      }
      out[i % 2] = i;
      __threadfence();
      poke(w, i + 1);
    } else {
      while (peek(w) <= i) {
      }
      __threadfence();
      out[2] += out[i % 2];
      __threadfence();
      poke(w + 1, i + 1);
    }
}
KERNEL(shared_turns) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = 0;
  __syncthreads();
  while (turn != threadIdx.x) {
  }
  __threadfence_block();
  *out += 1;
  __threadfence_block();
  turn = threadIdx.x + 1;
}
KERNEL(shared_flag_between_warps) {
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x >= 32) {
    while (!ready) {
    }
    out[threadIdx.x] = 1;
  } else {
    ready = 1;
  }
}
KERNEL(peterson_between_blocks) {
  if (threadIdx.x) return;
  int me = blockIdx.x, other = 1 - me;
  poke(w + me, 1);
  __threadfence();
  poke(w + 2, other);
  __threadfence();
  while (peek(w + other) && peek(w + 2) == other) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  poke(w + me, 0);
}
KERNEL(peterson_between_lanes) {
  int me = threadIdx.x, other = 1 - me;
  poke(w + me, 1);
  __threadfence();
  poke(w + 2, other);
  __threadfence();
  while (peek(w + other) && peek(w + 2) == other) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  poke(w + me, 0);
}
// Mellor-Crummey and Scott's queue: w[0] is the tail, and block b has w[2b + 2] (go) and w[2b + 3] (next).
KERNEL(queue_lock_of_blocks) {
  if (threadIdx.x) return;
  int me = 2 * blockIdx.x + 2;
  if (int before = atomicExch(w, me)) {
    poke(w + before + 1, me);
    await(w + me);
  }
  __threadfence();
  *out += 1;
  __threadfence();
  if (atomicCAS(w, me, 0) != me) {
    await(w + me + 1);
    signal(w + peek(w + me + 1));
  }
}

// The writer is on the other arm of a branch, so it runs only if the warp takes that arm first. An H200
// starts with the arm that has fewer lanes, and in a tie with the one that falls through.
KERNEL(one_waits_in_if) {
  if (threadIdx.x == 0) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(one_waits_in_else) {
  if (threadIdx.x != 0) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(many_wait_in_if) {
  if (threadIdx.x != 0) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(many_wait_in_else) {
  if (threadIdx.x == 0) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(waiter_then_writer) {
  if (threadIdx.x == 0) {
    await(w);
    out[0] = 1;
  } else if (threadIdx.x == 1) {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(writer_then_waiter) {
  if (threadIdx.x == 0) {
    out[1] = out[2] * out[3];
    signal(w);
  } else if (threadIdx.x == 1) {
    await(w);
    out[0] = 1;
  }
}
KERNEL(arms_meet_again) {
  if (threadIdx.x == 0) {
    *out = 7;
    signal(w);
  } else {
    await(w);
  }
  __syncthreads();
  out[1 + threadIdx.x] = *out;
}
KERNEL(once_or_wait) {
  if (atomicCAS(w, 0, 1) == 0) {
    *out = 7;
    __threadfence();
    atomicExch(w, 2);
  } else {
    while (peek(w) != 2) {
    }
    __threadfence();
  }
  out[1 + threadIdx.x] = *out;
}
KERNEL(last_lane_writes) {
  if (threadIdx.x == 31) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(last_lane_waits) {
  if (threadIdx.x == 31) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(low_majority_writes) {
  if (threadIdx.x < 24) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(low_majority_waits) {
  if (threadIdx.x < 24) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(high_majority_writes) {
  if (threadIdx.x > 7) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(high_majority_waits) {
  if (threadIdx.x > 7) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
KERNEL(odd_lanes_write) {
  if (threadIdx.x & 1) {
    out[1] = out[2] * out[3];
    signal(w);
  } else {
    await(w);
    out[0] = 1;
  }
}
KERNEL(odd_lanes_wait) {
  if (threadIdx.x & 1) {
    await(w);
    out[0] = 1;
  } else {
    out[1] = out[2] * out[3];
    signal(w);
  }
}
