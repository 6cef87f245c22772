// Data that goes from block to block behind a flag or a counter.
#include "prelude.cuh"

#define DEV __device__ __forceinline__

DEV bool leads() { return threadIdx.x == 0; }

DEV void pause(int cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

DEV void await(const int *flag) {
  while (peek(flag) == 0) {
  }
}

// Each block adds one to what the block before it has left.
template <class Acquire, class Release>
DEV void chain(int *w, int *out, Acquire acquire, Release release) {
  if (!leads()) return;
  int block = blockIdx.x, sum = out[block + 1] + 1;
  if (block != 0) {
    await(w + block - 1);
    acquire();
    sum += out[block - 1];
  }
  out[block] = sum;
  release();
  poke(w + block, 1);
}

TWINS(chain_no_acquire) {
  chain(
      w, out,
      [] {
        if (!BAD) __threadfence();
      },
      [] { __threadfence(); });
}

TWINS(chain_no_release) {
  chain(
      w, out, [] { __threadfence(); },
      [] {
        if (!BAD) __threadfence();
      });
}

TWINS(chain_narrow) {
  auto fence = [] { BAD ? __threadfence_block() : __threadfence(); };
  chain(w, out, fence, fence);
}

// Volatile data cannot be stale, so it needs no acquire.
KERNEL(chain_of_volatile_data) {
  if (!leads()) return;
  int block = blockIdx.x, sum = 1;
  if (block != 0) await(w + block - 1), sum += peek(out + block - 1);
  poke(out + block, sum);
  __threadfence();
  poke(w + block, 1);
}

// Nor does data that is in the flag's own word.
KERNEL(look_back_in_one_word) {
  if (!leads()) return;
  int sum = 1;
  poke(w + blockIdx.x, sum << 2 | 1);
  for (int earlier = blockIdx.x - 1, seen = 0; earlier >= 0 && seen % 4 != 2; earlier--) {
    while ((seen = peek(w + earlier)) == 0) {
    }
    sum += seen >> 2;
  }
  poke(w + blockIdx.x, sum << 2 | 2);
  out[blockIdx.x] = sum;
}

// A status of 1 stands for a block's own sum, and 2 for that of all blocks up to it.
TWINS(look_back) {
  if (!leads()) return;
  int *own = w + 1024, *all = w + 2048, sum = 1;
  own[blockIdx.x] = sum;
  __threadfence();
  poke(w + blockIdx.x, 1);
  for (int earlier = blockIdx.x - 1, status = 0; earlier >= 0 && status != 2; earlier--) {
    while ((status = peek(w + earlier)) == 0) {
    }
    if (!BAD) __threadfence();
    sum += status == 2 ? all[earlier] : own[earlier];
  }
  all[blockIdx.x] = sum;
  __threadfence();
  poke(w + blockIdx.x, 2);
  out[blockIdx.x] = sum;
}

DEV bool is_last_block(int *count) {
  __shared__ bool is_last;
  if (leads()) is_last = atomicAdd(count, 1) == gridDim.x - 1;
  __syncthreads();
  return is_last;
}

TWINS(last_block_no_acquire) {
  int *parts = w + 32;
  if (leads()) parts[blockIdx.x] = 1, __threadfence();
  if (!is_last_block(w)) return;
  if (!BAD) __threadfence();
  if (threadIdx.x < gridDim.x) out[threadIdx.x] = parts[threadIdx.x];
}

TWINS(last_block_no_release) {
  int *parts = w + 32;
  if (leads()) parts[blockIdx.x] = 1;
  if (!BAD) __threadfence();
  if (!__syncthreads_or(leads() && atomicInc((unsigned *)w, gridDim.x - 1) == gridDim.x - 1)) return;
  __threadfence();
  if (threadIdx.x < gridDim.x) out[threadIdx.x] = parts[threadIdx.x];
}

TWINS(last_block_counts_early) {
  int *parts = w + 32;
  pause(threadIdx.x / 32 * (blockIdx.x == 0 ? 50000 : 0));
  parts[global_id()] = 1;
  __threadfence();
  if (!BAD) __syncthreads();
  if (!is_last_block(w)) return;
  __threadfence();
  for (int part = threadIdx.x; part < gridDim.x * blockDim.x; part += blockDim.x) out[part] = parts[part];
}

// The second child to finish goes on to their parent.
TWINS(climb) {
  if (!leads()) return;
  int node = gridDim.x + blockIdx.x;
  out[node] = 1 + out[node / 2];
  while (node > 1) {
    node /= 2;
    __threadfence();
    if (atomicAdd(w + node, 1) == 0) return;
    if (!BAD) __threadfence();
    out[node] = out[2 * node] + out[2 * node + 1];
  }
}

template <bool ACQUIRES>
DEV void meet(int *count, int goal) {
  __syncthreads();
  if (leads()) {
    __threadfence();
    atomicAdd(count, 1);
    while (peek(count) < goal) {
    }
    if (ACQUIRES) __threadfence();
  }
  __syncthreads();
}

TWINS(grid_barrier_no_acquire) {
  int *cells = w + 32, next = (blockIdx.x + 1) % gridDim.x;
  for (int round = 0; round < 4 + w[1]; round++) {
    if (leads()) cells[blockIdx.x] = round + 1;
    meet<!BAD>(w, (2 * round + 1) * gridDim.x);
    if (leads()) out[blockIdx.x] += cells[next];
    meet<!BAD>(w, (2 * round + 2) * gridDim.x);
  }
}

// Each block reads only what it wrote itself.
KERNEL(grid_barrier_over_own_data) {
  out[global_id()] = 1;
  meet<false>(w, gridDim.x);
  out[global_id()] += 1;
}

// The first block gathers one array of flags, and answers in another that follows it.
KERNEL(gather_and_answer) {
  int *answers = w + gridDim.x;
  if (leads()) poke(w + blockIdx.x, 1);
  if (blockIdx.x == 0) {
    for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) await(w + block);
    __syncthreads();
    for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) poke(answers + block, 1);
  }
  if (leads()) await(answers + blockIdx.x);
}

