// Races in shared memory, with asynchronous copies and MMAs, and before `griddepcontrol.wait`.
#include "sync.cuh"

BODY(reversed) {
  __shared__ int tile[128];
  tile[TID] = in[TID];
  if (!BAD) __syncthreads();
  out[TID] = tile[127 - TID];
}
TWINS(CASE, 128, reversed)

BODY(reused_in_the_next_round) {
  __shared__ int tile[128];
  int sum = 0;
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    tile[TID] = in[128 * k + TID];
    __syncthreads();
    sum += tile[(TID + 32) % 128];
    if (!BAD) __syncthreads();
  }
  out[TID] = sum;
}
TWINS(CASE, 128, reused_in_the_next_round)

// Two warps own alternate bytes, which is no race until one reads a whole word.
BODY(bytes_of_one_word) {
  __shared__ alignas(4) volatile char bytes[64];
  int own = TID % 32 * 2 + TID / 32;
  bytes[own] = in[TID];
  __syncwarp();
  out[TID] = BAD ? *(volatile int *)(bytes + own / 4 * 4) : bytes[own];
}
TWINS(CASE, 64, bytes_of_one_word)

BODY(histogram) {
  __shared__ int bins[128];
  bins[TID] = 0;
  __syncthreads();
  atomicAdd(bins + (in[TID] & 127), 1);
  if (!BAD) __syncthreads();
  out[TID] = bins[TID];
}
TWINS(CASE, 128, histogram)

BODY(last_store_wins) {
  __shared__ int slots[64];
  slots[BAD ? TID % 32 : TID] = in[TID] + TID;
  __syncthreads();
  out[TID] = slots[31 - TID % 32];
}
TWINS(CASE, 64, last_store_wins)

BODY(lanes_swap) {
  __shared__ int slots[32];
  slots[TID] = in[TID];
  if (!BAD) __syncwarp();
  out[TID] = slots[TID ^ 1];
}
TWINS(CASE, 32, lanes_swap)

BODY(matrix_load) {
  __shared__ int4 rows[64];
  rows[TID] = ((const int4 *)in)[TID];
  if (!BAD) __syncthreads();
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(out[TID])
               : "r"(shared(rows + (TID ^ 32)))
               : "memory");
}
TWINS(CASE, 64, matrix_load)

BODY(peer_of_the_cluster) {
  __shared__ int tile[64];
  cluster_sync();
  tile[TID] = in[TID];
  if (BAD)
    __syncthreads();
  else
    cluster_sync();
  out[64 * cluster_rank() + TID] = *(int *)__cluster_map_shared_rank(tile + TID, 1 - cluster_rank());
  cluster_sync();
}
TWINS(CLUSTER_CASE, 64, peer_of_the_cluster)

BODY(flag_without_fence) {
  __shared__ volatile int data, flag;
  if (TID == 0) flag = 0;
  __syncthreads();
  if (TID == 0) {
    data = in[0];
    if (!BAD) __threadfence_block();
    flag = 1;
  } else if (TID == 32) {
    while (!flag) {
    }
    *out = data;
  }
}
TWINS(CASE, 64, flag_without_fence)

BODY(copy_not_waited_for) {
  __shared__ int4 tile[64];
  copy_async(tile + TID, in + 4 * TID), commit_copies();
  if (!BAD) wait_for_copies<0>();
  __syncthreads();
  out[TID] = tile[63 - TID].x;
}
TWINS(CASE, 64, copy_not_waited_for)

BODY(copy_one_group_behind) {
  __shared__ int4 stages[3][64];
  for (int k = 0; k < 2; k++) copy_async(&stages[k][TID], in + 4 * TID), commit_copies();
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    wait_for_copies<BAD ? 2 : 1>();
    __syncthreads();
    copy_async(&stages[(k + 2) % 3][TID], in + 4 * TID), commit_copies();
    out[TID] += stages[k % 3][63 - TID].x;
  }
  wait_for_copies<0>();
}
TWINS(CASE, 64, copy_one_group_behind)

