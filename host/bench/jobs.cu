// The peers of the `job/…` workloads: what a CUDA programmer writes for each kernel of `examples/jobs`, which
// says what they do. They take the same parameters, with arrays for collections, and check no bounds.

#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>

using cuda::memory_order_acq_rel;
using cuda::memory_order_acquire;
using cuda::memory_order_relaxed;
using cuda::memory_order_release;
using Ref = cuda::atomic_ref<uint32_t, cuda::thread_scope_device>;

template <typename T>
struct Slice {
  T* start;
  size_t length;

  __device__ T& operator[](uint32_t index) const { return start[index]; }
};

// A slice that no thread writes.
template <typename T>
struct Input : Slice<const T> {
  __device__ T operator[](uint32_t index) const { return __ldg(this->start + index); }
};

struct Matrix {
  float* start;
  size_t height, width;

  __device__ float& at(uint32_t row, uint32_t column) const { return start[row * uint32_t(width) + column]; }
};

__device__ uint32_t own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ uint32_t threads() { return gridDim.x * blockDim.x; }

#define KERNEL extern "C" __global__ __launch_bounds__(256) void

KERNEL transpose(Matrix out, Input<float> input) {
  __shared__ float tile[32][33];
  uint32_t height = out.height, width = out.width, top = blockIdx.y * 32, left = blockIdx.x * 32;
#pragma unroll
  for (uint32_t part = 0; part < 4; part++) {
    uint32_t x = threadIdx.x, y = threadIdx.y + 8 * part;
    if (left + y < width && top + x < height) tile[y][x] = input[(left + y) * height + top + x];
  }
  __syncthreads();
#pragma unroll
  for (uint32_t part = 0; part < 4; part++) {
    uint32_t x = threadIdx.x, y = threadIdx.y + 8 * part;
    if (top + y < height && left + x < width) out.at(top + y, left + x) = tile[x][y];
  }
}

