//! The `[data]` section of a config.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Kind, Result};

/// Where the data is, and how to read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// A table, a `.npy` or idx array, a folder of images, or an .h5ad file of counts.
    pub path: PathBuf,
    /// The columns that are conditions. Every other column is generated.
    pub given: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Rows that share this column's value stay on one side of the validation split.
    pub group: Option<String>,
    /// Height, width and perhaps channels, if the generated columns are the pixels of an image.
    pub shape: Option<Vec<usize>>,
    /// Whether three axes are a volume, and not an image with channels.
    pub volume: bool,
    /// The height and width to which images are scaled and cropped.
    pub resize: Option<[usize; 2]>,
    /// Whether training sees half of the images mirrored left to right.
    pub flip: bool,
    /// A table or an array with the conditions of each row of `path`. For a folder, one column names the files.
    pub labels: Option<PathBuf>,
    /// Vector conditions by name, each a `.npy` file with a row for each row of `path`.
    pub vectors: BTreeMap<String, PathBuf>,
    /// The column that names the intervention. The model then learns what becomes of a control under it.
    pub treatment: Option<String>,
    /// Its value on untreated rows, if not `control`.
    pub control: Option<String>,
    /// The columns within which a treated row may be paired with a control.
    #[serde(rename = "match")]
    pub matched: Vec<String>,
    /// A column that a treated row shares with its own control, where true pairs are known.
    pub pair: Option<String>,
    /// A table with a row of numbers for each treatment, which stand for it in place of a learned embedding.
    pub features: Option<PathBuf>,
    /// The column of doses.
    pub dose: Option<String>,
    /// Where an .h5ad file holds its counts: `X`, `raw` or a layer's name.
    pub layer: Option<String>,
    /// Keep only this many of its genes, the most variable.
    pub genes: Option<usize>,
    /// Kinds of columns, in place of the inferred ones.
    pub kinds: BTreeMap<String, Kind>,
    /// The least value that a column's samples may take.
    pub min: BTreeMap<String, f64>,
    /// The greatest value that a column's samples may take.
    pub max: BTreeMap<String, f64>,
    /// The character between cells, in place of the detected one.
    pub separator: Option<char>,
    /// The line that names the columns, counted from 1, or 0 if none does.
    pub header: Option<u64>,
    /// The decimal mark, `.` or `,`, for numbers such as 1,234 that could be read either way.
    pub decimal: Option<char>,
    /// The order within dates such as 01/02/2024 that could be read either way.
    pub dates: Option<DateOrder>,
    /// The texts that mean a missing cell, in place of the usual ones. An empty cell always does.
    pub missing: Option<Vec<String>>,
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

impl Source {
    /// The file at `path`, with nothing else set.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The settings that also hold for other files about the same data: how values are spelt, but not how the file is laid out.
    pub fn for_other_file(&self) -> Self {
        Self { decimal: self.decimal, dates: self.dates, missing: self.missing.clone(), ..Self::default() }
    }

    /// The settings for reading `path`: all of them if it is this very file.
    pub fn for_file(&self, path: &std::path::Path) -> Self {
        let is_own = path.canonicalize().is_ok_and(|path| self.path.canonicalize().is_ok_and(|own| own == path));
        if is_own { self.clone() } else { self.for_other_file() }
    }

    /// The treatment of untreated rows.
    pub fn control(&self) -> &str {
        self.control.as_deref().unwrap_or("control")
    }

    /// The same, with every path absolute.
    pub fn absolute(&self) -> Result<Self> {
        let mut source = self.clone();
        for path in source.paths_mut() {
            *path = std::path::absolute(&path).map_err(Error::io(&path))?;
        }
        Ok(source)
    }

    /// Every path in the section.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        std::iter::once(&mut self.path)
            .chain(&mut self.labels)
            .chain(self.vectors.values_mut())
            .chain(&mut self.features)
    }
}
