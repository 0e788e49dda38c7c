//! A file of real rows, read in a trained model's terms.

use std::path::Path;

use crate::{Codec, Encoded, Error, Generator, Images, Query, Result, Source, Table, is_array, is_image, names};

/// Rows that hold every generated column, and perhaps conditions.
#[derive(Clone, Debug)]
pub struct Observed {
    /// The number of rows.
    pub rows: usize,
    /// The values of each of the codec's headings. Those of a condition are empty.
    columns: Vec<Vec<f64>>,
}

impl Observed {
    /// Reads `path`, and adds the conditions among its columns to `query`. An array's columns are taken in order.
    pub fn read(path: &Path, codec: &Codec, source: &Source, query: &mut Query) -> Result<Self> {
        let source = source.for_file(path);
        let mut table = match (&codec.generator, &codec.shape) {
            (Generator::Affine(affine), Some(shape)) if path.is_dir() || is_image(path) || is_array(path) => {
                return Self::of_images(Images::read_like(path, shape, affine.png_range())?, codec, query);
            }
            _ => Table::read(path, &source)?,
        };
        let headings = || codec.generated.iter().map(|&column| &codec.headings[column]);
        if is_array(path) && table.names.len() == codec.generated.len() {
            table.names = headings().map(|heading| heading.name.clone()).collect();
        }
        let wanted = table.generated_columns(codec)?;

        let mut columns = vec![Vec::new(); codec.headings.len()];
        let parsed = table.parse_as(&wanted.iter().copied().zip(headings()).collect::<Vec<_>>(), &source)?;
        codec.generated.iter().zip(parsed).for_each(|(&column, parsed)| columns[column] = parsed.values);
        query.give_table(codec, &table, &source)?;
        let observed = Self::new(path, table.rows(), columns, query)?;
        let mut unknown =
            (0..observed.rows).filter_map(|row| Some((row, codec.unknown(|column| observed.value(row, column))?)));
        if let Some((row, column)) = unknown.next() {
            let column = wanted[codec.generated.partition_point(|&other| other < column)];
            let fault =
                table.fault(row, column, format!("training had nothing like {:?}", table.columns[column].get(row)));
            if codec.is_affine() {
                return Err(fault);
            }
            query.notes.push(format!(
                "warning: {fault}. Such a cell counts as its column's rarest value, in {} rows",
                1 + unknown.count()
            ));
        }
        Ok(observed)
    }

    fn of_images(Images { stack, notes, .. }: Images, codec: &Codec, query: &mut Query) -> Result<Self> {
        let mut columns = vec![Vec::new(); codec.headings.len()];
        for row in stack.values.rows(stack.width()) {
            codec.generated.iter().zip(row).for_each(|(&column, value)| columns[column].push(value));
        }
        query.notes.extend(notes);
        Self::new(&stack.path, stack.shape[0], columns, query)
    }

    fn new(path: &Path, rows: usize, columns: Vec<Vec<f64>>, query: &Query) -> Result<Self> {
        if query.rows > 1 && query.rows != rows {
            return Err(Error::content(path, format!("it has {rows} rows, but a condition has {}", query.rows)));
        }
        Ok(Self { rows, columns })
    }

    /// A generated cell, by its column's position among the codec's headings.
    pub fn value(&self, row: usize, column: usize) -> f64 {
        self.columns[column][row]
    }

    /// The rows in model units.
    pub fn encode(&self, codec: &Codec) -> Encoded {
        codec.encode(self.rows, |row, column| self.value(row, column))
    }
}

impl Table {
    /// The column that holds each of the codec's generated ones.
    pub(crate) fn generated_columns(&self, codec: &Codec) -> Result<Vec<usize>> {
        let mut index = names::Index::new(&self.names);
        let find = |name: &str| {
            Some(index.find_or_add(name))
                .filter(|&column| column < self.names.len())
                .map_or_else(|| self.find(name), Ok)
        };
        codec.generated.iter().map(|&column| codec.headings[column].name.as_str()).map(find).collect()
    }

    /// Each column that holds a condition, with that condition's position.
    pub(crate) fn condition_columns(&self, codec: &Codec) -> Vec<(usize, usize)> {
        let conditions = codec.conditions.iter().enumerate().filter(|(_, condition)| condition.column.is_some());
        conditions
            .filter_map(|(index, condition)| Some((names::position(&condition.name, &self.names)?, index)))
            .collect()
    }
}
