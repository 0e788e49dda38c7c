//! The fuzzer's entry point. `scripts/fuzz.sh` builds and runs it.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));
static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a scratch folder"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tiltflow_fuzz::run(&TARGET, bytes, SCRATCH.path()));
