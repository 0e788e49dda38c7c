"""Checks a binary against anndata: every layout of one data set trains the same run, and its samples open whole.

Usage: check_anndata.py BINARY
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix, csr_matrix

GENES = pd.DataFrame(index=[f"gène {k}" for k in range(12)])


def annotations(rng: np.random.Generator) -> pd.DataFrame:
    columns = {
        "condition": pd.Categorical(["control", "IFN-β"] * 30),
        "donor": pd.Categorical([101, 101, 7, 7] * 15),
        "tag": [f"tag {k}" for k in range(60)],
        "score": np.where(rng.random(60) < 0.2, np.nan, rng.random(60)),
        "reads": rng.integers(0, 1000, 60),
        "kept": rng.random(60) < 0.5,
        "gappy": pd.array([1, None, 3] * 20, dtype="Int32"),
        "site": pd.Categorical(["a", None, "b"] * 20),
    }
    return pd.DataFrame(columns, index=[f"cell{k}" for k in range(60)])


def main(binary: str, folder: Path) -> None:
    def call(*words: object) -> None:
        subprocess.run([binary, *map(str, words), "--quiet"], check=True, stdout=subprocess.DEVNULL)

    anndata.settings.allow_write_nullable_strings = True
    rng = np.random.default_rng(0)
    counts, obs = rng.poisson(1.5, (60, 12)), annotations(rng)
    in_raw = anndata.AnnData(np.log1p(counts), obs, GENES)
    in_raw.raw = anndata.AnnData(csr_matrix(counts), obs, GENES)
    layouts = [
        (anndata.AnnData(counts.astype(np.float32), obs, GENES), None),
        (anndata.AnnData(counts.astype(np.uint16), obs, GENES), "gzip"),
        (anndata.AnnData(csr_matrix(counts), obs, GENES), "lzf"),
        (anndata.AnnData(csc_matrix(counts.astype(float)), obs, GENES), "gzip"),
        (anndata.AnnData(np.log1p(counts), obs, GENES, layers={"counts": csr_matrix(counts)}), None),
        (in_raw[:, :5].copy(), "lzf"),
    ]
    data, config, run, made = (folder / name for name in ("cells.h5ad", "cells.json", "run", "made.h5ad"))
    source = {"path": data.name, "treatment": "condition", "match": ["donor"]}
    config.write_text(json.dumps({"data": source, "train": {"steps": 5}}))
    weights = set()
    for cells, compression in layouts:
        cells.write_h5ad(data, compression=compression)
        call("train", config, "--out", run, "--overwrite")
        weights.add((run / "decoder.safetensors").read_bytes())
    assert len(weights) == 1, "the layouts were read differently"

    call("sample", run, "--from", data, "--given", "condition=IFN-β", "-n", 2, "--out", made)
    found, origins = anndata.read_h5ad(made), obs[obs.condition == "control"].iloc[np.arange(60) // 2]
    assert found.shape == (60, 12) and found.X.dtype == np.int32 and found.X.min() == 0 and found.X.sum() > 0
    assert list(found.var_names) == list(GENES.index) and found.obs_names.is_unique
    assert set(found.obs.condition) == {"IFN-β"} and list(found.obs.donor) == list(origins.donor.astype(str))
    for name in ("tag", "score", "reads", "kept", "gappy", "site"):
        ours, theirs = ([None if pd.isna(value) else value for value in side[name]] for side in (found.obs, origins))
        assert ours == theirs, name
    found.write_h5ad(folder / "again.h5ad")

    config.write_text(json.dumps({"data": {"path": data.name}, "train": {"steps": 5}}))
    call("train", config, "--out", run, "--overwrite")
    call("sample", run, "-n", 3, "--out", made)
    assert anndata.read_h5ad(made).shape == (3, 12)
    print("anndata agrees")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
