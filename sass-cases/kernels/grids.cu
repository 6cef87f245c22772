// Faults between the blocks of a grid. The first words of `out` are the signals, and the data starts at
// `DATA`.
#include "sync.cuh"

#define DATA (out + 256)
DEV int peek(const int *word) { return *(const volatile int *)word; }
DEV void poke(int *word, int value) { *(volatile int *)word = value; }

// The barrier of a grid, for its `round`th use.
DEV void meet(int *arrived, int round, int too_many = 0) {
  __syncthreads();
  if (TID == 0) {
    __threadfence();
    atomicAdd(arrived, 1);
    while (peek(arrived) < round * gridDim.x + too_many) {
    }
    __threadfence();
  }
  __syncthreads();
}

BODY(count_never_reached) { meet(out, 1, BAD); }
TWINS(CASE, 64, count_never_reached)

BODY(lock_left_locked) {
  if (TID != 0) return;
  while (atomicCAS(out, 0, 1) != 0) {
  }
  __threadfence();
  *DATA += 1;
  __threadfence();
  atomicExch(out, BAD);
}
TWINS(CASE, 32, lock_left_locked)

BODY(turn_not_passed) {
  if (TID != 0) return;
  while (peek(out) != blockIdx.x) {
  }
  atomicExch(out, blockIdx.x + 1 + BAD);
}
TWINS(CASE, 64, turn_not_passed)

// A block clears its own mailbox, which a quicker one may have filled already.
BODY(cleared_late) {
  if (TID == 0) out[1 + blockIdx.x] = 0;
  if (!BAD) meet(out, 1);
  if (TID == 0) {
    atomicExch(out + 1 + (blockIdx.x + 1) % gridDim.x, 1);
    while (peek(out + 1 + blockIdx.x) == 0) {
    }
  }
}
TWINS(CASE, 64, cleared_late)

// Groups of `n` blocks add to a tile in turn, as in a split-K GEMM.
BODY(turns_without_release) {
  int tile = blockIdx.x / n, turn = blockIdx.x % n;
  if (TID == 0) {
    while (peek(out + tile) != turn) {
    }
    __threadfence();
  }
  __syncthreads();
  DATA[128 * tile + TID] += 1;
  __syncthreads();
  if (TID == 0 && !BAD) __threadfence();
  if (TID == 0) atomicAdd(out + tile, 1);
}
TWINS(CASE, 128, turns_without_release)

BODY(signal_before_sync) {
  if (blockIdx.x == 0) {
    DATA[TID] = in[TID];
    if (!BAD) __syncthreads();
    if (TID == 0) __threadfence(), poke(out, 1);
  } else {
    while (peek(out) == 0) {
    }
    __threadfence();
    DATA[128 * blockIdx.x + TID] = DATA[TID];
  }
}
TWINS(CASE, 128, signal_before_sync)

BODY(no_grid_barrier) {
  int *own = DATA + 64 * blockIdx.x + TID, *next = DATA + 64 * ((blockIdx.x + 1) % gridDim.x) + TID;
  *own = in[TID];
  meet(out, 1);
  int value = *next;
  if (!BAD) meet(out, 2);
  *own = value + 1;
}
TWINS(CASE, 64, no_grid_barrier)

// These only look faulty.

DEV void commit_in_order(int *out) {
  int place = atomicAdd(out, 1);
  while (atomicCAS(out + 1, place, place + 1) != place) {
  }
}
CASE(32, commits_in_order_twice) {
  if (TID < n) commit_in_order(out + 2 * TID);
  __syncthreads();
  if (TID < n) commit_in_order(out + 2 * TID);
}

CASE(96, flag_set_twice) {
  __shared__ volatile int go;
  if (TID == 0) go = 0;
  __syncthreads();
  if (TID == 0) go = 1;
  while (TID >= 32 && !go) {
  }
  __syncthreads();
  if (TID == 0) go = 1;
}

CASE(128, histogram_behind_a_counter) {
  for (int round = 0; round < n; round++) {
    int *bins = DATA + 128 * (round % 3);
    if (blockIdx.x == 0) DATA[128 * ((round + 1) % 3) + TID] = 0;
    atomicAdd(bins + TID, in[TID] + 1);
    meet(out, round + 1);
    DATA[384 + 128 * blockIdx.x + TID] += bins[TID];
  }
}

// Only a length that gives every block work shows the race.
BODY(no_barrier_between_steps) {
  int i = blockIdx.x * 64 + TID, *even = DATA, *odd = DATA + 1024;
  for (int step = 0; step < 2; step++) {
    if (i > 0 && i < n) odd[i] = even[i - 1] + 1;
    meet(out, step + 1);
    if (i < n) even[i] = odd[i];
    if (!BAD) meet(out + 1, step + 1);
  }
}
TWINS(CASE, 64, no_barrier_between_steps)

