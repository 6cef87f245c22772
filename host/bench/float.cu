// The peers of the `float/…` workloads: CUDA's own functions, without fast math. float.rs has our side, and
// says what the kernels do.

#include <cstdint>

struct Slice {
  double* start;
  size_t length;
};

template <class T, class Function>
__device__ void sum(double* sums, uint32_t rounds, Function function) {
  uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  T x = T(index % 256 + 1) / 256, own = 0;
#pragma unroll 4
  for (uint32_t round = 0; round < rounds; round++, x += T(1) / 64) own += function(x);
  sums[index] = own;
}

#define KERNEL(name, T, function)                                \
  extern "C" __global__ void name(Slice sums, uint32_t rounds) { \
    sum<T>(sums.start, rounds, [](T x) { return function(x); }); \
  }

KERNEL(exp_f32, float, expf)
KERNEL(exp_f64, double, exp)
KERNEL(ln_f32, float, logf)
KERNEL(ln_f64, double, log)
KERNEL(sin_f32, float, sinf)
KERNEL(tanh_f32, float, tanhf)

// `expf` and `sinf` may be 2 ulp off. This is how CUDA comes within 1, as ours do.
__device__ float exp_in_double(double x) { return exp(x); }
__device__ float sin_in_double(double x) { return sin(x); }

KERNEL(exp_f32_in_f64, float, exp_in_double)
KERNEL(sin_f32_in_f64, float, sin_in_double)
