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
    cargo test --target-dir target/wgpu --workspace --features wgpu,ndarray --test devices

# Run everything that CI runs
ci:
    bash .ci/run

# Time training, sampling and input gradients beside PyTorch
bench *options:
    cargo build --release --example bench
    command -v {{python}} > /dev/null || (python3 -m venv target/bench-env && target/bench-env/bin/pip install torch numpy)
    {{python}} scripts/bench.py target/release/examples/bench {{options}}

# Make the pictures in docs/images
pictures:
    cargo run --release -- train configs/digits.toml --overwrite
    cp runs/digits/preview.png docs/images/digits.png
    target/release/tiltflow sweep runs/digits --out docs/images/sweep.png
    target/release/tiltflow sample configs/mixture.json --given colour=red --guidance 5 -n 3000 --out docs/images/plain.png
    target/release/tiltflow sample configs/mixture.json --given colour=red --guidance 5 -n 3000 --exact --out docs/images/exact.png

# Train on MNIST, and make its pictures in docs/images. CLEAN holds other digits, and MASK is a 28×28 mask
mnist-pictures CLEAN MASK:
    cargo run --release -- train configs/mnist.toml --resume
    cp runs/mnist/preview.png docs/images/mnist.png
    target/release/tiltflow measure {{CLEAN}} --operator mask:{{MASK}} --noise 12.75 --out runs/seen.npy
    target/release/tiltflow restore runs/mnist --measured runs/seen.npy --operator mask:{{MASK}} --noise 12.75 --clean {{CLEAN}} --out docs/images/restored.png
