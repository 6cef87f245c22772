// The peers of the `reduce/…`, `scan/…` and `block-barrier/…` workloads. groups.rs has our side, and says
// what the kernels do.

#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>

#pragma nv_diag_suppress static_var_with_dynamic_init

// Rounds take turns at two scratch memories, which saves the barrier that CUB asks for before one is used
// again.
template <class T, class Algorithm, class Round>
__device__ void repeat(uint32_t* sums, uint32_t rounds, Round round) {
  __shared__ typename Algorithm::TempStorage scratch[2];
  T number = threadIdx.x % 16, sum = 0;
  for (uint32_t done = 0; done < rounds; done += 2) {
#pragma unroll
    for (auto& memory : scratch) {
      round(Algorithm(memory), number, sum);
      number += 1;
    }
  }
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

template <class T, uint32_t THREADS, cub::BlockReduceAlgorithm ALGORITHM>
__device__ void reduce(uint32_t* sums, uint32_t rounds) {
  repeat<T, cub::BlockReduce<T, THREADS, ALGORITHM>>(sums, rounds, [](auto block, T number, T& sum) {
    T total = block.Sum(number);
    if (threadIdx.x == 0) sum += total;
  });
}

template <class T, uint32_t THREADS, cub::BlockScanAlgorithm ALGORITHM>
__device__ void scan(uint32_t* sums, uint32_t rounds) {
  repeat<T, cub::BlockScan<T, THREADS, ALGORITHM>>(sums, rounds, [](auto block, T number, T& sum) {
    block.InclusiveSum(number, number);
    sum += number;
  });
}

struct Slice {
  uint32_t* start;
  size_t length;
};

#define KERNEL(name, threads) \
  extern "C" __global__ __launch_bounds__(threads) void name(Slice sums, uint32_t rounds)

#define REDUCE(name, T, threads, algorithm) \
  KERNEL(name, threads) { reduce<T, threads, cub::algorithm>(sums.start, rounds); }
#define SCAN(name, T, threads, algorithm) \
  KERNEL(name, threads) { scan<T, threads, cub::algorithm>(sums.start, rounds); }

// `special` is the variant of raking that only this algorithm has.
#define COLLECTIVES(suffix, T, threads)                                               \
  REDUCE(reduce_##suffix##_warps, T, threads, BLOCK_REDUCE_WARP_REDUCTIONS)           \
  REDUCE(reduce_##suffix##_raking, T, threads, BLOCK_REDUCE_RAKING)                   \
  REDUCE(reduce_##suffix##_special, T, threads, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY) \
  SCAN(scan_##suffix##_warps, T, threads, BLOCK_SCAN_WARP_SCANS)                      \
  SCAN(scan_##suffix##_raking, T, threads, BLOCK_SCAN_RAKING)                         \
  SCAN(scan_##suffix##_special, T, threads, BLOCK_SCAN_RAKING_MEMOIZE)

COLLECTIVES(u32_256, uint32_t, 256)
COLLECTIVES(u32_1024, uint32_t, 1024)
COLLECTIVES(f32_128, float, 128)
COLLECTIVES(f32_256, float, 256)
COLLECTIVES(f64_256, double, 256)

template <uint32_t THREADS>
__device__ void rotate(uint32_t* sums, uint32_t rounds) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ uint32_t words[2][THREADS];
  if (threadIdx.x == 0) init(&barrier, THREADS);
  __syncthreads();
  uint32_t word = threadIdx.x;
  for (uint32_t round = 0; round < rounds; round++) {
    words[round % 2][threadIdx.x] = word + 1;
    barrier.arrive_and_wait();
    word = words[round % 2][(threadIdx.x + 32) % THREADS];
  }
  sums[blockIdx.x * THREADS + threadIdx.x] = word;
}

KERNEL(rotate_128, 128) { rotate<128>(sums.start, rounds); }
KERNEL(rotate_1024, 1024) { rotate<1024>(sums.start, rounds); }
