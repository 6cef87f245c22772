// The peers of the workloads on frontiers. ptxas makes one atomic of a warp's `atomicAdd`s, and nothing
// checks a bound. frontier.rs has our side, and says what each kernel does.

#include <cstdint>

struct alignas(16) Edges {
  uint32_t to[8];
};

__device__ uint32_t own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void append(const uint32_t* __restrict__ values, uint32_t greatest, uint32_t* kept,
                                  uint32_t* length) {
  uint32_t value = values[own_index()];
  if (value <= greatest) kept[atomicAdd(length, 1)] = value;
}

extern "C" __global__ void expand(const uint32_t* __restrict__ frontier, uint32_t nodes,
                                  const Edges* __restrict__ edges, uint32_t* depths, uint32_t depth,
                                  uint32_t* next, uint32_t* length) {
  if (own_index() >= nodes) return;
  Edges own = edges[frontier[own_index()]];
  for (uint32_t neighbour : own.to) {
    if (depths[neighbour] == 0 && atomicCAS(&depths[neighbour], 0, depth) == 0) {
      next[atomicAdd(length, 1)] = neighbour;
    }
  }
}
