//! Sizes and rates chosen from the data and the time allowed.

use tiltflow_data::Dataset;
use tiltflow_kernels::Engine;
use tiltflow_trainer::Method;

use crate::Config;

const WIDTHS: [usize; 8] = [32, 64, 96, 128, 192, 256, 384, 512];
/// A network is made smaller if the time would not allow it this many steps.
const LEAST_STEPS: f64 = 4000.0;

/// Fills every setting that the config leaves open. The machine matters only under a time limit.
pub(crate) fn resolve(config: &Config, dataset: &Dataset, engine: &Engine) -> Config {
    let mut config = config.clone();
    let (train, model, rows) = (&mut config.train, &mut config.model, dataset.rows());
    let (reals, levels) = (dataset.codec.reals(), dataset.codec.shares().iter().map(Vec::len).sum::<usize>());
    let dim = reals + levels;
    let batch = *train.batch.get_or_insert(match rows {
        ..3000 => 256,
        3000..20_000 => 512,
        _ => 1024,
    });

    // For few columns, a narrow and deep network generalises best. It widens with the columns and with the rows.
    let depth_at = |width: usize| (384 / width).clamp(4, if rows < 3000 { 6 } else { 12 });
    let wanted = (2.0 * reals as f64 + (levels as f64 / 2.0).min((rows as f64).sqrt()))
        .max(dataset.codec.given_width().min(256) as f64 / 2.0)
        .max((rows as f64).sqrt() / 4.0);
    let step_flops = |width: usize| (6 * batch * width * (3 * depth_at(width) * width + 2 * dim)) as f64;
    let budget = train.minutes.map_or(f64::MAX, |minutes| minutes * 60.0 * engine.nominal_speed());
    let is_last = |&width: &usize| width as f64 >= wanted || step_flops(width * 3 / 2) * LEAST_STEPS > budget;
    let width = *model.width.get_or_insert(WIDTHS.into_iter().find(is_last).unwrap_or(512));
    model.depth.get_or_insert(depth_at(width));

    let rate = match train.optimizer {
        Method::Muon => 0.01 * (128.0 / width as f32).sqrt().min(1.0),
        Method::Adamw => 0.01 * (32.0 / width as f32).sqrt().min(1.0),
    };
    let rate = *train.rate.get_or_insert(if levels > 0 { 0.6 * rate } else { rate });
    // Weight decay forgets a row after this many passes over the data (Wang and Aitchison 2024).
    // Rows of few columns are hard to tell apart and so to memorise, and forgetting them fast only weakens their ties.
    let columns = (dataset.codec.generated.len() + dataset.codec.given_width()) as f32;
    let for_one_column = if levels > 0 { 3600.0 } else { 6500.0 };
    let epochs =
        if dataset.codec.shape.is_some() { 70.0 } else { (for_one_column / (columns * columns)).clamp(24.0, 300.0) };
    train.weight_decay.get_or_insert((batch as f32 / (rows as f32 * epochs)).min(0.01) / rate);
    config
}
