//! The fuzzer's first inputs, and each that once broke a parser.

use std::{fs, path::Path};

#[test]
fn no_kept_input_panics() {
    let (scratch, inputs) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs"));
    for target in ["expression", "table", "array", "h5ad"] {
        let files: Vec<_> = fs::read_dir(inputs.join(target)).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty());
        for file in files {
            println!("{}", file.display());
            tiltflow_fuzz::run(target, &fs::read(file).unwrap(), scratch.path());
        }
    }
}
