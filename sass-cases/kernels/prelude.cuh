// What the cases share. `w` holds the synchronisation words and `out` the guarded data; both start at zero.

#define KERNEL(name) extern "C" __global__ void name(int *w, int *out)

using u64 = unsigned long long;

__device__ __forceinline__ void lock(int *w) {
  while (atomicCAS(w, 0, 1) != 0) {
  }
  __threadfence();
}

__device__ __forceinline__ void unlock(int *w) {
  __threadfence();
  atomicExch(w, 0);
}

__device__ __forceinline__ void locked_add(int *w, int *out) {
  lock(w);
  *out += 1;
  unlock(w);
}

__device__ __forceinline__ int peek(const int *w) { return *(const volatile int *)w; }
__device__ __forceinline__ void poke(int *w, int value) { *(volatile int *)w = value; }
__device__ __forceinline__ int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A body with a flag for its fault becomes NAME_bad and NAME_good.
#define TWINS(name)                                       \
  template <bool BAD>                                     \
  __device__ __forceinline__ void name(int *w, int *out); \
  KERNEL(name##_bad) { name<true>(w, out); }              \
  KERNEL(name##_good) { name<false>(w, out); }            \
  template <bool BAD>                                     \
  __device__ __forceinline__ void name(int *w, int *out)
