//! From `--operator SPEC` to an operator, and the shape of what it measures.

use std::{path::Path, sync::Arc};

use tiltflow_data::{Array, Images, Source, Table, is_image, names};
use tiltflow_sampler::operator::{Blur, CryoEm, Ct, Dense, Downsample, Microscope, Mri, Operator, Pose, Select, Shape};

use crate::{Error, Result, error::require};

const KINDS: [&str; 7] = ["matrix", "mask", "blur", "downsample", "mri", "ct", "cryoem"];
const MAX_SIGMA: f32 = 1000.0;
const MAX_VIEWS: usize = 10_000;

/// An operator, and how its outputs lie in a file.
#[derive(Clone)]
pub(crate) struct Instrument {
    pub operator: Arc<dyn Operator>,
    /// The shape of one measurement.
    pub shape: Vec<usize>,
    /// The entries of it that count, if not all do.
    pub kept: Option<Vec<usize>>,
    /// Whether each entry is two outputs.
    pub is_complex: bool,
}

impl Instrument {
    pub fn new(operator: Arc<dyn Operator>, shape: Vec<usize>) -> Self {
        Self { operator, shape, kept: None, is_complex: false }
    }

    /// For samples of this `shape`. Three axes are an image with channels unless it `is_volume`.
    pub fn parse(spec: &str, shape: &[usize], is_volume: bool) -> Result<Self> {
        let invalid = |cause: String| Error::Invalid(format!("--operator {}: {cause}", names::printable(spec)));
        let (kind, argument) =
            spec.split_once(':').map_or((spec, ""), |(kind, argument)| (kind.trim(), argument.trim()));
        let kind = KINDS[names::find("operator", kind, &KINDS).map_err(invalid)?];
        require(!argument.is_empty(), invalid(format!("expected {kind}:, then its file or number")))?;
        let space = match *shape {
            [height, width, channels] if !is_volume => Shape { axes: vec![height, width], channels },
            _ => Shape { axes: shape.into(), channels: 1 },
        };
        let whole = |most: usize| {
            let count = argument.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| invalid(format!("expected a whole number from 1 to {most}")))
        };
        let grey = || match (&space.axes[..], space.channels) {
            (&[height, width], 1) => Ok([height, width]),
            _ => Err(invalid(format!("it needs grey images, and the data's shape is {shape:?}"))),
        };
        let (path, dim) = (Path::new(argument), shape.iter().product::<usize>());
        Ok(match kind {
            "matrix" => {
                let array = Array::read(path)?.finite()?;
                if !matches!(array.shape[..], [columns] | [_, columns] if columns == dim) {
                    return Err(wrong_shape(&array, &format!("a matrix of shape [measurements, {dim}]")));
                }
                let rows = array.values.len() / dim;
                Self::new(Arc::new(Dense::new(&single(&array)?, rows)), vec![rows])
            }
            "mask" => {
                let kept = mask(path, &space, shape)?;
                Self { kept: Some(kept.clone()), ..Self::new(Arc::new(Select(kept)), shape.into()) }
            }
            "blur" => Self::new(
                Arc::new(match argument.parse::<f32>() {
                    Ok(sigma) if sigma > 0.0 && sigma <= MAX_SIGMA => Blur::gaussian(&space, sigma),
                    Ok(_) => {
                        return Err(invalid(format!(
                            "expected a width above 0 and at most {MAX_SIGMA} pixels, or a .npy kernel"
                        )));
                    }
                    Err(_) => {
                        let kernel = Array::read(path)?.finite()?;
                        if kernel.shape.len() != space.axes.len() {
                            return Err(wrong_shape(&kernel, &format!("a kernel with {} axes", space.axes.len())));
                        }
                        Blur::new(&space, &single(&kernel)?, &kernel.shape)
                    }
                }),
                shape.into(),
            ),
            "downsample" => {
                let side = whole(shape[0])?;
                require(
                    space.axes.iter().all(|length| length % side == 0),
                    invalid(format!("expected a number that divides each of {:?}", space.axes)),
                )?;
                let coarse =
                    space.axes.iter().map(|length| length / side).chain(shape[space.axes.len()..].iter().copied());
                Self::new(Arc::new(Downsample::new(&space, side)), coarse.collect())
            }
            "mri" => {
                let (size, kept) = (grey()?, mask(path, &space, shape)?);
                Self {
                    operator: Arc::new(Mri::new(&space, &kept)),
                    shape: size.into(),
                    kept: Some(kept),
                    is_complex: true,
                }
            }
            "ct" => {
                let (angles, size) = (whole(MAX_VIEWS)?, grey()?);
                let ct = Ct::new(size, angles);
                Self::new(Arc::new(ct.clone()), vec![angles, ct.detectors()])
            }
            _ => {
                require(
                    shape == [shape[0]; 3],
                    invalid(format!("it needs cubic volumes, and the data's shape is {shape:?}")),
                )?;
                let poses = poses(path)?;
                Self::new(Arc::new(CryoEm::new(shape[0], &poses)), vec![poses.len(), shape[0], shape[0]])
            }
        })
    }

    /// The numbers in one measurement of a file.
    pub fn width(&self) -> usize {
        self.shape.iter().product::<usize>() * (1 + usize::from(self.is_complex))
    }

    /// Where each output stands among them.
    pub fn places(&self) -> Vec<usize> {
        match &self.kept {
            None => (0..self.width()).collect(),
            Some(kept) if self.is_complex => kept.iter().flat_map(|entry| [2 * entry, 2 * entry + 1]).collect(),
            Some(kept) => kept.clone(),
        }
    }
}

