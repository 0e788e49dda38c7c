//! The conditions that a user asks for, checked and encoded.

use std::{collections::HashSet, path::Path};

use crate::{Array, Codec, Coding, Error, Obs, Result, Source, Table, names, read::is_array};

/// Rows of conditions.
#[derive(Clone, Debug)]
pub struct Query {
    /// The number of rows. With nothing given there is one.
    pub rows: usize,
    /// Warnings, and what was ignored.
    pub notes: Vec<String>,
    /// The annotations of the states before, if they are cells.
    pub obs: Option<Obs>,
    /// For each of the codec's conditions, if it is given: its values in the data's units, for one row or for each.
    values: Vec<Option<Vec<f64>>>,
    /// The same in model units.
    features: Vec<Option<Vec<f32>>>,
}

impl Query {
    /// Gives each (name, value). The value of a vector is the path of a `.npy` file. `origin` names the flag in messages.
    pub fn from_pairs(codec: &Codec, origin: &str, pairs: &[(String, String)]) -> Result<Self> {
        let count = codec.conditions.len();
        let mut query =
            Self { rows: 1, notes: Vec::new(), obs: None, values: vec![None; count], features: vec![None; count] };
        pairs.iter().try_for_each(|(name, value)| query.give(codec, origin, name, value))?;
        Ok(query)
    }

    /// Whether any condition is given.
    pub fn gives_any(&self) -> bool {
        self.values.iter().any(Option::is_some)
    }

    /// Gives one more condition.
    pub fn give(&mut self, codec: &Codec, origin: &str, name: &str, value: &str) -> Result<()> {
        let index = codec.condition(name).map_err(|cause| Error::content(origin, cause))?;
        match codec.conditions[index].coding {
            Coding::Vector(_) => self.give_vector(codec, index, Array::read(Path::new(value))?),
            Coding::State(_) => Err(Error::content(origin, "the states before are given by --from FILE")),
            _ => self.give_columns(
                codec,
                &Table::from_pairs(origin, &[(name.into(), value.into())])?,
                &[(0, index)],
                &Source::default(),
            ),
        }
    }

    /// Gives a row of conditions for each row of a file. `source` holds the training file's settings.
    pub fn give_file(&mut self, codec: &Codec, path: &Path, source: &Source) -> Result<()> {
        if !is_array(path) {
            let table = Table::read(path, &source.for_other_file())?;
            if self.give_table(codec, &table, source)? == 0 {
                return Err(Error::content(
                    path,
                    codec.condition(&table.names[0]).err().unwrap_or("it has no column that is a condition".into()),
                ));
            }
            return Ok(());
        }
        let open: Vec<usize> = (0..self.values.len())
            .filter(|&index| self.values[index].is_none() && Some(index) != codec.state())
            .collect();
        let (vectors, columns): (Vec<usize>, Vec<usize>) =
            open.iter().partition(|&&index| codec.conditions[index].column.is_none());
        let array = Array::read(path)?;
        match vectors[..] {
            [index] => self.give_vector(codec, index, array),
            [] if columns.len() == array.width() => {
                let table = Table {
                    names: columns.iter().map(|&index| codec.conditions[index].name.clone()).collect(),
                    ..array.into_table()?
                };
                self.give_columns(codec, &table, &columns.into_iter().enumerate().collect::<Vec<_>>(), source)
            }
            _ => Err(Error::content(
                path,
                "an array does not say which conditions it holds: use a table with a header, or NAME=FILE.npy for a vector",
            )),
        }
    }

    /// Gives the conditions that are columns of `table`, and returns how many there were.
    pub fn give_table(&mut self, codec: &Codec, table: &Table, source: &Source) -> Result<usize> {
        let found = table.condition_columns(codec);
        self.notes.extend(table.notes.clone());
        self.give_columns(codec, table, &found, source)?;
        self.check_absent(codec, table, &found).map(|()| found.len())
    }

