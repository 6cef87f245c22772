"""Builds Triton's warp-specialised matrix product into the folder given. It needs no GPU."""

import itertools
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TILE = tl.constexpr(128)
DEPTH = tl.constexpr(64)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
) -> None:
    """Writes `a` times the transpose of `b` to `c`. Each block goes from tile to tile."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, DEPTH])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, DEPTH])
    product = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    columns = tl.cdiv(n, TILE)
    tiles = tl.cdiv(m, TILE) * columns
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        row, column = tile // columns * TILE, tile % columns * TILE
        total = tl.zeros((TILE, TILE), tl.float32)
        for step in range(tl.cdiv(k, DEPTH)):
            depth = step * DEPTH
            total = tl.dot(left.load([row, depth]), right.load([column, depth]).T, total)
        product.store([row, column], total.to(tl.float16))


def main(folder: Path) -> None:
    """Writes a cubin for each GPU and number of stages."""
    signature = dict.fromkeys("abc", "*fp16") | dict.fromkeys("mnk", "i32")
    for gpu, stages in itertools.product([90, 100], [2, 3, 4]):
        built = triton.compile(
            ASTSource(matmul, signature),
            target=GPUTarget("cuda", gpu, 32),
            options={"num_warps": 4, "num_stages": stages},
        )
        (folder / f"matmul-sm_{gpu}-{stages}.cubin").write_bytes(built.asm["cubin"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
