"""Runs every shell example in the docs and in `--help`, in a scratch folder, with training cut to a few steps.

Usage: check_docs.py BINARY. The binary needs the `mpi` feature. Random images stand in for MNIST.
"""

import gzip
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT, BINARY = Path(__file__).resolve().parents[1], Path(sys.argv[1]).resolve()
# .ci/run and `just check-install` run cargo, and `just mnist-pictures` downloads.
RUN_ELSEWHERE = ("cargo ", "python3 scripts/fetch_")
SHORTER = [
    (r"(?m)^minutes = [\d.]+", "steps = 60"),
    (r"train\.minutes=[\d.]+", "train.steps=60"),
    (r"(tiltflow init .*?) > ", r"\1 | sed 's/^minutes = 2/steps = 60/' > "),
    (r"(tiltflow (distill|finetune) \S+)", r"\1 --steps 3"),
    (r"(runs/mnist) -n 2000", r"\1 -n 20"),
    (r"tiltflow train (?!.*--resume)", "tiltflow train --overwrite "),
    (r"(tiltflow (distill|finetune) )", r"\1--overwrite "),
    (r"(mpirun|srun) .*?tiltflow", "mpirun --allow-run-as-root --oversubscribe -n 2 tiltflow"),
]
# The examples of `--help` come last, and use what the pages have made.
HELP_INPUTS = """cp datasets/penguins.csv .; cp synthetic.csv samples.csv; cp new.csv new_simulations.csv
tiltflow sample runs/digits -n 2 --out clean.npy; tiltflow measure clean.npy --operator blur:1 --out blurred.npy"""


def shortened(text: str) -> str:
    for pattern, replacement in SHORTER:
        text = re.sub(pattern, replacement, text)
    return text


def run(script: str) -> None:
    for line in shortened(script).splitlines():
        if line.strip() and not line.strip().startswith(("#", *RUN_ELSEWHERE)):
            print(line.strip(), flush=True)
            done = subprocess.run(["bash", "-eo", "pipefail", "-c", line], capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)


def prepare() -> None:
    for folder in ["configs", "datasets", "scripts"]:
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("*mnist", "kang"))
    for config in Path("configs").glob("*.toml"):
        config.write_text(shortened(config.read_text()))
    random.seed(0)
    Path("datasets/mnist").mkdir()
    images = struct.pack(">4I", 0x803, 200, 28, 28) + random.randbytes(200 * 28 * 28)
    Path("datasets/mnist/train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    labels = struct.pack(">2I", 0x801, 200) + bytes(range(10)) * 20
    Path("datasets/mnist/train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    os.environ |= {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "SLURM_ARRAY_TASK_ID": "1"}


def main() -> None:
    prepare()
    readme = (ROOT / "README.md").read_text()
    run("tiltflow train configs/digits.toml")
    pages = list(dict.fromkeys(re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)\)", readme, re.M)))
    if {ROOT / page for page in pages} != set(ROOT.glob("docs/*.md")):
        sys.exit("the README's table must list every page")
    for text in [readme, *((ROOT / page).read_text() for page in pages)]:
        # A config is saved under the last name that the text gave.
        for block in re.finditer(r"^( *)```(sh|toml)\n(.*?)^\1```", text, re.M | re.S):
            body = re.sub(f"(?m)^{block[1]}", "", block[3])
            if block[2] == "sh":
                run(body)
            elif names := re.findall(r"`(\w+\.toml)`", text[: block.start()]):
                Path(names[-1]).write_text(shortened(body))
    run(HELP_INPUTS)
    for command in re.findall(r"^  (?!help)([a-z]+) ", subprocess.check_output([BINARY, "--help"], text=True), re.M):
        examples = re.findall(r"^  tiltflow .*", subprocess.check_output([BINARY, command, "--help"], text=True), re.M)
        run("\n".join(examples) or f"echo '{command} has no example' >&2; false")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
