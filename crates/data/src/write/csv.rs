//! Comma-separated UTF-8 in which no text runs as a spreadsheet formula.

use std::{
    borrow::Cow,
    fmt::Write as _,
    io::{self, Write},
};

use crate::{Heading, RowWriter};

/// Whether a spreadsheet would run the text, or would once its leading apostrophes were gone.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        && text.contains(char::is_alphanumeric)
        && !is_number()
}

/// An apostrophe makes a spreadsheet show a formula as text.
fn guard(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// The inverse of [`guard`].
pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

/// Writes a header, then rows.
pub struct CsvWriter<W: Write> {
    out: csv::Writer<W>,
    headings: Vec<Heading>,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header.
    pub fn new(out: W, headings: &[Heading]) -> io::Result<Self> {
        let mut out = csv::Writer::from_writer(out);
        out.write_record(headings.iter().map(|heading| guard(&heading.name).into_owned())).map_err(system_error)?;
        let mut headings = headings.to_vec();
        headings
            .iter_mut()
            .flat_map(|heading| &mut heading.levels)
            .for_each(|level| *level = guard(level).into_owned());
        Ok(Self { out, headings })
    }
}

impl<W: Write> RowWriter for CsvWriter<W> {
    fn write(&mut self, values: &[f64]) -> io::Result<()> {
        let mut cell = String::new();
        for row in values.chunks_exact(self.headings.len()) {
            for (heading, &value) in self.headings.iter().zip(row) {
                cell.clear();
                write!(cell, "{}", heading.show(value)).map_err(io::Error::other)?;
                self.out.write_field(&cell).map_err(system_error)?;
            }
            self.out.write_record(None::<&[u8]>).map_err(system_error)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.flush()
    }
}

/// Keeps the error's kind, so that a closed pipe can be told from a full disk.
fn system_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
