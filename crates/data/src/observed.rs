//! A file of real rows, read in a trained model's terms.

use std::path::Path;

use crate::{Cells, Codec, Encoded, Generator, Images, Query, Result, Source, Table, is_array, is_image, names};

/// Rows that hold every generated column, and perhaps conditions.
#[derive(Clone, Debug)]
pub struct Observed {
    /// The number of rows.
    pub rows: usize,
    /// The values of each of the codec's headings. Those of a condition are empty.
    columns: Vec<Vec<f64>>,
    /// In place of those, counts.
    cells: Option<Encoded>,
}

impl Observed {
    /// Reads `path`, and adds the conditions among its columns to `query`. An array's columns are taken in order.
    pub fn read(path: &Path, codec: &Codec, source: &Source, query: &mut Query) -> Result<Self> {
        let (observed, table) = Self::read_generated(path, codec, source, &mut query.notes)?;
        table.iter().try_for_each(|table| query.give_table(codec, table, &source.for_file(path)).map(drop))?;
        query.check_rows(path, observed.rows).map(|()| observed)
    }

    /// The rows, and the table that they came from if there is one.
    pub(crate) fn read_generated(
        path: &Path,
        codec: &Codec,
        source: &Source,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Option<Table>)> {
        let source = source.for_file(path);
        let mut table = match (&codec.generator, &codec.shape) {
            (Generator::Affine(affine), Some(shape)) if path.is_dir() || is_image(path) || is_array(path) => {
                return Ok((Self::of_images(Images::read_like(path, shape, affine.png_range())?, codec, notes), None));
            }
            (Generator::Counts(_), _) => {
                let (cells, table, _) = Cells::read_like(path, codec, &source)?;
                return Ok((Self { rows: cells.rows(), columns: Vec::new(), cells: Some(cells) }, Some(table)));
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
        let observed = Self { rows: table.rows(), columns, cells: None };
        let mut unknown =
            (0..observed.rows).filter_map(|row| Some((row, codec.unknown(|column| observed.value(row, column))?)));
        if let Some((row, column)) = unknown.next() {
            let column = wanted[codec.generated.partition_point(|&other| other < column)];
            let fault =
                table.fault(row, column, format!("training had nothing like {:?}", table.columns[column].get(row)));
            if codec.is_affine() {
                return Err(fault);
            }
            notes.push(format!(
                "warning: {fault}. Such a cell counts as its column's rarest value, in {} rows",
                1 + unknown.count()
            ));
        }
        Ok((observed, Some(table)))
    }

    fn of_images(Images { stack, notes: own, .. }: Images, codec: &Codec, notes: &mut Vec<String>) -> Self {
        let mut columns = vec![Vec::new(); codec.headings.len()];
        for row in stack.values.rows(stack.width()) {
            codec.generated.iter().zip(row).for_each(|(&column, value)| columns[column].push(value));
        }
        notes.extend(own);
        Self { rows: stack.shape[0], columns, cells: None }
    }

    /// A generated cell, by its column's position among the codec's headings. Counts are not held this way.
    pub fn value(&self, row: usize, column: usize) -> f64 {
        self.columns[column][row]
    }

    /// The rows in model units.
    pub fn encode(&self, codec: &Codec) -> Encoded {
        self.cells.clone().unwrap_or_else(|| codec.encode(self.rows, |row, column| self.value(row, column)))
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
