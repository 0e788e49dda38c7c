//! Files to model units and back.
//!
//! A file is read as a [`Table`] of text, parsed into typed [`Column`]s, and encoded by a [`Codec`],
//! which is fitted once, saved with the model, and is the only place that scales or decodes.

mod atomic;
mod cells;
mod codec;
mod column;
mod dataset;
mod design;
mod digest;
mod error;
mod files;
mod gaps;
mod images;
pub mod names;
mod observed;
mod parse;
mod query;
mod read;
mod source;
mod split;
mod states;
mod table;
mod values;
mod write;

pub use atomic::{AtomicFile, write_atomically};
pub use cells::{Annotation, Cells, Counts, Obs, is_cells};
pub use codec::{Affine, Codec, Coding, Combination, Condition, Depths, Encoded, Generator, Known, Smooth};
pub use column::{Column, Format, Heading, Kind};
pub use dataset::Dataset;
pub use design::Design;
pub use digest::Digest;
pub use error::{Error, Result};
pub use gaps::Gaps;
pub use images::{Content, Images, is_image, mirrored};
pub use observed::Observed;
pub use parse::Parsed;
pub use query::Query;
pub use read::{Array, Stack, extension, is_array, read_text};
pub use source::{DateOrder, Source};
pub use split::Split;
pub use states::States;
pub use table::Table;
pub use values::Values;
pub use write::{CsvWriter, NpyWriter, ParquetWriter, RowWriter, write_complex};
