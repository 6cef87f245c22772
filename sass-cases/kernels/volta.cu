// What only PTX for sm_70 and later can say.
#include <cuda_fp16.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/semaphore>

#include "prelude.cuh"

using Semaphore = cuda::binary_semaphore<cuda::thread_scope_device>;

static __device__ __forceinline__ Semaphore &open(int *w) {
  if (threadIdx.x == 0) new (w) Semaphore(1);
  __syncthreads();
  return *(Semaphore *)w;
}

KERNEL(semaphore) {
  auto &s = open(w);
  s.acquire();
  *out += 1;
  s.release();
}
KERNEL(semaphore_tried) {
  auto &s = open(w);
  if (s.try_acquire()) {
    *out += 1;
    s.release();
  }
}
KERNEL(semaphore_over_barrier) {
  auto &s = open(w);
  s.acquire();
  *out += 1;
  __syncthreads();
  s.release();
}
KERNEL(semaphore_twice) {
  auto &s = open(w);
  s.acquire();
  *out += 1;
  s.acquire();
  out[1] += 1;
  s.release();
}
KERNEL(semaphore_leaked) {
  auto &s = open(w);
  s.acquire();
  if (*out == 0) return;
  *out += 1;
  s.release();
}
KERNEL(semaphore_of_four) {
  using Four = cuda::counting_semaphore<cuda::thread_scope_device, 4>;
  if (threadIdx.x == 0) new (w) Four(4);
  __syncthreads();
  ((Four *)w)->acquire();
  atomicAdd(out, 1);
  ((Four *)w)->release();
}
KERNEL(atomic_wait) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(*w);
  if (threadIdx.x == 5) {
    flag = 1;
    flag.notify_all();
  } else {
    flag.wait(0);
  }
  out[threadIdx.x] = 1;
}
KERNEL(block_barrier_object) {
  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  __shared__ u64 space[sizeof(Barrier) / 8];
  auto *barrier = (Barrier *)space;
  if (threadIdx.x == 0) init(barrier, blockDim.x);
  __syncthreads();
  out[global_id()] = 1;
  barrier->arrive_and_wait();
  w[global_id()] = out[global_id() ^ 32];
}
KERNEL(latch) {
  using Latch = cuda::latch<cuda::thread_scope_device>;
  if (threadIdx.x == 0) new (w) Latch(blockDim.x);
  __syncthreads();
  ((Latch *)w)->arrive_and_wait();
  out[threadIdx.x] = 1;
}
KERNEL(sleeps) {
  for (unsigned ns = 8; atomicCAS(w, 0, 1); ns = min(2 * ns, 256u)) __nanosleep(ns);
  __threadfence();
  *out += 1;
  unlock(w);
}
KERNEL(sleeps_over_barrier) {
  while (atomicCAS(w, 0, 1)) __nanosleep(32);
  __threadfence();
  *out += 1;
  __syncthreads();
  unlock(w);
}
KERNEL(sleeps_on_stale_flag) {
  int flag = *w;
  while (flag == 0) __nanosleep(100);
  *out = 1;
}
KERNEL(half_word_lock) {
  auto *word = (unsigned short *)w;
  while (atomicCAS(word, (unsigned short)0, (unsigned short)1)) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  *(volatile unsigned short *)word = 0;
}
KERNEL(half_word_over_barrier) {
  auto *word = (unsigned short *)w;
  while (atomicCAS(word, (unsigned short)0, (unsigned short)1)) {
  }
  __threadfence();
  *out += 1;
  __syncthreads();
  __threadfence();
  *(volatile unsigned short *)word = 0;
}
KERNEL(half_add) { atomicAdd((__half *)w + threadIdx.x % 2, __float2half(1.0f)); }
// The lanes that want one lock find each other, and only they meet while it is held.
KERNEL(elected_by_match) {
  int at = threadIdx.x % 4;
  unsigned peers = __match_any_sync(~0u, at);
  bool leads = threadIdx.x % 32 == __ffs(peers) - 1;
  if (leads) lock(w + at);
  __syncwarp(peers);
  atomicAdd(out + at, 1);
  __syncwarp(peers);
  if (leads) unlock(w + at);
}
KERNEL(match_while_held) {
  lock(w);
  *out += __match_any_sync(~0u, *out);
  unlock(w);
}
