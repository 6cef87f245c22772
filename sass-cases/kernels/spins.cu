// A lock that several lanes of a warp spin for, in many spellings.
#include "prelude.cuh"

static __device__ __forceinline__ void add(int *out) {
  __threadfence();
  *out += 1;
  __threadfence();
}

KERNEL(exch) {
  while (atomicExch(w, 1)) {
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(cas_equals_one) {
  while (atomicCAS(w, 0, 1) == 1) {
  }
  add(out);
  atomicCAS(w, 1, 0);
}
KERNEL(or_bit) {
  while (atomicOr(w, 4) & 4) {
  }
  add(out);
  atomicAnd(w, ~4);
}
KERNEL(or_chosen_bit) {
  int bit = 1 << (threadIdx.x & 3);
  while (atomicOr(w, bit) & bit) {
  }
  add(out + bit);
  atomicXor(w, bit);
}
KERNEL(inc) {
  while (atomicInc((unsigned *)w, ~0u) != 0) {
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(max_one) {
  while (atomicMax(w, 1) > 0) {
  }
  add(out);
  poke(w, 0);
}
KERNEL(add_and_undo) {
  while (atomicAdd(w, 1) != 0) atomicSub(w, 1);
  add(out);
  atomicSub(w, 1);
}
// One is free and zero is taken.
KERNEL(inverted) {
  if (threadIdx.x == 0) poke(w, 1);
  __syncthreads();
  while (atomicExch(w, 0) == 0) {
  }
  add(out);
  atomicExch(w, 1);
}
KERNEL(owner_id) {
  int me = global_id() + 1;
  while (atomicCAS(w, 0, me) != 0) {
  }
  add(out);
  atomicCAS(w, me, 0);
}
KERNEL(wide_word) {
  while (atomicCAS((u64 *)w, 0ull, 1ull) != 0ull) {
  }
  add(out);
  atomicExch((u64 *)w, 0ull);
}
KERNEL(float_word) {
  while (atomicExch((float *)w, 1.0f) != 0.0f) {
  }
  add(out);
  atomicExch((float *)w, 0.0f);
}
KERNEL(plain_store_unlock) {
  lock(w);
  *out += 1;
  __threadfence();
  *w = 0;
}
KERNEL(test_then_set) {
  do {
    while (peek(w)) {
    }
  } while (atomicCAS(w, 0, 1));
  add(out);
  poke(w, 0);
}
KERNEL(set_then_test) {
  while (atomicExch(w, 1)) {
    while (peek(w)) {
    }
  }
  add(out);
  poke(w, 0);
}
KERNEL(short_circuit) {
  while (peek(w) != 0 || atomicCAS(w, 0, 1) != 0) {
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(with_goto) {
again:
  if (atomicCAS(w, 0, 1)) goto again;
  add(out);
  atomicExch(w, 0);
}
KERNEL(peeled) {
  if (atomicCAS(w, 0, 1) != 0) {
    atomicAdd(out + 1, 1);
    do {
    } while (atomicCAS(w, 0, 1) != 0);
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(unrolled) {
  while (atomicCAS(w, 0, 1) && atomicCAS(w, 0, 1) && atomicCAS(w, 0, 1)) {
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(counts_tries) {
  int tries = 0;
  while (atomicCAS(w, 0, 1)) tries++;
  __threadfence();
  *out += tries;
  unlock(w);
}
KERNEL(clock_backoff) {
  for (int delay = 8; atomicCAS(w, 0, 1); delay = min(2 * delay, 1024)) {
    long long start = clock64();
    while (clock64() - start < delay) {
    }
  }
  add(out);
  atomicExch(w, 0);
}
KERNEL(fence_in_spin) {
  while (atomicCAS(w, 0, 1)) __threadfence();
  add(out);
  atomicExch(w, 0);
}
KERNEL(in_assembly) {
  asm volatile(
      "{ .reg .pred p; .reg .b32 r; SPIN: atom.cas.b32 r, [%0], 0, 1; setp.ne.b32 p, r, 0; @p bra SPIN; }" ::
          "l"(w)
      : "memory");
  add(out);
  atomicExch(w, 0);
}
KERNEL(hashed_buckets) {
  unsigned at = threadIdx.x * 2654435761u >> 29;
  locked_add(w + at, out + at);
}
KERNEL(bucket_from_memory) {
  int at = out[64 + threadIdx.x];
  locked_add(w + at, out + at);
}
KERNEL(lock_for_each_warp) {
  int at = threadIdx.x / 32;
  locked_add(w + at, out + at);
}
KERNEL(grid_stride) {
  for (int i = global_id(); i < 200 + out[1]; i += gridDim.x * blockDim.x) locked_add(w, out);
}
KERNEL(long_section) {
  lock(w);
  for (int i = 0; i < out[1] + 3; i++)
    if (out[8 + i] < threadIdx.x) out[8 + i] = threadIdx.x;
  unlock(w);
}
KERNEL(nested_in_order) {
  lock(w);
  locked_add(w + 1, out);
  unlock(w);
}
// The lock word is also the data.
KERNEL(sentinel_value) {
  int held;
  while ((held = atomicExch(w, -1)) == -1) {
  }
  add(out);
  atomicExch(w, held + 1);
}
KERNEL(sequence_writer) {
  int seen;
  do seen = peek(w);
  while ((seen & 1) || atomicCAS(w, seen, seen + 1) != seen);
  add(out);
  poke(w, seen + 2);
}
KERNEL(counting_semaphore) {
  for (;;) {
    int used = peek(w);
    if (used < 4 && atomicCAS(w, used, used + 1) == used) break;
  }
  __threadfence();
  out[threadIdx.x] += 1;
  __threadfence();
  atomicSub(w, 1);
}
KERNEL(ticket) {
  int mine = atomicAdd(w, 1);
  while (peek(w + 1) != mine) {
  }
  add(out);
  poke(w + 1, mine + 1);
}
KERNEL(ticket_by_atomics) {
  int mine = atomicAdd(w, 1);
  while (atomicAdd(w + 1, 0) < mine) {
  }
  add(out);
  atomicAdd(w + 1, 1);
}
KERNEL(queue_of_slots) {
  int mine = atomicAdd(w, 1);
  while (mine != 0 && peek(w + 1 + mine) == 0) {
  }
  add(out);
  poke(w + 2 + mine, 1);
}

__device__ int global_mutex;
KERNEL(device_variable) { locked_add(&global_mutex, out); }

KERNEL(in_shared_memory) {
  __shared__ int mutex, total;
  if (threadIdx.x == 0) mutex = total = 0;
  __syncthreads();
  while (atomicCAS(&mutex, 0, 1) != 0) {
  }
  __threadfence_block();
  total += 1;
  __threadfence_block();
  atomicExch(&mutex, 0);
  __syncthreads();
  *out = total;
}
// The 64-bit exchange is itself a loop on older GPUs.
KERNEL(shared_wide_exch) {
  __shared__ u64 mutex[4];
  if (threadIdx.x < 4) mutex[threadIdx.x] = 0;
  __syncthreads();
  while (atomicExch(&mutex[threadIdx.x & 3], 1ull)) {
  }
  add(out + (threadIdx.x & 3));
  atomicExch(&mutex[threadIdx.x & 3], 0ull);
}