    /// A stray column may be a misspelt condition, and sampling without that one would be wrong.
    pub(crate) fn check_absent(&mut self, codec: &Codec, table: &Table, found: &[(usize, usize)]) -> Result<()> {
        let absent: Vec<&str> = codec
            .conditions
            .iter()
            .zip(&self.values)
            .filter(|(condition, values)| values.is_none() && !matches!(condition.coding, Coding::State(_)))
            .map(|(condition, _)| condition.name.as_str())
            .collect();
        for name in table
            .names
            .iter()
            .enumerate()
            .filter(|(column, _)| !absent.is_empty() && !found.iter().any(|(used, _)| used == column))
            .map(|(_, name)| name)
        {
            if names::nearest(name, &absent).is_some() && !codec.headings.iter().any(|heading| heading.name == *name) {
                return Err(Error::content(&table.path, names::unknown("condition", name, &absent)));
            }
        }
        if !absent.is_empty() && !found.is_empty() {
            self.notes.push(format!("{} does not give {}", table.path.display(), names::list(&absent)));
        }
        Ok(())
    }

    /// `found` pairs a column of the table with a condition.
    pub(crate) fn give_columns(
        &mut self,
        codec: &Codec,
        table: &Table,
        found: &[(usize, usize)],
        source: &Source,
    ) -> Result<()> {
        let heading = |index: usize| &codec.headings[codec.conditions[index].column.expect("a column")];
        let wanted: Vec<_> = found.iter().map(|&(column, index)| (column, heading(index))).collect();
        let parsed = table.parse_as(&wanted, &source.for_other_file())?;
        parsed
            .into_iter()
            .zip(found)
            .try_for_each(|(parsed, &found)| self.give_values(codec, table, found, parsed.values))
    }

    /// Gives the condition at `index` the values that were read from `column`.
    pub(crate) fn give_values(
        &mut self,
        codec: &Codec,
        table: &Table,
        (column, index): (usize, usize),
        values: Vec<f64>,
    ) -> Result<()> {
        let (coding, heading) =
            (&codec.conditions[index].coding, &codec.headings[codec.conditions[index].column.expect("a column")]);
        let mut features = vec![0.0; table.rows() * coding.width()];
        for (row, (value, out)) in values.iter().zip(features.chunks_exact_mut(coding.width())).enumerate() {
            let fault = |cause| table.fault(row, column, format!("{:?} {cause}", table.columns[column].get(row)));
            coding.encode(&[*value], Some(heading), out).map_err(fault)?;
        }
        if let Some((value, range)) = values.iter().find_map(|&value| Some((value, coding.far_from(value)?))) {
            let [value, least, greatest] = [value, range[0], range[1]].map(|value| heading.show(value));
            let name = &heading.name;
            self.notes.push(format!("warning: {name:?} = {value} is far outside the training range, {least} to {greatest}, so its samples are guesses"));
        }
        self.set(codec, index, &table.path, values, features)
    }

    fn give_vector(&mut self, codec: &Codec, index: usize, array: Array) -> Result<()> {
        let (coding, array) = (&codec.conditions[index].coding, array.finite()?);
        let width = coding.width();
        if array.width() != width && array.shape != [width] {
            let (name, shape) = (&codec.conditions[index].name, &array.shape);
            return Err(Error::content(
                &array.path,
                format!("{name:?} needs {width} values in each row, but the shape is {shape:?}"),
            ));
        }
        let mut features = vec![0.0; array.values.len()];
        for (values, out) in array.values.chunks_exact(width).zip(features.chunks_exact_mut(width)) {
            coding.encode(values, None, out).map_err(|cause| Error::content(&array.path, cause))?;
        }
        self.set(codec, index, &array.path, array.values, features)
    }

    /// Gives the states before, as rows of the flow. `origin` is their file.
    pub fn give_states(&mut self, codec: &Codec, origin: &Path, states: Vec<f32>) -> Result<()> {
        self.set(codec, codec.state().expect("the model has a state"), origin, Vec::new(), states)
    }

    /// Refuses a file of `rows` rows unless the conditions have as many, or one for all.
    pub(crate) fn check_rows(&self, path: &Path, rows: usize) -> Result<()> {
        if self.rows > 1 && self.rows != rows {
            return Err(Error::content(path, format!("it has {rows} rows, but a condition has {}", self.rows)));
        }
        Ok(())
    }

