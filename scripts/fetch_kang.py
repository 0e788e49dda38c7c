"""Downloads the blood cells of Kang et al. 2018 (38 MB, from scverse) into datasets/kang, and checks them."""

from pathlib import Path

from fetch_images import fetch

ADDRESS = "https://exampledata.scverse.org/pertpy/kang_2018.h5ad"
SHA256 = "e6a5adac64dcdeb36eaba27db49b63e0c64bb0ed4a64c6705971506b41c39830"

if __name__ == "__main__":
    fetch(ADDRESS, SHA256, Path(__file__).resolve().parents[1] / "datasets" / "kang" / "kang_2018.h5ad")
