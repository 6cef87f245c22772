// The rules other than warp-deadlock, each beside correct code that looks like its fault.
#include "prelude.cuh"

#define ONE_THREAD_OF_EACH_BLOCK \
  if (threadIdx.x != 0) return

KERNEL(barrier_under_warp_leaders) {
  bool leads = threadIdx.x % 32 == 0;
  if (leads) lock(w);
  __syncthreads();
  out[threadIdx.x] += 1;
  if (leads) unlock(w);
}
// From legacy PTX, ptxas takes the warp to be converged and drops these two.
KERNEL(syncwarp_while_held) {
  lock(w);
  *out += 1;
  __syncwarp();
  unlock(w);
}
KERNEL(shuffle_while_held) {
  lock(w);
  *out += __shfl_xor_sync(~0u, *out, 1);
  unlock(w);
}
KERNEL(ballot_while_held) {
  while (atomicExch(w, 1)) {
  }
  __threadfence();
  *out += __popc(__ballot_sync(~0u, *out > 0));
  unlock(w);
}
KERNEL(barrier_under_ticket) {
  int mine = atomicAdd(w, 1);
  while (peek(w + 1) != mine) {
  }
  __threadfence();
  *out += __syncthreads_count(*out);
  __threadfence();
  poke(w + 1, mine + 1);
}
KERNEL(barrier_after_unlock) {
  if (threadIdx.x % 32 == 0) locked_add(w, out);
  __syncthreads();
  out[1 + threadIdx.x] = 1;
}
KERNEL(syncwarp_of_the_active) {
  lock(w);
  *out += 1;
  __syncwarp(__activemask());
  unlock(w);
}

KERNEL(relock_by_exch) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  *out += 1;
  while (atomicExch(w, 1)) {
  }
  __threadfence();
  out[1] += 1;
  unlock(w);
}
KERNEL(relock_on_a_branch) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w + blockIdx.x);
  if (*out == 0) locked_add(w + blockIdx.x, out + 1);
  unlock(w + blockIdx.x);
}
KERNEL(continue_skips_unlock) {
  ONE_THREAD_OF_EACH_BLOCK;
#pragma unroll 1
  for (int i = 0; i < 4; i++) {
    lock(w);
    if (out[i] == 0) continue;
    out[i] += 1;
    unlock(w);
  }
}
KERNEL(unlock_after_the_loop) {
  ONE_THREAD_OF_EACH_BLOCK;
#pragma unroll 1
  for (int i = 0; i < 4; i++) {
    lock(w);
    out[i] += 1;
  }
  unlock(w);
}
KERNEL(relock_ticket) {
  ONE_THREAD_OF_EACH_BLOCK;
  int first = atomicAdd(w, 1);
  while (peek(w + 1) != first) {
  }
  __threadfence();
  *out += 1;
  int second = atomicAdd(w, 1);
  while (peek(w + 1) != second) {
  }
  __threadfence();
  out[1] += 1;
  __threadfence();
  atomicAdd(w + 1, 2);
}
KERNEL(twice_in_a_row) {
  ONE_THREAD_OF_EACH_BLOCK;
  locked_add(w, out);
  locked_add(w, out + 1);
}
KERNEL(hand_over_hand) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
#pragma unroll 1
  for (int i = 0; i < 8; i++) {
    lock(w + i + 1);
    out[i] += 1;
    unlock(w + i);
  }
  unlock(w + 8);
}
KERNEL(all_locks_in_order) {
  ONE_THREAD_OF_EACH_BLOCK;
  int n = gridDim.x;
#pragma unroll 1
  for (int i = 0; i < n; i++) lock(w + i);
  *out += 1;
#pragma unroll 1
  for (int i = 0; i < n; i++) unlock(w + i);
}
KERNEL(tries_while_held) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  *out += atomicCAS(w, 0, 1);
  unlock(w);
}

KERNEL(early_return) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  if (*out == 0) return;
  *out += 1;
  unlock(w);
}
KERNEL(unlock_in_one_arm) {
  ONE_THREAD_OF_EACH_BLOCK;
  while (atomicOr(w, 1) & 1) {
  }
  __threadfence();
  if (*out > 0) {
    *out -= 1;
    __threadfence();
    atomicAnd(w, ~1);
  } else {
    out[1] = 1;
  }
}
KERNEL(return_from_search) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
#pragma unroll 1
  for (int i = 0; i < 8; i++)
    if (out[i] == 0) {
      out[i] = 1;
      return;
    }
  unlock(w);
}
KERNEL(leak_in_loop) {
  for (bool done = false; !done;)
    if (atomicCAS(w, 0, 1) == 0) {
      __threadfence();
      if (++*out == 3) return;
      unlock(w);
      done = true;
    }
}
KERNEL(unlock_in_both_arms) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  if (*out == 0) {
    *out = 1;
    __threadfence();
    poke(w, 0);
    return;
  }
  out[1] += 1;
  unlock(w);
}
KERNEL(locks_on_a_condition) {
  ONE_THREAD_OF_EACH_BLOCK;
  bool shared = out[9] == 0;
  if (shared) lock(w);
  for (int i = 0; i < out[8] + 2; i++) out[i] += 1;
  if (shared) unlock(w);
}
KERNEL(traps_while_held) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  if (*out < 0) __trap();
  *out += 1;
  unlock(w);
}

