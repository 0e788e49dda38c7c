//! Conditional flow matching: train a flow on your own data, then steer its samples.
//!
//! ```no_run
//! use tiltflow::{Config, DeviceChoice, Engine, Existing, Model, Request, Silent};
//!
//! # fn main() -> Result<(), tiltflow::Error> {
//! let engine = Engine::new(DeviceChoice::Auto, None)?;
//! let mut config = Config::new("penguins.csv");
//! config.data.given = vec!["species".into()];
//! tiltflow::train(&config, "runs/penguins", Existing::Refuse, &engine, &Silent)?;
//!
//! let model = Model::open("runs/penguins", &engine)?;
//! let samples = model.sample(&Request::new(100).given("species", "Gentoo"), &Silent)?;
//! println!("{:?}", samples.numbers("body_mass_g"));
//! # Ok(())
//! # }
//! ```
//!
//! The binary uses the mimalloc allocator, and a program that trains on a CPU gains from doing the same.

mod batches;
mod calibration;
mod cells_out;
mod classifier;
mod closing;
mod compare;
mod config;
mod defaults;
mod derive;
mod describe;
mod distill;
mod error;
mod finetune;
mod judge;
mod latent;
mod likelihood;
mod mixture_file;
mod model;
mod needs;
mod observer;
mod output;
mod pieces;
mod plan;
mod plot;
mod preview;
mod ranks;
mod reporter;
mod request;
mod restore;
mod reward;
mod run;
mod run_folder;
mod sample;
mod shard;
mod shares;
mod steering;
mod sweep;
mod train;

pub use burn::tensor::Tensor;
pub use calibration::{Calibration, Coverage};
pub use compare::{
    Case, CellComparison, Comparison, Discrepancy, Figure, GeneEffect, Standings, compare, compare_cells,
};
pub use config::{Classes, Config, Coupling, ModelKind, ModelSettings, TrainSettings};
pub use derive::Effort;
pub use describe::{ColumnInfo, Info, init};
pub use error::{Error, Result};
pub use finetune::{Finetune, Tuned};
pub use latent::{Awareness, CountLaw, Encoder, LatentSettings};
pub use likelihood::{Likelihood, Scoring};
pub use model::Model;
pub use observer::{Observer, Silent, Status};
pub use request::{Extra, Request};
pub use restore::{Damage, Measured, Restore, Restored, Scores, measure};
pub use reward::{Reward, RewardMethod, Tilt};
pub use run_folder::Existing;
pub use sample::{Drawn, Samples};
pub use shard::Shard;
pub use sweep::{Sweep, Tradeoff};
pub use tiltflow_data::{DateOrder, Heading, Kind, Source, is_cells};
pub use tiltflow_kernels::{DeviceChoice, Engine};
pub use tiltflow_metrics::{Agreement, Memorisation};
pub use tiltflow_sampler::{
    Method, Restorer, Solver,
    operator::{Differentiable, Operator},
};
pub use tiltflow_trainer::{Method as Optimizer, Tuner};
pub use train::{Summary, train};
