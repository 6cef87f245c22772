// The peer of the `semaphore/…` workloads. semaphore.rs has our side, and says what each kernel does.

#include <cstdint>
#include <cuda/semaphore>
#include <new>

using Semaphore = cuda::counting_semaphore<cuda::thread_scope_device>;

extern "C" __global__ void init(Semaphore* semaphore, uint32_t permits) {
  new (semaphore) Semaphore(permits);
}

extern "C" __global__ void visit(Semaphore* semaphore, uint32_t permits, unsigned long long* visits,
                                 uint32_t rounds) {
  for (uint32_t round = 0; round < rounds; round++) {
    semaphore->acquire();
    if (static_cast<uint32_t>(atomicAdd(visits, 1)) >= permits) __trap();
    atomicAdd(visits, (1ull << 32) - 1);
    semaphore->release();
  }
}
