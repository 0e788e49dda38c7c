//! The seam between CPU and GPU, and the few operations that the networks are made of.
//!
//! Each operation is a function on burn tensors. On burn's CPU backend it runs a fused,
//! single-threaded kernel with its own backward pass; on every other device it runs the plain
//! tensor expression that stands beside the kernel. [`Engine`] spreads rows over threads.

mod activation;
mod attention;
mod blocks;
mod convolution;
mod counts;
mod dense;
mod engine;
mod fused;
mod grid;
mod indexed;
mod loss;
mod matrix;
#[cfg(feature = "mpi")]
mod mpi;
mod optimiser;
mod orthogonal;
mod random;
mod residual;
mod simd;
mod transfer;
mod transpose;
mod world;

pub use activation::Activation;
pub use attention::attend;
pub use blocks::{Layout, block_softmax};
pub use counts::{LOG_DISPERSIONS, LOG_MEANS, count_loss};
pub use dense::dense;
pub use engine::{DeviceChoice, DeviceError, Engine};
pub use grid::Grid;
pub use loss::summed_loss;
pub use optimiser::{Rates, Slots, adamw, muon};
pub use random::{Purpose, Stream};
pub use residual::residual_block;
pub use transfer::{download, normals, read_backs, upload, upload_rows};
pub use world::World;
