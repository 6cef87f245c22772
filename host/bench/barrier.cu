// The peer of the `barrier/…` workloads. barrier.rs has our side, and says what the kernel does.

#include <cooperative_groups.h>

#include <cstdint>

// The driver keeps the barrier's word, so the first parameter goes unused.
extern "C" __global__ void rotate(void*, uint32_t* words, uint32_t rounds) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  uint32_t neighbour = (blockIdx.x == 0 ? gridDim.x : blockIdx.x) - 1;
  for (uint32_t round = 0; round < rounds; round++) {
    if (threadIdx.x == 0) words[2 * blockIdx.x + 1 - round % 2] = words[2 * neighbour + round % 2] + 1;
    grid.sync();
  }
}
