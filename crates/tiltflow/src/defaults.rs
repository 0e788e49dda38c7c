//! Sizes and rates chosen from the data and the time allowed.

use tiltflow_data::Dataset;
use tiltflow_trainer::Method;

use crate::Config;

/// Fills every setting that the config leaves open. It never looks at the machine, so a config means one run everywhere.
pub(crate) fn resolve(config: &Config, dataset: &Dataset) -> Config {
    let mut config = config.clone();
    let dim = dataset.codec.reals() + dataset.codec.shares().iter().map(Vec::len).sum::<usize>();
    let (train, model) = (&mut config.train, &mut config.model);
    model.width.get_or_insert(if dim > 32 { 256 } else { 128 });
    model.depth.get_or_insert(3);
    train.batch.get_or_insert(if dataset.rows() > 5000 { 1024 } else { 256 });
    train.rate.get_or_insert(if train.optimizer == Method::Muon { 0.006 } else { 0.002 });
    train.weight_decay.get_or_insert(0.01);
    config
}
