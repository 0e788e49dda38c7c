//! A first look at a run.

use tiltflow_data::{Codec, Coding, Dataset};
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_trainer::Rows;

use crate::{
    Model, Result, Silent,
    plot::{self, Images, Labels, Picture, Series},
};

const POINTS: usize = 500;
const MOST_ROWS: usize = 20;
/// A sheet has about this many pixels, and from 4 to 12 images in a row.
const PIXELS: usize = 120_000;

/// The rows of a sheet, and the images in each.
fn layout(codec: &Codec) -> Option<(usize, usize)> {
    let [height, width, _] = Images::new(codec).ok().and(codec.image())?;
    let rows = codec.categories().next().map_or(6, |(condition, _)| condition.coding.levels().len().min(MOST_ROWS));
    Some((rows, (PIXELS / (rows * height * width)).clamp(4, 12)))
}

/// The samples that a preview takes, at most.
pub(crate) fn samples(codec: &Codec) -> usize {
    layout(codec).map_or(POINTS, |(rows, across)| rows * across)
}

/// For images, a row for each class. For a table, samples over real rows with the same conditions.
/// It has random streams of its own, so it changes nothing in the run.
pub(crate) fn draw(model: &Model, Rows { dataset, split }: Rows) -> Result<Picture> {
    let codec = &model.codec;
    let Some((count, across)) = layout(codec) else {
        let columns = plot::choose_columns(codec);
        let rows: Vec<usize> = split.held.iter().chain(&split.train).copied().take(POINTS).collect();
        let real = model.decode(&dataset.draw(&rows, &mut Stream::new(0, Purpose::Validation)), &columns);
        let series = [("real", real), ("samples", like(model, dataset, &rows, &columns)?)]
            .map(|(label, values)| Series { label: label.into(), values });
        return Ok(plot::pairs(
            &columns.iter().map(|&column| codec.headings[column].clone()).collect::<Vec<_>>(),
            &series,
        ));
    };
    let (mut rows, mut labels) = (Vec::new(), vec![String::new(); count]);
    match codec.categories().next().map(|(condition, place)| (condition.column, &condition.coding, place)) {
        Some((Some(column), Coding::Levels(levels), place)) => {
            for (level, (value, label)) in levels.iter().zip(&mut labels).enumerate() {
                let members = split.train.iter().filter(|&&row| dataset.given(row)[place] as usize == level);
                rows.extend(members.cycle().take(across));
                *label = codec.headings[column].show(value.unwrap_or(f64::NAN)).to_string();
            }
        }
        _ => rows.extend(split.train.iter().cycle().take(count * across)),
    }
    Ok(Images::new(codec)?.sheet(&like(model, dataset, &rows, &codec.generated)?, Labels::Rows(&labels)))
}

/// A plain conditional sample of generated `columns` for each of the data's `rows`.
fn like(model: &Model, dataset: &Dataset, rows: &[usize], columns: &[usize]) -> Result<Vec<f64>> {
    let root = Stream::new(0, Purpose::Sample);
    model.collect_chunks((rows.len(), model.chunk_rows(rows.len())), &Silent, |part| {
        model.sample_plain(part, &root, |sample| dataset.given(rows[sample]), columns)
    })
}
