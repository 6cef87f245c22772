// Loads and stores of 256 bits, which name two groups of registers.
#include "prelude.cuh"

template <int PART>
__device__ __forceinline__ void poll(int *w, int *out) {
  u64 parts[4];
  do {
    asm volatile("ld.relaxed.gpu.global.v4.b64 {%0, %1, %2, %3}, [%4];"
                 : "=l"(parts[0]), "=l"(parts[1]), "=l"(parts[2]), "=l"(parts[3])
                 : "l"(w)
                 : "memory");
  } while (parts[PART] == 0);
  *out = parts[0] + parts[1] + parts[2] + parts[3];
}

KERNEL(polls_first_part) { poll<0>(w, out); }
KERNEL(polls_last_part) { poll<3>(w, out); }
