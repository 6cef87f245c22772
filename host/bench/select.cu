// The kernels of `cub::DeviceSelect::If`, with its tuning for sm_90. Its own launcher is host code, which a
// cubin cannot hold, so these give the same agent a name.

#include <cstdint>
#include <cub/device/device_select.cuh>

namespace selection = cub::detail::select;

struct AtMost {
  uint32_t greatest;

  __device__ bool operator()(uint32_t value) const { return value <= greatest; }
};

using Policy =
    selection::policy_hub<uint32_t, cub::NullType, int, false, false, false>::Policy900::SelectIfPolicyT;
using Context = selection::streaming_context_t<int, false>;
using Agent = selection::AgentSelectIf<Policy, const uint32_t*, cub::NullType*, uint32_t*, AtMost,
                                       cub::NullType, int, Context, false, false>;

static_assert(Policy::BLOCK_THREADS == 384 && Policy::ITEMS_PER_THREAD == 17, "the host launches this shape");

// `words` has one for each tile, and 32 more.
__device__ cub::ScanTileState<int> tile_states(uint64_t* words) {
  cub::ScanTileState<int> states;
  states.d_tile_descriptors = reinterpret_cast<decltype(states.d_tile_descriptors)>(words);
  return states;
}

// It takes a thread for each tile.
extern "C" __global__ void init(uint64_t* words, int tiles) { tile_states(words).InitializeStatus(tiles); }

extern "C" __global__ __launch_bounds__(Policy::BLOCK_THREADS) void keep(const uint32_t* values,
                                                                         uint32_t greatest, uint32_t* kept,
                                                                         int* length, int count,
                                                                         uint64_t* words) {
  __shared__ Agent::TempStorage scratch;
  auto states = tile_states(words);
  Context context(nullptr, nullptr, count, true);
  Agent(scratch, values, nullptr, kept, AtMost{greatest}, {}, count, context)
      .ConsumeRange(gridDim.x, states, length);
}
