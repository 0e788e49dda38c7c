//! Single cells: counts and their annotations, as an .h5ad file holds them.

mod counts;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub use self::counts::Counts;
use crate::{Heading, Kind, Result, Table, extension};

/// Whether the name is that of an AnnData file.
pub fn is_cells(path: &Path) -> bool {
    extension(path) == "h5ad"
}

/// A column of `obs`.
#[derive(Clone, Debug, PartialEq)]
pub enum Annotation {
    /// Numbers, with NaN where one is missing.
    Numbers(Vec<f64>),
    /// True and false, with none missing.
    Truths(Vec<bool>),
    /// Each cell's index among some texts, or −1 where it is missing.
    Levels(Vec<String>, Vec<i32>),
}

impl Annotation {
    /// The values of a column with this heading.
    pub fn of(heading: &Heading, values: Vec<f64>) -> Self {
        if heading.is_numeric() {
            return Self::Numbers(values);
        }
        Self::of_texts(values.into_iter().map(|value| (!value.is_nan()).then(|| heading.show(value).to_string())))
    }

    fn of_texts(texts: impl Iterator<Item = Option<String>>) -> Self {
        let mut levels = indexmap::IndexSet::new();
        let codes = texts.map(|text| text.map_or(-1, |text| levels.insert_full(text).0 as i32)).collect();
        Self::Levels(levels.into_iter().collect(), codes)
    }

    pub(crate) fn heading(&self, name: &str) -> Heading {
        match self {
            Self::Numbers(_) => Heading::new(name, Kind::Number),
            Self::Truths(_) => Heading::new(name, Kind::Boolean),
            Self::Levels(levels, _) => Heading { levels: levels.clone(), ..Heading::new(name, Kind::Category) },
        }
    }

    /// One cell's value as text, which is empty if it is missing.
    pub fn text(&self, row: usize) -> String {
        match self {
            Self::Numbers(values) => {
                Some(values[row]).filter(|value| !value.is_nan()).map_or(String::new(), |value| value.to_string())
            }
            Self::Truths(values) => values[row].to_string(),
            Self::Levels(levels, codes) => levels.get(codes[row] as usize).cloned().unwrap_or_default(),
        }
    }

    /// The values of these cells.
    fn pick(&self, rows: &[usize]) -> Self {
        fn picked<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| values[row]).collect()
        }
        match self {
            Self::Numbers(values) => Self::Numbers(picked(values, rows)),
            Self::Truths(values) => Self::Truths(picked(values, rows)),
            Self::Levels(levels, codes) => Self::Levels(levels.clone(), picked(codes, rows)),
        }
    }
}

/// What a file says of its cells besides their counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Obs {
    /// Each cell's name.
    pub names: Vec<String>,
    /// The columns, by name.
    pub columns: indexmap::IndexMap<String, Annotation>,
}

impl Obs {
    /// Those of these cells.
    pub fn pick(&self, rows: &[usize]) -> Self {
        let columns = self.columns.iter().map(|(name, values)| (name.clone(), values.pick(rows))).collect();
        Self { names: rows.iter().map(|&row| self.names[row].clone()).collect(), columns }
    }
}

/// An .h5ad file's content.
#[derive(Clone, Debug)]
pub struct Cells {
    /// The file, for messages.
    pub path: PathBuf,
    /// The counts.
    pub counts: Counts,
    /// The annotations.
    pub obs: Obs,
    /// The settings that a file of samples keeps in `uns/tiltflow`, by name.
    pub settings: Vec<(String, Vec<String>)>,
    /// Where the counts were found, if not in X.
    pub notes: Vec<String>,
}

impl Cells {
    /// The annotations as a table, so that they mean what they would in any other file.
    pub fn table(&self) -> Result<Table> {
        let mut table = Table::with_names(&self.path, self.obs.columns.keys().cloned().collect())?;
        for (column, (cells, values)) in table.columns.iter_mut().zip(self.obs.columns.values()).enumerate() {
            (0..self.counts.rows()).for_each(|row| cells.push(values.text(row)));
            table.declared_text.extend(matches!(values, Annotation::Levels(..)).then_some(column));
        }
        Ok(table)
    }
}