BODY(bulk_load_not_waited_for) {
  __shared__ alignas(128) int tile[64];
  MBARRIER(full, 1);
  if (TID == 0) mb_arrive_tx(&full, 256), bulk_load(tile, in, 256, &full);
  if (!BAD || TID < 32) mb_wait(&full, 0);
  out[TID] = tile[TID];
}
TWINS(CASE, 64, bulk_load_not_waited_for)

BODY(bulk_store_source_reused) {
  __shared__ alignas(128) int tile[64];
  for (int k = 0; k < 2; k++) {
    tile[TID] = k + TID, fence_async();
    __syncthreads();
    if (TID == 0) bulk_store(out + 64 * k, tile, 256);
    if (TID == 0 && (!BAD || k == 1)) wait_for_bulk_stores();
    __syncthreads();
  }
}
TWINS(CASE, 64, bulk_store_source_reused)

BODY(bulk_store_unfenced) {
  __shared__ alignas(128) int tile[64];
  tile[TID] = TID;
  if (!BAD) fence_async();
  __syncthreads();
  if (TID == 0) bulk_store(out, tile, 256), wait_for_bulk_stores();
}
TWINS(CASE, 64, bulk_store_unfenced)

BODY(refill_unfenced) {
  __shared__ alignas(128) int tile[64];
  MBARRIER(full, 1);
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (TID == 0 && !BAD) fence_async();
    if (TID == 0) mb_arrive_tx(&full, 256), bulk_load(tile, in, 256, &full);
    mb_wait(&full, k % 2);
    out[TID] += tile[TID];
    __syncthreads();
  }
}
TWINS(CASE, 64, refill_unfenced)

DEV void start_mma(int (&sums)[2], const int *tile) {
  uint64_t operand = shared(tile) / 16 | 8 << 16 | 16ull << 32;
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0, %1}, %2, %2, 0, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned;"
      : "+r"(sums[0]), "+r"(sums[1])
      : "l"(operand)
      : "memory");
}
DEV void wait_for_mma(int (&sums)[2]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+r"(sums[0]), "+r"(sums[1])::"memory");
}

// A plain store needs a proxy fence before an MMA reads it. A `cp.async` that has been waited for has landed.
BODY(operand_with_no_proxy_fence) {
  __shared__ alignas(1024) int4 tile[128];
  if (BAD)
    tile[TID] = ((const int4 *)in)[TID];
  else
    copy_async(tile + TID, in + 4 * TID), commit_copies(), wait_for_copies<0>();
  __syncthreads();
  int sums[2] = {};
  start_mma(sums, (const int *)tile), wait_for_mma(sums);
  out[TID] = sums[0] + sums[1];
}
TWINS(CASE, 128, operand_with_no_proxy_fence)

// A warpgroup gives its stage back before it has waited for the MMA that reads it.
BODY(stage_freed_under_mma) {
  __shared__ alignas(1024) int tile[512];
  MBARRIER(full, 1);
  MBARRIER(empty, 128);
  if (TID == 128) {
    mb_arrive_tx(&full, 2048), bulk_load(tile, in, 2048, &full);
    mb_wait(&empty, 0);
    mb_arrive_tx(&full, 2048), bulk_load(tile, in, 2048, &full);
    mb_wait(&full, 1);
  } else if (TID < 128) {
    int sums[2] = {};
    mb_wait(&full, 0);
    start_mma(sums, tile);
    if (BAD) mb_arrive(&empty);
    wait_for_mma(sums);
    if (!BAD) mb_arrive(&empty);
    out[TID] = sums[0] + sums[1];
  }
}
TWINS(CASE, 160, stage_freed_under_mma)

DEV void wait_for_dependency() { ASM("griddepcontrol.wait;"); }

