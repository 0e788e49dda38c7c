#!/usr/bin/env bash
# Installs the last commit as a stranger would, outside the checkout: from git, from the packaged crates, and as a library.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Only the dependencies' builds are shared.
export CARGO_TARGET_DIR=$root/target
cd "$scratch"

first_job() {
  mkdir "$1/job" && cd "$1/job"
  awk 'BEGIN { print "size,kind"; for (k = 0; k < 500; k++) print rand() + k % 2 "," (k % 2 ? "big" : "small") }' > new.csv
  ../bin/tiltflow init new.csv > new.toml
  ../bin/tiltflow train new.toml --set train.steps=200
  [ "$(../bin/tiltflow sample runs/new -n 50 | grep -cE '^-?[0-9.]+,(big|small)$')" = 50 ]
}

cargo install --locked --git "file://$root" --root from-git tiltflow
(first_job from-git)

git clone -q "$root" clone
cargo package --manifest-path clone/Cargo.toml --workspace --exclude tiltflow-fuzz --no-verify --target-dir packaged
mkdir crates .cargo
echo '[patch.crates-io]' > .cargo/config.toml
for crate in packaged/package/*.crate; do
  tar -xzf "$crate" -C crates
  name=$(basename "$crate" .crate)
  [[ $name = tiltflow-[0-9]* ]] && main=$PWD/crates/$name || echo "${name%-*}.path = 'crates/$name'" >> .cargo/config.toml
done
cargo install --locked --config .cargo/config.toml --path "$main" --root from-crates
(first_job from-crates)

cargo new -q --vcs none example && cd example
echo "tiltflow.path = '$main'" >> Cargo.toml
cp "$main/Cargo.lock" "$root/datasets/penguins.csv" .
sed -n '/^```rust/,/^```$/{/```/!p}' "$root/README.md" > src/main.rs
cargo run --release --config 'profile.release.strip="debuginfo"'
