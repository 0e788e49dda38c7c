//! A table as text, whatever file it came from.

use std::{
    collections::HashSet,
    fmt::{Display, Write},
    path::{Path, PathBuf},
};

use crate::{Array, Error, Kind, Result, Source, Stack, Values, names, read};

const MAX_COLUMNS: usize = 100_000;

/// One column's cells, stored end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    text: String,
    ends: Vec<usize>,
}

impl Cells {
    pub fn push(&mut self, cell: impl Display) {
        write!(self.text, "{cell}").expect("a string accepts text");
        self.ends.push(self.text.len());
    }

    /// The same, without the cost of formatting.
    pub fn push_str(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn get(&self, row: usize) -> &str {
        trim(&self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]])
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    pub fn pop(&mut self) {
        self.ends.pop();
    }
}

/// Drops the padding that people and fixed-width exports leave around a cell.
pub(crate) fn trim(cell: &str) -> &str {
    let is_tight = matches!(cell.as_bytes(), [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic());
    if is_tight {
        return cell;
    }
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

/// Named columns of text.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The file, for messages.
    pub path: PathBuf,
    /// The columns' names.
    pub names: Vec<String>,
    /// What was skipped or assumed while reading.
    pub notes: Vec<String>,
    pub(crate) columns: Vec<Cells>,
    /// Each row's line, in a text file.
    pub(crate) lines: Vec<u64>,
    /// The columns that the file itself declares to be text.
    pub(crate) declared_text: Vec<usize>,
    /// Whether every cell is a name, even one that spells a date or "NA".
    pub(crate) holds_names: bool,
}

impl Table {
    /// Reads `path` by its extension: `.npy`, idx, `.parquet`, or else delimited text. `source` settles what is ambiguous.
    pub fn read(path: &Path, source: &Source) -> Result<Self> {
        let table = match read::extension(path).as_str() {
            _ if read::is_array(path) => read::Array::read(path)?.into_table()?,
            "parquet" | "pq" => read::parquet(path)?,
            "h5ad" | "h5" | "loom" => {
                return Err(Error::content(
                    path,
                    "it is not a table. Counts are read from .h5ad files, by a model of counts",
                ));
            }
            "xls" | "xlsx" | "ods" => {
                return Err(Error::content(path, "spreadsheets are not read: save the sheet as CSV"));
            }
            "gz" | "zip" | "npz" | "bz2" | "zst" => {
                return Err(Error::content(path, "archives are not read: unpack it first"));
            }
            _ => read::csv(path, source)?,
        };
        if table.rows() == 0 {
            return Err(Error::content(path, "it has no rows of data"));
        }
        Ok(table)
    }

    /// One row, from names and values. `origin` stands for the file in messages.
    pub fn from_pairs(origin: &str, pairs: &[(String, String)]) -> Result<Self> {
        let mut table = Self::with_names(Path::new(origin), pairs.iter().map(|(name, _)| trim(name).into()).collect())?;
        table.columns.iter_mut().zip(pairs).for_each(|(cells, (_, value))| cells.push(value));
        Ok(table)
    }

    pub(crate) fn with_names(path: &Path, names: Vec<String>) -> Result<Self> {
        Self::check_width(path, names.len())?;
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !seen.insert(name.as_str())) {
            return Err(Error::content(path, format!("the name {twice:?} is used twice")));
        }
        Ok(Self { path: path.into(), columns: vec![Cells::default(); names.len()], names, ..Self::default() })
    }

    pub(crate) fn check_width(path: &Path, columns: usize) -> Result<()> {
        if columns > MAX_COLUMNS {
            return Err(Error::content(path, format!("it has {columns} columns, and the limit is {MAX_COLUMNS}")));
        }
        Ok(())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Cells::len)
    }

    /// These rows of it.
    pub(crate) fn pick(&self, rows: &[usize]) -> Self {
        let pick = |cells: &Cells| {
            let mut picked = Cells::default();
            rows.iter().for_each(|&row| picked.push(cells.get(row)));
            picked
        };
        let lines = rows.iter().filter_map(|&row| self.lines.get(row).copied()).collect();
        Self { columns: self.columns.iter().map(pick).collect(), lines, ..self.clone() }
    }

    /// The position of a column, or an error that suggests the nearest.
    pub fn find(&self, name: &str) -> Result<usize> {
        names::find("column", name, &self.names).map_err(|cause| Error::content(&self.path, cause))
    }

    /// These columns as an array. Every cell must be a number.
    pub fn numbers(&self, columns: &[usize]) -> Result<Array> {
        let parsed = self.parse(
            &columns.iter().map(|&column| (column, Some(Kind::Number))).collect::<Vec<_>>(),
            &Source::default(),
        )?;
        let cell = |k: usize| {
            let (row, place) = (k / columns.len(), k % columns.len());
            Some(parsed.columns[place].values[row])
                .filter(|value| value.is_finite())
                .ok_or_else(|| self.fault(row, columns[place], "expected a finite number"))
        };
        let values = Values::F64((0..self.rows() * columns.len()).map(cell).collect::<Result<_>>()?);
        Ok(Stack { path: self.path.clone(), shape: vec![self.rows(), columns.len()], values }.into())
    }

    /// A fault in one cell.
    pub(crate) fn fault(&self, row: usize, column: usize, cause: impl Display) -> Error {
        let place = match self.lines.get(row) {
            Some(line) => format!("line {line}, "),
            None if self.rows() == 1 => String::new(),
            None => format!("row {}, ", row + 1),
        };
        Error::content(&self.path, format!("{place}column {:?}: {cause}", self.names[column]))
    }
}