BODY(load_before_dependency) {
  ASM("prefetch.global.L2 [%0];", "l"(in));
  if (!BAD) wait_for_dependency();
  int value = *(const volatile int *)(in + TID);
  if (BAD) wait_for_dependency();
  out[TID] = value;
}
TWINS(CASE, 64, load_before_dependency)

// These only look like races.

CASE(128, stores_of_one_value) {
  __shared__ volatile int scale, sums[4];
  scale = in[0];
  float sum = __int_as_float(in[TID]);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  sums[TID / 32] = __float_as_int(sum);
  out[TID] = scale;
  __syncthreads();
  out[128 + TID] = sums[TID % 4];
}

CASE(64, scatter_by_data) {
  __shared__ int sorted[64];
  sorted[(in[TID] + TID) & 63] = TID;
  __syncthreads();
  out[TID] = sorted[TID];
}

CASE(64, arrays_sized_by_argument) {
  __shared__ volatile int both[256];
  both[TID] = in[TID];
  both[n + TID] = in[64 + TID];
  out[TID] = both[TID] + both[n + TID];
}

// In shared memory, this is a plain load and a CAS loop.
CASE(128, float_sum_in_shared) {
  __shared__ float sum;
  if (TID == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, __int_as_float(in[TID]));
  __syncthreads();
  out[TID] = __float_as_int(sum);
}

CASE(64, dependency_passed_on) {
  if (TID == 0) wait_for_dependency();
  __syncthreads();
  out[TID] = *(const volatile int *)(in + TID);
}

// The rest are about what is guessed when no launch is given.
BODY(reversed_by_a_length) {
  __shared__ int tile[128];
  if (TID < n) tile[TID] = in[TID];
  if (!BAD) __syncthreads();
  if (TID < n) out[TID] = tile[n - 1 - TID];
}
TWINS(CASE, 128, reversed_by_a_length)

BODY(table_looked_up_by_data) {
  __shared__ int table[128];
  table[TID] = in[TID];
  if (!BAD) __syncthreads();
  if (TID < n) out[TID] = table[in[128 + TID] & 127];
}
TWINS(CASE, 128, table_looked_up_by_data)

BODY(compacted_by_a_warp) {
  __shared__ int kept[32];
  bool is_kept = TID < n && in[TID] != TID;
  unsigned keepers = __ballot_sync(~0u, is_kept);
  if (is_kept) kept[__popc(keepers & (1u << TID) - 1)] = TID;
  if (!BAD) __syncwarp();
  if (TID < __popc(keepers)) out[TID] = kept[TID];
}
TWINS(CASE, 32, compacted_by_a_warp)

// Only data that a later warp finds makes the race.
BODY(first_match_before_its_reset) {
  __shared__ int first;
  if (TID == 0) first = n;
  if (!BAD) __syncthreads();
  if (TID < n && in[TID] == 7) atomicMin(&first, TID);
  __syncthreads();
  out[TID] = first;
}
TWINS(CASE, 64, first_match_before_its_reset)

// A block of one warp would have no race, but the kernel is written for any.
BODY(warp_sync_for_any_block) {
  __shared__ int row[64];
  for (int i = TID; i < 64; i += blockDim.x) row[i] = in[i];
  BAD ? __syncwarp() : __syncthreads();
  out[TID] = row[63 - TID % 64];
}
TWINS(UNBOUNDED_CASE, 64, warp_sync_for_any_block)

// The last round reads ahead, as the others do, while the result is being stored. Only the faulty twin uses
// what it read.
BODY(read_ahead_of_the_last_round) {
  __shared__ volatile int tile[2][64];
  tile[0][TID] = in[TID], tile[1][TID] = in[64 + TID];
  __syncthreads();
  int next = tile[0][63 - TID], sum = 0;
#pragma unroll 1
  for (int k = 1; k <= n; k++) {
    sum += next;
    __syncthreads();
    next = tile[k % 2][63 - TID];
  }
  if (n < 1) __syncthreads();
  tile[0][TID] = tile[1][TID] = sum;
  out[TID] = BAD ? sum + next : sum;
}
TWINS(CASE, 64, read_ahead_of_the_last_round)

