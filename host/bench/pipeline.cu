// The peers of the `pipeline/…` workloads. pipeline.rs has our side, and says what the kernels do.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdint>
#include <cuda/barrier>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

constexpr uint32_t CONSUMERS = 128;

// A bulk copy takes one thread. Before those, a warp shares the work.
#if __CUDA_ARCH__ >= 900
constexpr uint32_t PRODUCERS = 1;
#else
constexpr uint32_t PRODUCERS = 32;
#endif

template <uint32_t LEN, uint32_t STAGES>
__device__ void sum(uint32_t* total, const uint4* quads, size_t count) {
  __shared__ alignas(128) uint4 stages[STAGES][LEN];
  __shared__ cuda::barrier<cuda::thread_scope_block> full[STAGES], empty[STAGES];
  if (threadIdx.x == 0) {
    for (uint32_t stage = 0; stage < STAGES; stage++) {
      init(&full[stage], PRODUCERS);
      init(&empty[stage], CONSUMERS);
    }
#if __CUDA_ARCH__ >= 900
    cuda::device::experimental::fence_proxy_async_shared_cta();
#endif
  }
  __syncthreads();

  auto each_tile = [&](auto work) {
    uint32_t stage = 0;
    bool is_odd = false;
    for (size_t first = size_t{blockIdx.x} * LEN; first < count; first += size_t{gridDim.x} * LEN) {
      work(stage, is_odd, first, static_cast<uint32_t>(min(count - first, size_t{LEN})));
      if (++stage == STAGES) stage = 0, is_odd = !is_odd;
    }
  };
  if (threadIdx.x < CONSUMERS) {
    uint32_t own = 0;
    each_tile([&](uint32_t stage, bool is_odd, size_t, uint32_t len) {
      full[stage].wait_parity(is_odd);
      for (uint32_t index = threadIdx.x; index < len; index += CONSUMERS) {
        uint4 quad = stages[stage][index];
        own += quad.x + quad.y + quad.z + quad.w;
      }
#if __CUDA_ARCH__ >= 900
      // The reads must be over before the next bulk copy overwrites the stage.
      cuda::device::experimental::fence_proxy_async_shared_cta();
#endif
      (void)empty[stage].arrive();
    });
    own = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), own, cg::plus<uint32_t>());
    if (threadIdx.x % 32 == 0) atomicAdd(total, own);
  } else if (threadIdx.x < CONSUMERS + PRODUCERS) {
    auto producers = cg::tiled_partition<PRODUCERS>(cg::this_thread_block());
    each_tile([&](uint32_t stage, bool is_odd, size_t first, uint32_t len) {
      empty[stage].wait_parity(!is_odd);
      cuda::aligned_size_t<16> bytes(len * sizeof(uint4));
      cuda::memcpy_async(producers, stages[stage], quads + first, bytes, full[stage]);
      (void)full[stage].arrive();
    });
  }
}

struct Slice {
  const uint4* start;
  size_t length;
};

#define KERNEL(name) extern "C" __global__ __launch_bounds__(160) void name(uint32_t* total, Slice quads)

KERNEL(sum_4k) { sum<256, 8>(total, quads.start, quads.length); }
KERNEL(sum_16k) { sum<1024, 2>(total, quads.start, quads.length); }
