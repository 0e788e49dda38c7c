"""The trials of `restore` behind docs/figures.md. It needs numpy, and for `table` scikit-learn.

Usage: restore_trials.py BINARY mixture | images RUN CLEAN.npy NOISE SPEC... | volumes | table FILE.csv
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
METHODS = ["particles", "moments", "pigdm", "dps", "ddrm", "red-diff"]
RNG = np.random.default_rng(0)


class Desk:
    """A scratch folder, and the binary."""

    def __init__(self, binary: str, folder: str) -> None:
        self.binary, self.folder = binary, Path(folder)

    def save(self, name: str, content: Array | dict[str, Any]) -> Path:
        path = self.folder / name
        if isinstance(content, dict):
            path.write_text(json.dumps(content))
        else:
            np.save(path, content)
        return path

    def call(self, *words: object) -> dict[str, Any]:
        """What it prints, and its seconds."""
        start = time.perf_counter()
        printed = subprocess.check_output([self.binary, *map(str, words), "--json", "--quiet"])
        return {**json.loads(printed), "seconds": time.perf_counter() - start}

    def train(self, data: dict[str, Any], train: dict[str, Any]) -> Path:
        self.call("train", self.save("config.json", {"data": data, "train": train}), "--out", self.folder / "run")
        return self.folder / "run"

    def score(self, run: object, clean: object, spec: str, noise: object, *flags: object) -> str:
        y, operator = self.folder / "y.npy", ["--operator", spec, "--noise", noise]
        self.call("measure", clean, *operator, "--out", y)
        found = self.call(
            "restore",
            run,
            "--measured",
            y,
            *operator,
            "-n",
            4,
            "--clean",
            clean,
            *flags,
            "--out",
            self.folder / "x.npy",
        )
        return "{psnr:.1f} | {ssim:.2f} | {spread:.2f} | {least_squares_psnr:.1f} | {seconds:.1f}".format(**found)


def distance(a: Array, b: Array) -> float:
    """The sliced Wasserstein distance between sets of one size."""
    directions = np.linalg.qr(RNG.normal(size=(20, a.shape[1], a.shape[1])))[0]
    return float(np.abs(np.sort(a @ directions, 1) - np.sort(b @ directions, 1)).mean())


def mixture(desk: Desk, dim: int = 10, modes: int = 12, count: int = 1000, problems: int = 6) -> None:
    """Random modes seen through two or three random directions, where the posterior is a mixture too."""
    figures: dict[str, list[tuple[float, float]]] = {name: [] for name in [*METHODS, "exact draws"]}
    for problem in range(problems):
        means, a, noise = 3 * RNG.normal(size=(modes, dim)), RNG.normal(size=(2 + problem % 2, dim)) / dim**0.5, 0.3
        y = a @ (means[0] + RNG.normal(size=dim)) + noise * RNG.normal(size=len(a))
        gaps, total = y - means @ a.T, a @ a.T + noise**2 * np.eye(len(a))
        weights, gain = np.exp(-(gaps * np.linalg.solve(total, gaps.T).T).sum(1) / 2), np.linalg.solve(total, a)
        centres = (means + gaps @ gain)[RNG.choice(modes, 2 * count, p=weights / weights.sum())]
        truth = centres + RNG.multivariate_normal(np.zeros(dim), np.eye(dim) - a.T @ gain, 2 * count)
        parts = [{"weight": 1, "mean": list(mean), "std": 1, "given": {}} for mean in means]
        model = desk.save("prior.json", {"columns": [f"x{k}" for k in range(dim)], "components": parts})
        flags = ["--measured", desk.save("y.npy", y), "--operator", f"matrix:{desk.save('a.npy', a)}", "--noise", noise]
        for method in METHODS:
            found = desk.call("restore", model, *flags, "--method", method, "-n", count, "--out", desk.folder / "x.npy")
            figures[method].append((distance(np.load(desk.folder / "x.npy"), truth[:count]), found["seconds"]))
        figures["exact draws"].append((distance(truth[count:], truth[:count]), 0))
    for name, pairs in figures.items():
        print("| {} | {:.2f} | {:.2f} |".format(name, *np.mean(pairs, 0)))


def images(desk: Desk, run: str, clean: str, noise: str, *specs: str) -> None:
    for spec in specs:
        for method in METHODS[1:]:
            if method != "ddrm" or not spec.startswith("ct"):
                print(f"| {spec} | {method} | {desk.score(run, clean, spec, noise, '--method', method)} |", flush=True)


def volumes(desk: Desk, side: int = 16, count: int = 2008) -> None:
    """A simulated molecule of five blobs, two of which swing on a hinge, seen at six poses."""
    grid = np.stack(np.meshgrid(*[np.arange(side) - side // 2] * 3, indexing="ij"), -1)
    swing = RNG.uniform(-1.2, 1.2, count)
    arm = np.stack([np.zeros(count), np.sin(swing), np.cos(swing)], 1)
    centres = [np.array(centre) + 0 * arm for centre in [(0, 0, 0), (3, 1, -3), (-3, -1, -3)]] + [2.5 * arm, 5 * arm]
    jittered = (centre + 0.4 * RNG.normal(size=(count, 3)) for centre in centres)
    made = np.sum([np.exp(-((grid - at[:, None, None, None]) ** 2).sum(-1) / 4) for at in jittered], 0)
    run = desk.train({"path": str(desk.save("volumes.npy", made[8:].astype("f4"))), "volume": True}, {"minutes": 0.5})
    poses = np.column_stack([RNG.uniform(0, 360, (6, 3)), RNG.uniform(1, 2, 6)])
    np.savetxt(desk.folder / "poses.csv", poses, delimiter=",", header="rot,tilt,psi,defocus", comments="")
    print(f"| {desk.score(run, desk.save('clean.npy', made[:8]), f'cryoem:{desk.folder}/poses.csv', 0.5)} |")


def table(desk: Desk, path: str, *flags: str, draws: int = 40) -> None:
    """A fifth of a table of numbers is hidden before training. Errors are in each column's standard deviations."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    header, *lines = Path(path).read_text().replace(";", ",").splitlines()
    whole = np.array([line.split(",") for line in lines], float)
    hidden = RNG.random(whole.shape) < 0.2
    rows = (",".join(row) for row in np.where(hidden, "", whole.astype(str)))
    (gaps := desk.folder / "gaps.csv").write_text("\n".join([header, *rows]))
    run = desk.train({"path": str(gaps)}, {})
    found = desk.call("restore", run, "--measured", gaps, "-n", draws, *flags, "--out", desk.folder / "x.npy")
    made = np.load(desk.folder / "x.npy").reshape(len(whole), draws, -1).astype(float)
    truth, made = (whole - whole.mean(0)) / whole.std(0), (made - whole.mean(0)) / whole.std(0)
    low, high = np.quantile(made, [0.05, 0.95], axis=1, method="weibull")
    covered = ((low - 1e-4 <= truth) & (truth <= high + 1e-4))[hidden].mean()
    peer = IterativeImputer(max_iter=50, random_state=0).fit_transform(np.where(hidden, np.nan, truth))
    ours, theirs = (np.sqrt(((guess - truth)[hidden] ** 2).mean()) for guess in (made.mean(1), peer))
    print(f"error {ours:.3f}, IterativeImputer's {theirs:.3f}, 90% intervals cover {covered:.1%}; {found}")


if __name__ == "__main__":
    trials: dict[str, Any] = {"mixture": mixture, "images": images, "volumes": volumes, "table": table}
    if len(sys.argv) < 3 or sys.argv[2] not in trials:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        trials[sys.argv[2]](Desk(sys.argv[1], scratch), *sys.argv[3:])
