"""Times two ranks of one thread each against one such rank, over TCP on loopback, and prints a Markdown table.

Usage: bench_ranks.py BINARY. The binary needs the `mpi` feature.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CONFIG = Path(__file__).resolve().parents[1] / "configs/digits.toml"
LOOPBACK = "--allow-run-as-root --bind-to none --mca btl self,tcp --mca btl_tcp_if_include lo".split()
CASES = [
    ("MLP, width 128", ["model.width=128", "train.batch=256"], 500),
    ("MLP, width 128", ["model.width=128", "train.batch=4096"], 80),
    ("U-Net, width 32", ["model.kind=unet", "model.width=32", "train.batch=256"], 100),
]


def report(*command: object) -> dict[str, float]:
    found: dict[str, float] = json.loads(subprocess.check_output([*map(str, command), "--json", "--quiet"]))
    return found


def main(binary: str, run: Path) -> None:
    print(
        "| Network | Batch | Gradient, MB | One rank, ms a step | Two ranks | Efficiency |\n|---|---|---|---|---|---|"
    )
    for name, settings, steps in CASES:
        sets = [word for setting in [*settings, f"train.steps={steps}"] for word in ("--set", setting)]
        train = [binary, "train", CONFIG, *sets, "--out", run, "--overwrite", "--threads", 1]
        turns = [[report("mpirun", *LOOPBACK, "-n", ranks, *train)["seconds"] for ranks in (1, 2)] for _ in range(2)]
        one, two = (1e3 * min(seconds) / steps for seconds in zip(*turns, strict=True))
        size, batch = 4e-6 * report(binary, "info", run)["parameters"], settings[-1].split("=")[1]
        print(f"| {name} | {batch} | {size:.2f} | {one:.1f} | {two:.1f} | {one / two / 2:.0%} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch) / "run")
