"""Withholds each group's treated cells in turn, and prints how well each encoder predicts them, as a table.

It needs anndata. Each training takes one thread, and as many run at once as there are cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata

SETTINGS = [
    ("pca", "blind"),
    ("autoencoder", "blind"),
    ("jepa", "blind"),
    ("jepa", "joint"),
    ("jepa", "film"),
    ("jepa", "attention"),
    ("jepa", "predictor"),
]
FIGURES = ["r2", "r2_top100", "delta_pearson", "variance_r2", "energy"]

Standings = dict[str, dict[str, float | None]]


def trial(options: argparse.Namespace, fold: Path, treatment: str, latent: tuple[str, str], seed: int) -> Standings:
    def call(*words: object) -> str:
        command = [options.binary, *map(str, words), "--threads=1", "--quiet", f"--seed={seed}"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    data = {"path": "train.h5ad", "treatment": options.treatment, "control": options.control, "match": [options.group]}
    config = {"data": data, "train": {"steps": options.steps}, "latent": {"encoder": latent[0], "awareness": latent[1]}}
    run = fold / f"{latent[0]}-{latent[1]}-{seed}"
    run.with_suffix(".json").write_text(json.dumps(config))
    call("train", run.with_suffix(".json"), "--out", run)
    made, given = run / "made.h5ad", f"{options.treatment}={treatment}"
    call("sample", run, "--from", fold / "controls.h5ad", "--given", given, "-n", 4, "--out", made)
    standings: Standings = json.loads(call("compare", options.data, made, "--json"))
    return standings


def row(name: str, seeds: list[list[Standings]], side: str) -> str:
    def cell(figure: str) -> str:
        means = [statistics.mean(fold[side][figure] or float("nan") for fold in folds) for folds in seeds]
        spread = f" ± {statistics.stdev(means):.3f}" if len(means) > 1 else ""
        return "-" if means[0] != means[0] else f"{statistics.mean(means):.3f}{spread}"

    return f"| {name} | {' | '.join(map(cell, FIGURES))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("data", help="an .h5ad file with controls and one treatment in each group")
    parser.add_argument("--treatment", default="condition")
    parser.add_argument("--control", default="control")
    parser.add_argument("--group", default="cell_type")
    parser.add_argument("--steps", type=int, default=400, help="of each stage")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="ENCODER/AWARENESS", help="settings in place of the usual ones")
    options = parser.parse_args()
    cells = anndata.read_h5ad(options.data)
    is_control, groups = cells.obs[options.treatment] == options.control, cells.obs[options.group]
    (treatment,) = set(cells.obs[options.treatment]) - {options.control}
    settings = [(name.split("/")[0], name.split("/")[1]) for name in options.only] if options.only else SETTINGS
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        folds = [Path(scratch, str(k)) for k in range(groups.nunique())]
        for fold, held in zip(folds, sorted(set(groups)), strict=True):
            fold.mkdir()
            cells[is_control | (groups != held)].copy().write_h5ad(fold / "train.h5ad")
            cells[is_control & (groups == held)].copy().write_h5ad(fold / "controls.h5ad")
        print("| Encoder, awareness | Means | Top 100 | Changes | Variances | Energy |\n|---|---|---|---|---|---|")
        jobs = {
            latent: [
                [pool.submit(trial, options, fold, treatment, latent, seed) for fold in folds]
                for seed in range(options.seeds)
            ]
            for latent in settings
        }
        for latent, waiting in jobs.items():
            seeds = [[job.result() for job in each] for each in waiting]
            print(row(f"`{latent[0]}`, `{latent[1]}`", seeds, "model"), flush=True)
        print(row("No change", seeds[:1], "no_change"), row("Mean shift", seeds[:1], "mean_shift"), sep="\n")


if __name__ == "__main__":
    main()
