"""The jobs that `why.rs` looks at. Each prints `ready` once it is worth a look."""

import ctypes
import os
import select
import signal
import sys
import time
from collections.abc import Callable

PATIENCE_SECONDS = 50


def say(line: str) -> None:
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def is_told_to_end(wait: float = 0) -> bool:
    return bool(select.select([sys.stdin], [], [], wait)[0])


def start_kernel(cubin: str, name: str, threads: str, *arguments: str) -> Callable[[], int]:
    """Launches one block, and returns what sets its first word and then gives its status.

    An argument is a number, or `buffer` for 96 zeroed words as a pointer or a slice.
    """
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel, buffer = (ctypes.c_void_p() for _ in range(4))
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuModuleLoad(ctypes.byref(module), cubin.encode()) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    assert cuda.cuMemAllocHost_v2(ctypes.byref(buffer), ctypes.c_size_t(4096)) == 0
    ctypes.memset(buffer, 0, 4096)
    pair = ctypes.c_uint64 * 2
    values = [pair((buffer.value or 0) if it == "buffer" else int(it), 96) for it in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, int(threads), 1, 1, 0, None, pointers, None) == 0

    def finish() -> int:
        ctypes.memset(buffer, 1, 4)
        return int(cuda.cuCtxSynchronize())

    return finish


def kernel(*launch: str) -> None:
    finish = start_kernel(*launch)
    say("ready")
    is_told_to_end(PATIENCE_SECONDS)
    say(f"status {finish()}")


def training() -> None:
    """Multiplies by a permutation over and over, so that one wrong step shows in the end."""
    import torch

    identity = torch.eye(8192, device="cuda")
    shift, product, steps = identity.roll(1, 0), identity, 0
    (shift @ product).sum().item()
    say("ready")
    start = last = time.monotonic()
    longest = 0.0
    while not is_told_to_end() and last < start + PATIENCE_SECONDS:
        product, steps = shift @ product, steps + 1
        torch.cuda.synchronize()
        longest, last = max(longest, time.monotonic() - last), time.monotonic()
    is_right = torch.equal(product, identity.roll(steps, 0))
    say(f"right: {is_right}, after {steps} steps, of which the longest took {longest:.2f} s")


def bad_index() -> None:
    import torch

    torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")].item()


def ranks(*launch: str) -> None:
    """Rank 1 launches a kernel that stalls, while rank 0 has nothing to do."""
    import torch

    def save(*_: object) -> None:
        say(f"rank {rank} saved its work")
        os._exit(0)

    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    torch.ones(1, device="cuda").item()
    signal.signal(signal.SIGINT, save)
    if rank == 1:
        start_kernel(*launch)
    torch.distributed.barrier()
    if rank == 1:
        say("ready")
    time.sleep(PATIENCE_SECONDS)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
