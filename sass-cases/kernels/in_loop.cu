// The critical section inside the loop, where the compilers may or may not leave it, and waits that give up.
#include "prelude.cuh"

static __device__ __forceinline__ void add_and_unlock(int *w, int *out) {
  __threadfence();
  *out += 1;
  unlock(w);
}

KERNEL(with_break) {
  while (true)
    if (atomicCAS(w, 0, 1) == 0) {
      add_and_unlock(w, out);
      break;
    }
}
KERNEL(with_return) {
  for (;;)
    if (!atomicExch(w, 1)) {
      add_and_unlock(w, out);
      return;
    }
}
KERNEL(break_then_more) {
  for (;;) {
    if (atomicCAS(w, 0, 1)) continue;
    add_and_unlock(w, out);
    break;
  }
  __syncthreads();
  out[1 + threadIdx.x] = 1;
}
KERNEL(do_while) {
  bool got;
  do {
    got = atomicCAS(w, 0, 1) == 0;
    if (got) add_and_unlock(w, out);
  } while (!got);
}
KERNEL(two_ifs) {
  bool got = false;
  do {
    if ((got = atomicCAS(w, 0, 1) == 0)) {
      __threadfence();
      *out += 1;
    }
    if (got) unlock(w);
  } while (!got);
}
KERNEL(exch_done_flag) {
  int done = 0;
  while (!done)
    if (atomicExch(w, 1) == 0) {
      done = 1;
      add_and_unlock(w, out);
    }
}
KERNEL(volatile_done_flag) {
  volatile bool done = false;
  while (!done)
    if (atomicCAS(w, 0, 1) == 0) {
      add_and_unlock(w, out);
      done = true;
    }
}
KERNEL(closed_by_vote) {
  bool done = false;
  while (!__all_sync(~0u, done))
    if (!done && atomicCAS(w, 0, 1) == 0) {
      add_and_unlock(w, out);
      done = true;
    }
}
KERNEL(closed_by_ballot) {
  bool wants = true;
  do {
    if (wants && atomicExch(w, 1) == 0) {
      add_and_unlock(w, out);
      wants = false;
    }
  } while (__ballot_sync(~0u, wants));
}
KERNEL(closed_by_barrier) {
  bool wants = true;
  while (__syncthreads_or(wants))
    if (wants && atomicCAS(w, 0, 1) == 0) {
      add_and_unlock(w, out);
      wants = false;
    }
}
KERNEL(counts_sections) {
  for (int left = 3; left > 0;)
    if (atomicCAS(w, 0, 1) == 0) {
      add_and_unlock(w, out);
      left--;
    }
}
KERNEL(in_outer_loop) {
  for (int i = threadIdx.x; i < 100 + out[9]; i += 32) {
    bool done = false;
    while (!done)
      if (atomicCAS(w + i % 4, 0, 1) == 0) {
        add_and_unlock(w + i % 4, out + i % 4);
        done = true;
      }
  }
}
KERNEL(loop_in_section) {
  for (bool done = false; !done;)
    if (atomicCAS(w, 0, 1) == 0) {
      __threadfence();
#pragma unroll 1
      for (int i = 0; i < threadIdx.x; i++) out[i] += i;
      unlock(w);
      done = true;
    }
}
KERNEL(ticket_in_loop) {
  int mine = atomicAdd(w, 1);
  for (bool done = false; !done;)
    if (peek(w + 1) == mine) {
      __threadfence();
      *out += 1;
      __threadfence();
      poke(w + 1, mine + 1);
      done = true;
    }
}
// The second lock is only tried, and the first is given back if that fails.
KERNEL(both_or_neither) {
  int a = threadIdx.x, b = a + 1;
  for (bool done = false; !done;)
    if (atomicCAS(w + a, 0, 1) == 0) {
      if (atomicCAS(w + b, 0, 1) == 0) {
        __threadfence();
        out[a] -= 1;
        out[b] += 1;
        unlock(w + b);
        done = true;
      }
      unlock(w + a);
    }
}
// The section is in the loop, but the release is after it.
KERNEL(unlock_after_loop) {
  for (bool done = false; !done;)
    if (atomicCAS(w, 0, 1) == 0) {
      __threadfence();
      *out += 1;
      done = true;
    }
  unlock(w);
}
KERNEL(vote_before_unlock) {
  bool got = false;
  while (!got) got = atomicCAS(w, 0, 1) == 0;
  out[1 + threadIdx.x] = __activemask();
  add_and_unlock(w, out);
}
KERNEL(try_lock) {
  if (atomicCAS(w, 0, 1) == 0)
    add_and_unlock(w, out);
  else
    atomicAdd(out + 1, 1);
}
KERNEL(try_each) {
#pragma unroll 1
  for (int i = 0; i < 8; i++)
    if (atomicExch(w + i, 1) == 0) {
      add_and_unlock(w + i, out + i);
      break;
    }
}
KERNEL(bounded_tries) {
  bool got = false;
#pragma unroll 1
  for (int i = 0; i < 1000 && !got; i++) got = atomicCAS(w, 0, 1) == 0;
  if (got) add_and_unlock(w, out);
}
KERNEL(bounded_by_memory) {
  int left = out[1] + 100;
  while (atomicCAS(w, 0, 1) != 0)
    if (--left <= 0) return;
  add_and_unlock(w, out);
}
KERNEL(bounded_by_clock) {
  long long end = clock64() + 100000;
  while (atomicCAS(w, 0, 1) != 0)
    if (clock64() > end) return;
  add_and_unlock(w, out);
}
// The other way out of the wait is a word that this kernel never sets.
KERNEL(abort_flag) {
  while (atomicCAS(w, 0, 1) != 0)
    if (peek(w + 1)) return;
  add_and_unlock(w, out);
}
KERNEL(shared_in_loop) {
  __shared__ int mutex, total;
  if (threadIdx.x == 0) mutex = total = 0;
  __syncthreads();
  for (bool done = false; !done && !peek(w + 1);)
    if (atomicCAS(&mutex, 0, 1) == 0) {
      __threadfence_block();
      total += 1;
      __threadfence_block();
      atomicExch(&mutex, 0);
      done = true;
    }
  __syncthreads();
  *out = total;
}
