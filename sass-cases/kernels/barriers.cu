// The hangs that people report, each beside its mended twin.
#include "sync.cuh"

// The mbarrier expects every thread, and one lane of each warp arrives.
BODY(mbar_count) {
  MBARRIER(b, BAD ? 128 : 4);
  if (TID % 32 == 0) mb_arrive(&b);
  mb_wait(&b, 0);
  out[TID] = 1;
}
TWINS(CASE, 128, mbar_count)

// The bytes are expected, and nobody arrives.
BODY(mbar_no_arrive) {
  __shared__ alignas(128) int tile[128];
  MBARRIER(b, 1);
  if (TID == 0) {
    BAD ? mb_expect_tx(&b, 512) : mb_arrive_tx(&b, 512);
    bulk_load(tile, in, 512, &b);
  }
  mb_wait(&b, 0);
  out[TID] = tile[TID];
}
TWINS(CASE, 128, mbar_no_arrive)

BODY(mbar_tx_bytes) {
  __shared__ alignas(128) int tile[128];
  MBARRIER(b, 1);
  if (TID == 0) mb_arrive_tx(&b, BAD ? 1024 : 512), bulk_load(tile, in, 512, &b);
  mb_wait(&b, 0);
  out[TID] = tile[TID];
}
TWINS(CASE, 128, mbar_tx_bytes)

BODY(mbar_init_race) {
  __shared__ uint64_t b;
  if (TID == 0) mb_init(&b, 128);
  if (!BAD) __syncthreads();
  mb_arrive(&b);
  mb_wait(&b, 0);
  out[TID] = 1;
}
TWINS(CASE, 128, mbar_init_race)

// A ring of two stages, between one producing thread and four consuming warps.
enum Fault { NONE, WRONG_PARITY, PEELED_ROUND, NO_RELEASE, NO_BACK_PRESSURE };
template <Fault FAULT>
DEV void ring(const int *in, int *out, int n) {
  __shared__ uint64_t full[2], empty[2];
  __shared__ alignas(128) int tiles[2][128];
  if (TID == 0) {
    for (int s = 0; s < 2; s++) mb_init(full + s, 1), mb_init(empty + s, 128);
    fence_async();
  }
  __syncthreads();
  if (TID == 128) {
#pragma unroll 1
    for (int k = 0; k < n; k++) {
      if (FAULT == NO_BACK_PRESSURE)
        mb_wait(full + k % 2, k / 2 % 2 ^ 1);
      else
        mb_wait(empty + k % 2, k / 2 % 2 ^ (FAULT != WRONG_PARITY));
      fence_async();
      mb_arrive_tx(full + k % 2, 512);
      bulk_load(tiles[k % 2], in + 128 * k, 512, full + k % 2);
    }
  } else if (TID < 128) {
    int sum = 0, k = 0;
    if (FAULT == PEELED_ROUND) mb_wait(full, 0), sum = tiles[0][TID], mb_arrive(empty), k = 1;
#pragma unroll 1
    for (; k < n; k++) {
      mb_wait(full + k % 2, k / 2 % 2);
      sum += tiles[k % 2][TID];
      if (FAULT != NO_RELEASE) mb_arrive(empty + k % 2);
    }
    out[TID] = sum;
  }
}
CASE(160, ring_good) { ring<NONE>(in, out, n); }
CASE(160, ring_parity) { ring<WRONG_PARITY>(in, out, n); }
CASE(160, ring_zero_trip) { ring<PEELED_ROUND>(in, out, n); }
CASE(160, ring_loaded_zero_trip) { ring<PEELED_ROUND>(in, out, in[blockIdx.x]); }
CASE(160, ring_no_release) { ring<NO_RELEASE>(in, out, n); }
CASE(160, ring_no_back_pressure) { ring<NO_BACK_PRESSURE>(in, out, n); }

// The roles divide in two ways, which agree only if the tile divides the length.
BODY(ragged_tiles) {
  MBARRIER(b, 32);
  int tile = 3 + in[0];
  if (TID < 32)
    for (int k = 0; k < (BAD ? n : n + tile - 1) / tile; k++) mb_arrive(&b), bar_sync(1, 64);
  else
    for (long long done = 0, k = 0; done < n; done += tile) mb_wait(&b, k++ % 2), bar_sync(1, 64);
}
TWINS(CASE, 64, ragged_tiles)

// Each stage's parity is kept in an array in local memory.
BODY(parities_in_an_array) {
  __shared__ uint64_t b[3];
  if (TID < 3) mb_init(b + TID, 64);
  __syncthreads();
  int parities[3] = {0, 0, BAD};
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    mb_arrive(b + k % 3);
    __syncthreads();
    mb_wait(b + k % 3, parities[k % 3]);
    parities[k % 3] ^= 1;
    __syncthreads();
  }
}
TWINS(CASE, 64, parities_in_an_array)

