// The peers of the workloads on tables: linear probing at half load, with a thread for each row. A key is
// read through L1, and claimed by a CAS only if it looks empty, which is what makes hot keys bearable. Zero
// is reserved. table.rs has our side, and says what each kernel does.

#include <cstdint>

using u64 = unsigned long long;

// Each fills whole sectors.
struct alignas(32) Slot {
  uint32_t key;
  u64 count, sum;
};

struct alignas(32) WordSlot {
  ulonglong2 key;
  u64 count, sum, best;
};

static_assert(sizeof(Slot) == 32 && sizeof(WordSlot) == 64);

__device__ uint32_t hash(uint32_t key) {
  uint32_t mixed = key * 0x85ebca6bu;
  mixed = (mixed ^ mixed >> 15) * 0xc2b2ae35u;
  return mixed ^ mixed >> 13;
}

__device__ uint32_t own_row() { return blockIdx.x * blockDim.x + threadIdx.x; }

// `key` is a row's key plus one.
__device__ void add(Slot* slots, uint32_t mask, uint32_t key, u64 count, u64 sum) {
  uint32_t index = hash(key - 1) & mask;
  for (;; index = (index + 1) & mask) {
    uint32_t seen = __ldca(&slots[index].key);
    if (seen == 0) seen = atomicCAS(&slots[index].key, 0, key);
    if (seen == 0 || seen == key) break;
  }
  atomicAdd(&slots[index].count, count);
  atomicAdd(&slots[index].sum, sum);
}

extern "C" __global__ void tally(const uint2* __restrict__ rows, Slot* slots, uint32_t mask) {
  uint2 row = rows[own_row()];
  add(slots, mask, row.x + 1, 1, row.y);
}

// Each block first tallies in a table of its own in shared memory, as dataframe libraries do. A key that
// finds its four places there taken goes to the global table.
extern "C" __global__ void tally_in_shared(const uint2* __restrict__ rows, Slot* slots, uint32_t mask,
                                           uint32_t count) {
  constexpr uint32_t PLACES = 2048;
  // A sum is in halves, since shared memory has no 64-bit addition.
  __shared__ uint32_t keys[PLACES], counts[PLACES], lows[PLACES], highs[PLACES];
  for (uint32_t place = threadIdx.x; place < PLACES; place += blockDim.x) {
    keys[place] = counts[place] = lows[place] = highs[place] = 0;
  }
  __syncthreads();
  auto claims = [&](uint32_t place, uint32_t key) {
    uint32_t seen = static_cast<volatile uint32_t*>(keys)[place];
    if (seen == 0) seen = atomicCAS(&keys[place], 0, key);
    return seen == 0 || seen == key;
  };
  for (uint32_t index = own_row(); index < count; index += gridDim.x * blockDim.x) {
    uint2 row = rows[index];
    uint32_t key = row.x + 1, place = hash(row.x) % PLACES;
    uint32_t tries = 4;
    while (!claims(place, key) && --tries) place = (place + 1) % PLACES;
    if (tries) {
      atomicAdd(&counts[place], 1);
      if (atomicAdd(&lows[place], row.y) > ~row.y) atomicAdd(&highs[place], 1);
    } else {
      add(slots, mask, key, 1, row.y);
    }
  }
  __syncthreads();
  for (uint32_t place = threadIdx.x; place < PLACES; place += blockDim.x) {
    if (keys[place]) add(slots, mask, keys[place], counts[place], u64{highs[place]} << 32 | lows[place]);
  }
}

extern "C" __global__ void look_up(const uint2* __restrict__ rows, const Slot* __restrict__ slots,
                                   uint32_t mask, uint32_t* counts) {
  uint32_t key = rows[own_row()].x, index = hash(key) & mask;
  while (slots[index].key != 0 && slots[index].key != key + 1) index = (index + 1) & mask;
  counts[own_row()] = slots[index].count;
}

__device__ bool claim(u64* word, u64 seen, u64 wanted) {
  if (seen == 0) seen = atomicCAS(word, 0, wanted);
  return seen == 0 || seen == wanted;
}

extern "C" __global__ void word_count(const ulonglong2* __restrict__ words,
                                      const uint32_t* __restrict__ numbers, WordSlot* slots, uint32_t mask) {
  ulonglong2 key = words[own_row()];
  uint32_t number = numbers[own_row()];
  u64 folded = key.x * 0x9e3779b97f4a7c15ull ^ key.y;
  uint32_t index = hash(folded ^ folded >> 32) & mask;
  for (;; index = (index + 1) & mask) {
    ulonglong2 seen = __ldca(&slots[index].key);
    if (claim(&slots[index].key.x, seen.x, key.x) && claim(&slots[index].key.y, seen.y, key.y)) break;
  }
  WordSlot& slot = slots[index];
  u64 candidate = u64(number) << 32 | ~own_row();
  if (candidate > __ldca(&slot.best)) atomicMax(&slot.best, candidate);
  atomicAdd(&slot.count, 1);
  atomicAdd(&slot.sum, number);
}

__device__ void digest_entry(u64* digest, uint32_t key, u64 count, u64 sum, uint32_t best_row) {
  atomicAdd(digest, 1);
  atomicAdd(digest + 1, (key * 0x9e3779b1u | 1) * (count << 32 ^ sum ^ u64(best_row) << 8));
}

// These two take a thread for each slot.
extern "C" __global__ void tally_digest(const Slot* slots, u64* digest) {
  Slot slot = slots[own_row()];
  if (slot.key != 0) digest_entry(digest, slot.key - 1, slot.count, slot.sum, 0);
}

extern "C" __global__ void word_digest(const WordSlot* slots, u64* digest) {
  WordSlot slot = slots[own_row()];
  if (slot.key.x != 0) digest_entry(digest, slot.key.y >> 32, slot.count, slot.sum, ~uint32_t(slot.best));
}
