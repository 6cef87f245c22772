// The peers of the atomic workloads. atomics.rs has our side.

#include <cstdint>
#include <cuda/atomic>

namespace {

constexpr auto relaxed = cuda::memory_order_relaxed;

template <typename T>
using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;

__device__ uint32_t hash(uint32_t step) {
  uint32_t mixed = step * 0x9e3779b1;
  mixed = (mixed ^ (mixed >> 15)) * 0x85ebca6b;
  return mixed ^ (mixed >> 13);
}

// Calls `operation` with each of this thread's steps and its word. `sink` keeps its results from
// being dropped.
template <typename T, typename Operation>
__device__ void each_step(T* words, uint32_t mask, uint32_t rounds, uint32_t* sink, Operation operation) {
  uint32_t threads = gridDim.x * blockDim.x;
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  uint32_t results = 0;
#pragma unroll 1
  for (uint32_t round = 0; round < rounds; round++) {
    uint32_t step = round * threads + thread;
    results ^= operation(words[hash(step) & mask], step);
  }
  if (results == 0xdeadbeef) Ref<uint32_t>(*sink).store(results, relaxed);
}

template <cuda::thread_scope Scope>
__device__ uint32_t saturate(uint32_t& plain, uint32_t) {
  cuda::atomic_ref<uint32_t, Scope> word(plain);
  uint32_t old = word.load(relaxed);
  while (old != UINT32_MAX && !word.compare_exchange_weak(old, old + 1, relaxed)) {
  }
  return old;
}

}  // namespace

#define KERNEL(name, T) \
  extern "C" __global__ void name(T* words, uint32_t mask, uint32_t rounds, uint32_t* sink)

KERNEL(saturate_u32, uint32_t) { each_step(words, mask, rounds, sink, saturate<cuda::thread_scope_device>); }

KERNEL(add_u32, uint32_t) {
  each_step(words, mask, rounds, sink,
            [](uint32_t& word, uint32_t) { return Ref<uint32_t>(word).fetch_add(1, relaxed); });
}

KERNEL(add_f32, float) {
  each_step(words, mask, rounds, sink,
            [](float& word, uint32_t) { return __float_as_uint(Ref<float>(word).fetch_add(1.0f, relaxed)); });
}

#if __CUDA_ARCH__ >= 700
// The lanes that want one word share an atomic. `add` is given how many they are, and returns the old value.
template <typename T, typename Add>
__device__ T add_ones_by_warp(T& word, Add add) {
  uint32_t lanes = __match_any_sync(~0u, reinterpret_cast<uintptr_t>(&word));
  uint32_t below = __popc(lanes & ((1u << threadIdx.x % 32) - 1));
  T old = below == 0 ? add(__popc(lanes)) : T{};
  return __shfl_sync(~0u, old, __ffs(lanes) - 1) + below;
}

KERNEL(add_f32_by_warp, float) {
  each_step(words, mask, rounds, sink, [](float& word, uint32_t) {
    return __float_as_uint(add_ones_by_warp(word, [&](float count) { return atomicAdd(&word, count); }));
  });
}

// A warp that has lost the CAS pauses for a random time, which doubles.
KERNEL(saturate_u32_by_warp, uint32_t) {
  each_step(words, mask, rounds, sink, [](uint32_t& plain, uint32_t step) {
    return add_ones_by_warp(plain, [&](uint32_t count) {
      Ref<uint32_t> word(plain);
      for (uint32_t longest = 128;; longest = min(2 * longest, 32768)) {
        uint32_t old = word.load(relaxed);
        if (word.compare_exchange_strong(old, old + min(count, ~old), relaxed)) return old;
        for (uint32_t start = clock(), pause = hash(step + start) % longest;
             uint32_t(clock()) - start < pause;) {
          __nanosleep(32);
        }
      }
    });
  });
}
#endif

KERNEL(claim_u64, uint64_t) {
  each_step(words, mask, rounds, sink, [](uint64_t& word, uint32_t) {
    uint64_t expected = 0;
    return Ref<uint64_t>(word).compare_exchange_strong(expected, 1, relaxed);
  });
}

KERNEL(add_u8, uint8_t) {
  each_step(words, mask, rounds, sink,
            [](uint8_t& byte, uint32_t) { return Ref<uint8_t>(byte).fetch_add(1, relaxed); });
}

KERNEL(max_f32, float) {
  each_step(words, mask, rounds, sink, [](float& word, uint32_t step) {
    float value = static_cast<float>(static_cast<int32_t>(hash(~step)));
    return __float_as_uint(Ref<float>(word).fetch_max(value, relaxed));
  });
}

KERNEL(rise_f32, float) {
  each_step(words, mask, rounds, sink, [](float& word, uint32_t step) {
    return __float_as_uint(Ref<float>(word).fetch_max(static_cast<float>(step), relaxed));
  });
}

KERNEL(mul_f64, double) {
  each_step(words, mask, rounds, sink, [](double& plain, uint32_t step) {
    Ref<double> word(plain);
    double factor = copysign(1.000001, static_cast<double>(static_cast<int32_t>(hash(~step))));
    double old = word.load(relaxed);
    while (!word.compare_exchange_weak(old, old * factor, relaxed)) {
    }
    return __double2loint(old);
  });
}

// Counts in shared memory, and then adds the block's counts to `words`.
KERNEL(saturate_shared, uint32_t) {
  __shared__ uint32_t counts[256];
  counts[threadIdx.x] = 0;
  __syncthreads();
  each_step(counts, mask, rounds, sink, saturate<cuda::thread_scope_block>);
  __syncthreads();
  Ref<uint32_t>(words[threadIdx.x]).fetch_add(counts[threadIdx.x], relaxed);
}
