"""Times tiltflow beside the same network in PyTorch, and prints a Markdown table.

Usage: bench.py BENCH_BINARY [THREADS]. `just bench` builds the binary and runs this.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

SIZES = [(2, 128, 3), (64, 256, 4), (784, 1024, 4)]
CLASSES, TRAINING_ROWS, ROWS, SOLVER_STEPS, HARMONICS = 10, 256, 1024, 8, 8
START, END = 0.15, 0.02
LOW, HIGH = math.log(START / (1 + END)), math.log((1 + START) / END)
PRODUCT = 2048

Work = Callable[[], object]


def time_at(progress: Tensor) -> Tensor:
    ratio = torch.exp(LOW + progress * (HIGH - LOW))
    return (ratio * (1 + END) - START) / (1 + ratio)


class Network(nn.Module):
    """The network of crates/model/src/mlp.rs, with the scaling of flow.rs."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.given = nn.Embedding(CLASSES + 1, width)
        self.time = nn.Linear(2 * HARMONICS, width, bias=False)
        self.input = nn.Linear(inputs, width)
        self.up = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.down = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(depth))
        self.output = nn.Linear(width, inputs)
        self.harmonics = torch.arange(1.0, HARMONICS + 1)

    def forward(self, x: Tensor, t: Tensor, embedding: Tensor) -> Tensor:
        angle = math.pi * (torch.log((t + START) / (1 - t + END)) - LOW) / (HIGH - LOW) * self.harmonics
        features = torch.cat([angle.cos() / self.harmonics, angle.sin() / self.harmonics], 1)
        h = self.input(x * torch.rsqrt(t**2 + (1 - t) ** 2)) + embedding + self.time(features)
        for up, down in zip(self.up, self.down, strict=True):
            a, b = up(functional.rms_norm(h, h.shape[1:], eps=1e-6)).chunk(2, 1)
            h = h + down(functional.silu(a) * b)
        output: Tensor = self.output(functional.rms_norm(h, h.shape[1:], eps=1e-6))
        return output

    def velocity(self, x: Tensor, t: Tensor, embedding: Tensor) -> Tensor:
        variance = t**2 + (1 - t) ** 2
        return self.forward(x, t, embedding) * torch.rsqrt(variance) + x * ((2 * t - 1) / variance)

    def loss(self, x1: Tensor, noise: Tensor, progress: Tensor, labels: Tensor) -> Tensor:
        t = time_at(progress)
        target = ((1 - t) * x1 - t * noise) * torch.rsqrt(t**2 + (1 - t) ** 2)
        return (self.forward(t * x1 + (1 - t) * noise, t, self.given(labels)) - target).square().sum() / (2 * len(x1))


def training(network: Network, inputs: int, compiled: bool) -> Work:
    weights: list[Tensor] = list(network.parameters())
    average = [weight.detach().clone() for weight in weights]
    optimiser = torch.optim.AdamW(weights, lr=1e-4, betas=(0.9, 0.99), fused=True)
    loss = torch.compile(network.loss, disable=not compiled)
    x1, labels = torch.randn(TRAINING_ROWS, inputs), torch.arange(TRAINING_ROWS) % CLASSES

    def step() -> None:
        optimiser.zero_grad()
        torch.autograd.backward(loss(x1, torch.randn_like(x1), torch.rand(TRAINING_ROWS, 1), labels))
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, weights, 0.01)

    return step


def sampling(network: Network, inputs: int, compiled: bool) -> Work:
    def euler(x: Tensor, t: Tensor, step: Tensor, embedding: Tensor) -> Tensor:
        return x + step * network.velocity(x, t, embedding)

    advance, labels = torch.compile(euler, disable=not compiled), torch.arange(ROWS) % CLASSES
    times = time_at(torch.linspace(0, 1, SOLVER_STEPS + 1)).reshape(-1, 1, 1)

    def draw() -> Tensor:
        with torch.no_grad():
            x, embedding = torch.randn(ROWS, inputs), network.given(labels)
            for t, step in zip(times[:-1], times.diff(dim=0), strict=True):
                x = advance(x, t, step, embedding)
            return x

    return draw


def gradient(network: Network, inputs: int, compiled: bool) -> Work:
    network.requires_grad_(False)
    velocity, labels = torch.compile(network.velocity, disable=not compiled), torch.arange(ROWS) % CLASSES
    x, t = torch.randn(ROWS, inputs, requires_grad=True), torch.full((1, 1), 0.5)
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


def ours(command: list[object]) -> tuple[float, int]:
    found = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
    return found["milliseconds"], found["parameters"]


def contest(command: list[object], peers: list[Work]) -> list[float]:
    """Each one's best of three turns, ours first. Turns keep a slow spell of the machine from landing on one."""
    turns = [[ours(command)[0], *map(milliseconds, peers)] for _ in range(3)]
    return [min(times) for times in zip(*turns, strict=True)]


def main(binary: str, threads: int) -> None:
    torch.set_num_threads(threads)
    square = torch.randn(PRODUCT, PRODUCT)
    fastest = min(contest([binary, "product", 1, PRODUCT, 1, threads], [lambda: square @ square]))
    peak = 2 * PRODUCT**3 / fastest
    print(f"PyTorch {torch.__version__}, {threads} threads. A large matrix product runs at {peak / 1e6:.0f} GFLOP/s.\n")
    print(
        "| Inputs, width, blocks | Work | tiltflow, ms | Eager, ms | Compiled, ms | Speed-up | Share of product rate |"
    )
    print("|---|---|---|---|---|---|---|")
    for inputs, width, depth in SIZES:
        # Only the matrix products count as work. Training needs no gradient for the input.
        row = 2 * (2 * inputs * width + 3 * depth * width**2)
        cases = [
            ("train", f"training step, {TRAINING_ROWS} rows", training, TRAINING_ROWS * (3 * row - 2 * inputs * width)),
            ("sample", f"{SOLVER_STEPS} solver steps, {ROWS} rows", sampling, SOLVER_STEPS * ROWS * row),
            ("gradient", f"input gradient, {ROWS} rows", gradient, 2 * ROWS * row),
        ]
        for work, label, build, flops in cases:
            command: list[object] = [binary, work, inputs, width, depth, threads]
            if ours(command)[1] != sum(weight.numel() for weight in Network(inputs, width, depth).parameters()):
                sys.exit("the two networks differ")
            torch.compiler.reset()
            peers = [build(Network(inputs, width, depth), inputs, compiled) for compiled in (False, True)]
            mine, eager, compiled = contest(command, peers)
            figures = f"{mine:.3g} | {eager:.3g} | {compiled:.3g} | {min(eager, compiled) / mine:.2f}x"
            print(f"| {inputs}, {width}, {depth} | {label} | {figures} | {flops / mine / peak:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else os.cpu_count() or 1)
