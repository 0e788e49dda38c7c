//! What a step asks of a GPU, counted in the runtime's own log. With `--nocapture` this prints the figures.
#![cfg(feature = "wgpu-untuned")]

use std::{fs, ops::Range, time::Duration};

use burn::tensor::Tensor;
use tiltflow::{DeviceChoice, Engine};
use tiltflow_kernels::{Purpose, Rates, Stream, download, read_backs};
use tiltflow_model::{Conditions, Examples, Flow, Parameter, Slot, initial_weights};
use tiltflow_sampler::{Aim, Sampler};
use tiltflow_trainer::{Batch, Error, Method, Objective, Optimiser};

const ROWS: usize = 16;

struct Fixed(Flow);

impl Objective for Fixed {
    fn parameters(&self) -> Vec<Parameter> {
        self.0.network.parameters()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, _: &Batch, _: Range<usize>) -> Result<Tensor<2>, Error> {
        let (x1, times, given) = (vec![0.5; 16 * ROWS], vec![0.5; ROWS], [[1.0]; ROWS].iter().collect());
        Ok(self.0.with(weights).loss(Examples { x1, times, given, noise: streams() }))
    }
}

fn streams() -> Vec<Stream> {
    (0..ROWS as u64).map(|row| Stream::new(row, Purpose::Sample)).collect()
}

/// The launches and the reads of `work`, once its kernels are tuned.
fn count(engine: &Engine, mut work: impl FnMut()) -> [usize; 2] {
    let mut totals = || {
        work();
        engine.device().sync().unwrap();
        // Another thread writes the log.
        std::thread::sleep(Duration::from_secs(1));
        let log = fs::read_to_string("launches.log").unwrap();
        [log.lines().filter(|line| line.starts_with("| ")).count(), read_backs() as usize]
    };
    let [_, before, after] = [totals(), totals(), totals()];
    [after[0] - before[0], after[1] - before[1]]
}

/// It is alone in its process, since the runtime reads its settings once, from the working folder.
#[test]
fn steps_read_nothing_back_and_their_launches_stay_few() {
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    let settings = "profiling.logger = { level = 'medium', file = 'launches.log' }\nenvironment.path = 'local'";
    fs::write("cubecl.toml", settings).unwrap();
    let engine = Engine::new(DeviceChoice::Gpu, Some(1)).unwrap();
    let objective = Fixed(Flow::new(16, Vec::new(), Conditions(vec![Slot::Category(2)]), 16, 4));
    let (parameters, batch) = (objective.parameters(), Batch { size: ROWS, ..Batch::default() });
    let weights = initial_weights(&parameters, 0, engine.device());

    let [gradient, _] = count(&engine, || {
        let weights: Vec<_> = weights.iter().map(|weight| weight.clone().autodiff().require_grad()).collect();
        let gradients = objective.loss(weights.clone(), &batch, 0..ROWS).unwrap().backward();
        weights.iter().for_each(|weight| _ = download(weight.grad(&gradients).unwrap()));
    });
    println!("the loss and its gradient: {gradient} launches, for {} matrices", parameters.len());
    for (method, most) in [(Method::Adamw, 2 * parameters.len()), (Method::Muon, 5 * parameters.len())] {
        let mut optimiser = Optimiser::new(parameters.clone(), weights.clone(), method);
        let rates = Rates { rate: 0.01, decay: 0.1, averaging: 0.5, step: 1, scale: 0.1 };
        let [launches, reads] = count(&engine, || _ = optimiser.step(&engine, &objective, &batch, rates).unwrap());
        println!("{method:?}: {} more, and {reads} reads", launches - gradient);
        assert!(gradient > 0 && launches <= gradient + most && reads == 0);
    }

    let (field, aims) = (objective.0.with(weights), vec![Aim::given(&[1.0], 2.0); ROWS]);
    let [few, many] = [4, 8].map(|steps| {
        let sampler = Sampler { steps: Some(steps), ..Sampler::default() };
        count(&engine, || _ = sampler.draw((&field).into(), &aims, &mut streams()).unwrap())
    });
    println!("a guided solver step: {} launches", (many[0] - few[0]) / 4);
    assert!(few[1] == 1 && many[1] == 1 && many[0] - few[0] <= 4 * 50);
    assert_eq!(folder.path().join("default.db").exists(), cfg!(feature = "wgpu"), "any tuning is kept");
}
