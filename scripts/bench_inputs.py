"""Random data for bench_commands.py, and the Python that does the same jobs on it."""

from collections.abc import Callable
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OrdinalEncoder, QuantileTransformer

RNG = np.random.default_rng(0)


def table(rows: int, numbers: int, categories: int) -> pd.DataFrame:
    """Columns that share a few hidden factors, with the class in `label`."""
    mixing = np.random.default_rng(1).normal(size=(3, numbers + categories + 1))
    values = RNG.normal(size=(rows, 3)) @ mixing + RNG.normal(size=(rows, numbers + categories + 1))
    levels = np.array(["low", "middle", "high"])[np.digitize(values[:, numbers:], [-0.7, 0.7])]
    names = [f"c{k}" for k in range(categories)] + ["label"]
    real = pd.DataFrame(values[:, :numbers].round(4)).add_prefix("x")
    return pd.concat([real, pd.DataFrame(levels, columns=names)], axis=1)


def images(count: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Blobs, and whether each is wide."""
    axis, wide = np.linspace(-1, 1, side, dtype=np.float32), RNG.integers(2, size=count)
    down, across = (
        np.exp(-(((axis - RNG.uniform(-0.5, 0.5, (count, 1))) * 4 / (1 + k)) ** 2)) for k in (0, wide[:, None])
    )
    return (255 * down[:, :, None] * across[:, None, :]).astype(np.uint8), wide


def cells(count: int, genes: int) -> anndata.AnnData:
    treated = RNG.integers(2, size=count)
    rates = RNG.gamma(0.3, 0.5, (2, genes))
    blocks = [sparse.csr_matrix(RNG.poisson(rates[part]).astype(np.int32)) for part in np.array_split(treated, 20)]
    obs = pd.DataFrame({"condition": pd.Categorical.from_codes(treated, ["control", "drug"])}).rename(index=str)
    return anndata.AnnData(sparse.vstack(blocks, format="csr"), obs)


def write_folder(pixels: np.ndarray, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for k, image in enumerate(pixels):
        Image.fromarray(image).save(folder / f"{k}.png")


def load_table(path: Path) -> None:
    frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    QuantileTransformer(n_quantiles=100, output_distribution="normal").fit_transform(frame.select_dtypes("number"))
    OrdinalEncoder().fit_transform(frame.select_dtypes(exclude="number"))


def load_images(path: Path) -> None:
    pixels = np.stack([Image.open(file) for file in path.iterdir()]) if path.is_dir() else np.load(path)
    pixels.mean(0, dtype=np.float32), pixels.std(dtype=np.float32), pixels.min(), pixels.max()


def load_cells(path: Path) -> None:
    counts = anndata.read_h5ad(path).X.astype(np.float32)
    depths = np.asarray(counts.sum(1)).ravel()
    logged = (sparse.diags(np.median(depths) / depths) @ counts).log1p()
    counts.sum(0), logged.mean(0), logged.power(2).mean(0)


def load(path: Path) -> None:
    {".csv": load_table, ".parquet": load_table, ".h5ad": load_cells}.get(path.suffix, load_images)(path)


def decoded(frame: pd.DataFrame, write: Callable[[], object]) -> None:
    """Takes as many normal values back to the columns' units, then writes."""
    numbers = frame.select_dtypes("number").to_numpy()
    scale = QuantileTransformer(n_quantiles=100, output_distribution="normal").fit(numbers[:200])
    scale.inverse_transform(RNG.normal(size=numbers.shape)).round(4)
    write()


def drawn(counts: anndata.AnnData, write: Callable[[], object]) -> None:
    """Draws as many negative binomial counts, then writes."""
    means = counts.X[:100].toarray().mean(0) + 1e-3
    for _ in range(10):
        sparse.csr_matrix(RNG.negative_binomial(3, 3 / (3 + means), (counts.n_obs // 10, counts.n_vars)))
    write()


def compare(real_path: str, made_path: str) -> None:
    """The figures of `tiltflow compare` on as many rows, though without those of a perfect model."""
    frames = [pd.read_csv(real_path), pd.read_csv(made_path)]
    both = pd.concat(frames).apply(lambda column: column if column.dtype.kind == "f" else column.factorize()[0])
    real, made = np.split(both.to_numpy(np.float32), [len(frames[0])])
    stats.ks_2samp(real, made, method="asymp")
    few = [side[:50_000] for side in (real, made)]
    directions = RNG.normal(size=(128, real.shape[1])).astype(np.float32)
    for side in few:
        np.corrcoef(side.T), np.sort(directions @ side.T)
    trees = HistGradientBoostingClassifier(max_iter=80, max_depth=5, max_bins=63, early_stopping=False)
    cross_val_score(trees, np.concatenate(few), np.repeat([0, 1], list(map(len, few))), cv=2, scoring="roc_auc")
    probes = np.clip(2_000_000_000 // real.size, 100, 2000)
    search = NearestNeighbors(n_neighbors=2, algorithm="brute", metric="manhattan").fit(real)
    search.kneighbors(np.concatenate([real[:probes], made[:probes]]))