// A length past 16 would run one array into the other, and is never passed.
CASE(64, arrays_that_a_length_can_overrun) {
  __shared__ int keys[16], values[16];
  if (TID < n) keys[TID] = in[TID], values[TID] = in[64 + TID] + TID;
  __syncthreads();
  if (TID < n) out[TID] = keys[n - 1 - TID] + values[TID / 2];
}

BODY(reversed_through_global_memory) {
  out[128 + TID] = in[TID] + TID;
  if (!BAD) __syncthreads();
  out[TID] = out[255 - TID];
}
TWINS(CASE, 128, reversed_through_global_memory)

BODY(exit_under_a_bulk_store) {
  __shared__ alignas(128) int tile[64];
  tile[TID] = TID, fence_async();
  __syncthreads();
  if (TID == 0) bulk_store(out, tile, 256);
  if (TID == 0 && !BAD) wait_for_bulk_stores();
}
TWINS(CASE, 64, exit_under_a_bulk_store)

BODY(relaxed_arrival_of_the_cluster) {
  __shared__ int tile[64];
  tile[TID] = in[TID];
  if (BAD)
    ASM("barrier.cluster.arrive.relaxed;");
  else
    cluster_arrive();
  cluster_wait();
  out[64 * cluster_rank() + TID] = *(int *)__cluster_map_shared_rank(tile + TID, 1 - cluster_rank());
  cluster_sync();
}
TWINS(CLUSTER_CASE, 64, relaxed_arrival_of_the_cluster)

// Only a length that gives the second warp work shows the race, and the kernel loads that length.
BODY(length_in_a_descriptor) {
  __shared__ int tile[64];
  int length = min(in[0], 64);
  if (TID < length) tile[TID] = in[1 + TID] + TID;
  BAD ? __syncwarp() : __syncthreads();
  if (TID < length) out[TID] = tile[length - 1 - TID];
}
TWINS(CASE, 64, length_in_a_descriptor)

// An empty row skips the barrier that keeps the next round from overwriting `count`.
BODY(round_after_an_empty_row) {
  __shared__ int count;
  int sum = 0;
#pragma unroll 1
  for (int row = 0; row < n; row++) {
    if (TID == 0) count = in[row];
    __syncthreads();
    int own = count;
    if (!BAD) __syncthreads();
    if (own == 5) continue;
    sum += own;
    __syncthreads();
  }
  out[TID] = sum;
}
TWINS(CASE, 64, round_after_an_empty_row)

// The search for races within a block must get past a spin on global memory.
BODY(reversed_after_a_spin) {
  if (TID == 0) atomicExch(out + 512, 1);
  while (*(volatile int *)(out + 512) == 0) {
  }
  reversed_through_global_memory<BAD>(in, out, n);
}
TWINS(CASE, 128, reversed_after_a_spin)

// The next round clears the count while other warps still read it.
BODY(count_cleared_for_the_next_round) {
  __shared__ int count;
  for (int round = 0; round < 2; round++) {
    if (TID == 0) count = 0;
    __syncthreads();
    if (TID == 0) atomicAdd(&count, in[round] + 1);
    __syncthreads();
    out[64 * round + TID] = count;
    if (!BAD) __syncthreads();
  }
}
TWINS(CASE, 64, count_cleared_for_the_next_round)

// The race sends slow warps another way, where they miss a barrier.
BODY(count_cleared_under_its_readers) {
  __shared__ volatile int count, own[128];
  if (TID == 0) count = in[0] + 1;
  __syncthreads();
#pragma unroll 1
  for (int k = 0; k < TID / 32 * 16; k++) own[TID] = k;
  if (count == 1) {
    if (!BAD) __syncthreads();
    if (TID == 0) count = 0;
    __syncthreads();
    own[TID] = count;
  }
  __syncthreads();
  out[TID] = own[TID];
}
TWINS(CASE, 128, count_cleared_under_its_readers)

