//! Images as columns to compare: the brightness and the roughness of each block of a coarse grid.

use std::path::Path;

use rayon::prelude::*;
use tiltflow_data::{Heading, Images, Kind, Stack};
use tiltflow_metrics::Variable;

use super::Sides;
use crate::{Observer, Result, plot};

/// Blocks along each side, at most.
const BLOCKS: usize = 8;
const SHOWN: usize = 16;

pub(super) fn read(real: Images, samples: &Path, observer: &dyn Observer) -> Result<Sides> {
    let (shape, range) = (real.shape().to_vec(), real.scale().png_range());
    let made = Images::read_like(samples, &shape, range)?;
    real.notes.iter().chain(&made.notes).for_each(|note| observer.note(note));
    let (stacks, size) = ([&real.stack, &made.stack], [shape[0], shape[1], shape.get(2).copied().unwrap_or(1)]);
    let rows = stacks
        .map(|stack| (0..stack.shape[0]).into_par_iter().map(|row| measure(&stack.row(row), size)).collect::<Vec<_>>());
    let variable = |k: usize| Variable {
        is_categorical: false,
        values: rows.each_ref().map(|side| side.iter().map(|row| row[k].into()).collect()),
    };
    let (across, channels) = (size[1].min(BLOCKS), size[2]);
    let heading = |k: usize| {
        let (block, what) = (k / 2 / channels, ["mean", "roughness"][k % 2]);
        let channel = if channels > 1 { format!(", channel {}", k / 2 % channels + 1) } else { String::new() };
        Heading::new(format!("{what} of block ({}, {}){channel}", block / across + 1, block % across + 1), Kind::Number)
    };
    let (headings, variables) = (0..rows[0][0].len()).map(|k| (heading(k), variable(k))).unzip();
    Ok(Sides {
        headings,
        variables,
        sheet: plot::Images::of(size, range, None).ok().map(|images| sheet(&images, stacks)),
    })
}

/// For each block and channel, the mean value and the mean step to the pixels above and to the left.
/// The second tells blur and noise, which the first averages away.
fn measure(pixels: &[f64], [height, width, channels]: [usize; 3]) -> Vec<f32> {
    let (down, across) = (height.min(BLOCKS), width.min(BLOCKS));
    let mut sums = vec![[0.0; 3]; down * across * channels];
    for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
        let block = row * down / height * across + column * across / width;
        for (k, sum) in ((row * width + column) * channels..).zip(&mut sums[block * channels..][..channels]) {
            let steps = [row.min(1) * width, column.min(1)].map(|back| (pixels[k] - pixels[k - back * channels]).abs());
            *sum = [sum[0] + pixels[k], sum[1] + (steps[0] + steps[1]) / 2.0, sum[2] + 1.0];
        }
    }
    sums.into_iter().flat_map(|[values, steps, count]| [(values / count) as f32, (steps / count) as f32]).collect()
}

/// Real images, samples, and under each sample the real image nearest to it.
fn sheet(images: &plot::Images, [real, made]: [&Stack; 2]) -> plot::Picture {
    let shown = |stack: &Stack| (0..SHOWN).map(|k| stack.row(k * stack.shape[0] / SHOWN)).collect::<Vec<_>>();
    let nearest = |sample: &Vec<f64>| {
        let distance = |row: &Vec<f64>| row.iter().zip(sample).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        let rows = real.values.rows(real.width()).map(|row| (distance(&row), row));
        rows.min_by(|a, b| a.0.total_cmp(&b.0)).expect("an array has a row").1
    };
    let samples = shown(made);
    let neighbours = samples.par_iter().map(nearest).collect();
    let labels = ["real", "samples", "nearest real"].map(String::from);
    images.sheet(&[shown(real), samples, neighbours].concat().concat(), plot::Labels::Rows(&labels))
}
