"""Writes datasets/simulated_cells.h5ad and datasets/simulated_drugs.csv. It needs anndata.

A cell's counts follow five programs of 12 genes each, which are named for them. A cell is more or less `primed`, and
stays so. Any drug sends it to fate `a` with chance sigmoid(4·primed + 2.3), which is 70% of cells, or else to `b`.
A drug's two features set the programs `heat` and `stress`. The last drug is listed, but given to no cell.
"""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

PROGRAMS = ["primed", "a", "b", "heat", "stress"]
DRUGS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1), (0, 0), (0.7, -0.6)]
CONTROLS, TREATED = 1000, 250


def main() -> None:
    rng, folder = np.random.default_rng(0), Path(__file__).resolve().parents[1] / "datasets"
    drugs = pd.DataFrame(DRUGS, pd.Index([f"drug{k}" for k in range(len(DRUGS))], name="condition"), ["size", "charge"])
    condition = np.array(["control"] * CONTROLS + list(drugs.index[:-1].repeat(TREATED)))
    is_treated, primed = condition != "control", rng.normal(size=len(condition))
    is_a = rng.random(len(condition)) < 1 / (1 + np.exp(-4 * primed - 2.3))
    features = drugs.reindex(condition, fill_value=0).to_numpy()
    levels = np.column_stack(
        [0.7 * primed, 2.5 * (is_treated & is_a) - 1.5, 2.5 * (is_treated & ~is_a) - 1.5, features]
    )
    # The steady genes hold most of the counts, so that the programs hardly compete.
    logs = np.column_stack([levels.repeat(12, axis=1), np.full((len(condition), 20), 1.5)]) + rng.normal(0.8, 0.3, 80)
    means = np.exp(logs + rng.normal(0, 0.2, (len(condition), 1)))
    counts = csr_matrix(rng.poisson(means * rng.gamma(10, 0.1, means.shape)).astype(np.int32))
    fate = np.where(is_treated, np.where(is_a, "a", "b"), "none")
    obs = pd.DataFrame({"condition": condition, "primed": primed.round(2), "fate": fate})
    obs.index = [f"simulated{k}" for k in range(len(obs))]
    genes = [f"{name}{k}" for name in PROGRAMS for k in range(12)] + [f"steady{k}" for k in range(20)]
    anndata.AnnData(counts, obs, pd.DataFrame(index=genes)).write_h5ad(
        folder / "simulated_cells.h5ad", compression="gzip"
    )
    drugs.to_csv(folder / "simulated_drugs.csv")


if __name__ == "__main__":
    main()
