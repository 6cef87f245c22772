"""The jobs that `record.rs` records. The first argument names one."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PLANTED = Path(__file__).with_name("planted.cu")


def training_step(sequences: int = 8) -> Callable[[], object]:
    """One step of a transformer layer: cuBLAS, attention, reductions and the optimiser."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, device="cuda")
    optimiser = torch.optim.AdamW(layer.parameters())
    batch = torch.randn(sequences, 512, 1024, device="cuda")

    def step() -> object:
        with torch.autocast("cuda", torch.bfloat16):
            loss = layer(batch).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    return step


def training(steps: str = "10") -> None:
    import torch

    step = training_step()
    for _ in range(int(steps)):
        step()
    torch.cuda.synchronize()


def steady_step() -> None:
    """Prints the milliseconds of a step for each batch: the median of seven rounds, after one."""
    import torch

    for sequences in 8, 32, 128:
        step, times = training_step(sequences), []
        for _ in range(8):
            start = time.perf_counter()
            for _ in range(25):
                step()
            torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 40)
        print(f"{sequences} sequences: {sorted(times[1:])[3]:.3f} ms")


def decoding() -> None:
    """Generation with a language model that has random weights."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 1408, "vocab_size": 8000}
    config = LlamaConfig(num_hidden_layers=2, num_attention_heads=8, **sizes)
    model = LlamaForCausalLM(config).cuda().half()
    prompt = torch.randint(8000, (3, 37), device="cuda")
    model.generate(prompt, max_new_tokens=6, do_sample=True, top_k=20, top_p=0.9)


def algebra() -> None:
    """cuFFT, cuSOLVER, cuSPARSE, embeddings, a recurrent layer and CUB."""
    import torch

    x = torch.randn(300, 300, device="cuda")
    torch.fft.fft2(x), torch.linalg.cholesky(x @ x.T + torch.eye(300).cuda()), torch.linalg.qr(x)
    torch.linalg.solve(x, x), x.relu().to_sparse_csr() @ x
    words = torch.randint(1000, (20, 50), device="cuda")
    embedding, recurrence = torch.nn.Embedding(1000, 64).cuda(), torch.nn.LSTM(64, 96).cuda()
    recurrence(embedding(words))[0].sum().backward()
    words.unique(), words.flatten().bincount(), (x > 0).nonzero(), x.median().item()


def convolution() -> None:
    """cuDNN, normalisation, sorting and scans."""
    import torch
    from torch import nn

    layers = [nn.Conv2d(16, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 15 * 15, 100)).cuda()
    scores = model(torch.randn(32, 16, 32, 32, device="cuda"))
    nn.functional.cross_entropy(scores, torch.arange(32, device="cuda")).backward()
    scores.flatten().sort().values.cumsum(0).topk(5).values.sum().item()


def compiled() -> None:
    import torch
    from torch import nn

    layers = [nn.Linear(512, 2048), nn.GELU(), nn.LayerNorm(2048), nn.Linear(2048, 1000)]
    model = torch.compile(nn.Sequential(*layers, nn.LogSoftmax(1)).cuda().bfloat16())
    model(torch.randn(1024, 512, device="cuda", dtype=torch.bfloat16)).sum().backward()
    torch.cuda.synchronize()


def products() -> None:
    import torch
    import triton
    from record_kernels import DEPTH, TILE, matmul, specialised_matmul
    from triton.tools.tensor_descriptor import TensorDescriptor

    triton.set_allocator(lambda size, *_: torch.empty(size, device="cuda", dtype=torch.int8))
    a, b, c, d = (torch.randn(2048, 2048, device="cuda", dtype=torch.float16) for _ in range(4))
    sides = (a, DEPTH), (b, DEPTH), (c, TILE)
    maps = (TensorDescriptor.from_tensor(it, [TILE.value, side.value]) for it, side in sides)
    matmul[(132,)](*maps, 2048, False, num_stages=3)
    specialised_matmul[(132,)](a, b, d, 2048, num_stages=3)
    errors = [(it - a @ b.T).abs().max().item() for it in (c, d)]
    assert max(errors) < 1, errors


def graph() -> None:
    """The softmax is launched only by the graph, and the sort only by one that never is."""
    import torch

    x = torch.randn(256, 1024, device="cuda")
    used, unused = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(used):
        total = x.softmax(1).sum()
    with torch.cuda.graph(unused):
        x.sort()
    for _ in range(3):
        used.replay()
    assert round(total.item()) == 256


def jax_step() -> None:
    import jax

    def loss(weights: jax.Array, x: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(jax.nn.relu(x @ weights) @ weights).var(axis=0).sum()

    weights = jax.random.normal(jax.random.key(0), (1024, 1024))
    step = jax.jit(jax.grad(loss))
    for _ in range(3):
        weights -= 0.01 * step(weights, weights[:256])
    weights.block_until_ready()


def planted_kernel(name: str) -> Any:  # noqa: ANN401
    import cupy

    source = f'#line 1 "{PLANTED.name}"\n{PLANTED.read_text()}'
    return cupy.RawKernel(source, name, options=("-lineinfo", "-std=c++17"))


def reverse(name: str, count: int) -> None:
    import cupy

    values = cupy.array([1.0] * 512, cupy.float32)
    planted_kernel(name)((4,), (128,), (values, cupy.int32(count)))
    cupy.cuda.runtime.deviceSynchronize()


def threads(first: int) -> None:
    counts = range(first, first + 2)
    workers = [threading.Thread(target=reverse, args=("reverse", it)) for it in counts]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def processes() -> None:
    """Two processes of two threads each launch one kernel, with the counts 1 to 4."""
    context = multiprocessing.get_context("spawn")
    ranks = [context.Process(target=threads, args=(first,)) for first in (1, 3)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
        assert rank.exitcode == 0


def race(count: str) -> None:
    reverse("racy_reverse", int(count))


def hang(length: str) -> None:
    """Gives the kernel its length in a buffer, and is then killed, whether it hung or not."""
    import cupy

    kernel, watchdog = planted_kernel("hand_over"), planted_kernel("watchdog")
    kernel.compile()
    lengths, out = cupy.array([4, int(length)], cupy.int32), cupy.zeros(64, cupy.float32)
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True):
        watchdog((1,), (1,), (cupy.int32(2000), cupy.int32(1), cupy.int64(0)))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        kernel((2,), (64,), (out, lengths))
        time.sleep(0.5)
        print("finished" if stream.done else "stalled", flush=True)
    try:
        cupy.cuda.runtime.deviceSynchronize()
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


def dependency(early: str) -> None:
    """Before its wait, the second kernel reads the `weights`, or the first one's `output`."""
    import torch
    from record_kernels import consume, produce

    weights, output, result = (torch.ones(1 << 22).cuda() for _ in range(3))
    first, second = (weights, output) if early == "weights" else (output, weights)
    for _ in range(2):
        torch.cuda.synchronize()
        produce[(4096,)](weights, output)
        consume[(4096,)](first, second, result, launch_pdl=True)
    torch.cuda.synchronize()


def blocked() -> None:
    """The last of many launches does not return until the recording has been copied."""
    import cupy

    kernel = planted_kernel("watchdog")
    for milliseconds in [0] * 40 + [1500]:
        copy = threading.Timer(1, shutil.copytree, ["run", "copy"])
        if milliseconds:
            copy.start()
        kernel((1,), (1,), (cupy.int32(milliseconds), cupy.int32(0), cupy.int64(time.time_ns())))


def profiled() -> None:
    """The profiler subscribes to CUPTI before the driver starts."""
    import ctypes

    import torch

    callback = ctypes.CFUNCTYPE(None)(lambda: None)
    subscriber = ctypes.c_void_p()
    cupti = ctypes.CDLL(f"libcupti.so.{str(torch.version.cuda).split('.')[0]}")
    print("subscribed:", cupti.cuptiSubscribe(ctypes.byref(subscriber), callback, None) == 0)
    torch.ones(4, device="cuda").sum().item()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
