//! Pictures: charts and contact sheets.

mod images;
mod lines;
mod pairs;

use std::{io::Cursor, path::Path, sync::Once};

use image::{ImageFormat, RgbImage};
use plotters::{coord::Shift, prelude::*};
use tiltflow_data::{names, write_atomically};

pub(crate) use self::{
    images::{Images, Labels},
    lines::{losses, tradeoffs},
    pairs::{Axis, Series, choose_columns, pairs, svg},
};
use crate::Result;

const FONT: &str = "sans-serif";
/// The colours of Okabe and Ito, which stay distinct with colour blindness.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(240, 228, 66),
];

type Drawn<B> = std::result::Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

/// A finished picture.
#[derive(Clone, Debug)]
pub(crate) struct Picture(RgbImage);

impl Picture {
    fn draw(
        (width, height): (u32, u32),
        paint: impl for<'a> FnOnce(&DrawingArea<BitMapBackend<'a>, Shift>) -> Drawn<BitMapBackend<'a>>,
    ) -> Self {
        load_font();
        let mut image = RgbImage::from_pixel(width, height, [255; 3].into());
        paint(&BitMapBackend::with_buffer(&mut image, (width, height)).into_drawing_area())
            .expect("drawing in memory with a built-in font");
        Self(image)
    }

    pub fn png(&self) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        self.0.write_to(&mut bytes, ImageFormat::Png).expect("a picture has pixels, and memory takes them");
        bytes.into_inner()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(write_atomically(path, &self.png())?)
    }
}

/// The font is built in, so that pictures need nothing from the system.
fn load_font() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        assert!(plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular()).is_ok())
    });
}

/// The text on one line, cut to at most `most` characters.
fn clip(text: &str, most: usize) -> String {
    let text = names::printable(text);
    if text.chars().count() <= most { text } else { text.chars().take(most - 1).chain(['…']).collect() }
}

/// A range around the finite values, never empty.
fn span(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (least, greatest) = values
        .filter(|value| value.is_finite())
        .fold((f64::MAX, f64::MIN), |(a, b), value| (a.min(value), b.max(value)));
    if least > greatest {
        return 0.0..1.0;
    }
    let margin = if least < greatest { (greatest - least) * 0.04 } else { 0.5 }.max(least.abs() * 1e-12);
    least - margin..greatest + margin
}

/// A tick's label, with just enough digits to tell it from its neighbours.
fn tick(value: f64, range: &std::ops::Range<f64>) -> String {
    let length = range.end - range.start;
    if !(1e-4..1e7).contains(&length) {
        return format!("{value:.1e}");
    }
    let text = format!("{:.*}", (1.0 - length.log10()).ceil().max(0.0) as usize + 1, value + 0.0);
    text.trim_end_matches('0').trim_end_matches('.').into()
}
