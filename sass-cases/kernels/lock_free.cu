// Loops that retry and never wait. All 32 lanes may run them on any target.
#include "prelude.cuh"

KERNEL(float_max) {
  float mine = threadIdx.x;
  int seen = *w, expected;
  do {
    expected = seen;
    seen = atomicCAS(w, expected, __float_as_int(fmaxf(mine, __int_as_float(expected))));
  } while (seen != expected);
}
// Floats decide whether to try, and bits whether it worked.
KERNEL(float_max_early_out) {
  float mine = threadIdx.x;
  int seen = *w;
  while (mine > __int_as_float(seen)) {
    int expected = seen;
    seen = atomicCAS(w, expected, __float_as_int(mine));
    if (seen == expected) break;
  }
}
KERNEL(max_until_stored) {
  float mine = threadIdx.x;
  int seen = *w;
  while (__int_as_float(seen) < mine) seen = atomicCAS(w, seen, __float_as_int(mine));
}
KERNEL(reloads_each_time) {
  int seen;
  do seen = peek(w);
  while (atomicCAS(w, seen, seen * 3 + 1) != seen);
}
KERNEL(reloads_plainly) {
  int seen;
  do seen = *w;
  while (atomicCAS(w, seen, seen + 1) != seen);
  out[global_id()] = seen;
}
KERNEL(reloads_by_atomic) {
  for (;;) {
    int seen = atomicOr(w, 0);
    if (atomicCAS(w, seen, seen + 2) == seen) return;
  }
}
KERNEL(guesses_zero_first) {
  int expected = 0, seen;
  while ((seen = atomicCAS(w, expected, expected + 1)) != expected) expected = seen;
}
KERNEL(saturating_byte) {
  int shift = threadIdx.x % 4 * 8;
  unsigned seen = *w, expected;
  do {
    expected = seen;
    if ((expected >> shift & 255) == 255) break;
    seen = atomicCAS((unsigned *)w, expected, expected + (1u << shift));
  } while (seen != expected);
}
KERNEL(packed_arg_max) {
  u64 mine = u64(threadIdx.x * 7 % 13) << 32 | global_id(), seen = *(u64 *)w;
  while (seen >> 32 < mine >> 32) {
    u64 expected = seen;
    if ((seen = atomicCAS((u64 *)w, expected, mine)) == expected) break;
  }
}
// The float add of GPUs that had none: take the sum out, and put it back.
KERNEL(add_by_exchange) {
  float carry = 1.0f;
  while ((carry = atomicExch((float *)w, atomicExch((float *)w, 0.0f) + carry)) != 0.0f) {
  }
}
KERNEL(stack_push) {
  int node = global_id() + 1, top = peek(w), expected;
  do {
    out[node] = expected = top;
    __threadfence();
    top = atomicCAS(w, expected, node);
  } while (top != expected);
}
KERNEL(stack_push_and_pop) {
  int node = global_id() + 1, top;
  do {
    poke(out + node, top = peek(w));
    __threadfence();
  } while (atomicCAS(w, top, node) != top);
  do top = peek(w);
  while (top != 0 && atomicCAS(w, top, peek(out + top)) != top);
  out[512 + node] = top;
}
KERNEL(list_append) {
  int node = global_id() + 1;
  for (int at = 0; (at = atomicCAS(w + at, 0, node)) != 0;) {
  }
}
// Michael and Scott's queue: whoever finds the tail behind moves it on.
KERNEL(queue_append) {
  int node = global_id() + 1;
  for (;;) {
    int tail = peek(w), next = peek(out + tail);
    if (next != 0) {
      atomicCAS(w, tail, next);
    } else if (atomicCAS(out + tail, 0, node) == 0) {
      atomicCAS(w, tail, node);
      break;
    }
  }
}
KERNEL(hash_insert) {
  int key = global_id() / 2 + 1;
  for (unsigned slot = key * 40503u % 256;; slot = (slot + 1) % 256) {
    int found = atomicCAS(w + slot, 0, key);
    if (found == 0 || found == key) {
      atomicAdd(out + slot, 1);
      return;
    }
  }
}
KERNEL(claim_a_slot) {
  int slot = 0;
  while (atomicCAS(w + slot, 0, 1) != 0) slot++;
  out[slot] = global_id();
}
KERNEL(claim_a_bit) {
  int bit;
  do bit = __ffs(~peek(w)) - 1;
  while (bit >= 0 && atomicOr(w, 1 << bit) >> bit & 1);
  out[threadIdx.x] = bit;
}
KERNEL(cuckoo_insert) {
  int key = global_id() + 1;
  for (int round = 0; key != 0 && round < 64; round++)
    key = atomicExch(w + (key * (2 * round + 7) & 1023), key);
}
KERNEL(union_find) {
  int a = global_id() + 1, b = a / 2 + 1;
  for (;;) {
    while (int up = peek(w + a)) a = up;
    while (int up = peek(w + b)) b = up;
    if (a == b || atomicCAS(w + max(a, b), 0, min(a, b)) == 0) break;
  }
}
KERNEL(work_counter) {
  for (int item; (item = atomicAdd(w, 1)) < 1000;) out[item] = 1;
}
KERNEL(block_work_counter) {
  __shared__ int item;
  for (;;) {
    if (threadIdx.x == 0) item = atomicAdd(w, 1);
    __syncthreads();
    if (item >= 20) return;
    out[item * 64 + threadIdx.x] = 1;
    __syncthreads();
  }
}
// The second child to arrive goes on to the parent, as when a tree of boxes is refitted.
KERNEL(second_child_climbs) {
  int leaf = gridDim.x * blockDim.x + global_id();
  for (int node = leaf / 2; node > 0 && atomicCAS(w + node, 0, 1) == 1; node /= 2) {
    out[node] = out[2 * node] + out[2 * node + 1];
    __threadfence();
  }
}
KERNEL(first_visit) {
  if (atomicExch(w + threadIdx.x % 8, 1) == 0) out[atomicAdd(w + 8, 1)] = threadIdx.x;
}
// ptxas writes its own loops for these.
KERNEL(shared_atomics) {
  __shared__ float sum;
  __shared__ u64 wide;
  sum = 0;
  wide = 0;
  __syncthreads();
  atomicAdd(&sum, 1.0f);
  atomicMax(&wide, u64(threadIdx.x));
  __syncthreads();
  *out = sum + wide;
}
KERNEL(shared_cas_loop) {
  __shared__ int product;
  product = 1;
  __syncthreads();
  int seen = product, expected;
  do {
    expected = seen;
    seen = atomicCAS(&product, expected, expected * 3);
  } while (seen != expected);
  __syncthreads();
  *out = product;
}
KERNEL(sequence_reader) {
  int before, value;
  do {
    before = peek(w);
    __threadfence();
    value = peek(out);
    __threadfence();
  } while (peek(w) != before);
  out[1 + global_id()] = value;
}
KERNEL(relax_until_still) {
  __shared__ volatile int changed;
  do {
    __syncthreads();
    changed = 0;
    __syncthreads();
    if (atomicMax(w + threadIdx.x / 2, threadIdx.x) < (int)threadIdx.x) changed = 1;
    __syncthreads();
  } while (changed);
}
KERNEL(walks_plain_memory) {
  int at = threadIdx.x;
  while (w[at] != 0) at = w[at];
  out[threadIdx.x] = at;
}
KERNEL(waits_for_the_clock) {
  for (clock_t start = clock(); clock() - start < 1000;) {
  }
}
