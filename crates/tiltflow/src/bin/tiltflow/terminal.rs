//! Notes, the progress bar and Ctrl-C.

use std::{
    io::Write,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use indicatif::{ProgressBar, ProgressStyle};
use tiltflow::{Observer, Status};

const TICKS: u64 = 10_000;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Reports on standard error. The bar is drawn only on a terminal.
pub struct Terminal {
    quiet: bool,
    bar: OnceLock<ProgressBar>,
}

/// From now on the first Ctrl-C or SIGTERM asks the job to stop, and a second ends the process.
pub fn catch_interrupts() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
    })
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, bar: OnceLock::new() }
    }

    /// Removes the bar, before a result is printed.
    pub fn clear(&self) {
        self.bar.get().map(ProgressBar::finish_and_clear);
    }
}

impl Observer for Terminal {
    fn note(&self, text: &str) {
        if !self.quiet || text.starts_with("warning") {
            let print = || writeln!(std::io::stderr(), "{text}").unwrap_or_default();
            self.bar.get().map_or_else(print, |bar| bar.suspend(print));
        }
    }

    fn status(&self, Status { done, count, loss }: Status) {
        if self.quiet {
            return;
        }
        let template = if done.is_some() {
            "{wide_bar} {msg}, {eta} left"
        } else {
            "{spinner} {elapsed}: {msg}, until it stops improving"
        };
        let bar = self.bar.get_or_init(|| ProgressBar::new(TICKS));
        bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        bar.set_position((done.unwrap_or(0.0) * TICKS as f64) as u64);
        bar.set_message(loss.map_or_else(
            || format!("{:.0}%", 100.0 * done.unwrap_or(0.0)),
            |loss| format!("step {count}, loss {loss:.4}"),
        ));
    }

    fn should_stop(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}