    fn set(&mut self, codec: &Codec, index: usize, origin: &Path, values: Vec<f64>, features: Vec<f32>) -> Result<()> {
        let rows = features.len() / codec.conditions[index].coding.width();
        if rows > 1 && self.rows > 1 && rows != self.rows {
            return Err(Error::content(origin, format!("it has {rows} rows, but another condition has {}", self.rows)));
        }
        if self.values[index].replace(values).is_some() {
            return Err(Error::content(origin, format!("{:?} is given twice", codec.conditions[index].name)));
        }
        (self.rows, self.features[index]) = (self.rows.max(rows), Some(features));
        Ok(())
    }

    /// Whether the codec's condition at `index` is given.
    pub fn gives(&self, index: usize) -> bool {
        self.values[index].is_some()
    }

    /// One row in model units, with NaN for what is not given.
    pub fn encoded(&self, codec: &Codec, row: usize) -> Vec<f32> {
        let mut out = vec![f32::NAN; codec.given_width()];
        for ((_, span), features) in codec.spans().zip(&self.features) {
            if let Some(features) = features {
                out[span.clone()].copy_from_slice(&features[row * span.len() % features.len()..][..span.len()]);
            }
        }
        out
    }

    /// One row in words, such as `colour=red, size=3`.
    pub fn describe(&self, codec: &Codec, row: usize) -> String {
        let mut values = vec![f64::NAN; codec.headings.len()];
        self.fill(codec, row, &mut values);
        let given =
            codec.conditions.iter().enumerate().filter(|(index, _)| self.gives(*index)).map(|(_, condition)| {
                match condition.column {
                    Some(column) => format!("{}={}", condition.name, codec.headings[column].show(values[column])),
                    None => format!("{} {}", condition.name, row + 1),
                }
            });
        given.collect::<Vec<_>>().join(", ")
    }

    /// The first row whose categories never occurred together.
    pub fn first_unseen(&self, codec: &Codec) -> Option<usize> {
        let first = self.encoded(codec, 0);
        let given: Vec<(usize, usize)> = codec
            .categories()
            .map(|(_, place)| place)
            .enumerate()
            .filter(|(_, place)| !first[*place].is_nan())
            .collect();
        let seen: HashSet<Vec<u32>> =
            codec.combinations.iter().map(|seen| given.iter().map(|(k, _)| seen.levels[*k]).collect()).collect();
        (0..self.rows).find(|&row| {
            let row = self.encoded(codec, row);
            !seen.contains(&given.iter().map(|(_, place)| row[*place] as u32).collect::<Vec<_>>())
        })
    }

    /// Fills the given columns of `out`, which has a place for each of the codec's headings.
    pub fn fill(&self, codec: &Codec, row: usize, out: &mut [f64]) {
        for (condition, values) in codec.conditions.iter().zip(&self.values) {
            if let (Some(column), Some(values)) = (condition.column, values) {
                out[column] = values[row % values.len()];
            }
        }
    }
}

impl Codec {
    /// A category's position among the categories, and the level that `value` spells. The error is a cause alone.
    pub fn level(&self, name: &str, value: &str) -> std::result::Result<(usize, u32), String> {
        let index = self.condition(name)?;
        let category = self
            .category_positions()
            .position(|other| other == index)
            .ok_or_else(|| format!("{name:?} is not a category"))?;
        match Query::from_pairs(self, "", &[(name.into(), value.into())]) {
            Ok(query) => Ok((category, query.features[index].as_ref().expect("it is given")[0] as u32)),
            Err(Error::Content { cause, .. }) => Err(cause),
            Err(other) => Err(other.to_string()),
        }
    }

    /// The position of a condition, or a message that suggests the nearest.
    pub fn condition(&self, name: &str) -> std::result::Result<usize, String> {
        let known: Vec<&str> = self.conditions.iter().map(|condition| condition.name.as_str()).collect();
        names::find("condition", name, &known).map_err(|unknown| {
            match self.generated.iter().any(|&column| self.headings[column].name == name) {
                true => format!(
                    "{name:?} is generated, not given: train with it in data.given. The conditions are: {}",
                    names::list(&known)
                ),
                false => unknown,
            }
        })
    }
}
