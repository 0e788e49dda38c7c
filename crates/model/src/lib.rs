//! Velocity fields: the path's maths, the networks, and a Gaussian mixture with exact answers.
//!
//! Everything here is in model units, where data has about zero mean and unit spread.

pub mod calls;
mod classifier;
mod coder;
mod field;
mod flow;
mod given;
pub mod jumps;
mod mixture;
mod mlp;
mod network;
pub mod path;
mod reader;
mod unet;
mod value;
mod weights;

pub use classifier::{Classifier, EXCLUDED, TrainedClassifier};
pub use coder::{Coder, Reading};
pub use field::Field;
pub use flow::{Examples, Flow, TrainedFlow};
pub use given::{Conditions, Given, NULL, Slot};
pub use mixture::{Component, Mixture};
pub use network::Network;
pub use path::Time;
pub use unet::Unet;
pub use value::{TrainedValue, Value};
pub use weights::{Parameter, Role, initial_weights, with_early};