BODY(named_count) {
  __shared__ int tile[128];
  if (TID < 128) {
    tile[TID] = in[TID];
    bar_sync(1, BAD ? 256 : 128);
    out[TID] = tile[127 - TID];
    bar_arrive(2, 256);
  } else {
    bar_sync(2, 256);
    out[TID] = tile[TID - 128];
  }
}
TWINS(CASE, 256, named_count)

// Nothing keeps the first warps from arriving twice.
BODY(named_double_arrive) {
#pragma unroll 1
  for (int k = 0; k < n; k++)
    if (TID >= 128)
      atomicAdd(out, k), __nanosleep(1000), bar_sync(1, 256);
    else
      BAD ? bar_arrive(1, 256) : bar_sync(1, 256);
  bar_sync(2, 256);
}
TWINS(CASE, 256, named_double_arrive)

BODY(syncthreads_role) {
  __shared__ int tile[128];
  MBARRIER(b, 128);
  if (TID < 128) {
    tile[TID] = in[TID];
    BAD ? __syncthreads() : bar_sync(1, 128);
    out[TID] = tile[127 - TID];
    mb_arrive(&b);
  } else {
    mb_wait(&b, 0);
    out[TID] = tile[0];
  }
}
TWINS(CASE, 160, syncthreads_role)

BODY(syncthreads_lanes) {
  __shared__ volatile int tile[32];
  tile[TID] = in[TID];
  __syncwarp();
  if (!BAD) __syncthreads();
  if (TID % 2 == 0) {
    int own = tile[TID];
    if (BAD) __syncthreads();
    tile[TID ^ 1] = own;
  }
  __syncwarp();
  out[TID] = tile[TID];
}
TWINS(CASE, 32, syncthreads_lanes)

BODY(syncthreads_warps) {
  __shared__ volatile int tile[128];
  tile[TID] = in[TID];
  if (!BAD || TID < 64) __syncthreads();
  tile[TID ^ 64] = 1;
  __syncthreads();
  out[TID] = tile[TID];
}
TWINS(CASE, 128, syncthreads_warps)

BODY(syncthreads_or) {
  MBARRIER(b, 1);
  int is_any = __syncthreads_or(TID == 63), count = __syncthreads_count(TID % 2);
  if (TID == 0 && is_any && count == (BAD ? 64 : 32)) mb_arrive(&b);
  mb_wait(&b, 0);
}
TWINS(CASE, 64, syncthreads_or)

BODY(shfl_mask) {
  out[TID] = TID < n ? max(in[TID], __shfl_xor_sync(BAD ? ~0u : 3u << (TID & 30), in[TID], 1)) : 0;
  __syncthreads();
  if (TID == 0) out[256] = out[1];
}
TWINS(CASE, 224, shfl_mask)

BODY(flag_behind_barrier) {
  __shared__ volatile int flag;
  if (TID == 0) flag = 0;
  __syncthreads();
  if (TID < 32) {
    if (!BAD) bar_arrive(1, 64);
    while (flag == 0) {
    }
    if (BAD) bar_arrive(1, 64);
  } else {
    bar_sync(1, 64);
    flag = 1;
  }
}
TWINS(CASE, 64, flag_behind_barrier)

// The block starts with 168 registers for each of its threads.
BODY(setmaxnreg) {
  TID < 128 ? keep_registers<BAD ? 40 : 24>() : take_registers<240>();
  bar_sync(1, 384);
  out[TID] = 1;
}
TWINS(CASE, 384, setmaxnreg)

// The cluster's barrier is for every warp, and the last one waits for the others.
BODY(cluster_role) {
  MBARRIER(b, 128);
  if (TID < 128 || !BAD) cluster_sync();
  TID < 128 ? mb_arrive(&b) : mb_wait(&b, 0);
  out[TID] = 1;
}
TWINS(CLUSTER_CASE, 160, cluster_role)

// Both blocks arrive at the first one's mbarrier.
BODY(remote_arrival) {
  MBARRIER(b, 1 + BAD);
  cluster_sync();
  if (TID == 0) mb_arrive_at(&b, BAD ? 0 : cluster_rank() ^ 1);
  mb_wait(&b, 0);
  cluster_sync();
}
TWINS(CLUSTER_CASE, 64, remote_arrival)

BODY(cluster_exit) {
  __shared__ int word;
  if (TID == 0) word = blockIdx.x;
  cluster_sync();
  if (cluster_rank() == 1) out[TID] = *(int *)__cluster_map_shared_rank(&word, 0);
  if (!BAD) cluster_sync();
}
TWINS(CLUSTER_CASE, 32, cluster_exit)

// It ends only if the whole grid is resident.
CASE(1024, hand_made_grid_barrier) {
  if (TID == 0) {
    atomicAdd(out, 1);
    while (*(volatile int *)out < gridDim.x) {
    }
  }
  __syncthreads();
}
