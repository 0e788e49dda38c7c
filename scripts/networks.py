"""tiltflow's networks in PyTorch, for bench.py to time."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES, HARMONICS = 10, 8
START, END = 0.15, 0.02
LOW, HIGH = math.log(START / (1 + END)), math.log((1 + START) / END)


def time_at(progress: Tensor) -> Tensor:
    ratio = torch.exp(LOW + progress * (HIGH - LOW))
    return (ratio * (1 + END) - START) / (1 + ratio)


def norm(h: Tensor) -> Tensor:
    return functional.rms_norm(h, h.shape[-1:], eps=1e-6)


def gate(h: Tensor) -> Tensor:
    a, b = h.chunk(2, -1)
    return functional.silu(a) * b


class Flow(nn.Module):
    """The scaling of crates/model/src/flow.rs, and the time features of network.rs."""

    def __init__(self, inputs: int, context: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.given = nn.Embedding(CLASSES + 1, context)
        self.time = nn.Linear(2 * HARMONICS, context, bias=False)
        self.harmonics = torch.arange(1.0, HARMONICS + 1)

    def body(self, x: Tensor, context: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, t: Tensor, embedding: Tensor) -> Tensor:
        angle = math.pi * (torch.log((t + START) / (1 - t + END)) - LOW) / (HIGH - LOW) * self.harmonics
        features = torch.cat([angle.cos() / self.harmonics, angle.sin() / self.harmonics], 1)
        return self.body(x * torch.rsqrt(t**2 + (1 - t) ** 2), embedding + self.time(features))

    def velocity(self, x: Tensor, t: Tensor, embedding: Tensor) -> Tensor:
        variance = t**2 + (1 - t) ** 2
        return self.forward(x, t, embedding) * torch.rsqrt(variance) + x * ((2 * t - 1) / variance)

    def loss(self, x1: Tensor, noise: Tensor, progress: Tensor, labels: Tensor) -> Tensor:
        t = time_at(progress)
        target = ((1 - t) * x1 - t * noise) * torch.rsqrt(t**2 + (1 - t) ** 2)
        return (self.forward(t * x1 + (1 - t) * noise, t, self.given(labels)) - target).square().sum() / (2 * len(x1))


class Mlp(Flow):
    """crates/model/src/mlp.rs."""

    def __init__(self, inputs: int, width: int, depth: int, outputs: int | None = None) -> None:
        super().__init__(inputs, width)
        self.input = nn.Linear(inputs, width)
        self.up = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.down = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(depth))
        self.output = nn.Linear(width, outputs or inputs)

    def body(self, x: Tensor, context: Tensor) -> Tensor:
        h = self.input(x) + context
        for up, down in zip(self.up, self.down, strict=True):
            h = h + down(gate(up(norm(h))))
        output: Tensor = self.output(norm(h))
        return output


def fold(h: Tensor, side: int) -> Tensor:
    h = functional.pad(h, (0, 0, 0, -h.shape[2] % side, 0, -h.shape[1] % side))
    return h.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(3)


def unfold(h: Tensor, side: int, size: int) -> Tensor:
    return h.unflatten(3, (side, side, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, :size, :size]


class Block(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.context = nn.Linear(context, width, bias=False)
        self.up = nn.Conv2d(width, width, 3, padding=1, bias=False).to(memory_format=torch.channels_last)
        self.down = nn.Linear(width // 2, width, bias=False)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        a = self.up((h * torch.rsqrt(1 + h * h / 4)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        output: Tensor = h + self.down(gate(a + self.context(context)[:, None, None]))
        return output


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(self, h: Tensor, _: Tensor) -> Tensor:
        q, k, v = self.qkv(norm(h)).flatten(1, 2)[:, None].chunk(3, -1)
        output: Tensor = h + self.out(functional.scaled_dot_product_attention(q, k, v)).reshape(h.shape)
        return output


class Level(nn.Module):
    """One level of the U-Net, around all the coarser ones. Channels are last."""

    def __init__(self, level: int, side: int, first: int, depth: int) -> None:
        super().__init__()
        width, wider, self.is_last = first * min(level + 1, 4), first * min(level + 2, 4), side**2 <= 25
        count = 1 if level == 0 and not self.is_last else depth
        self.before, self.after = (nn.ModuleList(Block(width, 4 * first) for _ in range(count)) for _ in range(2))
        if side**2 <= 64:
            self.before.append(Attention(width))
        if not self.is_last:
            self.fold = nn.Linear(4 * width, wider, bias=False)
            self.inner = Level(level + 1, (side + 1) // 2, first, depth)
            self.unfold = nn.Linear(wider, 4 * width, bias=False)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        for layer in self.before:
            h = layer(h, context)
        if not self.is_last:
            h = h + unfold(self.unfold(self.inner(self.fold(fold(h, 2)), context)), 2, h.shape[1])
        for layer in self.after:
            h = layer(h, context)
        return h


class Unet(Flow):
    """crates/model/src/unet.rs."""

    def __init__(self, inputs: int, width: int, depth: int, side: int, channels: int, patch: int) -> None:
        super().__init__(inputs, 4 * width)
        self.side, self.patch, values = side, patch, patch**2 * channels
        self.constant = nn.Parameter(torch.zeros(4 * width))
        self.context = nn.Linear(4 * width, 8 * width)
        self.input = nn.Linear(values, width, bias=False)
        self.position = nn.Parameter(torch.randn(side // patch, side // patch, width) / 10)
        self.levels = Level(0, side // patch, width, depth)
        self.output = nn.Linear(width, 2 * values)

    def body(self, x: Tensor, context: Tensor) -> Tensor:
        patches = fold(x.reshape(len(x), self.side, self.side, -1), self.patch)
        h = self.levels(self.input(patches) + self.position, gate(self.context(norm(context + self.constant))))
        value, gain = self.output(norm(h)).chunk(2, -1)
        return unfold(value + gain * patches, self.patch, self.side).flatten(1)
