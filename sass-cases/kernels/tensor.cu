// Blackwell's tensor memory, of which a block has 512 columns.
#include "sync.cuh"

DEV void allocate(uint32_t *address, int columns) {
  ASM("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;", "r"(shared(address)),
      "r"(columns));
}
DEV void deallocate(uint32_t address, int columns) {
  ASM("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;", "r"(address), "r"(columns));
}
DEV int load_column(uint32_t address) {
  int value;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
               : "=r"(value)
               : "r"(address + (TID / 32 * 32 << 16))
               : "memory");
  return value;
}

BODY(too_many_columns) {
  __shared__ uint32_t at[2];
  if (TID < 32) allocate(at, BAD ? 512 : 256), allocate(at + 1, 256);
  __syncthreads();
  if (TID < 32) deallocate(at[0], BAD ? 512 : 256), deallocate(at[1], 256);
}
TWINS(CASE, 128, too_many_columns)

BODY(never_freed) {
  __shared__ uint32_t at;
  if (TID < 32) allocate(&at, 64);
  __syncthreads();
  if (TID < 32 && !BAD) deallocate(at, 64);
}
TWINS(CASE, 128, never_freed)

BODY(freed_while_read) {
  __shared__ uint32_t at;
  if (TID < 32) allocate(&at, 32);
  __syncthreads();
  out[TID] = load_column(at);
  if (!BAD) __syncthreads();
  if (TID < 32) deallocate(at, 32);
}
TWINS(CASE, 128, freed_while_read)

BODY(read_before_the_mma_is_over) {
  __shared__ alignas(1024) int tile[1024];
  __shared__ uint32_t at;
  if (TID < 32) allocate(&at, 32);
  MBARRIER(done, 1);
  if (TID == 0) {
    uint64_t operand = shared(tile) / 16 | 8 << 16 | 16ull << 32;
    ASM("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, 0;", "r"(at), "l"(operand), "r"(n));
    ASM("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];", "r"(shared(&done)));
  }
  __syncthreads();
  if (!BAD) mb_wait(&done, 0);
  out[TID] = load_column(at);
  mb_wait(&done, 0);
  __syncthreads();
  if (TID < 32) deallocate(at, 32);
}
TWINS(CASE, 128, read_before_the_mma_is_over)
