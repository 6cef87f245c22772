// One of CUTLASS's GEMMs for sm_90a. VARIANT picks its schedule, tile and cluster.
#include <cutlass/device_kernel.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
using namespace cutlass::epilogue;
using namespace cutlass::gemm;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using Half = cutlass::half_t;
using Byte = cutlass::float_e4m3_t;

template <class Input, class Tile, class Cluster, class Mainloop, class Epilogue, class Scheduler = void>
struct Build {
  using Sm90 = cutlass::arch::Sm90;
  using Tensor = cutlass::arch::OpClassTensorOp;
  static constexpr int ALIGNMENT = 16 / sizeof(Input);
  using Last = typename cutlass::epilogue::collective::CollectiveBuilder<
      Sm90, Tensor, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, Half, Row,
      8, Half, Row, 8, Epilogue>::CollectiveOp;
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Last::SharedStorage)>;
  using First =
      typename cutlass::gemm::collective::CollectiveBuilder<Sm90, Tensor, Input, Row, ALIGNMENT, Input,
                                                            Column, ALIGNMENT, float, Tile, Cluster, Stages,
                                                            Mainloop>::CollectiveOp;
  using Kernel = kernel::GemmUniversal<Shape<int, int, int, int>, First, Last, Scheduler>;
};

using Square = Shape<_128, _128, _64>;
using Flat = Shape<_64, _128, _64>;
using One = Shape<_1, _1, _1>;
using Two = Shape<_2, _1, _1>;
using Four = Shape<_2, _2, _1>;
using Cooperative = KernelTmaWarpSpecializedCooperative;
using Pingpong = KernelTmaWarpSpecializedPingpong;

#if VARIANT == 0
using Gemm = Build<Half, Square, One, KernelTma, NoSmemWarpSpecialized>;
#elif VARIANT == 1
using Gemm = Build<Half, Flat, Two, KernelTmaWarpSpecialized, NoSmemWarpSpecialized>;
#elif VARIANT == 2
using Gemm = Build<Half, Square, One, Cooperative, TmaWarpSpecializedCooperative>;
#elif VARIANT == 3
using Gemm = Build<Half, Square, Two, Cooperative, TmaWarpSpecializedCooperative>;
#elif VARIANT == 4
using Gemm = Build<Half, Flat, One, Pingpong, TmaWarpSpecialized>;
#elif VARIANT == 5
using Gemm = Build<Half, Flat, Four, Pingpong, TmaWarpSpecialized>;
#elif VARIANT == 6
using Gemm = Build<Byte, Shape<_128, _128, _128>, Two, Cooperative, TmaWarpSpecializedCooperative>;
#elif VARIANT == 7
using Gemm = Build<Half, Square, One, Cooperative, TmaWarpSpecializedCooperative, StreamKScheduler>;
#elif VARIANT == 8
using Gemm = Build<Half, Flat, One, KernelCpAsyncWarpSpecialized, NoSmemWarpSpecialized>;
#elif VARIANT == 9
using Gemm = Build<Half, Flat, One, KernelCpAsyncWarpSpecializedPingpong, NoSmemWarpSpecialized>;
#endif

void *instantiate() { return reinterpret_cast<void *>(cutlass::device_kernel<Gemm::Kernel>); }