// The first hand-off is between two warps of one block. With no fence, ptxas stores the flag first.
BODY(chain_of_warps) {
  int row = blockIdx.x * 2 + TID / 32;
  if (TID % 32 != 0) return;
  while (row > 0 && peek(out + row - 1) == 0) {
  }
  __threadfence();
  DATA[row + 1] = DATA[row] + 1;
  if (!BAD) __threadfence();
  poke(out + row, 1);
}
TWINS(CASE, 64, chain_of_warps)

BODY(added_to_before_it_is_cleared) {
  if (blockIdx.x == 0) DATA[TID] = 0;
  if (!BAD) meet(out, 1);
  atomicAdd(DATA + TID, 1);
  meet(out + 1, 1);
}
TWINS(CASE, 64, added_to_before_it_is_cleared)

// Like the barrier of cooperative groups, this one would suit a grid with rows. The data would not.
CASE(64, barrier_for_any_grid) {
  int i = blockIdx.x * 64 + TID;
  DATA[i] += n;
  __syncthreads();
  if (TID == 0) {
    __threadfence();
    atomicAdd(out, blockIdx.x + blockIdx.y == 0 ? 1024 - (gridDim.x * gridDim.y - 1) : 1);
    while (peek(out) < 1024) {
    }
    __threadfence();
  }
}

// The last block resets the count, and a block that hurries on raises it again before a slow one has looked.
BODY(barrier_that_resets_its_count) {
  for (int round = 0; round < 2; round++) {
    int *arrived = BAD ? out : out + round;
    if (TID == 0 && atomicAdd(arrived, 1) == gridDim.x - 1) poke(arrived, 0);
    while (TID == 0 && peek(arrived) != 0) {
    }
    __syncthreads();
  }
}
TWINS(CASE, 64, barrier_that_resets_its_count)

DEV int peek_in_gpu(const int *word) {
  int seen;
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(word) : "memory");
  return seen;
}

// As in a split-K GEMM, two blocks share a tile only if several fields agree.
enum Slip { NONE, NO_RELEASE, NO_BARRIER, NO_ACQUIRE };
template <Slip SLIP>
DEV void turns_set_by_a_descriptor(const int *in, int *out) {
  const int *fields = in + 8 * blockIdx.x;
  int tile = (fields[0] * 3 + blockIdx.x * (fields[1] - 11)) & 15, turn = fields[2] * blockIdx.x;
  if (TID == 0) {
    while (peek_in_gpu(out + tile) != turn) {
    }
    if (SLIP != NO_ACQUIRE) __threadfence();
  }
  __syncthreads();
  DATA[128 * tile + TID] += 1;
  if (SLIP != NO_BARRIER) __syncthreads();
  if (TID == 0 && SLIP != NO_RELEASE) __threadfence();
  if (TID == 0) poke(out + tile, turn + 1);
}
CASE(128, turns_by_descriptor) { turns_set_by_a_descriptor<NONE>(in, out); }
CASE(128, turns_by_descriptor_no_release) { turns_set_by_a_descriptor<NO_RELEASE>(in, out); }
CASE(128, turns_by_descriptor_no_barrier) { turns_set_by_a_descriptor<NO_BARRIER>(in, out); }
CASE(128, turns_by_descriptor_no_acquire) { turns_set_by_a_descriptor<NO_ACQUIRE>(in, out); }

DEV void await_turn(const int *word, int turn) {
  while (peek_in_gpu(word) != turn) {
  }
  __threadfence();
}
DEV void pass_turn(int *word) { ASM("red.release.gpu.add.s32 [%0], 1;", "l"(word)); }

// Only the first block ever has its turn.
BODY(turn_never_given) {
  if (TID == 0) await_turn(out, blockIdx.x);
  __syncthreads();
  DATA[TID] += 1;
  __syncthreads();
  if (TID == 0 && !BAD) pass_turn(out);
}
TWINS(CASE, 64, turn_never_given)

// The first block, which has nothing to add to, leaves before it has passed the turn on.
BODY(turn_kept_by_the_first) {
  if (TID == 0) await_turn(out, blockIdx.x);
  __syncthreads();
  if (BAD && blockIdx.x == 0) return;
  if (blockIdx.x != 0) DATA[TID] += 1;
  __syncthreads();
  if (TID == 0) pass_turn(out);
}
TWINS(CASE, 64, turn_kept_by_the_first)

// Only rare data has the second warp add to a bin.
BODY(counted_before_its_bins) {
  if (in[TID] * in[TID + 64] == 91 + TID) atomicAdd(DATA + TID, 1);
  __threadfence();
  if (!BAD) __syncthreads();
  bool is_last = TID == 0 && atomicAdd(out, 1) == gridDim.x - 1;
  if (!__syncthreads_or(is_last)) return;
  __threadfence();
  DATA[64 + TID] = DATA[TID];
}
TWINS(CASE, 64, counted_before_its_bins)

