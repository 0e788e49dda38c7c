//! Sets of images, from a folder or an array.

mod file;
mod folder;

use std::path::Path;

use image::{DynamicImage, Rgb32FImage};
use rayon::prelude::*;

use crate::{Affine, Error, Result, Source, Stack, Table, Values, extension, is_array, values::extremes};

const MAX_SIDE: usize = 1024;

/// Whether the name is that of a PNG or a JPEG.
pub fn is_image(path: &Path) -> bool {
    ["png", "jpg", "jpeg", "jpe", "jfif"].contains(&extension(path).as_str())
}

/// Images of one shape.
#[derive(Clone, Debug)]
pub struct Images {
    /// The pixels: `[count, height, width]`, or with channels last.
    pub stack: Stack,
    /// What a folder says of each image.
    pub labels: Option<Table>,
    /// The column of `labels` that names the files.
    pub(crate) file_column: Option<String>,
    /// What was skipped or converted.
    pub notes: Vec<String>,
}

/// What `data.path` holds.
pub enum Content {
    /// A folder or a file of images, or an array that has three axes or more or is given a shape.
    Images(Images),
    /// Anything else.
    Table(Table),
}

impl Content {
    /// Reads `source.path`, and for a folder `source.labels` too.
    pub fn read(source: &Source) -> Result<Self> {
        let path = &source.path;
        if source.resize.is_some_and(|size| size.iter().any(|side| !(1..=MAX_SIDE).contains(side))) {
            return Err(Error::content(path, format!("each side of data.resize must be from 1 to {MAX_SIDE}")));
        }
        if source.volume && source.resize.is_some() {
            return Err(Error::content(path, "data.resize is for images, not volumes"));
        }
        let table = if path.is_dir() || is_image(path) {
            return folder::read(source, true).map(Self::Images);
        } else if is_array(path) {
            let stack = Stack::read(path)?;
            if stack.shape.len() > 2 || source.shape.is_some() {
                return Images::of_array(stack.finite()?, source).map(Self::Images);
            }
            crate::Array::from(stack).into_table()?
        } else {
            Table::read(path, source)?
        };
        if source.resize.is_some() || (source.flip && source.shape.is_none()) {
            return Err(Error::content(path, "data.resize and data.flip are for images, and this is a table"));
        }
        Ok(Self::Table(table))
    }
}

impl Images {
    /// The shape of one image.
    pub fn shape(&self) -> &[usize] {
        &self.stack.shape[1..]
    }

    /// The scale that a model of them would have.
    pub fn scale(&self) -> Affine {
        Affine::of_images(&self.stack, 1)
    }

    /// Reads other images of a known `shape`. Image files are converted to it, with black and white as `range` says.
    pub fn read_like(path: &Path, shape: &[usize], [black, white]: [f64; 2]) -> Result<Self> {
        if is_array(path) {
            let mut stack = Stack::read(path)?.finite()?;
            if stack.shape == shape {
                stack.shape.insert(0, 1);
            }
            return Self::of_array(stack, &Source { shape: Some(shape.into()), ..Source::new(path) });
        }
        let mut images = folder::read(&Source { resize: Some([shape[0], shape[1]]), ..Source::new(path) }, false)?;
        let Stack { values, shape: found, .. } = &mut images.stack;
        let copies = match (found.get(3), shape.get(2).copied().unwrap_or(1)) {
            (None, channels @ (1 | 3)) => channels,
            (Some(3), 3) => 1,
            _ => {
                return Err(Error::content(
                    path,
                    format!("its images have the shape {:?}, not {shape:?}", &found[1..]),
                ));
            }
        };
        let unit = (white - black) / if values.bits() == Some(8) { 255.0 } else { 65_535.0 };
        if (copies, black, unit) != (1, 0.0, 1.0) {
            let pixels = values.rows(found[2]).flatten().map(|value| black + unit * value);
            *values = Values::F64(pixels.flat_map(|value| std::iter::repeat_n(value, copies)).collect());
        }
        found.splice(1.., shape.iter().copied());
        Ok(images)
    }

    /// The same for image files that must have the right size already, as a measurement or a mask must.
    pub fn read_exact(path: &Path, shape: &[usize], range: [f64; 2]) -> Result<Self> {
        folder::check_size(path, [shape[0], shape[1]]).and_then(|()| Self::read_like(path, shape, range))
    }

    fn of_array(mut stack: Stack, source: &Source) -> Result<Self> {
        let mut notes = Vec::new();
        if let [count, channels @ (1 | 3 | 4), height, width @ (5..)] = stack.shape[..]
            && !source.volume
            && source.shape.as_deref() != Some(&stack.shape[1..])
        {
            notes.push(format!("the shape {:?} has channels first: samples will have them last", stack.shape));
            let (pixels, size) = (height * width, stack.width());
            stack.values = stack.values.permuted(|k| k / size * size + k % channels * pixels + k % size / channels);
            stack.shape = [count, height, width].into_iter().chain((channels > 1).then_some(channels)).collect();
        }
        let shape = source.shape.clone().unwrap_or_else(|| stack.shape[1..].to_vec());
        crate::Codec::check_shape(&shape, stack.width()).map_err(|cause| Error::content(&stack.path, cause))?;
        stack.shape.splice(1.., shape);
        if let Some(size) = source.resize.filter(|size| size[..] != stack.shape[1..3]) {
            stack = resized(&stack, size);
        }
        Ok(Self { stack, labels: None, file_column: None, notes })
    }
}

/// Each channel is resized as an image from 0 to 1, which is all that the library's filters keep.
fn resized(stack: &Stack, size: [usize; 2]) -> Stack {
    let (height, width) = (stack.shape[1], stack.shape[2]);
    let channels = stack.width() / (height * width);
    let one = |index: usize| {
        let row = stack.row(index);
        let [least, greatest] = extremes(row.iter().copied());
        let range = (greatest - least).max(f64::MIN_POSITIVE);
        let plane = |channel: usize| {
            let pixel = |x, y| {
                [((row[(y as usize * width + x as usize) * channels + channel] - least) / range) as f32; 3].into()
            };
            file::cover(DynamicImage::from(Rgb32FImage::from_fn(width as u32, height as u32, pixel)), size)
                .into_rgb32f()
                .into_raw()
        };
        let planes: Vec<Vec<f32>> = (0..channels).map(plane).collect();
        (0..size[0] * size[1] * channels)
            .map(|k| least + range * f64::from(planes[k % channels][k / channels * 3]))
            .collect()
    };
    let indices: Vec<usize> = (0..stack.shape[0]).collect();
    let rows =
        indices.chunks(256).flat_map(|chunk| chunk.par_iter().map(|&index| one(index)).collect::<Vec<Vec<f64>>>());
    let mut shape = stack.shape.clone();
    shape[1..3].copy_from_slice(&size);
    Stack { path: stack.path.clone(), shape, values: stack.values.like(rows.flatten()) }
}

/// The place of value `k` of an image in its mirror image.
pub fn mirrored(k: usize, [_, width, channels]: [usize; 3]) -> usize {
    k + (width - 1) * channels - 2 * (k / channels % width) * channels
}
