//! A tally of network calls, so that a benchmark can tell a job's own cost from its networks'.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use burn::tensor::Tensor;
use serde::Serialize;

use crate::Network;

/// What a call is differentiated by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gradient {
    /// Nothing.
    None,
    /// Its input alone.
    Input,
    /// Its weights.
    Weights,
}

/// The calls of one kind.
#[derive(Clone, Debug, Serialize)]
pub struct Calls {
    /// What was called.
    pub network: Network,
    /// What for.
    pub gradient: Gradient,
    /// How often.
    pub count: usize,
    /// The rows of them all.
    pub rows: usize,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static TALLY: Mutex<Vec<Calls>> = Mutex::new(Vec::new());

/// Runs `work`, and tallies the calls that any thread makes meanwhile.
pub fn tally<T>(work: impl FnOnce() -> T) -> (T, Vec<Calls>) {
    IS_ON.store(true, Relaxed);
    let result = work();
    IS_ON.store(false, Relaxed);
    (result, std::mem::take(&mut TALLY.lock().expect("no holder panics")))
}

pub(crate) fn note(network: impl FnOnce() -> Network, weights: &[Tensor<2>], x: &Tensor<2>) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    let gradient = match (weights[0].is_autodiff(), x.is_autodiff()) {
        (true, _) => Gradient::Weights,
        (_, true) => Gradient::Input,
        _ => Gradient::None,
    };
    let (network, rows, mut tally) = (network(), x.dims()[0], TALLY.lock().expect("no holder panics"));
    match tally.iter_mut().find(|calls| calls.network == network && calls.gradient == gradient) {
        Some(calls) => (calls.count, calls.rows) = (calls.count + 1, calls.rows + rows),
        None => tally.push(Calls { network, gradient, count: 1, rows }),
    }
}
