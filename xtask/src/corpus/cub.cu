// CUB's device algorithms, for their kernels. Most of them wait for other blocks.
#include <cub/cub.cuh>

struct Positive {
  template <class T>
  __device__ bool operator()(T value) const {
    return value > 0;
  }
};

template <class T>
void instantiate(void *space, size_t bytes, T *in, T *out, int *counts, int n) {
  cub::DeviceScan::ExclusiveSum(space, bytes, in, out, n);
  cub::DeviceScan::InclusiveSumByKey(space, bytes, counts, in, out, n);
  cub::DeviceSelect::If(space, bytes, in, out, counts, n, Positive{});
  cub::DeviceSelect::Unique(space, bytes, in, out, counts, n);
  cub::DevicePartition::If(space, bytes, in, out, counts, n, Positive{});
  cub::DeviceRunLengthEncode::Encode(space, bytes, in, out, counts, counts, n);
  cub::DeviceRunLengthEncode::NonTrivialRuns(space, bytes, in, counts, counts, counts, n);
  cub::DeviceReduce::Sum(space, bytes, in, out, n);
  cub::DeviceRadixSort::SortKeys(space, bytes, in, out, n);
  cub::DeviceHistogram::HistogramEven(space, bytes, in, counts, 257, T(0), T(256), n);
}

template void instantiate(void *, size_t, int *, int *, int *, int);
template void instantiate(void *, size_t, double *, double *, int *, int);