// With no launch bound, only the constant says how large the block is.
BODY(published_by_the_last_thread) {
  if (TID != 255) return;
  int before = 0;
  if (blockIdx.x > 0) {
    for (int tries = 0; tries < 1000 && peek(out + blockIdx.x - 1) == 0;) tries++;
    if (peek(out + blockIdx.x - 1) != 0) __threadfence(), before = DATA[blockIdx.x - 1];
  }
  DATA[blockIdx.x] = before + 1;
  if (!BAD) __threadfence();
  poke(out + blockIdx.x, 1);
}
TWINS(UNBOUNDED_CASE, 256, published_by_the_last_thread)

// The second child to arrive at a node merges both, and climbs on. `in` has the tree's shape.
__device__ int arrivals[4096];
BODY(climb_of_a_tree) {
  for (int node = in [64 * blockIdx.x + TID]; node > 0; node = in[1024 + node]) {
    if (atomicAdd(arrivals + node, 1) == 0) return;
    __threadfence();
    DATA[node] = DATA[in[2048 + node]] + DATA[in[3072 + node]];
    if (!BAD) __threadfence();
  }
}
TWINS(CASE, 64, climb_of_a_tree)

// A counter that hands out tiles hands over no data.
CASE(64, tiles_drawn_from_a_counter) {
  __shared__ int tile;
  for (;;) {
    if (TID == 0) tile = atomicAdd(out, 1);
    __syncthreads();
    if (tile >= n) return;
    int *own = DATA + 128 * tile;
    own[64 + TID] = own[TID] + 1;
    __syncthreads();
  }
}

BODY(flag_after_a_bulk_store) {
  __shared__ alignas(128) int tile[64];
  if (blockIdx.x == 0) {
    tile[TID] = TID, fence_async();
    __syncthreads();
    if (TID != 0) return;
    bulk_store(DATA, tile, 256);
    if (BAD)
      wait_for_bulk_stores();
    else
      ASM("cp.async.bulk.wait_group 0;");
    pass_turn(out);
  } else {
    await_turn(out, 1);
    DATA[64 * blockIdx.x + TID] = DATA[TID];
  }
}
TWINS(CASE, 64, flag_after_a_bulk_store)

// The last block tests the bins with volatile loads. They are data all the same.
BODY(histogram_for_the_last_block) {
  __shared__ int bins[64];
  bins[TID] = 0;
  __syncthreads();
  atomicAdd(bins + (in[64 * blockIdx.x + TID] & 63), 1);
  __syncthreads();
  if (bins[TID] != 0) atomicAdd(DATA + TID, bins[TID]);
  __threadfence();
  if (!BAD) __syncthreads();
  bool is_last = TID == 0 && atomicAdd(out, 1) == gridDim.x - 1;
  if (__syncthreads_or(is_last) && peek(DATA + TID) > n) out[64 + TID] = 1;
}
TWINS(CASE, 64, histogram_for_the_last_block)

// The goal of the barrier stays that of its first use. Each row gathers from the rows that `in` names.
BODY(barrier_with_a_fixed_goal) {
  int row = 64 * blockIdx.x + TID, sum = 0;
  for (int round = 1; round <= 2; round++) {
    DATA[row] = sum;
    meet(out, BAD ? 1 : 2 * round - 1);
    for (int entry = in[row]; entry < in[row + 1]; entry++) sum += DATA[in[1024 + entry] & 1023];
    meet(out, BAD ? 1 : 2 * round);
  }
  DATA[1024 + row] = sum;
}
TWINS(CASE, 64, barrier_with_a_fixed_goal)

// Blocks draw their tiles from a counter, and never read their own index.
BODY(status_before_its_prefix) {
  if (TID != 0) return;
  int tile = atomicAdd(out, 1), prefix = 1;
  if (tile > 0) {
    while (peek(out + tile) == 0) {
    }
    __threadfence();
    prefix += DATA[tile - 1];
  }
  if (!BAD) DATA[tile] = prefix;
  __threadfence();
  poke(out + tile + 1, 1);
  if (BAD) DATA[tile] = prefix;
}
TWINS(CASE, 32, status_before_its_prefix)

BODY(wait_for_its_own_flag) {
  int before = 0;
  if (blockIdx.x > 0) {
    await_turn(out + blockIdx.x - !BAD, 1);
    before = DATA[64 * (blockIdx.x - 1) + TID];
  }
  DATA[64 * blockIdx.x + TID] = before + 1;
  __syncthreads();
  if (TID == 0) ASM("st.release.gpu.b32 [%0], 1;", "l"(out + blockIdx.x));
}
TWINS(CASE, 64, wait_for_its_own_flag)

