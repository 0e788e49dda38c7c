//! Parquet, with each column in its own type and missing cells as nulls.

use std::{
    io::{self, Write},
    sync::Arc,
};

use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical},
    data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type},
    errors::Result as ParquetResult,
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};

use crate::{Heading, Kind, RowWriter, column::DAY};

/// The values held before a row group is written.
const GROUP_CELLS: usize = 1 << 21;

/// Writes a row group at a time.
pub struct ParquetWriter<W: Write + Send> {
    out: SerializedFileWriter<W>,
    headings: Vec<Heading>,
    pending: Vec<f64>,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Starts the file.
    pub fn new(out: W, headings: &[Heading]) -> io::Result<Self> {
        let field = |heading: &Heading| {
            let (physical, logical) = match heading.kind {
                Kind::Number => (Physical::DOUBLE, None),
                Kind::Integer => (Physical::INT64, None),
                Kind::Category => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
                Kind::Boolean => (Physical::BOOLEAN, None),
                Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
                Kind::Datetime => (Physical::INT64, Some(LogicalType::timestamp(heading.utc, TimeUnit::MICROS))),
                Kind::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
            };
            let field = Type::primitive_type_builder(&heading.name, physical).with_logical_type(logical);
            field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
        };
        let schema = Type::group_type_builder("samples")
            .with_fields(headings.iter().map(field).collect::<ParquetResult<_>>()?)
            .build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self {
            out: SerializedFileWriter::new(out, schema.into(), properties.into())?,
            headings: headings.into(),
            pending: Vec::new(),
        })
    }

    fn write_group(&mut self) -> ParquetResult<()> {
        let mut group = self.out.next_row_group()?;
        for (index, heading) in self.headings.iter().enumerate() {
            let values: Vec<f64> = self.pending.iter().skip(index).step_by(self.headings.len()).copied().collect();
            let column = group.next_column()?.expect("a column for each heading");
            let levels: Vec<ByteArray> = heading.levels.iter().map(|level| level.as_str().into()).collect();
            match heading.kind {
                Kind::Number => put::<DoubleType>(column, &values, |value| value),
                Kind::Integer => put::<Int64Type>(column, &values, |value| value as i64),
                Kind::Category => put::<ByteArrayType>(column, &values, |level| levels[level as usize].clone()),
                Kind::Boolean => put::<BoolType>(column, &values, |level| level > 0.0),
                Kind::Date => put::<Int32Type>(column, &values, |seconds| (seconds / DAY).floor() as i32),
                Kind::Datetime | Kind::Time => {
                    put::<Int64Type>(column, &values, |seconds| (seconds * 1e6).round() as i64)
                }
            }?;
        }
        self.pending.clear();
        group.close().map(drop)
    }
}

fn put<T: DataType>(
    mut column: SerializedColumnWriter,
    values: &[f64],
    convert: impl Fn(f64) -> T::T,
) -> ParquetResult<()> {
    let present: Vec<i16> = values.iter().map(|value| (!value.is_nan()).into()).collect();
    let values: Vec<T::T> = values.iter().copied().filter(|value| !value.is_nan()).map(convert).collect();
    column.typed::<T>().write_batch(&values, Some(&present), None)?;
    column.close()
}

impl<W: Write + Send> RowWriter for ParquetWriter<W> {
    fn write(&mut self, values: &[f64]) -> io::Result<()> {
        self.pending.extend_from_slice(values);
        if self.pending.len() >= GROUP_CELLS {
            self.write_group()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.write_group()?;
        }
        self.out.into_inner()?.flush()
    }
}
