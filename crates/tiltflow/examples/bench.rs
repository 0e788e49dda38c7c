//! Times one piece of work for `scripts/bench.py`: `bench WORK THREADS INPUTS WIDTH DEPTH [SIDE CHANNELS PATCH]`.
//! The last three make the network a U-Net.

use std::{ops::Range, time::Instant};

use anyhow::{Context, Result, bail};
use burn::tensor::Tensor;
use tiltflow_kernels::{Activation, DeviceChoice, Engine, Purpose, Rates, Stream, dense, download, upload};
use tiltflow_model::{Conditions, Examples, Field, Flow, Given, Parameter, Slot, Unet, initial_weights, path::time_at};
use tiltflow_sampler::{Aim, Sampler, Solver};
use tiltflow_trainer::{Batch, Method, Objective, Optimiser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CLASSES: usize = 10;
/// The rows of a training step and of the other work, for an MLP and for a U-Net.
const ROWS: [(usize, usize); 2] = [(256, 1024), (64, 64)];
const SOLVER_STEPS: usize = 8;

/// Flow matching on one fixed batch of rows, with fresh times and noise.
struct Fixed {
    flow: Flow,
    x1: Vec<f32>,
}

fn classes(rows: Range<usize>) -> Given {
    rows.map(|row| [(row % CLASSES) as f32]).collect()
}

impl Objective for Fixed {
    fn parameters(&self) -> Vec<Parameter> {
        self.flow.network.parameters()
    }

    fn tokens(&self) -> usize {
        self.flow.network.tokens()
    }

    fn loss(
        &self,
        weights: Vec<Tensor<2>>,
        batch: &Batch,
        part: Range<usize>,
    ) -> Result<Tensor<2>, tiltflow_trainer::Error> {
        let mut noise: Vec<Stream> = part.clone().map(|row| batch.stream.child(row as u64)).collect();
        let times = noise.iter_mut().map(|stream| time_at(stream.uniform())).collect();
        let x1 = self.x1[part.start * self.flow.reals..part.end * self.flow.reals].to_vec();
        Ok(self.flow.with(weights).loss(Examples { x1, times, given: classes(part), noise }))
    }
}

/// The median milliseconds of a second's runs, after a warm-up.
fn time(mut work: impl FnMut()) -> f64 {
    (0..2).for_each(|_| work());
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed().as_secs() < 1 {
        let began = Instant::now();
        work();
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    let work = std::env::args().nth(1).context("usage: bench WORK THREADS INPUTS WIDTH DEPTH [SIDE CHANNELS PATCH]")?;
    let sizes: Vec<usize> = std::env::args().skip(2).map(|size| size.parse()).collect::<Result<_, _>>()?;
    let [threads, inputs, width, depth, ref image @ ..] = sizes[..] else { bail!("expected four sizes or seven") };
    let engine = Engine::new(DeviceChoice::Cpu, Some(threads))?;
    let (device, root) = (engine.device(), Stream::new(0, Purpose::Sample));
    let normal = |rows: usize, columns: usize| upload(root.clone().normals(rows * columns).collect(), rows, device);

    let mut flow = Flow::new(inputs, Vec::new(), Conditions(vec![Slot::Category(CLASSES)]), width, depth);
    if let [side, channels, patch] = *image {
        flow.network.unet = Some(Unet { shape: [side, side, channels], patch, classifies: false });
    }
    let ((batch, count), chunk) =
        (ROWS[usize::from(flow.network.unet.is_some())], engine.chunk_rows(flow.network.tokens()));
    // No weight starts at zero, or parts of the backward pass would be products of zeros.
    let parameters: Vec<_> =
        flow.network.parameters().into_iter().map(|p| Parameter { spread: p.spread.max(0.01), ..p }).collect();
    let weights = || initial_weights(&parameters, 0, device);
    let chunks = || (0..count).step_by(chunk).map(|start| start..count.min(start + chunk)).collect::<Vec<_>>();

    let milliseconds = engine.install(|| match work.as_str() {
        "train" => {
            let objective = Fixed { flow: flow.clone(), x1: download(normal(batch, inputs)) };
            let (mut optimiser, mut step) = (Optimiser::new(parameters.clone(), weights(), Method::Adamw), 0);
            Ok(time(|| {
                step += 1;
                let rates = Rates { rate: 1e-4, decay: 0.01, averaging: 0.01, step, scale: 1.0 / batch as f32 };
                optimiser
                    .step(
                        &engine,
                        &objective,
                        &Batch { stream: root.child(step), size: batch, ..Batch::default() },
                        rates,
                    )
                    .unwrap();
            }))
        }
        "sample" => {
            let (field, sampler) = (
                flow.with(weights()),
                Sampler { solver: Solver::Euler, steps: Some(SOLVER_STEPS), ..Sampler::default() },
            );
            let draw = |rows: Range<usize>| {
                let mut streams: Vec<Stream> = rows.clone().map(|row| root.child(row as u64)).collect();
                let aims: Vec<Aim> = classes(rows).iter().map(|given| Aim::given(given, 1.0)).collect();
                sampler.draw((&field).into(), &aims, &mut streams).expect("finite samples")
            };
            Ok(time(|| drop(engine.map(chunks(), draw))))
        }
        "gradient" => {
            let (field, x) = (flow.with(weights()), normal(count, inputs));
            let pull_back = |rows: Range<usize>| {
                let x = x.clone().narrow(0, rows.start, rows.len());
                field.pull_back(x.clone(), &0.5.into(), &field.embed(&classes(rows)), x)
            };
            Ok(time(|| drop(engine.map(chunks(), pull_back))))
        }
        "product" => {
            let (a, b) = (normal(width / threads, width), normal(width, width));
            Ok(time(|| drop(engine.map(vec![(); threads], |()| dense(Activation::Identity, a.clone(), &b, [])))))
        }
        _ => bail!("the work is train, sample, gradient or product"),
    })?;
    let (parameters, flops) = (flow.network.parameter_count(), flow.network.cost());
    println!("{}", serde_json::json!({"milliseconds": milliseconds, "parameters": parameters, "flops": flops}));
    Ok(())
}
