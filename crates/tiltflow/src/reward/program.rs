//! A reward from another program: a batch as CSV on its standard input, and a number for each row back.

use std::{
    io::{Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use tiltflow_data::{CsvWriter, RowWriter, names};

use crate::{Error, Observer, Result, Samples, error::require};

/// The most bytes that a program may print for each row.
const LONGEST_LINE: u64 = 1024;

pub(super) struct Program {
    words: Vec<String>,
    timeout: Duration,
    /// One copy runs at a time, since a program may keep scratch files.
    turn: Mutex<()>,
}

/// Kills its program unless that has ended.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Program {
    pub fn new(line: &str, timeout: Duration) -> Result<Self> {
        let words = shell_words::split(line).map_err(|cause| Error::Invalid(format!("--reward-cmd: {cause}")))?;
        require(!words.is_empty(), "--reward-cmd is empty")?;
        require(
            !words.iter().any(|word| ["|", "&&", "<", ">"].contains(&word.as_str())),
            "--reward-cmd is not run by a shell: for a pipeline, write a script or use sh -c '…'",
        )?;
        Ok(Self { words, timeout, turn: Mutex::new(()) })
    }

    pub fn name(&self) -> String {
        format!("--reward-cmd {}", names::printable(&self.words[0]))
    }

    /// The numbers that it prints. The error is a cause.
    pub fn run(&self, samples: &Samples, observer: &dyn Observer) -> std::result::Result<Vec<f64>, String> {
        let mut csv = Vec::new();
        let written = CsvWriter::new(&mut csv, &samples.headings).map(Box::new);
        written
            .and_then(|mut writer| writer.write(&samples.values).and_then(|()| writer.finish()))
            .expect("memory takes it");
        let most = LONGEST_LINE * (samples.rows().len() as u64 + 1);
        let (status, printed) = self.exchange(csv, most, observer)?;
        if printed.len() as u64 == most {
            return Err(format!("it printed over {LONGEST_LINE} bytes for each sample, where one number is expected"));
        }
        if !status.success() {
            return Err(format!("it failed, with {status}"));
        }
        let text = String::from_utf8_lossy(&printed);
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let number = |(number, line): (usize, &str)| {
            let shown: String = line.chars().take(60).collect();
            line.trim().parse().map_err(|_| format!("line {number} of its output is {shown:?}, not a number"))
        };
        lines.map(number).collect()
    }

    fn exchange(
        &self,
        input: Vec<u8>,
        most: u64,
        observer: &dyn Observer,
    ) -> std::result::Result<(ExitStatus, Vec<u8>), String> {
        let (_turn, started) = (self.turn.lock(), Instant::now());
        let child =
            Command::new(&self.words[0]).args(&self.words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut running = Running(child.map_err(|cause| format!("it cannot be started: {cause}"))?);
        let (mut stdin, stdout) = running.0.stdin.take().zip(running.0.stdout.take()).expect("both are piped");
        // Neither thread is waited for, since a program's own children may hold its pipes open.
        // A program that stops reading is judged by what it prints.
        thread::spawn(move || stdin.write_all(&input));
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut printed = Vec::new();
            sender.send(stdout.take(most).read_to_end(&mut printed).map(|_| printed))
        });
        let mut printed = None;
        while !observer.should_stop() && started.elapsed() < self.timeout {
            match printed.take() {
                None => printed = receiver.recv_timeout(Duration::from_millis(50)).ok(),
                Some(bytes) => match running.0.try_wait().map_err(|cause| cause.to_string())? {
                    Some(status) => return Ok((status, bytes.map_err(|cause| cause.to_string())?)),
                    None => {
                        printed = Some(bytes);
                        thread::sleep(Duration::from_micros(200));
                    }
                },
            }
        }
        Err(format!("it had not finished a batch after {:.1?}: --reward-timeout sets the limit", started.elapsed()))
    }
}
