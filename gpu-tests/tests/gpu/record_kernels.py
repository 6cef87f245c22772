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
    c: tl.tensor_descriptor,
    size: tl.tensor,
    specialised: tl.constexpr,
) -> None:
    """Writes `a` times the transpose of `b` to `c`, which are all square."""
    columns = tl.cdiv(size, TILE)
    first, blocks = tl.program_id(0), tl.num_programs(0)
    for tile in tl.range(first, columns * columns, blocks, warp_specialize=specialised):
        row, column = tile // columns * TILE, tile % columns * TILE
        total = tl.zeros((TILE, TILE), tl.float32)
        for step in range(tl.cdiv(size, DEPTH)):
            total = tl.dot(a.load([row, step * DEPTH]), b.load([column, step * DEPTH]).T, total)
        c.store([row, column], total.to(tl.float16))


@triton.jit
def specialised_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.tensor) -> None:
    """It makes its own tensor maps. Triton 3.6 halves a tile and not the box of a host's map."""
    left = tl.make_tensor_descriptor(a, [size, size], [size, 1], [TILE, DEPTH])
    right = tl.make_tensor_descriptor(b, [size, size], [size, 1], [TILE, DEPTH])
    product = tl.make_tensor_descriptor(c, [size, size], [size, 1], [TILE, TILE])
    matmul(left, right, product, size, True)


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
