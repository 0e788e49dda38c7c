//! What the fuzzer runs. Any bytes may be refused, but none may panic, hang or exhaust memory.

use std::path::Path;

use tiltflow_data::{Array, Cells, Dataset, Source};
use tiltflow_sampler::{formula::Formula, logic};

/// Gives `bytes` to the parsers of one target: `expression`, `table`, `array` or `h5ad`. Files go in `scratch`.
pub fn run(target: &str, bytes: &[u8], scratch: &Path) {
    let file = |name: &str| {
        let path = scratch.join(name);
        std::fs::write(&path, bytes).map(|()| path).expect("the scratch folder takes it")
    };
    match target {
        "expression" => expression(&String::from_utf8_lossy(bytes)),
        "table" => _ = Dataset::load(&Source::new(file("input.txt"))),
        "array" => {
            let (npy, idx) = (file("input.npy"), file("input.idx"));
            _ = (Array::read(&npy), Array::read_complex(&npy), Array::read(&idx));
        }
        "h5ad" => _ = Cells::read(&file("input.h5ad"), None).map(|cells| cells.table()),
        _ => panic!("the targets are expression, table, array and h5ad"),
    }
}

fn expression(text: &str) {
    let level = |(name, value): &logic::Written| Ok((name.len() % 4, value.len() as u32 % 3));
    let solved = logic::parse(text).and_then(|written| written.resolve(&level)?.solutions(&[3; 4], 2));
    let evaluated = Formula::parse(text).map(|formula| formula.evaluate(&vec![0.5; formula.leaves.len()]));
    solved.err().into_iter().chain(evaluated.err()).for_each(|fault| _ = fault.render(text));
}
