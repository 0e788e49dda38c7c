//! Which row of a text file names the columns.

use std::path::Path;

use crate::{Error, Result, table::trim};

pub(super) struct Row {
    pub line: u64,
    pub cells: csv::StringRecord,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        trim(self.cells.get(column).unwrap_or(""))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(trim).filter(|cell| !cell.is_empty())
    }

    /// The number of cells, less the empty ones at the end.
    pub fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
}

/// The header is the first row that names every column in use, of which the first may go unnamed, as a data frame's index does.
/// If that row looks like data, it is a row above that names most of them.
pub(super) fn find_header(path: &Path, sample: &[Row]) -> Result<usize> {
    let (width, body) = (usual_width(sample), &sample[sample.len() / 2..]);
    let in_use: Vec<usize> = (1..width).filter(|&column| body.iter().any(|row| !row.cell(column).is_empty())).collect();
    let full = sample
        .iter()
        .position(|row| row.width() > 0 && in_use.iter().all(|&column| !row.cell(column).is_empty()))
        .unwrap_or(0);
    let partial = sample[..full].iter().position(|row| row.cells.len() >= width && 2 * row.filled().count() > width);
    let doubt = |row: &Row, cause: &str| {
        Error::content(
            path,
            format!("line {} {cause}: set data.header to the header's line, or to 0 if there is none", row.line),
        )
    };
    match (partial, looks_like_data(&sample[full..], full > 0)) {
        (Some(partial), true) if !looks_like_data(&sample[partial..], partial > 0) => Ok(partial),
        (_, true) => Err(doubt(&sample[full], "looks like data, not like a name for each column")),
        (Some(partial), false) if sample[partial].width() == width => {
            Err(doubt(&sample[partial], "could be a title, or a header that leaves a column unnamed"))
        }
        _ => Ok(full),
    }
}

pub(super) fn usual_width(rows: &[Row]) -> usize {
    let mut widths: Vec<usize> = rows.iter().map(Row::width).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or(0)
}

/// Whether the first of `rows` is like the others. Years or wavelengths may be names, beside a word and with nothing above them.
fn looks_like_data(rows: &[Row], has_rows_above: bool) -> bool {
    let (first, others) = (&rows[0], || rows[1..].iter().filter(|row| row.cells != rows[0].cells));
    let numbers = first.filled().filter(|name| is_number(name)).count();
    let counts_up = numbers > 1 && first.filled().enumerate().all(|(k, name)| name == k.to_string());
    let mut named = (0..first.width()).filter(|&column| !first.cell(column).is_empty());
    let names_numbers = named.clone().any(|k| {
        first.cell(k).contains(char::is_alphabetic)
            && !is_number(first.cell(k))
            && others().any(|row| is_number(row.cell(k)))
    });
    let recurs = named.any(|k| others().any(|row| row.cell(k) == first.cell(k)));
    let has_fraction = first.filled().any(|name| is_number(name) && name.contains(['.', ',']));
    !counts_up
        && !names_numbers
        && (numbers == first.filled().count()
            || recurs
            || (numbers > 0 && (has_rows_above || (has_fraction && first.width() < 20))))
}
