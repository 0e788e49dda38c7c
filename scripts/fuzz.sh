#!/usr/bin/env bash
# Usage: fuzz.sh TARGET [SECONDS]. It starts from crates/fuzz/inputs/TARGET, and leaves what it finds there as tests.
set -euo pipefail

# As cargo's wrapper, it instruments only the workspace's own crates. That needs no nightly and no second build of burn.
if [ -n "${RUSTC_WORKSPACE_WRAPPER:-}" ]; then
  coverage=(level=4 inline-8bit-counters pc-table trace-compares)
  exec "$@" -Cpasses=sancov-module "${coverage[@]/#/-Cllvm-args=-sanitizer-coverage-}" -Coverflow-checks --cfg fuzzing
fi

cd "$(dirname "$0")/.."
RUSTC_WORKSPACE_WRAPPER=$PWD/scripts/fuzz.sh cargo build --release --workspace --features libfuzzer --bin fuzz
inputs=crates/fuzz/inputs/$1 corpus=target/fuzz/$1
mkdir -p "$corpus"
FUZZ_TARGET=$1 RAYON_NUM_THREADS=1 TMPDIR=target/fuzz target/release/fuzz "$corpus" "$inputs" \
  -artifact_prefix="$inputs/" -max_total_time="${2:-600}" -timeout=20 -rss_limit_mb=1024
