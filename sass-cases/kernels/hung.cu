// Kernels to take core dumps of, beside those that stall in the other files.
#include "sync.cuh"

DEV uint64_t now() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

DEV int work(int milliseconds) {
  int sum = TID;
  for (uint64_t end = now() + 1000000ull * milliseconds; now() < end;) sum = sum * sum + 1;
  return sum;
}

CASE(64, busy) { out[TID] = work(n); }

CASE(128, one_behind) {
  if (TID / 32 == 2) out[TID] = work(n);
  __syncthreads();
  out[128 + TID] = out[64];
}

// Warp 0 wants the second phase before it goes to the barrier, and warps 1 and 2 want the barrier first.
CASE(96, cycle) {
  MBARRIER(b, 128);
  if (TID < 32) {
    mb_wait(&b, 0);
    mb_wait(&b, 1);
    bar_arrive(1, 96);
  } else {
    mb_arrive(&b), mb_arrive(&b);
    mb_wait(&b, 0);
    mb_arrive(&b);
    bar_sync(1, 96);
    mb_arrive(&b);
  }
  out[TID] = 1;
}

extern "C" __device__ __noinline__ void meet(int id, int threads) { bar_sync(id, threads); }

CASE(128, in_a_callee) {
  meet(1, 128);
  if (TID >= 96) return;
  meet(2 + n, 128);
  out[TID] = 1;
}

extern "C" __device__ __noinline__ void await_flag(const int *flag) {
  while (*(const volatile int *)flag == 0) {
  }
}
extern "C" __device__ __noinline__ void pass_by(const int *) {}
__device__ void (*steps[])(const int *) = {await_flag, pass_by};

CASE(64, through_a_pointer) {
  steps[n + TID / 32](in);
  __syncthreads();
  out[TID] = 1;
}

// A hand-made barrier for the grid. The tile keeps the resident blocks few.
CASE(1, grid_barrier) {
  __shared__ volatile int tile[12000];
  tile[n] = 1;
  atomicAdd(out, tile[0]);
  while (*(volatile int *)out != gridDim.x) {
  }
}

CASE(64, foreign_flag) {
  while (((const volatile int *)in)[3] != 7) __nanosleep(1000);
  out[TID] = 1;
}

// A wait that gives up after a minute.
CASE(64, timed_wait) {
  MBARRIER(b, 3);
  if (TID == 0) mb_arrive(&b);
  int is_over = 0;
  for (uint64_t end = now() + 60000000000ull; !is_over;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
        : "=r"(is_over)
        : "r"(shared(&b)));
    if (now() > end) __trap();
  }
  out[TID] = 1;
}

CASE(32, timed_spin) {
  for (uint64_t end = now() + 60000000000ull; *(const volatile int *)in == 0;) {
    if (now() > end) __trap();
  }
  out[TID] = 1;
}

CASE(32, hoisted_load) {
  for (int flag = *in; flag == 0;) asm volatile("");
  out[TID] = 1;
}

// One thread takes a lock for its block, as in Triton, and no block gives it back.
CASE(64, block_lock) {
  __shared__ int old;
  do {
    __syncthreads();
    if (TID == 0) old = atomicCAS(out, 0, 1);
    __syncthreads();
  } while (old != 0);
  if (TID == 0 && n != 0) atomicExch(out, 0);
}

// One warp of a warpgroup waits for data, and the others go on to their matrix instruction.
CASE(128, warpgroup_apart) {
  __shared__ alignas(128) int tile[1024];
  MBARRIER(b, 1);
  if (TID / 32 == 3) mb_wait(&b, 0);
  float d[4] = {};
  uint64_t operand = shared(tile) >> 4;
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(operand)
      : "memory");
  out[TID] = d[0] + d[1] + d[2] + d[3];
  if (TID == 0) mb_arrive(&b);
}

// Each warp takes one lock, and then wants the other's.
CASE(64, two_locks) {
  int *own = out + TID / 32, *other = out + 1 - TID / 32;
  if (TID % 32 == 0) atomicCAS(own, 0, 1 + TID);
  __syncthreads();
  if (TID % 32 == 0) {
    while (atomicCAS(other, 0, 1 + TID) != 0) {
    }
    atomicExch(other, 0), atomicExch(own, 0);
  }
}

extern "C" __global__ void __launch_bounds__(1024, 2) whole_gpu(const int *in, int *out, int n) {
  MBARRIER(b, 1024);
  if (TID % 32 == 0) mb_arrive(&b);
  mb_wait(&b, 0);
  out[TID] = 1;
}
