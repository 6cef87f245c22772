"""The Triton kernels of `record_jobs.py`."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

TILE = tl.constexpr(128)
DEPTH = tl.constexpr(64)
ROW = tl.constexpr(1024)


@triton.jit
def matmul(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
) -> None:
    """Writes `a` times the transpose of `b` to `c`. The host makes the tensor maps."""
    columns = tl.cdiv(n, TILE)
    tiles = tl.cdiv(m, TILE) * columns
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        row, column = tile // columns * TILE, tile % columns * TILE
        total = tl.zeros((TILE, TILE), tl.float32)
        for step in range(tl.cdiv(k, DEPTH)):
            total = tl.dot(a.load([row, step * DEPTH]), b.load([column, step * DEPTH]).T, total)
        rows, places = row + tl.arange(0, TILE), column + tl.arange(0, TILE)
        tl.store(c + rows[:, None] * n + places[None, :], total.to(tl.float16))


@triton.jit
def produce(weights: tl.tensor, output: tl.tensor) -> None:
    gdc_launch_dependents()
    row = tl.program_id(0) * ROW + tl.arange(0, ROW)
    tl.store(output + row, tl.load(weights + row) * 2)


@triton.jit
def consume(early: tl.tensor, late: tl.tensor, result: tl.tensor) -> None:
    row = tl.program_id(0) * ROW + tl.arange(0, ROW)
    first = tl.load(early + row)
    gdc_wait()
    tl.store(result + row, first + tl.load(late + row))
