// Hangs that hide behind a late round or an argument, and correct kernels that are hard to decide.
#include "sync.cuh"

template <class Skips>
DEV void rounds(int *out, int n, Skips skips) {
  MBARRIER(b, 2);
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    if (skips(k, false)) out[64 + TID] = k;
    __syncwarp();
    if (TID % 32 == 0 && !skips(k, true)) mb_arrive(&b);
    mb_wait(&b, k % 2);
  }
}

BODY(round_77) {
  rounds(out, n, [](int k, bool arrival) { return (BAD || !arrival) && TID >= 32 && k == 77; });
}
TWINS(CASE, 64, round_77)

BODY(every_64th_round) {
  rounds(out, n, [](int k, bool arrival) { return (BAD || !arrival) && TID < 32 && k % 64 == 63; });
}
TWINS(CASE, 64, every_64th_round)

BODY(count_picked_by_size) {
  bool is_large = n > 2000;
  if (TID < 64)
    bar_sync(1, is_large ? 96 : 64);
  else if (!BAD && is_large && TID < 96)
    bar_arrive(1, 96);
  out[TID] = 1;
}
TWINS(CASE, 128, count_picked_by_size)

BODY(count_in_the_last_block) {
  bool is_last = blockIdx.x > 0 && blockIdx.x + 1 == gridDim.x;
  MBARRIER(b, 64 + is_last);
  mb_arrive(&b);
  if (!BAD && is_last && TID == 0) mb_arrive(&b);
  mb_wait(&b, 0);
}
TWINS(CASE, 64, count_in_the_last_block)

BODY(count_rounded_down) {
  int rows = max(1, min(n, 100));
  MBARRIER(b, BAD ? 1 + rows / 32 : (rows + 31) / 32);
  if (TID < rows && TID % 32 == 0) mb_arrive(&b);
  mb_wait(&b, 0);
}
TWINS(CASE, 128, count_rounded_down)

__constant__ const int COUNTS[2][8] = {{1, 2, 3, 4, 1, 2, 3, 4}, {1, 2, 3, 4, 1, 2, 4, 4}};
BODY(count_from_a_table) {
  MBARRIER(b, COUNTS[BAD][n & 7]);
  if (TID <= (n & 3)) mb_arrive(&b);
  mb_wait(&b, 0);
}
TWINS(CASE, 128, count_from_a_table)

BODY(bytes_of_a_short_batch) {
  __shared__ alignas(128) int rows[4][32];
  int bytes = 128 * max(1, min(n, 4));
  MBARRIER(full, 1);
  if (TID == 0) mb_arrive_tx(&full, BAD ? 512 : bytes), bulk_load(rows, in, bytes, &full);
  mb_wait(&full, 0);
  out[TID] = rows[0][TID];
}
TWINS(CASE, 32, bytes_of_a_short_batch)

struct Stage {
  uint64_t *full;
  int parity;
};
__device__ __noinline__ void step(Stage **stage) {
  mb_arrive((*stage)->full);
  mb_wait((*stage)->full, (*stage)->parity);
  (*stage)->parity ^= 1;
}
CASE(64, mbarrier_through_the_stack) {
  MBARRIER(full, 64);
  Stage stage{&full, 0}, *pointer = &stage;
  for (int k = 0; k < n; k++) step(&pointer);
}

DEV bool mb_try(uint64_t *b, int parity) {
  int is_over;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_over)
               : "r"(shared(b)), "r"(parity)
               : "memory");
  return is_over;
}
CASE(64, peeks_at_the_next_stage) {
  __shared__ uint64_t full[2], empty[2];
  if (TID < 2) mb_init(full + TID, 32), mb_init(empty + TID, 32);
  __syncthreads();
  if (TID < 32) {
    for (int k = 0; k < n; k++) mb_wait(empty + k % 2, k / 2 % 2 ^ 1), mb_arrive(full + k % 2);
  } else {
    bool is_ready = false;
#pragma unroll 2
    for (int k = 0; k < n; k++) {
      while (!is_ready) is_ready = mb_try(full + k % 2, k / 2 % 2);
      is_ready = k + 1 < n && mb_try(full + (k + 1) % 2, (k + 1) / 2 % 2);
      mb_arrive(empty + k % 2);
    }
  }
}

// The consumer's first round is peeled, which is right unless a length is negative.
CASE(64, ascending_offsets) {
  int tiles = in[blockIdx.x + 1] - in[blockIdx.x];
  MBARRIER(full, 32);
  if (tiles == 0) return;
  if (TID < 32) {
    for (int k = 0; k < tiles; k++) mb_arrive(&full), bar_sync(1, 64);
  } else {
    int k = 0;
    do mb_wait(&full, k % 2), bar_sync(1, 64);
    while (++k < tiles);
  }
}

// Warp 1 waits beside the producer, and nothing waits for it.
CASE(96, idle_warp_is_lapped) {
  MBARRIER(full, 1);
  MBARRIER(empty, 32);
  for (int k = 0; k < 4; k++) {
    if (TID < 64) mb_wait(&empty, k % 2 ^ 1);
    if (TID == 0) mb_arrive(&full);
    if (TID >= 64) mb_wait(&full, k % 2), mb_arrive(&empty);
  }
}