KERNEL(hoisted_flag) {
  while (*w == 0) {
  }
  *out = 1;
}
KERNEL(hoisted_shared_flag) {
  __shared__ int ready;
  ready = *w;
  __syncthreads();
  if (threadIdx.x == 32)
    ready = 1;
  else
    while (!ready) {
    }
  out[threadIdx.x] = 1;
}
KERNEL(result_never_renewed) {
  int old = atomicCAS(w, 0, 1);
  while (old != 0) atomicCAS(w, 0, 1);
  __threadfence();
  *out += 1;
  unlock(w);
}
KERNEL(counts_while_stale) {
  int flag = peek(w);
  while (flag == 0) atomicAdd(out, 1);
}
// For GPUs before sm_80, ptxas happens to keep this wait.
KERNEL(cache_global_load) {
  int flag;
  do asm volatile("ld.global.cg.s32 %0, [%1];" : "=r"(flag) : "l"(w));
  while (flag == 0);
  *out = 1;
}
KERNEL(compiler_barrier_only) {
  if (threadIdx.x == 0)
    while (w[1] != 5) asm volatile("" ::: "memory");
  __syncthreads();
  out[threadIdx.x] = 1;
}
KERNEL(plain_load_with_fence) {
  ONE_THREAD_OF_EACH_BLOCK;
  if (blockIdx.x == 0) {
    atomicExch(w, 1);
  } else {
    while (*w == 0) __threadfence();
    *out = 1;
  }
}

KERNEL(stale_byte) {
  unsigned old = *w, next = old + (1u << 16);
  if ((old >> 16 & 255) < 255)
    while (atomicCAS((unsigned *)w, old, next) != old) {
    }
}
KERNEL(stale_wide) {
  u64 old = *(volatile u64 *)w, seen;
  do seen = atomicCAS((u64 *)w, old, old + threadIdx.x + 1);
  while (seen != old);
  *out = 1;
}
KERNEL(stale_stack_top) {
  int node = threadIdx.x + 1, top = atomicAdd(w, 0);
  do {
    out[node] = top;
    __threadfence();
  } while (atomicCAS(w, top, node) != top);
}
// The free value comes from memory, but this is a lock all the same.
KERNEL(free_value_from_memory) {
  ONE_THREAD_OF_EACH_BLOCK;
  int free = out[9];
  while (atomicCAS(w, free, 1) != free) {
  }
  __threadfence();
  *out += 1;
  __threadfence();
  atomicExch(w, free);
}

KERNEL(local_lock) {
  int mutex = 0;
  locked_add(&mutex, out);
}
KERNEL(local_histogram) {
  int bins[8] = {};
  atomicAdd(&bins[w[threadIdx.x] & 7], 1);
  *out = bins[w[0] & 7];
}
KERNEL(local_or_global) {
  int mine[2] = {};
  int *counter = w[1] ? mine + w[2] : out;
  if (__isGlobal(counter))
    atomicAdd(counter, 1);
  else
    *counter += 1;
  out[1] = mine[0];
}

KERNEL(no_acquire) {
  ONE_THREAD_OF_EACH_BLOCK;
  while (atomicCAS(w, 0, 1)) {
  }
  *out += 1;
  unlock(w);
}
KERNEL(no_release) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  *out += 1;
  poke(w, 0);
}
KERNEL(fence_after_unlock) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  *out += 1;
  atomicExch(w, 0);
  __threadfence();
}
KERNEL(unfenced_ticket) {
  ONE_THREAD_OF_EACH_BLOCK;
  int mine = atomicAdd(w, 1);
  while (peek(w + 1) != mine) {
  }
  *out += 1;
  atomicAdd(w + 1, 1);
}
KERNEL(block_fences) {
  ONE_THREAD_OF_EACH_BLOCK;
  while (atomicCAS(w, 0, 1)) {
  }
  __threadfence_block();
  *out += 1;
  __threadfence_block();
  atomicExch(w, 0);
}
KERNEL(system_fences) {
  ONE_THREAD_OF_EACH_BLOCK;
  while (atomicCAS(w, 0, 1)) {
  }
  __threadfence_system();
  *out += 1;
  __threadfence_system();
  atomicExch(w, 0);
}

KERNEL(float_product) {
  float seen = *(float *)w, expected;
  do {
    expected = seen;
    seen = __int_as_float(atomicCAS(w, __float_as_int(expected), __float_as_int(expected * 2 + 1)));
  } while (expected != seen);
}
KERNEL(float_equal_breaks) {
  for (;;) {
    float old = *(volatile float *)w;
    if (__int_as_float(atomicCAS(w, __float_as_int(old), __float_as_int(old + 1))) == old) break;
  }
}

// One block, so that the two orders never meet.
KERNEL(both_orders) {
  ONE_THREAD_OF_EACH_BLOCK;
  lock(w);
  locked_add(w + 1, out);
  unlock(w);
  lock(w + 1);
  locked_add(w, out);
  unlock(w + 1);
}
KERNEL(order_by_block) {
  ONE_THREAD_OF_EACH_BLOCK;
  if (blockIdx.x % 2) {
    lock(w);
    locked_add(w + 1, out);
    unlock(w);
  } else {
    lock(w + 1);
    lock(w);
    out[1] -= out[2];
    unlock(w);
    unlock(w + 1);
  }
}
KERNEL(lower_lock_first) {
  ONE_THREAD_OF_EACH_BLOCK;
  int a = blockIdx.x, b = (a + 3) % 8;
  lock(w + min(a, b));
  lock(w + max(a, b));
  out[a] -= 1;
  out[b] += 1;
  unlock(w + max(a, b));
  unlock(w + min(a, b));
}
