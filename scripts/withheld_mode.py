"""Withholds each mode of a 3×3 grid in turn, and prints how often sampling finds it. Usage: withheld_mode.py BINARY"""

import csv
import itertools
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SPACING, STD, ROWS, SAMPLES = 2.0, 0.2, 8000, 2000
MODES = list(itertools.product(range(3), repeat=2))
CONFIG = '[data]\npath = "grid.csv"\ngiven = ["across", "up"]\n[train]\nsteps = 8000\n'


def shares(binary: str, folder: Path, withheld: tuple[int, ...]) -> list[float]:
    """The share of samples within 3σ of the mode, by the joint condition and by added terms."""

    def run(*arguments: str) -> str:
        return subprocess.run([binary, *arguments], cwd=folder, capture_output=True, text=True, check=True).stdout

    def share(flag: str) -> float:
        terms = [flag, f"across={withheld[0]}", flag, f"up={withheld[1]}"]
        rows = csv.DictReader(run("sample", "runs/grid", "-n", str(SAMPLES), *terms).splitlines())
        centre = [SPACING * place for place in withheld]
        return sum(math.dist(centre, [float(row["x"]), float(row["y"])]) < 3 * STD for row in rows) / SAMPLES

    rng = random.Random(0)
    seen = rng.choices([mode for mode in MODES if mode != withheld], k=ROWS)
    lines = [f"{a},{b},{rng.gauss(SPACING * a, STD)},{rng.gauss(SPACING * b, STD)}\n" for a, b in seen]
    (folder / "grid.csv").write_text("across,up,x,y\n" + "".join(lines))
    (folder / "grid.toml").write_text(CONFIG)
    run("train", "grid.toml", "--overwrite")
    return [share("--given"), share("--add")]


def main(binary: str) -> None:
    print("| Withheld | Joint condition | Added terms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for mode in MODES:
            joint, added = shares(str(Path(binary).resolve()), Path(folder), mode)
            print(f"| {mode} | {joint:.0%} | {added:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