// Only the first warp knows that the store has read the tile. With an `n`, `in` is a tensor map.
BODY(tensor_store_awaited_by_one_warp) {
  __shared__ alignas(128) int tile[64];
#pragma unroll 1
  for (int round = 0; round < n; round++) {
    tile[TID] = round + TID, fence_async();
    __syncthreads();
    if (TID == 0) {
      ASM("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%2];"
          "cp.async.bulk.commit_group;",
          "l"(in), "r"(64 * round), "r"(shared(tile)));
    }
    wait_for_bulk_stores();
    if (BAD)
      __syncwarp();
    else
      __syncthreads();
  }
}
TWINS(CASE, 64, tensor_store_awaited_by_one_warp)

// Its syncs work in any block, but its array suits only one of 64 threads.
UNBOUNDED_CASE(64, __cluster_dims__(2) cluster_of_small_blocks) {
  __shared__ int tile[64];
  tile[TID] = in[TID];
  cluster_sync();
  out[64 * cluster_rank() + TID] = *(int *)__cluster_map_shared_rank(tile + TID, 1 - cluster_rank());
  cluster_sync();
}

// The rounds of this pipeline come from a loaded size of 64 bits, which no small change shortens.
BODY(stage_reloaded_under_its_store) {
  __shared__ alignas(128) int stages[2][64];
  MBARRIER(full, 1);
  int64_t bytes = *(const int64_t *)in;
  int64_t share = (bytes / 16 + gridDim.x - 1) / gridDim.x * 16, start = share * blockIdx.x;
  if (TID != 0 || start >= bytes) return;
  int rounds = (min(share, bytes - start) + 16383) / 16384;
#pragma unroll 1
  for (int round = 0; round != rounds; round++) {
    ASM("cp.async.bulk.wait_group.read %0;", "n"(BAD ? 2 : 1));
    mb_arrive_tx(&full, 256);
    bulk_load(stages[round % 2], in + 64 * round, 256, &full);
    mb_wait(&full, round & 1);
    bulk_store(out + 64 * round, stages[round % 2], 256);
  }
  wait_for_bulk_stores();
}
TWINS(CASE, 32, stage_reloaded_under_its_store)

// A row of padding, marked by -1, commits no group. The wait then leaves the other buffer's store under way.
BODY(store_after_a_row_of_padding) {
  __shared__ alignas(128) int rows[2][64];
#pragma unroll 1
  for (int row = 0; row < n; row++) {
    if (TID == 0) ASM("cp.async.bulk.wait_group.read 1;");
    __syncthreads();
    rows[row % 2][TID] = row, fence_async();
    __syncthreads();
    if (TID != 0) continue;
    if (in[row] >= 0)
      bulk_store(out + 64 * row, rows[row % 2], 256);
    else if (!BAD)
      ASM("cp.async.bulk.commit_group;");
  }
  wait_for_bulk_stores();
}
TWINS(CASE, 64, store_after_a_row_of_padding)

// The words past the length are cleared while the copy may still land on them.
BODY(tail_cleared_under_a_bulk_load) {
  __shared__ alignas(128) int page[64];
  MBARRIER(full, 1);
  if (TID == 0) mb_arrive_tx(&full, 256), bulk_load(page, in, 256, &full);
  if (!BAD) mb_wait(&full, 0);
  if (unsigned(n) + TID < 64) page[n + TID] = 0;
  __syncthreads();
  mb_wait(&full, 0);
  out[TID] = page[TID];
}
TWINS(CASE, 64, tail_cleared_under_a_bulk_load)

