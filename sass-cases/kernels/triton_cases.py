"""Locks and hand-offs as Triton compiles them. Prints one module of PTX, and needs no GPU."""

import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROW = tl.constexpr(1024)


@triton.jit
def leak(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Returns early from inside the lock."""
    row = out + tl.arange(0, ROW)
    while tl.atomic_cas(w, 0, 1) == 1:
        pass
    if bad and tl.load(w + 1) == 0:
        return
    tl.store(row, tl.load(row) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(w, 0)


@triton.jit
def relock(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Takes the lock in each round, and releases it after the last."""
    row = out + tl.arange(0, ROW)
    for _ in range(2 + tl.load(w + 1)):
        while tl.atomic_cas(w, 0, 1) == 1:
            pass
        tl.store(row, tl.load(row) + 1)
        tl.debug_barrier()
        if not bad:
            tl.atomic_xchg(w, 0)
    if bad:
        tl.atomic_xchg(w, 0)


@triton.jit
def relaxed_lock(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Takes the lock with no acquire."""
    row = out + tl.arange(0, ROW)
    for _ in range(4 + tl.load(w + 1)):
        while tl.atomic_cas(w, 0, 1, sem="relaxed" if bad else "acquire") == 1:
            pass
        tl.store(row, tl.load(row) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(w, 0, sem="release")


@triton.jit
def block_scope(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Gives the lock the scope of one block."""
    row = out + tl.arange(0, ROW)
    for _ in range(4 + tl.load(w + 1)):
        while tl.atomic_cas(w, 0, 1, scope="cta" if bad else "gpu") == 1:
            pass
        tl.store(row, tl.load(row) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(w, 0, scope="cta" if bad else "gpu")


@triton.jit
def lone_unlock(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Unlocks with no barrier after the stores."""
    row = out + tl.arange(0, ROW)
    while tl.atomic_cas(w, 0, 1) == 1:
        pass
    tl.store(row, tl.load(row) + 1)
    if not bad:
        tl.debug_barrier()
    tl.atomic_xchg(w, 0, sem="relaxed" if bad else "release")


@triton.jit
def store_after_unlock(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Stores its sums once it has unlocked."""
    row = out + tl.arange(0, ROW)
    while tl.atomic_cas(w, 0, 1) == 1:
        pass
    sums = tl.load(row) + 1
    if not bad:
        tl.store(row, sums)
    tl.debug_barrier()
    tl.atomic_xchg(w, 0)
    if bad:
        tl.store(row, sums)


@triton.jit
def last_block(w: tl.tensor, out: tl.tensor, bad: tl.constexpr) -> None:
    """Counts the blocks that have left their part, with no ordering."""
    parts, index = w + 32, tl.arange(0, ROW)
    tl.store(parts + tl.program_id(0), 1)
    tl.debug_barrier()
    if tl.atomic_add(w, 1, sem="relaxed" if bad else "acq_rel") == tl.num_programs(0) - 1:
        tl.store(out + index, tl.load(parts + index))


def print_twins(kernels: list[tuple[type, object]], gpu: int, script: str) -> None:
    """Prints each kernel with its fault, as `NAME_bad`, and without it, as `NAME_good`."""
    signature = {"w": "*i32", "out": "*i32", "bad": "constexpr"}
    entries = []
    for language, kernel in kernels:
        for ending, bad in [("bad", True), ("good", False)]:
            source = language(kernel, signature, {"bad": bad})
            options = {"num_warps": 8, "ptx_version": 87}
            built = triton.compile(source, target=GPUTarget("cuda", gpu, 32), options=options)
            head, entry, _ = re.split(r"(?m)^(?=\.visible \.entry|\t\.file\s+1 )", built.asm["ptx"])
            entries.append(entry.replace(built.name, f"{built.name}_{ending}"))
    print(head, *entries, f'.file 1 "cases/{script}"')


if __name__ == "__main__":
    locks = [leak, relock, relaxed_lock, block_scope, lone_unlock, store_after_unlock, last_block]
    print_twins([(ASTSource, kernel) for kernel in locks], 75, "triton_cases.py")
