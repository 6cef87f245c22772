// Scoped atomics, libcu++ and cooperative groups, which need PTX for sm_60.
#include <cooperative_groups.h>

#include <cuda/atomic>

#include "prelude.cuh"

namespace cg = cooperative_groups;
using cuda::memory_order_acquire, cuda::memory_order_relaxed, cuda::memory_order_release;
using Word = cuda::atomic_ref<int, cuda::thread_scope_device>;

template <cuda::thread_scope Scope = cuda::thread_scope_device>
static __device__ __forceinline__ void ordered_add(int *w, int *out) {
  cuda::atomic_ref<int, Scope> word(*w);
  while (word.exchange(1, memory_order_acquire)) {
  }
  *out += 1;
  word.store(0, memory_order_release);
}

KERNEL(block_scope) {
  if (threadIdx.x != 0) return;
  while (atomicCAS_block(w, 0, 1) != 0) {
  }
  __threadfence_block();
  *out += 1;
  __threadfence_block();
  atomicExch_block(w, 0);
}
// On sm_61 every global atomic reaches the whole device.
KERNEL(block_scope_atomics) {
  if (threadIdx.x != 0) return;
  while (atomicExch_block(w, 1)) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  atomicExch_block(w, 0);
}
KERNEL(block_scope_ref) {
  if (threadIdx.x == 0) ordered_add<cuda::thread_scope_block>(w, out);
}
KERNEL(block_scope_in_shared) {
  __shared__ int mutex, total;
  mutex = total = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0) ordered_add<cuda::thread_scope_block>(&mutex, &total);
  __syncthreads();
  *out = total;
}
KERNEL(ordered_exchange) { ordered_add(w, out); }
KERNEL(system_scope_leader) {
  if (threadIdx.x == 0) ordered_add<cuda::thread_scope_system>(w, out);
}
KERNEL(expected_is_reset) {
  Word word(*w);
  for (int expected = 0; !word.compare_exchange_weak(expected, 1);) expected = 0;
  *out += 1;
  word = 0;
}
KERNEL(relaxed_lock) {
  if (threadIdx.x != 0) return;
  Word word(*w);
  while (word.exchange(1, memory_order_relaxed)) {
  }
  *out += 1;
  word.store(0, memory_order_relaxed);
}
KERNEL(ordered_ticket) {
  int mine = Word(w[0])++;
  while (Word(w[1]).load(memory_order_acquire) != mine) {
  }
  *out += 1;
  Word(w[1]).fetch_add(1, memory_order_release);
}
KERNEL(compare_exchange_loop) {
  Word word(*w);
  int seen = word.load(memory_order_relaxed);
  while (!word.compare_exchange_weak(seen, seen * 3 + 1)) {
  }
}
KERNEL(library_float_max) {
  cuda::atomic_ref<float, cuda::thread_scope_device>(*(float *)w).fetch_max(threadIdx.x);
}
// A byte's exchange is a CAS loop on its word, inside the spin.
KERNEL(byte_lock) {
  auto &held = *(cuda::atomic<bool, cuda::thread_scope_device> *)w;
  while (held.exchange(true, memory_order_acquire)) {
  }
  *out += 1;
  held.store(false, memory_order_release);
}
KERNEL(block_rank_zero) {
  if (cg::this_thread_block().thread_rank() == 0) ordered_add(w, out);
}
KERNEL(coalesced_leader) {
  if (threadIdx.x % 3 == 0) return;
  auto group = cg::coalesced_threads();
  if (group.thread_rank() == 0) ordered_add(w, out);
  group.sync();
}
KERNEL(warp_tile_leader) {
  auto tile = cg::tiled_partition<32>(cg::this_thread_block());
  if (tile.thread_rank() == 0) ordered_add(w, out);
  tile.sync();
}
KERNEL(small_tile_leaders) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  if (tile.thread_rank() == 0) ordered_add(w, out);
}
KERNEL(group_sync_while_held) {
  lock(w);
  *out += 1;
  cg::this_thread_block().sync();
  unlock(w);
}
KERNEL(grid_sync) {
  out[global_id()] = 1;
  cg::this_grid().sync();
  w[global_id()] = out[threadIdx.x];
}

TWINS(counter_for_the_grid) { BAD ? atomicAdd_block(out, 1) : atomicAdd(out, 1); }

KERNEL(counter_for_each_block) { atomicAdd_block(out + blockIdx.x, 1); }