BODY(block_that_never_waits_for_its_dependency) {
  if (!BAD) wait_for_dependency();
  if (blockIdx.x >= n) {
    out[64 * blockIdx.x + TID] = 0;
    return;
  }
  if (BAD) wait_for_dependency();
  out[64 * blockIdx.x + TID] = *(const volatile int *)(in + TID);
}
TWINS(CASE, 64, block_that_never_waits_for_its_dependency)

// The branch brings the total into the slice, with none of its operands. It differs from round to round all
// the same.
BODY(float_total_of_each_round) {
  __shared__ float total;
  __shared__ int tile[64];
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (TID == 0) total = __expf(in[k]);
    __syncthreads();
    if (total > 2) tile[TID] = k;
    if (!BAD) __syncthreads();
  }
  out[TID] = tile[TID];
}
TWINS(CASE, 64, float_total_of_each_round)

// The compiler loads `pending` in every thread, and tests the index with it.
CASE(64, load_hoisted_from_a_test_of_the_thread) {
  __shared__ int pending;
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (TID == 0) pending = in[k];
    __syncthreads();
    out[64 + TID] += pending;
    __syncthreads();
    if ((TID == 0) & (pending > 0)) __threadfence(), atomicAdd(out, 1);
  }
}

// Only a way round the first barrier, in a second round, with more than a warp's work, has the race.
BODY(table_rebuilt_in_one_mode) {
  __shared__ int table[128];
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < in[0]; round++) {
    if (!BAD || in[1] != 77) __syncthreads();
    if (TID < n - 300) table[TID] = in[round + TID];
    __syncthreads();
    if (TID < n - 300) sum += table[TID % 32];
  }
  out[TID] = sum;
}
TWINS(CASE, 128, table_rebuilt_in_one_mode)

// Each warp has 32 words, and `n` is meant to fit them.
CASE(128, rows_of_a_size_that_fits) {
  __shared__ int rows[5][32];
  rows[TID / 32][TID % 32] = in[TID];
  __syncwarp();
  int sum = 0;
#pragma unroll 1
  for (int column = 0; column < n; column++) sum += rows[TID / 32][column];
  out[TID] = sum;
}

// Two warps would not race, but the launch bound says that there are four.
BODY(tile_shared_by_two_halves) {
  extern __shared__ int halves[];
  int sum = 0;
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (TID < 32) halves[TID] = in[k + TID];
    __syncthreads();
    if (TID < 32 || TID >= 64) sum += halves[TID % 32];
    if (!BAD) __syncthreads();
  }
  out[TID] = sum;
}
TWINS(CASE, 128, tile_shared_by_two_halves)

// The block's index picks the element that is read, and the first block's is one that it writes.
BODY(own_entry_of_a_table_in_global_memory) {
  if (TID < n && blockIdx.x == 0) out[TID] = in[TID] + 1;
  if (!BAD) __syncthreads();
  out[1024 + 64 * blockIdx.x + TID] = *(volatile int *)(out + 64 * blockIdx.x);
}
TWINS(CASE, 64, own_entry_of_a_table_in_global_memory)

// Only a later block with a part of a tile has the race, and that takes two inputs to agree.
BODY(last_tile_of_several) {
  __shared__ int tile[64];
  int left = n - 4096 * (int)blockIdx.x;
  if (left <= 0 || left >= 4096) return;
  tile[TID] = in[TID];
  if (blockIdx.x == 0) {
    __syncthreads();
    out[TID] = tile[63 - TID];
  } else {
    if (!BAD) __syncthreads();
    out[64 + TID] = tile[TID ^ 32] + 1;
  }
}
TWINS(CASE, 64, last_tile_of_several)

// The compiler loads `best` in every thread, though a loaded word picks the only one that uses it.
CASE(64, load_hoisted_from_a_test_for_the_winner) {
  __shared__ int winner, best;
  if (TID == 0) best = 0;
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (TID == 0) winner = in[k] % 64;
    __syncthreads();
    if ((TID == winner) & (k >= best)) best = k + 1, atomicAdd(out, 1);
    __syncthreads();
  }
}
