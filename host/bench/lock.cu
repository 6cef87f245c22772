// The peers of the workloads on locks. lock.rs has our side, and says what each kernel does.

#include <cstdint>
#include <cuda/atomic>
#include <cuda/semaphore>
#include <new>

struct BinarySemaphore : cuda::binary_semaphore<cuda::thread_scope_device> {
  __device__ BinarySemaphore() : cuda::binary_semaphore<cuda::thread_scope_device>(1) {}
};

// The textbook lock.
struct Cas {
  int word = 0;

  __device__ void acquire() {
    while (atomicCAS(&word, 0, 1) != 0) {
    }
    __threadfence();
  }

  __device__ void release() {
    __threadfence();
    atomicExch(&word, 0);
  }
};

// Sleeps in proportion to its place in the queue, at the same pace as ours.
struct Ticket {
  cuda::atomic<uint32_t, cuda::thread_scope_device> next{0}, serving{0};

  __device__ void acquire() {
    uint32_t ticket = next.fetch_add(1, cuda::memory_order_relaxed);
    while (uint32_t places = ticket - serving.load(cuda::memory_order_acquire)) {
      __nanosleep((places - 1) * 256);
    }
  }

  __device__ void release() { serving.fetch_add(1, cuda::memory_order_release); }
};

// A ticket lock that the lanes of a warp take once, if they want the same one.
struct WarpTicket : Ticket {};

// A ticket lock that a block takes once. All its threads want the same one.
struct BlockTicket : Ticket {};

// The same, and one thread runs all the block's sections, with the words in registers.
struct Delegated : Ticket {};

// Two words and their lock, in one 32-byte sector of memory.
template <typename Lock>
struct alignas(32) Slot {
  uint64_t first, second;
  Lock lock;

  __device__ void update() {
    first += 1;
    second += first;
  }
};

__device__ uint32_t hash(uint32_t round) {
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  uint32_t mixed = (thread + round * 0x9e3779b9u) * 0x85ebca6bu;
  return (mixed ^ (mixed >> 15)) * 0xc2b2ae35u >> 8;
}

template <typename Lock, typename Section>
__device__ void with(Slot<Lock>& slot, Section section) {
  slot.lock.acquire();
  section(slot);
  slot.lock.release();
}

// The lanes run their sections from the lowest up.
template <typename Lock, typename Section>
__device__ void take_turns(uint32_t lanes, Slot<Lock>& slot, Section section) {
  for (uint32_t to_come = lanes; to_come != 0; to_come &= to_come - 1) {
    if (__ffs(to_come) - 1 == threadIdx.x % 32) section(slot);
    __syncwarp(lanes);
  }
}

template <typename Section>
__device__ void with(Slot<WarpTicket>& slot, Section section) {
  uint32_t lanes = __match_any_sync(__activemask(), reinterpret_cast<uintptr_t>(&slot));
  bool leads = __ffs(lanes) - 1 == threadIdx.x % 32;
  if (leads) slot.lock.acquire();
  __syncwarp(lanes);
  take_turns(lanes, slot, section);
  if (leads) slot.lock.release();
}

template <typename Section>
__device__ void with(Slot<BlockTicket>& slot, Section section) {
  if (threadIdx.x == 0) slot.lock.acquire();
  __syncthreads();
  for (uint32_t warp = 0; warp < blockDim.x / 32; warp++) {
    if (warp == threadIdx.x / 32) take_turns(~0u, slot, section);
    __syncthreads();
  }
  if (threadIdx.x == 0) slot.lock.release();
}

template <typename Section>
__device__ void with(Slot<Delegated>& slot, Section section) {
  // A section in earnest has a result for its thread.
  __shared__ volatile uint64_t results[1024];
  __syncthreads();
  if (threadIdx.x == 0) {
    slot.lock.acquire();
    Slot<char> own{slot.first, slot.second};
#pragma unroll 16
    for (uint32_t thread = 0; thread < blockDim.x; thread++) {
      section(own);
      results[thread] = own.second;
    }
    slot.first = own.first;
    slot.second = own.second;
    slot.lock.release();
  }
  __syncthreads();
  if (results[threadIdx.x] == 0) __trap();
}

