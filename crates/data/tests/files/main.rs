//! Reading, encoding and writing, through the public interface.

mod arrays;
mod cells;
mod codec;
mod images;
mod text;

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use tiltflow_data::{Column, Dataset, Result, Source, Table};

fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

/// Runs `read` on a source whose file holds `content`.
fn with_file<T>(name: &str, content: impl AsRef<[u8]>, mut source: Source, read: impl FnOnce(&Source) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    source.path = folder.path().join(name);
    std::fs::write(&source.path, content).unwrap();
    read(&source)
}

fn columns(name: &str, content: impl AsRef<[u8]>, source: Source) -> Result<Vec<Column>> {
    with_file(name, content, source, |source| {
        let table = Table::read(&source.path, source)?;
        Ok(table.parse(&(0..table.names.len()).map(|column| (column, None)).collect::<Vec<_>>(), source)?.columns)
    })
}

/// Each column as `name kind: value|value|…`.
fn describe(columns: &[Column]) -> Vec<String> {
    let values = |column: &Column| {
        column.values.iter().map(|&value| column.heading.show(value).to_string()).collect::<Vec<_>>().join("|")
    };
    columns
        .iter()
        .map(|column| format!("{} {}: {}", column.heading.name, column.heading.kind, values(column)))
        .collect()
}

#[track_caller]
fn read(text: &str) -> Vec<String> {
    describe(&columns("t.csv", text, Source::default()).unwrap())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

fn dataset(text: &str, source: Source) -> Result<Dataset> {
    with_file("t.csv", text, source, Dataset::load)
}
