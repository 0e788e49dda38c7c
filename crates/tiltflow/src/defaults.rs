//! Sizes and rates chosen from the data and the time allowed.

use tiltflow_data::{Codec, Dataset};
use tiltflow_kernels::Engine;
use tiltflow_model::{Flow, Unet};
use tiltflow_trainer::{Method, conditions};

use crate::{Classes, Config, Error, ModelKind, ModelSettings, Result, TrainSettings, error::require};

const WIDTHS: [usize; 8] = [32, 64, 96, 128, 192, 256, 384, 512];
/// A network is made smaller if the time would not allow it this many steps.
const LEAST_STEPS: f64 = 4000.0;

/// Smaller images are left to an MLP.
const LEAST_SIDE: usize = 12;
/// Widths and depths, by cost. Whole vectors of 16 keep the kernels at full speed.
const UNETS: [(usize, usize); 7] = [(16, 1), (16, 2), (32, 1), (32, 2), (48, 2), (64, 2), (64, 3)];
const PATCHES: [usize; 4] = [1, 2, 4, 8];
const LEAST_EXAMPLES: f64 = 60_000.0;
const IMAGE_EPOCHS: f32 = 70.0;
/// A U-Net's rate falls as 1/√steps for runs longer than this.
const SHORT_RUN: f32 = 4000.0;
/// The most of its run that a U-Net's weights remember.
const MEMORY: f32 = 0.3;

pub(crate) const NO_CLASSIFIER: &str = "train.classifier is not for a latent flow, or one with data.treatment";

/// Fills every setting that the config leaves open, and gives the flow that they describe.
/// The machine matters only under a time limit.
pub(crate) fn resolve(config: &Config, dataset: &mut Dataset, engine: &Engine) -> Result<(Config, Flow)> {
    let (mut config, image) = (config.clone(), dataset.codec.image());
    config.latent.resolve(dataset)?;
    let coders = config.latent.coders(&dataset.codec);
    if coders.is_some() || dataset.design.is_some() {
        require(config.model.kind != ModelKind::Unet, "a latent flow, or one with data.treatment, is an MLP")?;
        require(config.train.classifier == Classes::Given(false), NO_CLASSIFIER)?;
        config.model.kind = ModelKind::Mlp;
    }
    if dataset.design.is_some() {
        dataset.add_state(coders.map_or(dataset.codec.width(), |coders| coders.size()));
    }
    if config.model.kind == ModelKind::Auto {
        let suits_unet =
            config.model.patch.is_some() || image.is_some_and(|[height, width, _]| height.min(width) >= LEAST_SIDE);
        config.model.kind = if suits_unet { ModelKind::Unet } else { ModelKind::Mlp };
    }
    if config.model.kind == ModelKind::Unet {
        let [.., channels] = image
            .ok_or_else(|| Error::Invalid("a U-Net needs images: set data.shape, or model.kind = \"mlp\"".into()))?;
        dataset.centre_by_channel();
        for_unet(&mut config, dataset, channels, engine);
    } else {
        require(config.model.patch.is_none(), "model.patch is for a U-Net")?;
        for_mlp(&mut config, dataset, engine);
    }
    let flow = flow(&config, &dataset.codec).expect("the sizes are filled in");
    Ok((config, flow))
}

/// The flow that these settings describe, if none is left open.
pub(crate) fn flow(config: &Config, codec: &Codec) -> Option<Flow> {
    let (model, (reals, shares)) = (&config.model, space(config, codec));
    let mut flow = Flow::new(reals, shares, conditions(codec), model.width?, model.depth?);
    flow.anchored = codec.state().is_some();
    if model.kind == ModelKind::Unet {
        flow.network.unet = Some(Unet { shape: codec.image()?, patch: model.patch?, classifies: false });
    }
    Some(flow)
}

/// The real values of the flow's rows, and the shares of their categories.
fn space(config: &Config, codec: &Codec) -> (usize, Vec<Vec<f32>>) {
    config.latent.coders(codec).map_or_else(|| (codec.reals(), codec.shares()), |coders| (coders.size(), Vec::new()))
}

/// The time limit. A U-Net goes on improving for hours, so with no limit of either kind it gets one from the size of the data.
pub(crate) fn minutes(config: &Config, dataset: &Dataset) -> Option<f64> {
    let is_open = config.model.kind == ModelKind::Unet && config.train.steps.is_none();
    let values = (dataset.rows() * dataset.codec.reals()) as f64;
    config.train.minutes.or(is_open.then(|| (values.sqrt() / 600.0).ceil().min(30.0)))
}

