//! The binary, driven as a user would.

mod cells;
mod configs;
mod faults;
mod few_steps;
mod finetune;
mod format;
mod guidance;
mod images;
mod imputation;
mod latent;
mod ranks;
mod restore;
mod reward;
mod runs;
mod sampling;
mod shards;
mod tables;
mod terminal;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use tiltflow_kernels::{Purpose, Stream};

/// A scratch folder in which commands run.
struct Desk(tempfile::TempDir);

/// A file of the repository, by its path from the root.
fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

impl Desk {
    /// With copies of `configs/` and `datasets/`.
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        ["configs", "datasets"].into_iter().for_each(|folder| desk.copy(&shipped(folder), folder));
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Copies the files in a folder to the folder `name`.
    fn copy(&self, folder: &Path, name: &str) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            self.write(&format!("{name}/{}", path.file_name().unwrap().display()), fs::read(&path).unwrap());
        }
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write_npy(&self, name: &str, shape: &[u64], values: &[f64]) {
        use tiltflow_data::RowWriter;
        let mut writer =
            Box::new(tiltflow_data::NpyWriter::new(fs::File::create(self.path(name)).unwrap(), shape).unwrap());
        writer.write(values).unwrap();
        writer.finish().unwrap();
    }

    /// Writes `NAME.csv` with `row` for each of `rows` rows, and `NAME.toml` with `settings` after its path.
    fn table(&self, name: &str, header: &str, rows: usize, settings: &str, mut row: impl FnMut(&mut Stream) -> String) {
        let mut stream = Stream::new(7, Purpose::Sample);
        self.write(
            &format!("{name}.csv"),
            (0..rows).fold(format!("{header}\n"), |text, _| text + &row(&mut stream) + "\n"),
        );
        self.write(&format!("{name}.toml"), format!("[data]\npath = \"{name}.csv\"\n{settings}\n"));
    }

    /// The line is split at spaces, except within single quotes.
    fn command(&self, line: &str) -> Command {
        let words = line
            .split('\'')
            .enumerate()
            .flat_map(|(k, part)| if k % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        let mut command = Command::new(env!("CARGO_BIN_EXE_tiltflow"));
        command.args(words).current_dir(self.0.path());
        if !line.contains("--threads") {
            command.arg("--threads=1");
        }
        command
    }

    fn output(&self, line: &str, code: i32) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(code), "{line}\n{stderr}");
        (stdout, stderr)
    }

    /// Runs a command that must succeed, and returns its standard output.
    fn run(&self, line: &str) -> String {
        self.output(line, 0).0
    }

    fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn notes(&self, line: &str) -> String {
        self.output(line, 0).1
    }

    /// Runs a command that must fail with a message that holds each of `words`.
    fn refuses(&self, line: &str, words: &[&str]) {
        let (_, message) = self.output(line, 1);
        assert!(words.iter().all(|word| message.contains(word)), "{line}\n{message}");
    }
}

/// The step that a run's checkpoint holds, if it has one.
fn checkpoint_step(desk: &Desk, run: &str) -> Option<u64> {
    let bytes = fs::read(desk.path(&format!("{run}/checkpoint.safetensors"))).ok()?;
    let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    serde_json::from_str::<serde_json::Value>(&header.metadata().as_ref().unwrap()["progress"]).unwrap()[0]["step"]
        .as_u64()
}

fn texts(csv: &str, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let column = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|row| row.unwrap()[column].into()).collect()
}

fn numbers(csv: &str, name: &str) -> Vec<f64> {
    texts(csv, name).iter().map(|cell| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() }).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>()).sqrt()
}

fn share<T>(values: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    values.iter().filter(|value| holds(value)).count() as f64 / values.len() as f64
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}