pub(super) fn wrong_shape(array: &Array, expected: &str) -> Error {
    Error::in_file(&array.path, format!("expected {expected}, but its shape is {:?}", array.shape))
}

fn single(array: &Array) -> Result<Vec<f32>> {
    match array.values.iter().fold(0.0, |largest, value| value.abs().max(largest)) {
        1e-15..=1e15 => Ok(array.values.iter().map(|&value| value as f32).collect()),
        largest => Err(Error::in_file(
            &array.path,
            format!("expected its largest value to be from 1e-15 to 1e15 in size, not {largest:e}"),
        )),
    }
}

/// The values of a sample at which the mask is not zero. A mask without channels serves all of them.
fn mask(path: &Path, space: &Shape, shape: &[usize]) -> Result<Vec<usize>> {
    let (mask, dim): (Array, _) = match space.axes[..] {
        [_, _] if is_image(path) => {
            (Images::read_exact(path, shape, [0.0, 1.0])?.stack.into(), space.places() * space.channels)
        }
        _ => (Array::read(path)?.finite()?, space.places() * space.channels),
    };
    let own = |axes: &[usize]| axes.iter().copied().filter(|&length| length > 1).collect::<Vec<_>>();
    if ![own(shape), own(&space.axes), own(&[dim])].contains(&own(&mask.shape)) {
        return Err(wrong_shape(&mask, &format!("a mask of shape {shape:?}")));
    }
    let kept: Vec<usize> = (0..dim).filter(|k| mask.values[k / (dim / mask.values.len())] != 0.0).collect();
    if kept.is_empty() {
        Err(Error::in_file(path, "the mask is zero everywhere, so nothing is measured"))
    } else {
        Ok(kept)
    }
}

fn poses(path: &Path) -> Result<Vec<Pose>> {
    let (table, usual) = (Table::read(path, &Source::default())?, Microscope::default());
    require(table.rows() <= MAX_VIEWS, Error::in_file(path, format!("the limit is {MAX_VIEWS} poses")))?;
    let required = ["rot", "tilt", "psi", "defocus"]
        .map(|name| table.find(name))
        .into_iter()
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let rows = table.numbers(&required)?;
    let optional = |name: &str, usual: f32, range: std::ops::RangeInclusive<f64>| -> Result<Vec<f32>> {
        let Some(column) = names::position(name, &table.names) else { return Ok(vec![usual; table.rows()]) };
        let values = table.numbers(&[column])?.values;
        match values.iter().position(|value| !range.contains(value)) {
            Some(row) => Err(Error::in_file(
                path,
                format!("row {}: expected {name} from {} to {}", row + 1, range.start(), range.end()),
            )),
            None => Ok(values.into_iter().map(|value| value as f32).collect()),
        }
    };
    let (sizes, voltages) =
        (optional("pixel_size", usual.pixel_size, 0.1..=1000.0)?, optional("voltage", usual.voltage, 1.0..=5000.0)?);
    let (cs, contrasts) =
        (optional("cs", usual.cs, 0.0..=100.0)?, optional("amplitude_contrast", usual.amplitude_contrast, 0.0..=1.0)?);
    // No microscope is 100 µm out of focus, and none takes all its images within 100 Å of it.
    let rows = rows.values.as_chunks::<4>().0;
    let to_angstrom = if rows.iter().all(|row| row[3].abs() < 100.0) { 1e4 } else { 1.0 };
    let pose = |(k, row): (usize, &[f64; 4])| Pose {
        angles: [row[0], row[1], row[2]].map(|angle| (angle % 360.0) as f32),
        defocus: (row[3] * to_angstrom) as f32,
        microscope: Microscope {
            pixel_size: sizes[k],
            voltage: voltages[k],
            cs: cs[k],
            amplitude_contrast: contrasts[k],
        },
    };
    Ok(rows.iter().enumerate().map(pose).collect())
}
