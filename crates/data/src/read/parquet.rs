//! Parquet files. Values pass through text, so that a table means the same in either format.

use std::{fs::File, path::Path};

use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::DataType,
    errors::{ParquetError, Result as ParquetResult},
    file::reader::{FileReader, SerializedFileReader},
    schema::types::ColumnDescriptor,
};

use rayon::prelude::*;

use crate::{Error, Heading, Kind, Result, Table, column::DAY, names, table::Cells};

/// A small file can stand for a huge table.
const MAX_CELLS: u128 = 2_000_000_000;

pub(crate) fn parquet(path: &Path) -> Result<Table> {
    let invalid = |cause: ParquetError| Error::content(path, format!("not a readable Parquet file: {cause}"));
    let open = || SerializedFileReader::new(File::open(path).map_err(Error::io(path))?).map_err(invalid);
    let reader = open()?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let is_flat =
        |index: &usize| schema.column(*index).max_rep_level() == 0 && schema.column(*index).path().parts().len() == 1;
    let (flat, nested): (Vec<usize>, Vec<usize>) = (0..schema.num_columns()).partition(is_flat);
    let rows: u128 = reader.metadata().row_groups().iter().map(|group| group.num_rows().unsigned_abs() as u128).sum();
    if rows * flat.len() as u128 > MAX_CELLS {
        return Err(Error::content(
            path,
            format!("it has {rows} rows of {} columns, and the limit is {MAX_CELLS} cells", flat.len()),
        ));
    }

    let mut table =
        Table::with_names(path, flat.iter().map(|&index| schema.column(index).name().trim().into()).collect())?;
    // A reader seeks in its file, so each thread needs a file of its own.
    let each = flat.len().div_ceil(rayon::current_num_threads()).max(1);
    let read = |(columns, indices): (&mut [Cells], &[usize])| {
        let reader = open()?;
        for group in 0..reader.num_row_groups() {
            let group = reader.get_row_group(group).map_err(invalid)?;
            for (cells, &index) in columns.iter_mut().zip(indices) {
                let (column, rows) = (schema.column(index), group.metadata().num_rows().unsigned_abs() as usize);
                let read = group.get_column_reader(index).and_then(|reader| read_column(reader, &column, rows, cells));
                read.map_err(|cause| {
                    Error::content(path, format!("column {:?} is not readable: {cause}", column.name()))
                })?;
            }
        }
        Ok(())
    };
    let results: Vec<Result<()>> = table.columns.par_chunks_mut(each).zip(flat.par_chunks(each)).map(read).collect();
    results.into_iter().collect::<Result<()>>()?;
    table.declared_text =
        (0..flat.len()).filter(|&k| schema.column(flat[k]).converted_type() == ConvertedType::UTF8).collect();
    if !nested.is_empty() {
        let nested: Vec<String> = nested.iter().map(|&index| schema.column(index).path().string()).collect();
        table.notes.push(format!("{}: lists and records are left out: {}", path.display(), names::list(&nested)));
    }
    Ok(table)
}

fn read_column(reader: ColumnReader, column: &ColumnDescriptor, rows: usize, cells: &mut Cells) -> ParquetResult<()> {
    let (meaning, mut into) = (Meaning::of(column), Sink { cells, rows, is_optional: column.max_def_level() > 0 });
    let is_unsigned = matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
    let bytes = |bytes: &[u8]| match (&meaning, column.logical_type_ref(), bytes) {
        (Meaning::Decimal(_), _, _) if bytes.len() <= 16 => {
            let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 128));
            meaning.show(bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
        }
        (_, Some(LogicalType::Float16), &[low, high]) => npyz::half::f16::from_le_bytes([low, high]).to_string(),
        _ => std::str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), Into::into),
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => into.fill(reader, ToString::to_string),
        ColumnReader::Int32ColumnReader(reader) => {
            into.fill(reader, |&value| meaning.show(if is_unsigned { (value as u32).into() } else { value.into() }))
        }
        ColumnReader::Int64ColumnReader(reader) => {
            into.fill(reader, |&value| meaning.show(if is_unsigned { (value as u64).into() } else { value.into() }))
        }
        ColumnReader::Int96ColumnReader(reader) => {
            into.fill(reader, |value| Heading::new("", Kind::Datetime).show(value.to_micros() as f64 / 1e6).to_string())
        }
        ColumnReader::FloatColumnReader(reader) => into.fill(reader, |value| format!("{value:?}")),
        ColumnReader::DoubleColumnReader(reader) => {
            into.fill(reader, |&value| zmij::Buffer::new().format(value).into())
        }
        ColumnReader::ByteArrayColumnReader(reader) => into.fill(reader, |value| bytes(value.data())),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => into.fill(reader, |value| bytes(value.data())),
    }
}

/// What a stored integer stands for.
enum Meaning {
    Itself,
    /// It is divided by this power of ten.
    Decimal(i32),
    /// It counts units of which a second holds this many.
    Time(Heading, f64),
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Self {
        let time = |kind, utc, per_second| Self::Time(Heading { utc, ..Heading::new("", kind) }, per_second);
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1e3,
            TimeUnit::MICROS => 1e6,
            TimeUnit::NANOS => 1e9,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(stamp)), _) => {
                time(Kind::Datetime, stamp.is_adjusted_to_u_t_c, per_second(&stamp.unit))
            }
            (Some(LogicalType::Time(clock)), _) => time(Kind::Time, false, per_second(&clock.unit)),
            (_, ConvertedType::TIMESTAMP_MILLIS) => time(Kind::Datetime, true, 1e3),
            (_, ConvertedType::TIMESTAMP_MICROS) => time(Kind::Datetime, true, 1e6),
            (_, ConvertedType::TIME_MILLIS) => time(Kind::Time, false, 1e3),
            (_, ConvertedType::TIME_MICROS) => time(Kind::Time, false, 1e6),
            (_, ConvertedType::DATE) => time(Kind::Date, false, 1.0 / DAY),
            (_, ConvertedType::DECIMAL) => Self::Decimal(column.type_scale()),
            _ => Self::Itself,
        }
    }

    fn show(&self, value: i128) -> String {
        match self {
            Self::Itself => value.to_string(),
            Self::Decimal(scale) => format!("{value}e-{scale}"),
            Self::Time(heading, per_second) if *per_second < 1.0 => {
                heading.show((value as f64 / per_second).round()).to_string()
            }
            Self::Time(heading, per_second) => {
                let unit = *per_second as i128;
                heading.show((value / unit) as f64 + (value % unit) as f64 / per_second).to_string()
            }
        }
    }
}

struct Sink<'a> {
    cells: &'a mut Cells,
    rows: usize,
    is_optional: bool,
}

impl Sink<'_> {
    fn fill<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        show: impl Fn(&T::T) -> String,
    ) -> ParquetResult<()> {
        let (mut left, mut present, mut values) = (self.rows, Vec::new(), Vec::new());
        while left > 0 {
            let (rows, _, _) = reader.read_records(left.min(8192), Some(&mut present), None, &mut values)?;
            if rows == 0 {
                return Err(ParquetError::EOF("it has fewer rows than the file says".into()));
            }
            let mut values = values.drain(..);
            for row in 0..rows {
                let value = if self.is_optional && present.get(row) != Some(&1) { None } else { values.next() };
                self.cells.push_str(&value.as_ref().map(&show).unwrap_or_default());
            }
            present.clear();
            left = left.saturating_sub(rows);
        }
        Ok(())
    }
}
