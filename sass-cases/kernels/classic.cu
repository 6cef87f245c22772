// The idioms and faults that CUDA programmers ask about most.
#include <cstdio>

#include "prelude.cuh"

KERNEL(spin) { locked_add(w, out); }

// 33 and 57 share a warp.
KERNEL(four_threads) {
  int t = threadIdx.x;
  if (t == 10 || t == 80 || t == 33 || t == 57) {
    lock(w);
    printf("%d\n", t);
    *out += 1;
    unlock(w);
  }
}

// The lanes of a warp want different locks, but each warp parks holders that another needs.
KERNEL(lane_locks) {
#pragma unroll 1
  for (int i = 0; i < 20; i++) {
    int at = (threadIdx.x % 32 * (2 * blockIdx.x + 1) + 5 * i) % 64 * 16;
    locked_add(w + at, out + at);
  }
}

KERNEL(in_loop) {
  for (bool waiting = true; waiting;)
    if (atomicCAS(w, 0, 1) == 0) {
      __threadfence();
      *out += 1;
      unlock(w);
      waiting = false;
    }
}

KERNEL(thread_zero) {
  if (threadIdx.x == 0) locked_add(w, out);
}

KERNEL(add_f64) {
  auto *word = (u64 *)w;
  u64 seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __double_as_longlong(__longlong_as_double(expected) + 1.0));
  } while (seen != expected);
}

KERNEL(barrier_while_held) {
  lock(w);
  *out += 1;
  __syncthreads();
  unlock(w);
}

KERNEL(relock) {
  if (threadIdx.x == 0) {
    lock(w);
    lock(w);
    *out += 1;
    unlock(w);
    unlock(w);
  }
}

KERNEL(no_fence) {
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (int i = 0; i < 50; i++) {
    while (atomicCAS(w, 0, 1) != 0) {
    }
    *out += 1;
    atomicExch(w, 0);
  }
}

// ptxas deletes the wait, so the kernel ends although nobody sets the flag.
KERNEL(plain_flag) {
  while (*w == 0) {
    asm volatile("");
  }
  *out = 1;
}

// The load is hoisted, which leaves a branch to itself.
KERNEL(stale_spin) {
  if (threadIdx.x == 0) atomicAdd(w, 1);
  while (*w != gridDim.x) {
  }
  __syncthreads();
  out[threadIdx.x] = 1;
}

KERNEL(float_compare) {
  double seen = *(double *)w, expected;
  do {
    expected = seen;
    seen = __longlong_as_double(
        atomicCAS((u64 *)w, __double_as_longlong(expected), __double_as_longlong(expected + 1.0)));
  } while (seen != expected);
}

KERNEL(local_copy) {
  int copy = *w;
  atomicCAS(&copy, 0, 1);
  *out = copy;
}

KERNEL(stale_expected) {
  int expected = *w;
  while (atomicCAS(w, expected, expected + 1) != expected) {
  }
}

struct Node {
  int value;
  Node *next;
};
struct List {
  int *mutex;
  Node *first, *last;
};

static __device__ Node *front(const List list) {
  Node *node = nullptr;
  for (bool waiting = true; waiting;)
    if (atomicCAS(list.mutex, 0, 1) == 0) {
      node = list.first;
      atomicExch(list.mutex, 0);
      waiting = false;
    }
  return node;
}

// The lock's address is loaded again, after stores and an allocation, before it is taken again.
extern "C" __global__ void list_relock(List *list, Node **out) {
  for (bool waiting = true; waiting;)
    if (atomicCAS(list->mutex, 0, 1) == 0) {
      Node *node = new Node{(int)threadIdx.x, nullptr};
      if (list->first) {
        list->last = list->last->next = node;
      } else {
        list->first = list->last = node;
        *out = front(*list);
      }
      atomicExch(list->mutex, 0);
      waiting = false;
    }
}
