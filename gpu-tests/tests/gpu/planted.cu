// Kernels whose faults depend on the launch, for record_jobs.py.

// Reverses each block's values `count` times.
template <bool SyncsEachRound>
__device__ void reverse_values(float *values, int count) {
  __shared__ float tile[128];
  float own = values[blockIdx.x * 128 + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < count; round++) {
    tile[threadIdx.x] = own + round;
    __syncthreads();
    own = tile[127 - threadIdx.x];
    if (SyncsEachRound) __syncthreads();
  }
  values[blockIdx.x * 128 + threadIdx.x] = own;
}

extern "C" __global__ void reverse(float *values, int count) { reverse_values<true>(values, count); }

// From the second round on, a quick warp overwrites what a slow one has yet to read.
extern "C" __global__ void racy_reverse(float *values, int count) { reverse_values<false>(values, count); }

// One warp hands rows to the other in pairs. For an odd length the other waits for a row too many.
extern "C" __global__ void hand_over(float *out, const int *lengths) {
  __shared__ unsigned long long full;
  unsigned address = __cvta_generic_to_shared(&full);
  int length = lengths[blockIdx.x];
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address));
  __syncthreads();
  int rows = threadIdx.x < 32 ? length : (length + 1) / 2 * 2;
#pragma unroll 1
  for (int row = 0; row < rows; row++) {
    if (threadIdx.x == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address));
    if (threadIdx.x >= 32)
      asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra W; }"
                   :
                   : "r"(address), "r"(row & 1));
    __syncthreads();
  }
  out[threadIdx.x] = rows;
}

// Sleeps, and may then end every kernel of the context. `tag` only makes launches differ.
extern "C" __global__ void watchdog(int milliseconds, int traps, long long tag) {
  for (int millisecond = 0; millisecond < milliseconds; millisecond++) __nanosleep(1000000);
  if (traps) __trap();
}
