"""Races as Triton and Gluon compile them. Prints one module of PTX, and needs no GPU."""

import triton
import triton.language as tl
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import GluonASTSource
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton_cases import print_twins

ROW = tl.constexpr(256)


@triton.jit
def load_before_dependency(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Loads what the kernel before writes, and only then waits for it."""
    index = tl.arange(0, ROW)
    if not bad:
        tl.extra.cuda.gdc_wait()
    row = tl.load(w + index)
    if bad:
        tl.extra.cuda.gdc_wait()
    tl.store(out + index, row + 1)


@gluon.jit
def copy_not_waited_for(w: gl.tensor, out: gl.tensor, bad: gl.constexpr) -> None:
    """Reads a tile while its `cp.async` may still be filling it."""
    index = gl.arange(0, ROW, layout=gl.BlockedLayout([1], [32], [8], [0]))
    tile = gl.allocate_shared_memory(gl.int32, [ROW], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_copy.async_load(tile, w + index)
    async_copy.commit_group()
    async_copy.wait_group(1 if bad else 0)
    gl.store(out + index, tile.load(index.type.layout) + 1)


if __name__ == "__main__":
    kernels = [(ASTSource, load_before_dependency), (GluonASTSource, copy_not_waited_for)]
    print_twins(kernels, 90, "triton_races.py")
