# The Python that runs the benchmark. Set it to one that already has PyTorch to skip the download.
python := env("BENCH_PYTHON", "target/bench-env/bin/python")

# List the recipes
default:
    @just --list

# Run the tests
test:
    cargo test --release --workspace

# Check that flex, ndarray and wgpu agree. It needs a Vulkan adapter, and a software one will do
test-devices:
    cargo test --target-dir target/wgpu --workspace --features wgpu-untuned,ndarray --test devices --test launches

# Count a step's launches on a GPU with its kernels tuned, and check that the tuning is kept
count-launches:
    cargo test --target-dir target/wgpu --workspace --features wgpu,ndarray --test launches -- --nocapture

# Train on several ranks, and run the docs' examples. It needs Open MPI
test-ranks:
    cargo test --release --workspace --features mpi --test end_to_end ranks
    python3 scripts/check_docs.py target/release/tiltflow

# Install the last commit from git and from its packaged crates, and run the README's library example
check-install:
    scripts/check_install.sh

# Fuzz each parser for this many seconds. It needs a C++ compiler
fuzz seconds="600":
    for target in expression table array h5ad; do scripts/fuzz.sh $target {{seconds}} || exit; done

# Run everything that CI runs
ci:
    bash .ci/run

# Time the networks, and then every command, beside Python
bench: bench-networks bench-commands

# Time training, sampling and input gradients beside PyTorch
bench-networks *options: bench-env
    cargo build --release --example bench
    {{python}} scripts/bench.py target/release/examples/bench {{options}}

# Time the commands whose names match a pattern
bench-commands pattern="": bench-env
    cargo build --release --bin tiltflow --example bench_command
    {{python}} scripts/bench_commands.py target/release {{quote(pattern)}}

# Time two ranks against one
bench-ranks:
    cargo build --release --features mpi
    python3 scripts/bench_ranks.py target/release/tiltflow

[private]
bench-env:
    command -v {{python}} > /dev/null || (python3 -m venv target/bench-env && target/bench-env/bin/pip install torch anndata pillow pyarrow scikit-learn)

# Download the Kang cells, and train on them
kang:
    python3 scripts/fetch_kang.py
    cargo run --release -- train configs/kang.toml --resume

# Make the figures for guidance, and with an .h5ad file those for encoders
figures CELLS:
    cargo build --release
    python3 scripts/withheld_mode.py target/release/tiltflow
    python3 scripts/compare_encoders.py target/release/tiltflow {{quote(CELLS)}}

# Make the pictures in docs/images
pictures:
    cargo run --release -- train configs/digits.toml --overwrite
    cp runs/digits/preview.png docs/images/digits.png
    target/release/tiltflow sweep runs/digits --out docs/images/sweep.png
    target/release/tiltflow sample configs/mixture.json --given colour=red --guidance 5 -n 3000 --out docs/images/plain.png
    target/release/tiltflow sample configs/mixture.json --given colour=red --guidance 5 -n 3000 --exact --out docs/images/exact.png

# Train on MNIST, and make its pictures in docs/images. CLEAN holds other digits, and MASK is a 28×28 mask
mnist-pictures CLEAN MASK:
    python3 scripts/fetch_images.py mnist
    cargo run --release -- train configs/mnist.toml --resume
    cp runs/mnist/preview.png docs/images/mnist.png
    target/release/tiltflow measure {{CLEAN}} --operator mask:{{MASK}} --noise 12.75 --out runs/seen.npy
    target/release/tiltflow restore runs/mnist --measured runs/seen.npy --operator mask:{{MASK}} --noise 12.75 --clean {{CLEAN}} --out docs/images/restored.png
