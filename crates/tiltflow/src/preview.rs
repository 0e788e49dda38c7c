//! A first look at a finished run.

use tiltflow_data::{Coding, Dataset};
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_trainer::Rows;

use crate::{
    Model, Result, Silent,
    plot::{self, Images, Picture, Series},
};

/// The most samples that a preview takes.
pub(crate) const SAMPLES: usize = 500;
const IN_A_ROW: usize = 12;
const MOST_ROWS: usize = 20;

/// For images, a row for each class. For a table, samples over real rows with the same conditions.
pub(crate) fn draw(model: &Model, Rows { dataset, split }: Rows) -> Result<Picture> {
    let codec = &model.codec;
    let Ok(images) = Images::new(codec) else {
        let columns = plot::choose_columns(codec);
        let rows: Vec<usize> = split.held.iter().chain(&split.train).copied().take(SAMPLES).collect();
        let real = model.decode(&dataset.draw(&rows, &mut Stream::new(0, Purpose::Validation)), &columns);
        let series = [("real", real), ("samples", like(model, dataset, &rows, &columns)?)]
            .map(|(label, values)| Series { label: label.into(), values });
        return Ok(plot::pairs(
            &columns.iter().map(|&column| codec.headings[column].clone()).collect::<Vec<_>>(),
            &series,
        ));
    };
    let (mut rows, mut labels) = (Vec::new(), Vec::new());
    match codec.categories().next().map(|(condition, place)| (condition.column, &condition.coding, place)) {
        Some((Some(column), Coding::Levels(levels), place)) => {
            for (level, value) in levels.iter().take(MOST_ROWS).enumerate() {
                rows.extend(
                    split
                        .train
                        .iter()
                        .filter(|&&row| dataset.given(row)[place] as usize == level)
                        .cycle()
                        .take(IN_A_ROW),
                );
                labels.push(codec.headings[column].show(value.unwrap_or(f64::NAN)).to_string());
            }
        }
        _ => rows.extend(split.train.iter().cycle().take(64)),
    }
    Ok(images.sheet(&like(model, dataset, &rows, &codec.generated)?, &labels))
}

/// A plain conditional sample of generated `columns` for each of the data's `rows`.
fn like(model: &Model, dataset: &Dataset, rows: &[usize], columns: &[usize]) -> Result<Vec<f64>> {
    let root = Stream::new(0, Purpose::Sample);
    model.collect_chunks((rows.len(), model.chunk_rows(rows.len())), &Silent, |part| {
        Ok(model.decode(&model.draw_plain(part, &root, |sample| dataset.given(rows[sample]))?, columns))
    })
}