fn for_unet(config: &mut Config, dataset: &Dataset, channels: usize, engine: &Engine) {
    // Under a number of steps alone, the sizes are those for ten minutes on two cores.
    let budget = minutes(config, dataset).map_or(1.2e14, |minutes| minutes * 60.0 * engine.nominal_speed());
    let asked = config.model.clone();
    let sized = |patch: usize, (width, depth): (usize, usize)| {
        let (width, depth) = (asked.width.or(Some(width)), asked.depth.or(Some(depth)));
        let model = ModelSettings { kind: ModelKind::Unet, width, depth, patch: Some(patch) };
        let cost = flow(&Config { model: model.clone(), ..Config::default() }, &dataset.codec)
            .expect("every size is set")
            .network
            .cost();
        (model, cost)
    };
    // The stream must be wide enough to carry a patch's values.
    let ladder = |patch: usize| {
        let least = (patch * patch * channels).min(64);
        UNETS.into_iter().filter(move |(width, _)| *width >= least).map(move |sizes| sized(patch, sizes))
    };
    let smallest = |patch: usize| ladder(patch).next().expect("the widest is wide enough");
    // Single pixels teach the most for the work, if enough examples can be seen.
    let affords = |patch: &usize| 3.0 * smallest(*patch).1 * LEAST_EXAMPLES <= budget;
    let cheapest = || PATCHES.into_iter().min_by(|a, b| smallest(*a).1.total_cmp(&smallest(*b).1)).expect("a patch");
    let patch = asked.patch.or(PATCHES.into_iter().find(affords)).unwrap_or_else(cheapest);
    // More work goes half to a larger network and half to more examples.
    let (model, cost) =
        ladder(patch).rfind(|(_, cost)| *cost <= 4.0 * budget.sqrt()).unwrap_or_else(|| smallest(patch));

    let (train, examples) = (&mut config.train, budget / (3.0 * cost));
    let batch = *train.batch.get_or_insert((examples.sqrt() as usize / 24).next_power_of_two().clamp(16, 256));
    let steps = train.steps.map_or(examples as f32 / batch as f32, |steps| steps as f32);
    set_unet_rates(train, steps, model.width.unwrap_or(16), dataset.rows());
    config.model = model;
}

/// Muon's steps do not shrink with a gradient. So in a long run with little decay, the gates of the coarse levels
/// drift shut, and the loss leaps whenever one opens.
fn set_unet_rates(train: &mut TrainSettings, steps: f32, width: usize, rows: usize) {
    let steps = steps.max(SHORT_RUN);
    let rate = *train.rate.get_or_insert(0.004 * (SHORT_RUN / steps * (16.0 / width as f32).min(1.0)).sqrt());
    let least = (MEMORY * steps * rate).recip();
    train.weight_decay.get_or_insert(decay(train.batch.unwrap_or(1), rows, IMAGE_EPOCHS, rate).max(least));
}

/// The weight decay that forgets a row after this many passes over the data (Wang and Aitchison 2024).
pub(crate) fn decay(batch: usize, rows: usize, epochs: f32, rate: f32) -> f32 {
    (batch as f32 / (rows as f32 * epochs)).min(0.01) / rate
}

fn for_mlp(config: &mut Config, dataset: &Dataset, engine: &Engine) {
    let (reals, shares) = space(config, &dataset.codec);
    let (train, model, rows) = (&mut config.train, &mut config.model, dataset.rows());
    let levels: usize = shares.iter().map(Vec::len).sum();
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
    // Rows of few columns are hard to tell apart and so to memorise, and forgetting them fast only weakens their ties.
    let columns = (dataset.codec.generated.len() + dataset.codec.given_width()) as f32;
    let for_one_column = if levels > 0 { 3600.0 } else { 6500.0 };
    let epochs = if dataset.codec.shape.is_some() {
        IMAGE_EPOCHS
    } else {
        (for_one_column / (columns * columns)).clamp(24.0, 300.0)
    };
    train.weight_decay.get_or_insert(decay(batch, rows, epochs, rate));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On MNIST the loss leapt at a rate of 0.004, with a memory of 12,500 steps in a run of 17,000.
    #[test]
    fn a_long_unet_run_on_many_images_steps_gently_and_forgets() {
        for (steps, rows) in [(17_000.0, 60_000), (17_000.0, 10_000_000), (500_000.0, 10_000_000)] {
            let mut train = TrainSettings { batch: Some(64), ..TrainSettings::default() };
            set_unet_rates(&mut train, steps, 16, rows);
            let (rate, decay) = (train.rate.unwrap(), train.weight_decay.unwrap());
            assert!(rate <= 0.002 && (rate * decay).recip() < steps / 3.0, "{rate}, {decay}");
        }
    }
}