// The consumer works out one round more, but only for a large length, and only if there is work.
BODY(count_with_a_condition) {
  MBARRIER(full, 32);
  int tiles = min(in[0], 2);
  if (TID < 32) {
    for (int k = 0; k < tiles; k++) mb_arrive(&full), bar_sync(1, 64);
  } else {
    for (int k = 0; k < min(in[0], 2 + (BAD && n > 4096)); k++) mb_wait(&full, k % 2), bar_sync(1, 64);
  }
}
TWINS(CASE, 64, count_with_a_condition)

// A warp leaves once its rows are solved, which for the first is in round 32.
BODY(warp_that_leaves_in_round_32) {
  __shared__ int solved[64];
  MBARRIER(step, 64);
  int sum = in[TID], rounds = min(in[64] + n, 64);
  for (int round = 0; round < rounds; round++) {
    if (round > (TID | 31)) {
      if (!BAD) mb_drop(&step);
      break;
    }
    if (TID == round) solved[round] = sum;
    mb_arrive(&step), mb_wait(&step, round & 1);
    sum += solved[round];
  }
  out[TID] = sum;
}
TWINS(CASE, 64, warp_that_leaves_in_round_32)

// The step that is published wraps to zero in round 128.
BODY(step_that_wraps) {
  __shared__ volatile unsigned head, tail;
  if (TID == 0) head = tail = 0;
  __syncthreads();
  if (TID % 32 != 0) return;
#pragma unroll 1
  for (unsigned step = 0; step < n; step++) {
    if (TID == 0) {
      while ((step - head & 127) >= 4) {
      }
      tail = step + 1 & 127;
    } else {
      while (BAD ? tail < step + 1 : tail == (step & 127)) {
      }
      head = step + 1 & 127;
    }
  }
}
TWINS(CASE, 64, step_that_wraps)

// The remainder of a 64-bit counter is a long multiplication, and no test that can be read off.
BODY(every_100th_round_of_a_long_count) {
  MBARRIER(full, 32);
  MBARRIER(empty, 32);
#pragma unroll 1
  for (int64_t round = 0; round < n; round++) {
    if (TID < 32) {
      mb_wait(&empty, ~round & 1), mb_arrive(&full);
    } else {
      mb_wait(&full, round & 1), mb_arrive(&empty);
      if (round % 100 == 99) bar_sync(1, BAD ? 64 : 32);
    }
  }
}
TWINS(CASE, 64, every_100th_round_of_a_long_count)

// The consumer starts each group at the first phase, and the producer carries on.
BODY(rounds_from_offsets_of_64_bits) {
  MBARRIER(full, 32);
  MBARRIER(empty, 32);
  const int64_t *offsets = (const int64_t *)in;
  int phase = 0;
  for (int group = 0; group < 2; group++) {
    if (BAD && TID >= 32) phase = 0;
#pragma unroll 1
    for (int64_t k = offsets[group]; k < offsets[group + 1]; k++, phase ^= 1) {
      if (TID < 32)
        mb_wait(&empty, phase ^ 1), mb_arrive(&full);
      else
        mb_wait(&full, phase), mb_arrive(&empty);
    }
  }
}
TWINS(CASE, 64, rounds_from_offsets_of_64_bits)

// Each warp follows the one before. A block of one warp cannot hang, which is no reason to guess that one.
BODY(progress_every_eighth_column) {
  __shared__ volatile int progress[32];
  int warp = TID / 32;
  progress[warp] = 0;
  __syncthreads();
#pragma unroll 1
  for (int column = 0; column < n; column++) {
    while (warp > 0 && progress[warp - 1] < column) {
    }
    if (column % 8 == 7 || !BAD && column == n - 1) progress[warp] = column + 1;
  }
}
TWINS(UNBOUNDED_CASE, 64, progress_every_eighth_column)

// Each thread's own floats say when it is done, after more operations than are followed.
BODY(converged_thread_leaves) {
  MBARRIER(b, 64);
  float x = in[TID];
#pragma unroll 1
  for (int round = 0; round < n; round++) {
#pragma unroll 1
    for (int step = 0; step < 2; step++) {
#pragma unroll
      for (int term = 1; term <= 20; term++) x = x * x + term;
    }
    if (x < __int_as_float(in[64])) {
      if (!BAD) mb_drop(&b);
      break;
    }
    mb_arrive(&b), mb_wait(&b, round % 2);
  }
  out[TID] = x;
}
TWINS(CASE, 64, converged_thread_leaves)

// The reader tells its position in 8 bits, which wrap after a few batches.
BODY(position_that_wraps) {
  __shared__ volatile unsigned written, read;
  if (TID == 0) written = read = 0;
  __syncthreads();
  if (TID % 32 != 0) return;
#pragma unroll 1
  for (int at = 0; at < n; at += 8) {
    unsigned end = at + min(n - at, 8);
    if (TID == 0) {
      while (end - read > 16) {
      }
      written = end;
    } else {
      while (written < end) {
      }
      read = BAD ? end & 255 : end;
    }
  }
}
TWINS(CASE, 64, position_that_wraps)