TWINS(flag_taken_back) {
  if (!leads()) return;
  if (blockIdx.x != 0) {
    pause(100000);
    await(w);
    atomicAdd(w + 1, 1);
    return;
  }
  poke(w, 1);
  while (!BAD && peek(w + 1) != gridDim.x - 1) {
  }
  poke(w, 0);
}

// A count that has moved on is no longer equal to this round's goal.
TWINS(count_moves_on) {
  if (!leads()) return;
  for (int round = 1; round <= 4 + w[1]; round++) {
    atomicAdd(w, 1);
    pause(blockIdx.x * 20000);
    while (BAD ? peek(w) != round * gridDim.x : peek(w) < round * gridDim.x) {
    }
  }
}

// Each thread waits for its own node of a tree, and then starts the child that the node names.
KERNEL(descend) {
  int node = global_id(), child = node + 1 + w[1024 + node];
  if (node != 0) await(w + node);
  poke(w + child, 1);
}

// None of these hands anything over unfenced, though each has a read and a write that other blocks see.

// Two sums by CAS loops, each begun with a plain load, after a plain store to the same array.
DEV void add_by_cas(int *sum, int part) {
  for (int seen = *sum, old; old = seen, (seen = atomicCAS(sum, old, old + part)) != old;) {
  }
}

KERNEL(sums_by_cas_loops) {
  out[1024 + w[blockIdx.x] + blockIdx.x] = 0;
  add_by_cas(out + w[64 + threadIdx.x], 1);
  add_by_cas(out + w[128 + threadIdx.x], 2);
}

// Blocks take rows from a counter, and tell their threads through shared memory.
KERNEL(rows_from_a_counter) {
  __shared__ int row;
  for (;;) {
    if (leads()) row = atomicAdd(w, 1);
    __syncthreads();
    int own = row;
    __syncthreads();
    if (own >= 64) return;
    out[32 * own + threadIdx.x] = out[32 * own + w[1 + threadIdx.x]] + 1;
  }
}

// Each block posts a word with a cache hint, and reads its neighbour's.
KERNEL(posts_with_cache_hints) {
  __stwb(w + blockIdx.x, 1);
  out[blockIdx.x] = __ldca(w + (blockIdx.x ^ 1));
}

// Two partial sums go round L1, and one flag stands for both.
KERNEL(two_sums_behind_one_flag) {
  if (!leads()) return;
  float *sums = (float *)w + 64, own = out[blockIdx.x] * 0.5f;
  __stcg(sums + 2 * blockIdx.x, own);
  __stcg(sums + 2 * blockIdx.x + 1, own * own);
  __threadfence();
  poke(w + blockIdx.x, 1);
  if (blockIdx.x == 0) return;
  await(w + blockIdx.x - 1);
  float square = __ldcg(sums + 2 * blockIdx.x - 1);
  out[blockIdx.x] = square - __ldcg(sums + 2 * blockIdx.x - 2);
}
