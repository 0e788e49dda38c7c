"""Downloads MNIST or Fashion-MNIST into datasets/, and checks it.

Usage: fetch_images.py mnist|fashion-mnist [FOLDER]. With FOLDER, the files are copied from there instead.
"""

import gzip
import hashlib
import sys
import urllib.request
from pathlib import Path

FILES = ["train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"]
# Each set's address, and the SHA-256 of each file once unpacked, since copies differ in how they were packed.
SETS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    ),
}


def fetch(address: str, digest: str, target: Path) -> None:
    try:
        with urllib.request.urlopen(address, timeout=60) as response:
            packed = response.read()
        is_sound = hashlib.sha256(gzip.decompress(packed) if target.suffix == ".gz" else packed).hexdigest() == digest
    except (OSError, EOFError) as cause:
        sys.exit(f"{address}: {cause}")
    if not is_sound:
        sys.exit(f"{address}: its checksum is wrong, so it was not saved")
    target.parent.mkdir(exist_ok=True)
    partial = target.with_name(f".partial-{target.name}")
    partial.write_bytes(packed)
    partial.replace(target)
    print(target)


def main(arguments: list[str]) -> None:
    if len(arguments) not in (1, 2) or arguments[0] not in SETS:
        sys.exit(__doc__)
    source, *digests = SETS[arguments[0]]
    if len(arguments) == 2:
        source = Path(arguments[1]).resolve().as_uri()
    for name, digest in zip(FILES, digests, strict=True):
        fetch(f"{source}/{name}", digest, Path(__file__).resolve().parents[1] / "datasets" / arguments[0] / name)


if __name__ == "__main__":
    main(sys.argv[1:])
