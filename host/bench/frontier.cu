// The peers of the workloads on frontiers. ptxas makes one atomic of a warp's `atomicAdd`s, and nothing
// checks a bound. frontier.rs has our side, and says what each kernel does.

#include <cstdint>
#include <initializer_list>

struct alignas(16) Edges {
  uint32_t to[8];
};

__device__ uint32_t own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void append(const uint32_t* __restrict__ values, uint32_t greatest, uint32_t* kept,
                                  uint32_t* length) {
  uint32_t value = values[own_index()];
  if (value <= greatest) kept[atomicAdd(length, 1)] = value;
}

// A block of 256 threads gathers what it keeps of 2,048 values in shared memory, and claims room for those
// with one atomic.
extern "C" __global__ void append_by_tile(const uint4* __restrict__ quads, uint32_t greatest, uint32_t* kept,
                                          uint32_t* length) {
  __shared__ uint32_t gathered[2048], count, start;
  const uint4* own = quads + blockIdx.x * 512 + threadIdx.x;
  uint4 first = own[0], second = own[256];
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  for (uint32_t value : {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w}) {
    if (value <= greatest) gathered[atomicAdd(&count, 1)] = value;
  }
  __syncthreads();
  if (threadIdx.x == 0) start = atomicAdd(length, count);
  __syncthreads();
  for (uint32_t index = threadIdx.x; index < count; index += 256) kept[start + index] = gathered[index];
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

// As `expand`, with a thread's loads all in flight at once, and one atomic for a block of 256 threads.
extern "C" __global__ void expand_by_tile(const uint32_t* __restrict__ frontier, uint32_t nodes,
                                          const Edges* __restrict__ edges, uint32_t* depths, uint32_t depth,
                                          uint32_t* next, uint32_t* length) {
  __shared__ uint32_t gathered[2048], count, start;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (own_index() < nodes) {
    Edges own = edges[frontier[own_index()]];
    uint32_t seen[8];
    for (int edge = 0; edge < 8; edge++) seen[edge] = depths[own.to[edge]];
    for (int edge = 0; edge < 8; edge++) {
      if (seen[edge] == 0) seen[edge] = atomicCAS(&depths[own.to[edge]], 0, depth);
    }
    for (int edge = 0; edge < 8; edge++) {
      if (seen[edge] == 0) gathered[atomicAdd(&count, 1)] = own.to[edge];
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) start = atomicAdd(length, count);
  __syncthreads();
  for (uint32_t index = threadIdx.x; index < count; index += 256) next[start + index] = gathered[index];
}
