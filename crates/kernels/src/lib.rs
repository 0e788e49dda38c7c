//! The seam between CPU and GPU, and the few operations that the networks are made of.
//!
//! Each operation is a function on burn tensors. On burn's CPU backend it runs a fused,
//! single-threaded kernel with its own backward pass; on every other device it runs the plain
//! tensor expression that stands beside the kernel. [`Engine`] spreads rows over threads.

mod activation;
mod blocks;
mod dense;
mod engine;
mod fused;
mod loss;
mod matrix;
mod optimiser;
mod random;
mod simd;
mod transfer;
mod transpose;

pub use activation::Activation;
pub use blocks::{Layout, block_softmax};
pub use dense::dense;
pub use engine::{DeviceChoice, DeviceError, Engine};
pub use loss::summed_loss;
pub use optimiser::{Rates, Slots, adamw, muon};
pub use random::{Purpose, Stream};
pub use transfer::{download, read_backs, upload};
