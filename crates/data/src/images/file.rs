//! One PNG or JPEG file, upright and opaque.

use std::{fmt::Display, path::Path, sync::Mutex};

use image::{
    ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage, imageops::FilterType,
    metadata::Orientation,
};
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use crate::{Error, Result};

/// Enough for 130 million colour pixels.
const MAX_BYTES: u64 = 400_000_000;

/// Larger images take turns, so that memory does not grow with the threads.
const LARGE_BYTES: u64 = MAX_BYTES / 6;
static ONE_LARGE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn corrupt(path: &Path, cause: impl Display) -> Error {
    Error::content(path, format!("not a readable image: {}", cause.to_string().trim()))
}

/// The content decides the format, since JPEGs are often named .png.
fn open(path: &Path) -> Result<(impl ImageDecoder, Orientation, bool)> {
    let reader = ImageReader::open(path).and_then(ImageReader::with_guessed_format).map_err(Error::io(path))?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder().map_err(|cause| corrupt(path, cause))?;
    if decoder.total_bytes() > MAX_BYTES {
        let (width, height) = decoder.dimensions();
        return Err(Error::content(
            path,
            format!("its {width}×{height} pixels are over the limit of {MAX_BYTES} bytes"),
        ));
    }
    let orientation = decoder.orientation().map_err(|cause| corrupt(path, cause))?;
    Ok((decoder, orientation, is_jpeg))
}

/// The height and width once it is upright.
pub(super) fn size(path: &Path) -> Result<[usize; 2]> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (decoder, orientation, _) = open(path)?;
    let (width, height) = decoder.dimensions();
    let is_on_side = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
    Ok(if is_on_side { [width, height] } else { [height, width] }.map(|side| side as usize))
}

/// The image at `size`, with 8 or 16 bits as in the file, and with one channel if it is all grey or else three.
pub(super) fn read(path: &Path, size: [usize; 2]) -> Result<DynamicImage> {
    let (decoder, orientation, is_jpeg) = open(path)?;
    let _turn = (decoder.total_bytes() > LARGE_BYTES).then(|| ONE_LARGE_AT_A_TIME.lock());
    let mut image = if is_jpeg {
        jpeg(path, decoder.dimensions())?
    } else {
        DynamicImage::from_decoder(decoder).map_err(|cause| corrupt(path, cause))?
    };
    let is_deep = is_deep(&image);
    image.apply_orientation(orientation);
    if image.has_alpha() {
        let mut pixels = image.into_rgba16();
        for [colour @ .., alpha] in pixels.pixels_mut().map(|pixel| &mut pixel.0) {
            let shade = |value: u16| (u32::from(!value) * u32::from(*alpha) + 32_767) / 65_535;
            *colour = colour.map(|value| !(shade(value) as u16));
            *alpha = u16::MAX;
        }
        image = pixels.into();
    }
    let image = cover(image, size);
    let is_grey = !image.color().has_color() || image.to_rgb16().pixels().all(|pixel| pixel.0 == [pixel.0[0]; 3]);
    Ok(convert(image, is_deep, is_grey))
}

pub(super) fn is_deep(image: &DynamicImage) -> bool {
    matches!(image.color(), ColorType::L16 | ColorType::La16 | ColorType::Rgb16 | ColorType::Rgba16)
}

pub(super) fn convert(image: DynamicImage, is_deep: bool, is_grey: bool) -> DynamicImage {
    match (is_deep, is_grey) {
        (false, true) => image.into_luma8().into(),
        (false, false) => image.into_rgb8().into(),
        (true, true) => image.into_luma16().into(),
        (true, false) => image.into_rgb16().into(),
    }
}

/// Scales the image to just cover `size`, and keeps its centre.
pub(super) fn cover(image: DynamicImage, [height, width]: [usize; 2]) -> DynamicImage {
    let ([height, width], [tall, wide]) = ([height, width].map(|side| side as u32), [image.height(), image.width()]);
    if [tall, wide] == [height, width] {
        return image;
    }
    // Cropping first keeps a long strip from growing huge.
    let scale = (f64::from(tall) / f64::from(height)).min(f64::from(wide) / f64::from(width));
    let [rows, columns] = [height, width].map(|side| ((f64::from(side) * scale).round() as u32).max(1));
    image.crop_imm((wide - columns) / 2, (tall - rows) / 2, columns, rows).resize_exact(
        width,
        height,
        FilterType::Triangle,
    )
}

/// `image` would fill what is cut off or damaged with grey. Its decoder can be told to refuse instead.
fn jpeg(path: &Path, (width, height): (u32, u32)) -> Result<DynamicImage> {
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let options = options.jpeg_set_out_colorspace(ColorSpace::RGB);
    // Stray bytes among the headers are common, and harmless.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(|cause| corrupt(path, cause))?;
    decoder.set_options(decoder.options().set_strict_mode(true));
    let pixels = decoder.decode().map_err(|cause| corrupt(path, format!("it is cut off or damaged: {cause}")))?;
    RgbImage::from_raw(width, height, pixels).map(Into::into).ok_or_else(|| corrupt(path, "it has too few pixels"))
}