KERNEL sgemm(Matrix product, Input<float> a, Input<float> b) {
  __shared__ alignas(16) float of_a[16][68], of_b[16][64];
  uint32_t x = threadIdx.x, y = threadIdx.y, rank = 16 * y + x, n = product.width;
  uint32_t top = blockIdx.y * 64, left = blockIdx.x * 64;
  float sums[4][4] = {};
  for (uint32_t start = 0; start < n; start += 16) {
    for (uint32_t part = 0; part < 4; part++) {
      of_a[x][y + 16 * part] = a[(top + y + 16 * part) * n + start + x];
      of_b[rank / 64 + 4 * part][rank % 64] = b[(start + rank / 64 + 4 * part) * n + left + rank % 64];
    }
    __syncthreads();
#pragma unroll
    for (uint32_t k = 0; k < 16; k++) {
      for (uint32_t at = 0; at < 16; at++) {
        sums[at / 4][at % 4] += of_a[k][4 * y + at / 4] * of_b[k][4 * x + at % 4];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (uint32_t at = 0; at < 16; at++) {
    product.at(top + 4 * y + at / 4, left + 4 * x + at % 4) = sums[at / 4][at % 4];
  }
}

KERNEL histogram(uint32_t* bins, Input<uint4> data) {
  __shared__ uint32_t own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (uint32_t index = own_index(); index < uint32_t(data.length); index += threads()) {
    uint4 words = data[index];
    for (uint32_t word : {words.x, words.y, words.z, words.w}) {
      for (uint32_t byte = 0; byte < 4; byte++) atomicAdd(&own[word >> 8 * byte & 255], 1);
    }
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL keep_even(Slice<uint32_t> kept, uint32_t* count, Input<uint32_t> numbers) {
  using Scan = cub::BlockScan<uint32_t, 256, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scratch;
  __shared__ uint32_t start;
  uint32_t own[8], even = 0, place, total;
  for (uint32_t turn = 0; turn < 8; turn++) {
    uint32_t index = blockIdx.x * 2048 + 256 * turn + threadIdx.x;
    own[turn] = index < uint32_t(numbers.length) ? numbers[index] : 1;
    even += own[turn] % 2 == 0;
  }
  Scan(scratch).ExclusiveSum(even, place, total);
  if (threadIdx.x == 0) start = atomicAdd(count, total);
  __syncthreads();
  for (uint32_t number : own) {
    if (number % 2 == 0) kept[start + place++] = number;
  }
}

// Combines `value(column)` over a row, and gives every thread of the block the result.
template <typename Value, typename Combine>
__device__ float over_row(uint32_t width, float own, Value value, Combine combine) {
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ typename Reduce::TempStorage scratch;
  __shared__ float result;
  for (uint32_t column = threadIdx.x; column < width; column += 256) own = combine(own, value(column));
  own = Reduce(scratch).Reduce(own, combine);
  if (threadIdx.x == 0) result = own;
  __syncthreads();
  return result;
}

// A block for each row.
KERNEL softmax(Matrix out, Input<float> input) {
  uint32_t width = out.width;
  auto x = [&](uint32_t column) { return input[blockIdx.x * width + column]; };
  float most = over_row(width, -INFINITY, x, [](float a, float b) { return fmaxf(a, b); });
  auto power = [&](uint32_t column) { return __expf(x(column) - most); };
  float scale = 1 / over_row(width, 0, power, cuda::std::plus<>());
  for (uint32_t at = threadIdx.x; at < width; at += 256) out.at(blockIdx.x, at) = power(at) * scale;
}

KERNEL layer_norm(Matrix out, Input<float> input) {
  uint32_t width = out.width;
  auto x = [&](uint32_t column) { return input[blockIdx.x * width + column]; };
  float mean = over_row(width, 0, x, cuda::std::plus<>()) / width;
  auto square = [&](uint32_t column) { return (x(column) - mean) * (x(column) - mean); };
  float scale = rsqrtf(over_row(width, 0, square, cuda::std::plus<>()) / width + 1e-5f);
  for (uint32_t at = threadIdx.x; at < width; at += 256) out.at(blockIdx.x, at) = (x(at) - mean) * scale;
}

// The queue is a ring of nodes plus one, with 0 for an empty slot. A thread draws a position, and polls that
// slot. `counts` has the next position to pop, the next to push and the unfinished tasks, each in a line of
// its own.
KERNEL shortest_paths(Slice<uint32_t> distances, Slice<uint32_t> is_queued, Input<uint2> edges,
                      Slice<uint32_t> ring, uint32_t* counts) {
  uint32_t mask = ring.length - 1, *unfinished = &counts[64], position = atomicAdd(&counts[0], 1);
  for (;;) {
    Ref slot(ring[position & mask]);
    uint32_t node = slot.load(memory_order_relaxed);
    if (node-- == 0) {
      if (Ref(*unfinished).load(memory_order_relaxed) == 0) return;
      __nanosleep(200);
      continue;
    }
    slot.store(0, memory_order_relaxed);
    Ref(is_queued[node]).exchange(0, memory_order_acq_rel);
    uint32_t here = Ref(distances[node]).load(memory_order_relaxed);
    for (uint32_t edge = 0; edge < 4; edge++) {
      auto [next, length] = edges[4 * node + edge];
      if (here + length < atomicMin(&distances[next], here + length) &&
          !Ref(is_queued[next]).exchange(1, memory_order_acq_rel)) {
        atomicAdd(unfinished, 1);
        Ref place(ring[atomicAdd(&counts[32], 1) & mask]);
        for (uint32_t empty = 0; !place.compare_exchange_strong(empty, next + 1, memory_order_release);) {
          empty = 0;
        }
      }
    }
    Ref(*unfinished).fetch_sub(1, memory_order_release);
    position = atomicAdd(&counts[0], 1);
  }
}

KERNEL grid_count(Slice<uint32_t> counts, Input<uint32_t> heads, Input<uint32_t> links,
                  Input<float4> points) {
  for (uint32_t index = own_index(); index < uint32_t(counts.length); index += threads()) {
    float4 own = points[index];
    uint32_t near = 0;
    auto first = [](float at) { return max(int(at) - 1, 0); };
    auto last = [](float at) { return min(int(at) + 1, 63); };
    for (int z = first(own.z); z <= last(own.z); z++) {
      for (int y = first(own.y); y <= last(own.y); y++) {
        for (int x = first(own.x); x <= last(own.x); x++) {
          for (uint32_t link = heads[(z * 64 + y) * 64 + x]; link != 0; link = links[link - 1]) {
            float4 other = points[link - 1];
            float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
            near += dx * dx + dy * dy + dz * dz < 1;
          }
        }
      }
    }
    counts[index] = near;
  }
}

// Laid out as ours.
struct Cell {
  uint32_t lock, unused, before, after, weight, padding;

  __device__ bool try_lock() { return Ref(lock).exchange(1, memory_order_acquire) == 0; }
  __device__ void unlock() { Ref(lock).store(0, memory_order_release); }
};

// Tries for the three locks in order of address, without which the lanes of a warp would defeat each other
// for ever. On a failure it pauses for a random time, which doubles.
KERNEL splice(Slice<Cell> cells, Input<uint32_t> doomed) {
  if (own_index() >= doomed.length) return;
  uint32_t index = doomed[own_index()];
  Cell& own = cells[index];
  for (uint32_t longest = 64, random = index;; longest = min(2 * longest, 4096)) {
    uint32_t before = Ref(own.before).load(memory_order_relaxed);
    uint32_t after = Ref(own.after).load(memory_order_relaxed);
    uint32_t low = min(index, min(before, after)), high = max(index, max(before, after));
    Cell &first = cells[low], &second = cells[before ^ index ^ after ^ low ^ high], &third = cells[high];
    bool is_cut = false;
    if (first.try_lock()) {
      if (second.try_lock()) {
        if (third.try_lock()) {
          if ((is_cut = own.before == before && own.after == after)) {
            Ref(cells[before].after).store(after, memory_order_relaxed);
            Ref(cells[after].before).store(before, memory_order_relaxed);
            cells[before].weight += own.weight;
            own.weight = 0;
          }
          third.unlock();
        }
        second.unlock();
      }
      first.unlock();
    }
    if (is_cut) return;
    random = random * 0x9e3779b1u + 1;
    __nanosleep((random >> 16) % longest);
  }
}
