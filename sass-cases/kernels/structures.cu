// Locks and waits as they occur inside larger data structures.
#include "prelude.cuh"

struct Bucket {
  int mutex, count, keys[6];
};
struct Table {
  Bucket *buckets;
  int size;
};

static __device__ __forceinline__ void read_lock(int *w) {
  for (;;) {
    int seen = peek(w);
    if (seen >= 0 && atomicCAS(w, seen, seen + 1) == seen) break;
  }
  __threadfence();
}
static __device__ __forceinline__ void write_lock(int *w) {
  while (atomicCAS(w, 0, -1) != 0) {
  }
  __threadfence();
}

KERNEL(bucket_insert) {
  Bucket &bucket = ((Bucket *)w)[threadIdx.x * 7 % 4];
  lock(&bucket.mutex);
  bucket.keys[bucket.count++ % 6u] = threadIdx.x;
  unlock(&bucket.mutex);
}
// CUDA by Example's hash table.
KERNEL(bucket_insert_in_turns) {
  for (int key = global_id(); key < 256 + out[0]; key += gridDim.x * blockDim.x) {
    Bucket &bucket = ((Bucket *)w)[key * 7 % 4];
#pragma unroll 4
    for (int i = 0; i < 32; i++)
      if (global_id() % 32 == i) {
        lock(&bucket.mutex);
        bucket.keys[bucket.count++ % 6u] = key;
        unlock(&bucket.mutex);
      }
  }
}
KERNEL(lock_through_a_pointer) {
  Table *table = (Table *)(out + 8);
  if (threadIdx.x == 0) *table = {(Bucket *)w, 1};
  __syncthreads();
  int at = threadIdx.x % table->size;
  lock(&table->buckets[at].mutex);
  table->buckets[at].count++;
  unlock(&table->buckets[at].mutex);
}
KERNEL(leader_through_a_pointer) {
  if (threadIdx.x) return;
  Table *table = (Table *)(out + 8) + blockIdx.x;
  *table = {(Bucket *)w, 1};
  __threadfence();
  for (int i = 0; i < out[0] + 3; i++) {
    lock(&table->buckets[i % table->size].mutex);
    table->buckets->count++;
    unlock(&table->buckets[i % table->size].mutex);
  }
}
KERNEL(only_readers) {
  read_lock(w);
  out[1 + threadIdx.x] = *out;
  __threadfence();
  atomicSub(w, 1);
}
KERNEL(only_writers) {
  write_lock(w);
  *out += 1;
  unlock(w);
}
KERNEL(blocks_read_or_write) {
  if (threadIdx.x) return;
  if (blockIdx.x % 2) {
    write_lock(w);
    *out += 1;
    unlock(w);
  } else {
    read_lock(w);
    out[1 + blockIdx.x] = *out;
    __threadfence();
    atomicSub(w, 1);
  }
}
KERNEL(packed_ticket) {
  unsigned mine = atomicAdd((unsigned *)w, 1 << 16) >> 16;
  while ((peek(w) & 0xffff) != mine) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  atomicAdd(w, 1);
}
KERNEL(permits) {
  if (threadIdx.x == 0) poke(w, 2);
  __syncthreads();
  while (atomicSub(w, 1) <= 0) {
    atomicAdd(w, 1);
    while (peek(w) <= 0) {
    }
  }
  __threadfence();
  out[threadIdx.x] += 1;
  __threadfence();
  atomicAdd(w, 1);
}
KERNEL(lock_bit_in_value) {
  int old;
  do old = atomicOr(w, 1 << 31);
  while (old < 0);
  __threadfence();
  *out += 1;
  __threadfence();
  poke(w, old + 1);
}
KERNEL(wide_bitmap) {
  u64 bit = 1ull << threadIdx.x % 2;
  while (atomicOr((u64 *)w, bit) & bit) {
  }
  __threadfence();
  out[bit] += 1;
  __threadfence();
  atomicAnd((u64 *)w, ~bit);
}
KERNEL(min_as_lock) {
  while (atomicMin(w, -1) < 0) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  atomicMax(w, 0);
}
// Slots are published in order. The CAS that ends one wait also ends the next.
KERNEL(ordered_commit) {
  int slot = atomicAdd(w, 1);
  out[slot] = threadIdx.x;
  __threadfence();
  while (atomicCAS(w + 1, slot, slot + 1) != slot) {
  }
  out[64 + slot] = 1;
}
KERNEL(push_then_pop) {
  poke(w + 1 + atomicAdd(w, 1), 1);
  int slot = atomicAdd(out, 1);
  while (peek(w + 1 + slot) == 0) {
  }
  out[1 + slot] = 1;
}
KERNEL(pop_then_push) {
  int t = threadIdx.x, item = 1;
  if (t > 0)
    while (!(item = atomicExch(w + t, 0))) {
    }
  out[t] = item;
  atomicExch(w + t + 1, item + 1);
}
// A slot is claimed as busy (-1), filled and then given its key. Others wait to see which key.
KERNEL(busy_slot) {
  int *slot = w + threadIdx.x % 8, seen;
  while ((seen = atomicCAS(slot, 0, -1)) == -1) {
  }
  if (seen == 0) {
    __threadfence();
    out[threadIdx.x % 8] = 7;
    __threadfence();
    atomicExch(slot, 1);
  }
}
// The tree build of Barnes and Hut: a lane that finds a cell locked does nothing until the next round.
KERNEL(skips_locked_cells) {
  for (int body = global_id(); body < 256;) {
    int *cell = w + body % 4, child = peek(cell);
    if (child != -2 && atomicCAS(cell, child, -2) == child) {
      __threadfence();
      out[body] = child;
      __threadfence();
      poke(cell, body + 1);
      body += 128;
    }
  }
}
KERNEL(persistent_workers) {
  while (peek(w + 1) < 200) {
    int item = atomicAdd(w, 1);
    if (item < 200) {
      out[item] = 1;
      __threadfence();
      atomicAdd(w + 1, 1);
    }
  }
}
KERNEL(dot_product) {
  __shared__ int sums[64];
  sums[threadIdx.x] = out[8 + global_id()];
  for (int half = 32; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) {
    lock(w);
    *out += sums[0];
    unlock(w);
  }
}
KERNEL(block_lock_in_a_loop) {
  for (int i = 0; i < w[9] + 3; i++) {
    if (!threadIdx.x) lock(w);
    __syncthreads();
    out[threadIdx.x] += i;
    __threadfence();
    __syncthreads();
    if (!threadIdx.x) unlock(w);
  }
}
KERNEL(another_thread_unlocks) {
  if (threadIdx.x == 0) lock(w);
  __syncthreads();
  out[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 63) unlock(w);
}
KERNEL(block_tries_together) {
  __shared__ int got;
  do {
    __syncthreads();
    if (threadIdx.x == 0) got = atomicCAS(w, 0, 1) == 0;
    __syncthreads();
  } while (!got);
  __threadfence();
  out[threadIdx.x] += 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicExch(w, 0);
}
KERNEL(leader_from_parameter) {
  if (threadIdx.x == out[9]) locked_add(w, out);
}
KERNEL(leader_by_warp_index) {
  int warp = threadIdx.x / 32;
  if (threadIdx.x == warp * 32) locked_add(w, out);
}
KERNEL(leader_by_wide_index) {
  size_t id = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (id % 32 == 0 && id < 1000) locked_add(w, out);
}
KERNEL(leader_by_lane_mask) {
  unsigned below;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  if ((__ballot_sync(~0u, threadIdx.x % 5) & below) == 0 && threadIdx.x % 5) locked_add(w, out);
}
KERNEL(everyone_with_the_maximum) {
  int mine = out[8 + threadIdx.x], most = mine;
  for (int step = 16; step; step /= 2) most = max(most, __shfl_xor_sync(~0u, most, step));
  if (mine == most) locked_add(w, out);
}
KERNEL(lock_in_a_switch) {
  switch (threadIdx.x % 5) {
    case 0:
      out[1] = 3;
      break;
    case 1:
      out[2] += 4;
      break;
    case 2:
      locked_add(w, out);
      break;
    case 3:
      out[3] *= 5;
      break;
    default:
      atomicAdd(out + 4, 1);
  }
}
KERNEL(unlocks_the_wrong_word) {
  if (threadIdx.x) return;
  lock(w);
  *out += 1;
  unlock(w + 1);
  locked_add(w, out + 1);
}
KERNEL(own_lock_over_barrier) {
  if (threadIdx.x == 0) lock(w + blockIdx.x);
  __syncthreads();
  out[global_id()] += 1;
  __syncthreads();
  if (threadIdx.x == 0) unlock(w + blockIdx.x);
}
KERNEL(private_lock_over_barrier) {
  lock(w + global_id());
  out[global_id()] += 1;
  __syncthreads();
  unlock(w + global_id());
}
KERNEL(reentrant) {
  if (threadIdx.x) return;
  int me = blockIdx.x + 1;
  while (atomicCAS(w, 0, me) != 0) {
  }
  __threadfence();
  for (int owner; (owner = atomicCAS(w, 0, me)) != 0 && owner != me;) {
  }
  *out += 1;
  unlock(w);
}
KERNEL(stale_float) {
  float old = *(volatile float *)w;
  while (atomicCAS(w, __float_as_int(old), __float_as_int(old + 1.0f)) != __float_as_int(old)) {
  }
}
KERNEL(stale_maximum) {
  int old = peek(w), mine = threadIdx.x + 1;
  while (mine > old && atomicCAS(w, old, mine) != old) {
  }
}
