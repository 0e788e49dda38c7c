"""Times tiltflow beside the same network in PyTorch, and prints a Markdown table.

Usage: bench.py BENCH_BINARY [THREADS] [mlp|unet]. `just bench-networks` builds the binary and runs this.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from networks import CLASSES, Flow, Mlp, Unet, time_at
from torch import Tensor

# Inputs, width and depth, then for a U-Net the image's side and channels, and the patch.
MLPS = [(2, 128, 3), (64, 256, 4), (784, 1024, 4)]
UNETS = [(784, 16, 2, 28, 1, 1), (12288, 32, 1, 64, 3, 2)]
SOLVER_STEPS, PRODUCT = 8, 2048

Work = Callable[[], object]


def training(network: Flow, rows: int, compiled: bool) -> Work:
    weights: list[Tensor] = list(network.parameters())
    average = [weight.detach().clone() for weight in weights]
    optimiser = torch.optim.AdamW(weights, lr=1e-4, betas=(0.9, 0.99), fused=True)
    loss = torch.compile(network.loss, disable=not compiled)
    x1, labels = torch.randn(rows, network.inputs), torch.arange(rows) % CLASSES

    def step() -> None:
        optimiser.zero_grad()
        torch.autograd.backward(loss(x1, torch.randn_like(x1), torch.rand(rows, 1), labels))
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, weights, 0.01)

    return step


def sampling(network: Flow, rows: int, compiled: bool) -> Work:
    def euler(x: Tensor, t: Tensor, step: Tensor, embedding: Tensor) -> Tensor:
        return x + step * network.velocity(x, t, embedding)

    advance, labels = torch.compile(euler, disable=not compiled), torch.arange(rows) % CLASSES
    times = time_at(torch.linspace(0, 1, SOLVER_STEPS + 1)).reshape(-1, 1, 1)

    def draw() -> Tensor:
        with torch.no_grad():
            x, embedding = torch.randn(rows, network.inputs), network.given(labels)
            for t, step in zip(times[:-1], times.diff(dim=0), strict=True):
                x = advance(x, t, step, embedding)
            return x

    return draw


def gradient(network: Flow, rows: int, compiled: bool) -> Work:
    network.requires_grad_(False)
    velocity, labels = torch.compile(network.velocity, disable=not compiled), torch.arange(rows) % CLASSES
    x, t = torch.randn(rows, network.inputs, requires_grad=True), torch.full((1, 1), 0.5)
    return lambda: torch.autograd.grad(velocity(x, t, network.given(labels)), x, x.detach())


def milliseconds(work: Work) -> float:
    """The median of a second's runs, after a warm-up."""
    for _ in range(2):
        work()
    start, times = time.perf_counter(), list[float]()
    while len(times) < 3 or time.perf_counter() - start < 1:
        began = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times)


def ours(command: list[object]) -> dict[str, float]:
    found: dict[str, float] = json.loads(subprocess.check_output(list(map(str, command))))
    return found


def contest(command: list[object], peers: list[Work]) -> list[float]:
    """Each one's best of three turns, ours first. Turns keep a slow spell of the machine from landing on one."""
    turns = [[ours(command)["milliseconds"], *map(milliseconds, peers)] for _ in range(3)]
    return [min(times) for times in zip(*turns, strict=True)]


def main(binary: str, threads: int, kinds: list[str]) -> None:
    torch.set_num_threads(threads)
    square = torch.randn(PRODUCT, PRODUCT)
    fastest = min(contest([binary, "product", threads, 1, PRODUCT, 1], [lambda: square @ square]))
    peak = 2 * PRODUCT**3 / fastest
    print(f"PyTorch {torch.__version__}, {threads} threads. A large matrix product runs at {peak / 1e6:.0f} GFLOP/s.\n")
    print("| Network | Work | tiltflow, ms | Eager, ms | Compiled, ms | Speed-up | Share of product rate |")
    print("|---|---|---|---|---|---|---|")
    networks: list[tuple[str, Callable[..., Flow], tuple[int, ...], int, int]] = []
    networks += [("MLP {}, {}, {}".format(*sizes), Mlp, sizes, 256, 1024) for sizes in MLPS if "mlp" in kinds]
    name = "U-Net {3}×{3}×{4}, {1}, {2}, patch {5}"
    networks += [(name.format(*sizes), Unet, sizes, 64, 64) for sizes in UNETS if "unet" in kinds]
    for name, network, sizes, batch, rows in networks:
        cases = [
            ("train", "training step", training, batch, 3),
            ("sample", f"{SOLVER_STEPS} solver steps", sampling, rows, SOLVER_STEPS),
            ("gradient", "input gradient", gradient, rows, 2),
        ]
        for work, label, build, count, passes in cases:
            command: list[object] = [binary, work, threads, *sizes]
            facts = ours(command)
            if facts["parameters"] != sum(weight.numel() for weight in network(*sizes).parameters()):
                sys.exit("the two networks differ")
            torch.compiler.reset()
            mine, eager, compiled = contest(command, [build(network(*sizes), count, on) for on in (False, True)])
            figures = f"{mine:.4g} | {eager:.4g} | {compiled:.4g} | {min(eager, compiled) / mine:.2f}x"
            share = passes * count * facts["flops"] / mine / peak
            print(f"| {name} | {label}, {count} rows | {figures} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else os.cpu_count() or 1, sys.argv[3:] or ["mlp", "unet"])
