// libcu++'s barrier, latch, semaphore and pipeline, each misused and used well.
#include <cooperative_groups.h>

#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>

#include "sync.cuh"
#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr auto BLOCK = cuda::thread_scope_block;
#define IN_SHARED(Type, name, count)                      \
  __shared__ alignas(16) char name##_bytes[sizeof(Type)]; \
  auto &name = *reinterpret_cast<Type *>(name##_bytes);   \
  if (TID == 0) new (&name) Type(count);                  \
  __syncthreads()

BODY(barrier_exit) {
  __shared__ cuda::barrier<BLOCK> b;
  if (TID == 0) init(&b, blockDim.x);
  __syncthreads();
  if (TID >= 96) {
    if (!BAD) b.arrive_and_drop();
    return;
  }
  for (int k = 0; k < n; k++) b.arrive_and_wait();
  out[TID] = 1;
}
TWINS(CASE, 128, barrier_exit)

BODY(barrier_roles) {
  __shared__ cuda::barrier<BLOCK> empty[2], full[2];
  if (TID < 2) init(empty + TID, 128), init(full + TID, 128);
  __syncthreads();
  if (TID < 32) {
    for (int k = 0; k < n; k++) empty[k % 2].arrive_and_wait(), (void)full[k % 2].arrive();
    return;
  }
  (void)empty[0].arrive();
  if (!BAD) (void)empty[1].arrive();
  for (int k = 0; k < n; k++) full[k % 2].arrive_and_wait(), (void)empty[k % 2].arrive();
}
TWINS(CASE, 128, barrier_roles)

BODY(barrier_copy) {
  __shared__ alignas(16) int tile[256];
  __shared__ cuda::barrier<BLOCK> b;
  if (TID == 0) init(&b, 64 + BAD);
  __syncthreads();
  for (int k = 0; k < n; k++) {
    auto block = cooperative_groups::this_thread_block();
    cuda::memcpy_async(block, tile, in + 256 * k, cuda::aligned_size_t<16>(1024), b);
    b.arrive_and_wait();
    out[TID] += tile[TID];
    fence_async();
    __syncthreads();
  }
}
TWINS(CASE, 64, barrier_copy)

// At this scope a barrier is made of atomics, wherever it lies.
BODY(barrier_of_atomics) {
  IN_SHARED(cuda::barrier<cuda::thread_scope_device>, b, 64 + BAD);
  for (int k = 0; k < n; k++) b.arrive_and_wait();
  out[TID] = 1;
}
TWINS(CASE, 64, barrier_of_atomics)

BODY(latch) {
  IN_SHARED(cuda::latch<BLOCK>, done, BAD ? 128 : 96);
  TID < 96 ? done.count_down() : done.wait();
  out[TID] = 1;
}
TWINS(CASE, 128, latch)

BODY(semaphore) {
  IN_SHARED(cuda::counting_semaphore<BLOCK>, items, 0);
  if (TID == 0)
    for (int k = 0; k < n - BAD; k++) items.release();
  if (TID == 32)
    for (int k = 0; k < n; k++) items.acquire();
}
TWINS(CASE, 64, semaphore)

BODY(pipeline) {
  __shared__ cuda::pipeline_shared_state<BLOCK, 2> state;
  __shared__ int tiles[2][32];
  auto role = TID < 32 ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
  auto pipe = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, role);
  for (int k = 0; k < n; k++) {
    if (TID < 32) {
      pipe.producer_acquire();
      cuda::memcpy_async(&tiles[k % 2][TID], in + 32 * k + TID, sizeof(int), pipe);
      pipe.producer_commit();
    } else {
      pipe.consumer_wait();
      out[TID] += tiles[k % 2][TID % 32];
      if (!BAD) pipe.consumer_release();
    }
  }
  __syncthreads();
}
TWINS(CASE, 96, pipeline)

// Every thread both produces and consumes, and one fills a stage more than there are.
BODY(pipeline_of_all) {
  __shared__ cuda::pipeline_shared_state<BLOCK, 2> state;
  __shared__ int tiles[2][64];
  auto block = cooperative_groups::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  for (int k = 0, fetched = 0; k < n; k++) {
    for (; fetched < n && fetched < k + 2 + BAD; fetched++) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], in + 64 * fetched, 256, pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    out[TID] += tiles[k % 2][TID];
    pipe.consumer_release();
  }
}
TWINS(CASE, 64, pipeline_of_all)
