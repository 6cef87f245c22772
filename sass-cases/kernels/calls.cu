// Locks behind calls. This file is also built with -G and with -rdc, where every atomic and fence is a call.
#include "prelude.cuh"

__device__ __noinline__ void take(int *w) { lock(w); }
__device__ __noinline__ void give(int *w) { unlock(w); }
__device__ __noinline__ bool try_take(int *w) { return atomicCAS(w, 0, 1) == 0; }
__device__ __noinline__ void add_one(int *w, int *out) {
  take(w);
  *out += 1;
  give(w);
}

struct Guard {
  int *w;
  __device__ explicit Guard(int *w) : w(w) { take(w); }
  __device__ ~Guard() { give(w); }
};

KERNEL(inline_spin) { locked_add(w, out); }
KERNEL(spin_in_callee) {
  take(w);
  *out += 1;
  give(w);
}
KERNEL(spin_on_callee) {
  while (!try_take(w)) {
  }
  __threadfence();
  *out += 1;
  give(w);
}
KERNEL(guard_object) {
  Guard guard(w);
  if (*out > 5) return;
  *out += 1;
}
KERNEL(leader_calls) {
  if (threadIdx.x == 0) add_one(w, out);
}
KERNEL(lane_zero_calls) {
  if (threadIdx.x % 32 == 0) add_one(w, out);
}
KERNEL(two_locks_one_function) {
  if (threadIdx.x == 0) {
    take(w);
    add_one(w + 1, out);
    give(w);
  }
}
KERNEL(callee_in_loop) {
  bool done = false;
  while (!done)
    if (try_take(w)) {
      __threadfence();
      *out += 1;
      give(w);
      done = true;
    }
}
KERNEL(retry_loop) {
  int seen = *w, expected;
  do {
    expected = seen;
    seen = atomicCAS(w, expected, expected + 3);
  } while (seen != expected);
}
KERNEL(relock_in_callee) {
  if (threadIdx.x == 0) {
    take(w);
    add_one(w, out);
    give(w);
  }
}
KERNEL(leak_past_callee) {
  if (threadIdx.x != 0) return;
  take(w);
  if (*out == 0) return;
  *out += 1;
  give(w);
}
KERNEL(barrier_between_calls) {
  take(w);
  *out += 1;
  __syncthreads();
  give(w);
}
KERNEL(stale_retry) {
  int expected = *w;
  while (atomicCAS(w, expected, expected + 1) != expected) {
  }
}
KERNEL(unfenced_calls) {
  if (threadIdx.x != 0) return;
  while (!try_take(w)) {
  }
  *out += 1;
  atomicExch(w, 0);
}
