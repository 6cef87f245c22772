// The peers of the `native/…` workloads. native.rs has our side.

#include <cstdint>
#include <cuda/atomic>

extern "C" __global__ void add_u32(uint32_t* words, uint32_t mask, uint32_t rounds) {
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (uint32_t round = 0; round < rounds; round++) {
    cuda::atomic_ref<uint32_t, cuda::thread_scope_device> word(words[(thread + round) & mask]);
    word.fetch_add(1, cuda::memory_order_relaxed);
  }
}
