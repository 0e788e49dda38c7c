//! Runs a `tiltflow` command line within this process for `scripts/bench_commands.py`, then its network calls alone.
//! The last line of its output is JSON.

#[path = "../src/bin/tiltflow/arguments.rs"]
mod arguments;
#[path = "../src/bin/tiltflow/session.rs"]
mod session;
#[path = "../src/bin/tiltflow/terminal.rs"]
mod terminal;
#[path = "../src/bin/tiltflow/tuning.rs"]
mod tuning;

use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use tiltflow_kernels::{DeviceChoice, Engine, Purpose, Stream, normals};
use tiltflow_model::{
    Given, Parameter,
    calls::{Calls, Gradient, tally},
    initial_weights,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The seconds that these calls take with every lane busy, in the engine's own batches.
fn alone(engine: &Engine, Calls { network, gradient, rows, .. }: &Calls) -> f64 {
    let parameters: Vec<_> = network.parameters().into_iter().map(|p| Parameter { spread: 0.05, ..p }).collect();
    let (weights, chunk) = (initial_weights(&parameters, 0, engine.device()), engine.chunk_rows(network.tokens()));
    let mut streams: Vec<_> = (0..chunk as u64).map(|row| Stream::new(row, Purpose::Sample)).collect();
    let x = normals(&mut streams, network.inputs, engine.device());
    let embedding = network.embed(&weights, &Given::null(&network.conditions, chunk));
    let track =
        |x: &tiltflow::Tensor<2>, by| if *gradient == by { x.clone().autodiff().require_grad() } else { x.clone() };
    let lane = |()| {
        let (started, mut calls) = (Instant::now(), 0.0);
        while started.elapsed().as_millis() < 25 {
            let weights: Vec<_> = weights.iter().map(|weight| track(weight, Gradient::Weights)).collect();
            let y = network.forward(&weights, track(&x, Gradient::Input), &0.5.into(), &embedding, None);
            (*gradient != Gradient::None).then(|| y.backward());
            calls += 1.0;
        }
        calls * chunk as f64 / started.elapsed().as_secs_f64()
    };
    let rates = (0..3).map(|_| engine.map(vec![(); engine.lanes()], lane).into_iter().sum::<f64>());
    *rows as f64 / rates.fold(0.0, f64::max)
}

fn main() -> Result<()> {
    let (arguments, started) = (arguments::Arguments::parse(), Instant::now());
    let threads = arguments.common.threads.map(usize::from);
    let (result, calls) = tally(|| session::run(arguments));
    let (seconds, engine) = (started.elapsed().as_secs_f64(), Engine::new(DeviceChoice::Cpu, threads)?);
    let alone: f64 = calls.iter().map(|calls| alone(&engine, calls)).sum();
    println!("\n{}", serde_json::json!({"seconds": seconds, "alone": alone, "calls": calls}));
    result
}
