//! What was seen: measurements through one operator, or a table with empty cells.

use std::{path::Path, sync::Arc};

use tiltflow_data::{Array, Gaps, Images, Query, Source, Table, is_array, is_image};
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::{Measurement, operator::Select};

use super::{
    Damage, Measured, Restore,
    instrument::{Instrument, wrong_shape},
    units::Units,
};
use crate::{Error, Model, Result, error::require, plot};

/// In model units. No sample of the prior comes near, and single precision would overflow.
const FURTHEST: f32 = 1e6;

pub(super) enum Evidence {
    Measurements(Vec<Measurement>),
    Gaps(Gaps),
}

impl Evidence {
    /// A table's conditions are added to `query`.
    pub fn read(model: &Model, restore: &Restore, query: &mut Query) -> Result<Self> {
        let codec = &model.codec;
        let shape = codec.shape.clone().unwrap_or(vec![codec.generated.len()]);
        let instrument = match (&restore.operator, &restore.measured) {
            (Some(Damage::Named(spec)), _) => Instrument::parse(spec, &shape, codec.volume)?,
            (Some(Damage::Custom(operator)), _) => Instrument::new(operator.clone(), vec![operator.outputs()]),
            (None, Measured::File(path)) if !(is_array(path) || is_image(path) || path.is_dir()) => {
                require(
                    restore.noise == 0.0,
                    "--noise needs --operator: the known cells of a table are taken as exact",
                )?;
                require(
                    model.latent.is_none(),
                    "a latent model cannot fill empty cells: train one with latent.encoder = \"none\"",
                )?;
                return Ok(Self::Gaps(Gaps::read(
                    path,
                    (codec, model.field.conditions().0.len()),
                    &model.source,
                    query,
                )?));
            }
            (None, _) => {
                require(
                    restore.noise > 0.0,
                    "say what was done to the data with --operator, or with --noise alone to remove noise",
                )?;
                Instrument::new(Arc::new(Select((0..codec.generated.len()).collect())), shape)
            }
        };
        if let Some(heading) =
            codec.generated.iter().map(|&column| &codec.headings[column]).find(|heading| !heading.is_numeric())
        {
            return Err(Error::Invalid(format!(
                "an operator acts on numbers, and the model generates {:?}, a {}",
                heading.name, heading.kind
            )));
        }
        let (origin, values) = match &restore.measured {
            Measured::File(path) => (path.as_path(), read(model, path, &instrument, query)?),
            Measured::Values(values) => (Path::new("the measurements"), values.clone()),
        };
        let (width, places) = (instrument.width(), instrument.places());
        require(
            !values.is_empty() && values.len().is_multiple_of(width),
            format!("expected measurements of {width} values each, but there are {} in all", values.len()),
        )?;
        let units = Units::new(instrument.operator, codec, codec.width())?;
        let measurement = |(index, row): (usize, &[f64])| {
            let seen = units.measurement(&places.iter().map(|&place| row[place]).collect::<Vec<_>>(), restore.noise);
            match seen.values.iter().position(|value| value.is_nan() || value.abs() > FURTHEST).map(|at| places[at]) {
                Some(at) => {
                    let (entry, value) = (at / (1 + usize::from(instrument.is_complex)) + 1, row[at]);
                    Err(Error::in_file(
                        origin,
                        format!(
                            "measurement {}, entry {entry}: expected a finite number in the data's units, not {value:e}",
                            index + 1
                        ),
                    ))
                }
                None => Ok(Measurement { noise: seen.noise.min(FURTHEST), ..seen }),
            }
        };
        Ok(Self::Measurements(values.chunks_exact(width).enumerate().map(measurement).collect::<Result<_>>()?))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Measurements(all) => all.len(),
            Self::Gaps(gaps) => gaps.rows,
        }
    }

    /// Whether it is a row with nothing to fill.
    pub fn is_complete(&self, index: usize) -> bool {
        matches!(self, Self::Gaps(gaps) if gaps.empty(index).is_empty())
    }

    /// Whether it is a row with an empty condition.
    pub fn lacks_condition(&self, model: &Model, index: usize) -> bool {
        matches!(self, Self::Gaps(gaps) if gaps.empty(index).iter().any(|column| model.codec.generated.binary_search(column).is_err()))
    }

    /// One of them, in model units.
    pub fn measurement(&self, model: &Model, index: usize) -> Measurement {
        match self {
            Self::Measurements(all) => all[index].clone(),
            Self::Gaps(gaps) => {
                let mut known = model.codec.known(&gaps.row(&model.codec, index));
                model.field.lift(&mut known.x, &mut Stream::new(0, Purpose::Measurement));
                Measurement {
                    values: known.places.iter().map(|&place| known.x[place]).collect(),
                    operator: Arc::new(Select(known.places)),
                    noise: 0.0,
                }
            }
        }
    }
}

/// The file's numbers, if it holds measurements of the right shape.
fn read(model: &Model, path: &Path, instrument: &Instrument, query: &mut Query) -> Result<Vec<f64>> {
    let shape = &instrument.shape;
    let array: Array = if instrument.is_complex {
        Array::read_complex(path)?
    } else if path.is_dir() || is_image(path) {
        let range = plot::Images::new(&model.codec).ok().filter(|_| shape.len() > 1).map(|images| images.range());
        let range =
            range.ok_or_else(|| Error::in_file(path, format!("expected a .npy of measurements of shape {shape:?}")))?;
        let images = Images::read_exact(path, shape, range)?;
        query.notes.extend(images.notes);
        images.stack.into()
    } else if is_array(path) {
        Array::read(path)?
    } else {
        let table = Table::read(path, &Source::default())?;
        table.numbers(&(0..table.names.len()).collect::<Vec<_>>())?
    };
    let (entries, each) = (shape.iter().product::<usize>(), &array.shape[1..]);
    if array.shape == *shape || each == shape || each == [entries] || (each.is_empty() && entries == 1) {
        return Ok(array.values);
    }
    Err(wrong_shape(&array, &format!("measurements of shape {shape:?} along its first axis")))
}