template <typename Lock>
__device__ void short_(Slot<Lock>* slots, uint32_t mask, uint32_t rounds) {
  for (uint32_t round = 0; round < rounds; round++) {
    with(slots[hash(round) & mask], [](auto& slot) { slot.update(); });
  }
}

template <typename Lock>
__device__ void lengthy(Slot<Lock>* slots, uint32_t mask, uint32_t rounds, uint32_t steps) {
  for (uint32_t round = 0; round < rounds; round++) {
    with(slots[hash(round) & mask], [=](auto& slot) {
      slot.first += 1;
      uint64_t state = slot.second;
      for (uint32_t step = 0; step < steps; step++) {
        state = (state ^ (state >> 29)) * 0x5851f42d4c957f2dull + 1;
      }
      slot.second = state;
    });
  }
}

__device__ unsigned long long global_timer() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
  return now;
}

template <typename Lock>
__device__ void timed(Slot<Lock>* slots, uint32_t mask, uint32_t rounds, unsigned long long* longest) {
  unsigned long long own_longest = 0;
  for (uint32_t round = 0; round < rounds; round++) {
    unsigned long long start = global_timer();
    with(slots[hash(round) & mask], [](auto& slot) { slot.update(); });
    own_longest = max(own_longest, global_timer() - start);
  }
  atomicMax(longest, own_longest);
}

template <typename Lock>
__device__ void transfer(Slot<Lock>* slots, uint32_t mask, uint32_t rounds) {
  for (uint32_t round = 0; round < rounds; round++) {
    uint32_t from = hash(2 * round) & mask, to = hash(2 * round + 1) & mask;
    if (from == to) continue;
    with(slots[min(from, to)], [=](auto&) {
      with(slots[max(from, to)], [=](auto&) {
        slots[from].first += 1;
        slots[to].second += 1;
      });
    });
  }
}

// libcu++ has no reader-writer lock, so readers take the whole lock.
template <typename Lock>
__device__ void read_mostly(Slot<Lock>* slots, uint32_t mask, uint32_t rounds, uint32_t period) {
  for (uint32_t round = 0; round < rounds; round++) {
    bool writes = hash(~round) % period == 0;
    uint64_t count, sum;
    with(slots[hash(round) & mask], [&](auto& slot) {
      if (writes) slot.update();
      count = slot.first;
      sum = slot.second;
    });
    if (2 * sum != count * (count + 1)) __trap();
  }
}

#define KERNEL(Lock, name, ...) \
  extern "C" __global__ void Lock##_##name(Slot<Lock>* slots, uint32_t mask, uint32_t rounds, ##__VA_ARGS__)

#define SHORT_KERNELS(Lock)                                                                           \
  extern "C" __global__ void Lock##_init(Slot<Lock>* slots) { new (&slots[blockIdx.x].lock) Lock(); } \
  KERNEL(Lock, short) { short_(slots, mask, rounds); }

#define KERNELS(Lock)                                                                       \
  SHORT_KERNELS(Lock)                                                                       \
  KERNEL(Lock, lengthy, uint32_t steps) { lengthy(slots, mask, rounds, steps); }            \
  KERNEL(Lock, timed, unsigned long long* longest) { timed(slots, mask, rounds, longest); } \
  KERNEL(Lock, transfer) { transfer(slots, mask, rounds); }                                 \
  KERNEL(Lock, read_mostly, uint32_t period) { read_mostly(slots, mask, rounds, period); }

KERNELS(BinarySemaphore)
KERNELS(Ticket)
SHORT_KERNELS(Cas)
SHORT_KERNELS(WarpTicket)
SHORT_KERNELS(BlockTicket)
SHORT_KERNELS(Delegated)

extern "C" __global__ void BinarySemaphore_in_shared(Slot<BinarySemaphore>* slots, uint32_t,
                                                     uint32_t rounds) {
  using Lock = cuda::binary_semaphore<cuda::thread_scope_block>;
  __shared__ alignas(Slot<Lock>) char memory[sizeof(Slot<Lock>)];
  auto* own = reinterpret_cast<Slot<Lock>*>(memory);
  if (threadIdx.x == 0) {
    own->first = own->second = 0;
    new (&own->lock) Lock(1);
  }
  __syncthreads();
  for (uint32_t round = 0; round < rounds; round++) {
    with(*own, [](auto& slot) { slot.update(); });
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    slots->first = own->first;
    slots->second = own->second;
  }
}