// The barrier of cooperative groups: the top bit turns once every block has added its share.
DEV void turn_top_bit(unsigned *arrived) {
  __syncthreads();
  if (TID == 0) {
    __threadfence();
    unsigned before = atomicAdd(arrived, blockIdx.x == 0 ? 0x80000000u - (gridDim.x - 1) : 1);
    while (((before ^ peek((int *)arrived)) & 0x80000000u) == 0) {
    }
    __threadfence();
  }
  __syncthreads();
}

// The next round's arrival is no claim of a lock.
BODY(sweeps_with_one_barrier) {
  int row = 64 * blockIdx.x + TID;
#pragma unroll 1
  for (int sweep = 0; sweep < n; sweep++) {
    int sum = DATA[in[row] & 1023] + DATA[row];
    turn_top_bit((unsigned *)out);
    DATA[row] = sum + 1;
    BAD ? __syncthreads() : turn_top_bit((unsigned *)out);
  }
}
TWINS(CASE, 64, sweeps_with_one_barrier)

// Each row has a word for its turn. Block `b` has a share in the rows from `b` on, as far as the window
// reaches.
BODY(turn_of_a_masked_row) {
#pragma unroll 1
  for (int row = blockIdx.x; row < n; row++) {
    bool is_masked = row - (int)blockIdx.x > in[0];
    if (BAD && is_masked) continue;
    await_turn(out + row, blockIdx.x);
    if (!is_masked) DATA[64 * row + TID] += 1;
    __syncthreads();
    if (TID == 0) ASM("red.release.gpu.add.s32 [%0], 1;", "l"(out + row));
  }
}
TWINS(CASE, 64, turn_of_a_masked_row)

BODY(empty_tile_of_a_chained_scan) {
  int count = __syncthreads_count(in[64 * blockIdx.x + TID] + 64 * (int)blockIdx.x >= n);
  if (TID != 0 || BAD && count == 0) return;
  int before = 1;
  while (blockIdx.x > 0 && (before = peek(out + blockIdx.x - 1)) == 0) {
  }
  poke(out + blockIdx.x, before + count);
}
TWINS(CASE, 64, empty_tile_of_a_chained_scan)

BODY(table_cleared_under_its_sums) {
  DATA[64 * blockIdx.x + TID] = 0;
  BAD ? __syncthreads() : meet(out, 1);
  atomicAdd(DATA + (in[64 * blockIdx.x + TID] & 127), 1);
}
TWINS(CASE, 64, table_cleared_under_its_sums)

// The last block sums what the others leave, with loads that bypass L1. Both warps of each signal.
BODY(one_signal_awaited_of_two) {
  int peers = gridDim.x - 1;
  if (blockIdx.x < peers) {
    __stcg(DATA + 64 * blockIdx.x + TID, in[TID]);
    __syncwarp();
    if (TID % 32 == 0) ASM("red.release.gpu.add.s32 [%0], 1;", "l"(out));
    return;
  }
  while (TID == 0 && peek(out) < (BAD ? 1 : 2) * peers) {
  }
  __threadfence();
  __syncthreads();
  int sum = 0;
  for (int peer = 0; peer < peers; peer++) sum += __ldcg(DATA + 64 * peer + TID);
  out[64 + TID] = sum;
}
TWINS(CASE, 64, one_signal_awaited_of_two)

// `in` is a table of each GPU's flags and data, and `n` is the rank of this one. Rank 0 takes no part.
struct Peers {
  int *flags[8], *data[8];
};
BODY(signal_to_another_gpu) {
  const Peers *peers = (const Peers *)in;
  if (n <= 0) return;
  peers->data[n][TID] = TID;
  __syncthreads();
  if (TID < 8) {
    BAD ? __threadfence() : __threadfence_system();
    poke(peers->flags[TID] + n, 1);
    while (peek(peers->flags[n] + TID) == 0) {
    }
    __threadfence_system();
  }
  __syncthreads();
  out[TID] = peers->data[(n + 1) % 8][TID];
}
TWINS(CASE, 64, signal_to_another_gpu)

// Each block draws a chunk, and takes its turn by that. One that draws padding must still pass the turn on.
BODY(turn_of_a_padding_chunk) {
  __shared__ int drawn;
  int *turn = out + 2 * blockIdx.y + 1;
  if (TID == 0) drawn = atomicAdd(turn - 1, 1);
  __syncthreads();
  int chunk = drawn;
  bool is_padding = in[chunk] + chunk < n;
  if (BAD && is_padding) return;
  while (TID == 0 && peek(turn) != chunk) {
  }
  __threadfence();
  __syncthreads();
  if (!is_padding) DATA[64 * blockIdx.y + TID] += 1;
  __syncthreads();
  if (TID == 0) __threadfence(), poke(turn, chunk + 1);
}
TWINS(CASE, 64, turn_of_a_padding_chunk)
