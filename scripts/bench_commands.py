"""Times each command at two sizes beside its Python equivalent or its network calls, and prints Markdown tables.

Usage: bench_commands.py TARGET_FOLDER [PATTERN]. `just bench-commands` builds the programs and runs this.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import bench_inputs as inputs
import numpy as np
import torch
from networks import Mlp

Work = Callable[[], object]
Calls = list[dict[str, Any]]
TARGET, THREADS, TURNS = Path(sys.argv[1]).resolve(), os.cpu_count() or 1, 2


@dataclass
class Case:
    name: str
    line: str
    # The Python that does the rest of the job, beside any network calls in PyTorch. A sampler has none.
    peer: Work | None = None
    steps: int = 0


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run(line: str, program: str = "tiltflow") -> str:
    shutil.rmtree("out", ignore_errors=True)
    return subprocess.check_output([TARGET / program, *shlex.split(line), "--quiet"], text=True)


def in_pytorch(calls: Calls, steps: int) -> float:
    """Only the same network calls, each on a whole batch, and the optimiser's steps. A real program would do more."""
    total = 0.0
    for kind in calls:
        sizes, count = kind["network"], max(1, kind["count"] // THREADS)
        shape = (sizes["inputs"], sizes["width"], sizes["depth"])
        network = Mlp(*shape, sizes["outputs"])
        network.requires_grad_(kind["gradient"] == "weights")
        x = torch.randn(max(1, kind["rows"] // count), sizes["inputs"], requires_grad=kind["gradient"] == "input")

        def call(network: Mlp = network, x: torch.Tensor = x) -> None:
            y = network(x, torch.full((1, 1), 0.5), network.given.weight[:1])
            if y.requires_grad:
                y.sum().backward()

        total += count * min(seconds(call) for _ in range(5))
        if kind["gradient"] == "weights":
            named = [(name, weight) for name, weight in network.named_parameters() if weight.grad is not None]
            hidden = [weight for name, weight in named if weight.dim() == 2 and re.match("up|down", name)]
            rest = [weight for _, weight in named if all(weight is not other for other in hidden)]
            optimisers = [torch.optim.Muon(hidden, ns_steps=3), torch.optim.AdamW(rest, fused=True)]
            total += steps * sum(min(seconds(optimiser.step) for _ in range(5)) for optimiser in optimisers)
    return total


def files(size: str, rows: int, numbers: int, categories: int, count: int, genes: int) -> Iterator[Case]:
    frame, pixels, counts = (
        inputs.table(rows, numbers, categories),
        inputs.images(count, 32)[0],
        inputs.cells(count, genes),
    )
    writers: dict[str, Work] = {
        "csv": partial(frame.to_csv, f"{size}.csv", index=False),
        "parquet": partial(frame.to_parquet, f"{size}.parquet"),
        "h5ad": partial(counts.write_h5ad, f"{size}.h5ad"),
        "png": partial(inputs.write_folder, pixels[: count // 10], Path(size)),
    }
    for write in writers.values():
        write()
    np.save(f"{size}.npy", pixels)
    inputs.table(rows, numbers, categories).to_csv(f"{size}-other.csv", index=False)
    for suffix in [".csv", ".parquet", ".h5ad", ".npy", ""]:
        yield Case(f"Load {suffix or 'PNG files'}", f"init {size}{suffix}", partial(inputs.load, Path(size + suffix)))
    yield Case(
        "`compare`", f"compare {size}.csv {size}-other.csv", partial(inputs.compare, f"{size}.csv", f"{size}-other.csv")
    )
    peers = writers | {
        "csv": partial(inputs.decoded, frame, writers["csv"]),
        "parquet": partial(inputs.decoded, frame, writers["parquet"]),
        "h5ad": partial(inputs.drawn, counts, writers["h5ad"]),
    }
    tiny = "--set train.steps=1 --set model.width=16 --set model.depth=1"
    for kind, data, n in [
        ("csv", "csv", rows),
        ("parquet", "csv", rows),
        ("h5ad", "h5ad", count),
        ("png", "npy", count // 10),
    ]:
        mlp = "--set model.kind=mlp" if kind == "png" else ""
        run(f"train empty.json --set data.path={size}.{data} {tiny} {mlp} --out {size}-{kind} --overwrite")
        out = "out" if kind == "png" else f"out.{kind}"
        yield Case(
            f"Write {'PNG files' if kind == 'png' else '.' + kind}",
            f"sample {size}-{kind} -n {n} --steps 1 --out {out}",
            peers[kind],
        )


def objectives(size: str, steps: int) -> Iterator[Case]:
    train = f"train empty.json --out out --set train.steps={steps}"
    table = f"{train} --set data.path={size}.csv --set data.given=label"
    run(f"{table} --out {size}-base".replace("--out out", ""))
    further = f"{size}-base --out out --steps {steps // 10}"
    lines = {
        "Train a table": (table, steps),
        "With `ot`": (f"{table} --set train.coupling=ot", steps),
        "With a classifier": (f"{table} --set train.classifier=true", steps * 3 // 4),
        "With an autoencoder": (f"{table} --set latent.encoder=autoencoder", steps),
        "With JEPA": (f"{table} --set latent.encoder=jepa", steps),
        "Train on treated cells": (f"{train} --set data.path={size}.h5ad --set data.treatment=condition", steps),
        "`distill`": (f"distill {further}", steps // 10),
    }
    for method in ["draft", "refl", "ddpo"]:
        lines[f"`finetune`, `{method}`"] = (f"finetune {further} --reward x0 --method {method}", steps // 10)
    for name, (line, count) in lines.items():
        yield Case(name, line, partial(inputs.load, Path(size + (".h5ad" if "cells" in name else ".csv"))), count)


def samplers(size: str, is_image: bool) -> Iterator[Case]:
    if is_image:
        pixels, wide = inputs.images(1000, 32)
        np.save("prior.npy", pixels), np.save("labels.npy", wide), np.save("rows.npy", pixels[:16])
        data, rows = "--set data.path=prior.npy --set data.labels=labels.npy --set train.steps=200", "rows.npy"
        n, given, reward, operator = 64, "label=1", "brightness --beta 0.02", "blur:2 --noise 10"
    else:
        frame = inputs.table(5000, 6, 0)
        frame.to_csv("prior.csv", index=False), frame[:1000].drop(columns="label").to_csv("rows.csv", index=False)
        np.save("matrix.npy", inputs.RNG.normal(size=(2, 6)))
        data, rows = "--set data.path=prior.csv --set data.given=label --set train.steps=1000", "rows.csv"
        n, given, reward, operator = 10_000, "label=high", "x0 --beta 0.5", "matrix:matrix.npy --noise 0.5"
    run(f"train empty.json {data} --set train.classifier=true --out {size}-prior")
    run(f"measure {rows} --operator {operator} --out seen.npy")
    sample, few = f"sample {size}-prior --out out.npy -n {n}", f"sample {size}-prior --out out.npy -n {n // 4}"
    guided = f"--given {given} --guidance 2"
    yield Case("Plain", f"{sample} --given {given}")
    yield Case("`adaptive`", f"{few} --solver adaptive")
    yield Case("`stochastic`", f"{few} --solver stochastic")
    yield Case("`cfg`", f"{sample} {guided}")
    yield Case("`--projected`", f"{sample} {guided} --projected")
    yield Case("`classifier`", f"{sample} {guided} --method classifier")
    yield Case("`--exact`", f"{few} {guided} --exact")
    for method in ["particles", "denoise"] + ([] if is_image else ["value"]):
        line = f"{few if method == 'particles' else sample} --reward {reward} --method {method}"
        run(line)
        yield Case(f"Reward, `{method}`", line)
    restore = f"restore {size}-prior --measured seen.npy --operator {operator} --out out.npy -n 1 --method"
    for method in ["moments", "pigdm", "dps", "red-diff"] + (["ddrm"] if is_image else []):
        yield Case(f"`restore`, `{method}`", f"{restore} {method}")
    if not is_image:
        np.save("few.npy", np.load("seen.npy")[:16])
        yield Case("`restore`, `particles`", f"{restore} particles".replace("seen.npy", "few.npy"))
    yield Case("`likelihood`", f"likelihood {size}-prior --input {rows} --draws 2 --out out.csv")


def measure(case: Case) -> str:
    """The best of some turns, as cells of a table."""
    turns = []
    for _ in range(TURNS):
        binary = seconds(partial(run, case.line))
        found = json.loads(run(case.line, "examples/bench_command").splitlines()[-1])
        other = seconds(case.peer) + in_pytorch(found["calls"], case.steps) if case.peer else found["alone"]
        turns.append([binary, found["seconds"], other])
    binary, library, other = np.min(turns, 0)
    ratio, is_met = (other / library, other >= 2 * library) if case.peer else (library / other, library <= 1.2 * other)
    return " | ".join(
        [
            *(f"{1e3 * value:.0f}" for value in (binary, library, other)),
            f"{ratio:.2f}" if is_met else f"**{ratio:.2f}**",
        ]
    )


def main(pattern: str) -> None:
    torch.set_num_threads(THREADS)
    Path("empty.json").write_text("{}")
    sections = [
        ("Files", "Python", files("small", 2000, 4, 2, 1000, 500), files("large", 200_000, 14, 6, 20_000, 3000)),
        ("Training", "PyTorch", objectives("small", 300), objectives("large", 200)),
        ("Sampling", "Calls", samplers("small", False), samplers("large", True)),
    ]
    for title, other, *sizes in sections:
        rows: dict[str, list[str]] = {}
        for column, cases in enumerate(sizes):
            for case in cases:
                if re.search(pattern, f"{title} {case.name}"):
                    rows.setdefault(case.name, [" | " * 3] * 2)[column] = measure(case)
        print(f"\n| {title} | Small: binary | Library | {other} | Ratio | Large: binary | Library | {other} | Ratio |")
        print(
            "|---" * 9 + "|",
            *(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[2] if len(sys.argv) > 2 else "")
