// Words of 128 bits, and loads of 256.
#include "prelude.cuh"

struct alignas(16) Owner {
  u64 low, high;
};

__device__ __forceinline__ void take(int *w) {
  Owner seen;
  do {
    seen = atomicCAS((Owner *)w, Owner{0, 0}, Owner{0, 1});
  } while ((seen.low | seen.high) != 0);
  __threadfence();
}

__device__ __forceinline__ void give_back(int *w) {
  __threadfence();
  atomicExch((Owner *)w, Owner{0, 0});
}

TWINS(wide_relock) {
  take(w);
  *out += 1;
  if (!BAD) give_back(w);
  take(w);
  *out += 2;
  give_back(w);
}

TWINS(wide_leak) {
  take(w);
  if (BAD && w[8] == 0) return;
  *out += 1;
  give_back(w);
}
