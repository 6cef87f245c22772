// What the cases on barriers share. Each takes a buffer of zeros to read, one to write, and a count.
#include <stdint.h>
#define DEV static __device__ __forceinline__
#define CASE(threads, name) \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const int *in, int *out, int n)
#define CLUSTER_CASE(threads, name) CASE(threads, __cluster_dims__(2) name)
// A body with a flag for its fault becomes NAME_bad and NAME_good.
#define BODY(name)    \
  template <bool BAD> \
  DEV void name(const int *in, int *out, int n)
#define TWINS(KIND, threads, name)                      \
  KIND(threads, name##_bad) { name<true>(in, out, n); } \
  KIND(threads, name##_good) { name<false>(in, out, n); }
#define TID ((int)threadIdx.x)
#define ASM(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

DEV uint32_t shared(const void *p) { return (uint32_t)__cvta_generic_to_shared(p); }
DEV void mb_init(uint64_t *b, int n) {
  ASM("mbarrier.init.shared::cta.b64 [%0], %1;", "r"(shared(b)), "r"(n));
}
DEV void mb_arrive(uint64_t *b) { ASM("mbarrier.arrive.shared::cta.b64 _, [%0];", "r"(shared(b))); }
DEV void mb_drop(uint64_t *b) { ASM("mbarrier.arrive_drop.shared::cta.b64 _, [%0];", "r"(shared(b))); }
DEV void mb_arrive_at(uint64_t *b, int rank) {
  ASM("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1;"
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }",
      "r"(shared(b)), "r"(rank));
}
DEV void mb_arrive_tx(uint64_t *b, int bytes) {
  ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", "r"(shared(b)), "r"(bytes));
}
DEV void mb_expect_tx(uint64_t *b, int bytes) {
  ASM("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;", "r"(shared(b)), "r"(bytes));
}
DEV void mb_wait(uint64_t *b, int parity) {
  ASM("{ .reg .pred p;\nW: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra W; }",
      "r"(shared(b)), "r"(parity));
}
DEV void fence_async() { ASM("fence.proxy.async;"); }
DEV void bulk_load(void *to, const void *from, int bytes, uint64_t *b) {
  ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
      "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(b)));
}
DEV void bar_sync(int id, int threads) { ASM("bar.sync %0, %1;", "r"(id), "r"(threads)); }
DEV void bar_arrive(int id, int threads) { ASM("bar.arrive %0, %1;", "r"(id), "r"(threads)); }
DEV void cluster_arrive() { ASM("barrier.cluster.arrive;"); }
DEV void cluster_wait() { ASM("barrier.cluster.wait;"); }
DEV void cluster_sync() { ASM("barrier.cluster.arrive; barrier.cluster.wait;"); }
DEV int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
template <int N>
DEV void keep_registers() {
  ASM("setmaxnreg.dec.sync.aligned.u32 %0;", "n"(N));
}
template <int N>
DEV void take_registers() {
  ASM("setmaxnreg.inc.sync.aligned.u32 %0;", "n"(N));
}
// Thread 0 makes an mbarrier, and the block waits for it.
#define MBARRIER(name, count)                         \
  __shared__ uint64_t name;                           \
  if (TID == 0) mb_init(&name, count), fence_async(); \
  __syncthreads()
DEV void copy_async(void *to, const void *from) {
  ASM("cp.async.cg.shared.global [%0], [%1], 16;", "r"(shared(to)), "l"(from));
}
DEV void commit_copies() { ASM("cp.async.commit_group;"); }
template <int PENDING>
DEV void wait_for_copies() {
  ASM("cp.async.wait_group %0;", "n"(PENDING));
}
DEV void bulk_store(void *to, const void *from, int bytes) {
  ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;", "l"(to),
      "r"(shared(from)), "r"(bytes));
}
DEV void wait_for_bulk_stores() { ASM("cp.async.bulk.wait_group.read 0;"); }
// With no launch bound, the checker has to guess the block.
#define UNBOUNDED_CASE(threads, name) extern "C" __global__ void name(const int *in, int *out, int n)
