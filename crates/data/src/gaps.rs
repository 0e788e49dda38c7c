//! A table with empty cells, read in a trained model's terms.

use std::path::Path;

use crate::{Codec, Column, Combination, Heading, Kind, Query, Result, Source, Table, column::DAY, names};

/// A file whose empty cells are to be filled.
#[derive(Clone, Debug)]
pub struct Gaps {
    /// The number of rows.
    pub rows: usize,
    /// The file's columns. One that the model does not know is text.
    columns: Vec<Column>,
    /// Each one's position among the codec's headings.
    places: Vec<Option<usize>>,
}

impl Gaps {
    /// Reads `path`, and adds its conditions to `query`. There an empty category has a stand-in.
    /// Only the first `known` of the codec's conditions count, since a classifier may have added more.
    pub fn read(path: &Path, (codec, known): (&Codec, usize), source: &Source, query: &mut Query) -> Result<Self> {
        let source = source.for_file(path);
        let table = Table::read(path, &source)?;
        let mut places = vec![None; table.names.len()];
        for (place, column) in table.generated_columns(codec)?.into_iter().enumerate() {
            places[column] = Some(codec.generated[place]);
        }
        let mut conditions = table.condition_columns(codec);
        conditions.retain(|&(_, index)| index < known);
        conditions.iter().for_each(|&(column, index)| places[column] = codec.conditions[index].column);

        let wanted: Vec<_> = places
            .iter()
            .enumerate()
            .filter_map(|(column, place)| Some((column, &codec.headings[(*place)?])))
            .collect();
        let mut parsed = table.parse_as(&wanted, &source)?.into_iter().map(loosened);
        let columns = (0..places.len())
            .map(|column| places[column].and_then(|_| parsed.next()).unwrap_or_else(|| text(&table, column)));
        let gaps = Self { rows: table.rows(), columns: columns.collect(), places };

        for &(column, index) in &conditions {
            let (mut values, levels) = (gaps.columns[column].values.clone(), codec.conditions[index].coding.levels());
            for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
                let category = codec.category_positions().position(|other| other == index);
                let stand_in = category
                    .zip(gaps.candidates(codec, row).first().copied())
                    .and_then(|(k, seen)| levels[seen.levels[k] as usize]);
                let cause = "it is empty, and the model knows no distribution for a number that it is given: train without this column in data.given";
                *value = stand_in.ok_or_else(|| table.fault(row, column, cause))?;
            }
            query.give_values(codec, &table, (column, index), values)?;
        }
        query.check_absent(codec, &table, &conditions)?;
        query.check_rows(path, gaps.rows)?;
        let is_left =
            |column: &usize| gaps.places[*column].is_none() && table.columns[*column].iter().any(str::is_empty);
        let left: Vec<&String> = (0..table.names.len()).filter(is_left).map(|column| &table.names[column]).collect();
        query.notes.extend(table.notes.iter().cloned());
        query
            .notes
            .extend((!left.is_empty()).then(|| {
                format!("warning: the model does not know {}, so those cells stay empty", names::list(&left))
            }));
        Ok(gaps)
    }

    /// The file's headings.
    pub fn headings(&self) -> Vec<Heading> {
        self.columns.iter().map(|column| column.heading.clone()).collect()
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = (Option<usize>, f64)> {
        self.places.iter().zip(&self.columns).map(move |(place, column)| (*place, column.values[row]))
    }

    /// One row, with a place for each of the codec's headings.
    pub fn row(&self, codec: &Codec, row: usize) -> Vec<f64> {
        let mut values = vec![f64::NAN; codec.headings.len()];
        self.cells(row).for_each(|(place, value)| place.into_iter().for_each(|place| values[place] = value));
        values
    }

    /// The headings whose cells in this row are to be filled.
    pub fn empty(&self, row: usize) -> Vec<usize> {
        self.cells(row).filter_map(|(place, value)| place.filter(|_| value.is_nan())).collect()
    }

    /// The combinations of categories that fill this row's empty conditions: those that agree with the rest, or else all.
    pub fn candidates<'a>(&self, codec: &'a Codec, row: usize) -> Vec<&'a Combination> {
        let (values, empty) = (self.row(codec, row), self.empty(row));
        let suits = |seen: &Combination, agrees: bool| {
            codec.categories().zip(&seen.levels).all(|((condition, _), &level)| {
                let (column, level) =
                    (condition.column.expect("a category is a column"), condition.coding.levels()[level as usize]);
                if empty.contains(&column) {
                    level.is_some()
                } else {
                    !agrees || values[column].is_nan() || level == Some(values[column])
                }
            })
        };
        let [agreeing, all] = [true, false]
            .map(|agrees| codec.combinations.iter().filter(|seen| suits(seen, agrees)).collect::<Vec<_>>());
        if agreeing.is_empty() { all } else { agreeing }
    }

    /// The file's row, with its empty cells taken from `made`, which has a place for each of the codec's headings.
    pub fn filled(&self, row: usize, made: &[f64]) -> impl Iterator<Item = f64> {
        self.cells(row).map(|(place, value)| place.filter(|_| value.is_nan()).map_or(value, |place| made[place]))
    }
}

/// A known cell keeps any precision that training's cells lacked.
fn loosened(mut column: Column) -> Column {
    let is_finer = |unit: f64| column.values.iter().any(|value| (value / unit).fract().abs() > 0.0);
    column.heading.kind = match column.heading.kind {
        Kind::Integer if is_finer(1.0) => Kind::Number,
        Kind::Date if is_finer(DAY) => Kind::Datetime,
        kind => kind,
    };
    column
}

/// A column as it was typed.
fn text(table: &Table, column: usize) -> Column {
    let mut levels = indexmap::IndexSet::new();
    let level = |cell: &str| if cell.is_empty() { f64::NAN } else { levels.insert_full(cell.to_string()).0 as f64 };
    let values = table.columns[column].iter().map(level).collect();
    Column {
        heading: Heading { levels: levels.into_iter().collect(), ..Heading::new(&table.names[column], Kind::Category) },
        values,
    }
}
