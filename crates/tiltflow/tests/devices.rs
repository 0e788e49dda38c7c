//! The fused CPU kernels against burn's own operations on ndarray and wgpu. The wgpu adapter may be a software one.
#![cfg(all(feature = "wgpu-untuned", feature = "ndarray"))]

use std::process::Command;

use burn::tensor::Tensor;
use tiltflow::{Config, DeviceChoice, Engine, Existing, Model, Request, Silent};
use tiltflow_kernels::{Purpose, Rates, Stream, count_loss, download, read_backs, upload};
use tiltflow_model::{
    Coder, Component, Conditions, EXCLUDED, Examples, Field, Flow, Given, Mixture, NULL, Parameter, Reading, Slot,
    TrainedClassifier, Unet, initial_weights,
};
use tiltflow_sampler::{Aim, Divergence, Models, Sampler, Solver, Term, log_density};
use tiltflow_trainer::{Batch, Method, Objective, Optimiser};

const ROWS: usize = 12;

fn engine(choice: DeviceChoice) -> Engine {
    Engine::new(choice, Some(1)).unwrap()
}

/// Runs `work` on each device, and compares each list of values with the CPU's.
fn assert_devices_agree(work: impl Fn(&Engine) -> Vec<Vec<f32>>) {
    let expected = work(&engine(DeviceChoice::Cpu));
    for choice in [DeviceChoice::Ndarray, DeviceChoice::Gpu] {
        for (index, (found, expected)) in work(&engine(choice)).iter().zip(&expected).enumerate() {
            let size = expected.iter().fold(0.0, |size, value| value.abs().max(size));
            assert!(size > 0.0 && found.len() == expected.len());
            assert!(
                found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-3 * size),
                "{choice:?}, result {index}: {found:?} against {expected:?}"
            );
        }
    }
}

/// Three reals and two categories, given a category and a vector.
struct Small(Flow);

impl Small {
    fn new() -> Self {
        Self(Flow::new(
            3,
            vec![vec![0.5, 0.5], vec![0.2, 0.3, 0.5]],
            Conditions(vec![Slot::Category(3), Slot::Vector(2)]),
            16,
            2,
        ))
    }

    fn weights(&self, engine: &Engine) -> Vec<Tensor<2>> {
        initial_weights(&self.parameters(), 0, engine.device())
    }
}

fn unzeroed(parameters: Vec<Parameter>) -> Vec<Parameter> {
    parameters.into_iter().map(|parameter| Parameter { spread: parameter.spread.max(0.1), ..parameter }).collect()
}

fn given() -> Given {
    (0..ROWS).map(|row| [if row % 4 == 3 { NULL } else { (row % 4) as f32 }, row as f32 / 5.0, -1.0]).collect()
}

fn streams() -> Vec<Stream> {
    (0..ROWS as u64).map(|row| Stream::new(0, Purpose::Sample).child(row)).collect()
}

impl Objective for Small {
    fn parameters(&self) -> Vec<Parameter> {
        unzeroed(self.0.network.parameters())
    }

    fn loss(
        &self,
        weights: Vec<Tensor<2>>,
        _: &Batch,
        _: std::ops::Range<usize>,
    ) -> Result<Tensor<2>, tiltflow_trainer::Error> {
        let x1 = (0..ROWS).flat_map(|row| [row as f32 / 6.0, 0.3, -1.0, 0.0, 1.0, 1.0, 0.0, 0.0]).collect();
        let times = (0..ROWS).map(|row| row as f32 / (ROWS - 1) as f32).collect();
        Ok(self.0.with(weights).loss(Examples { x1, times, given: given(), noise: streams() }))
    }
}

fn batch() -> Batch {
    Batch { stream: Stream::new(0, Purpose::Training), size: ROWS, ..Batch::default() }
}

#[test]
fn losses_and_weight_gradients_agree() {
    assert_devices_agree(|engine| {
        let weights: Vec<_> =
            Small::new().weights(engine).into_iter().map(|weight| weight.autodiff().require_grad()).collect();
        let loss = Small::new().loss(weights.clone(), &batch(), 0..ROWS).unwrap();
        let gradients = loss.backward();
        weights.iter().map(|weight| weight.grad(&gradients).unwrap()).chain([loss.inner()]).map(download).collect()
    });
}

#[test]
fn coders_and_the_count_loss_agree_on_all_gradients() {
    assert_devices_agree(|engine| {
        let (conditions, device) = (Small::new().0.network.conditions, engine.device());
        let counts = upload((0..ROWS * 6).map(|k| (k * k % 23).saturating_sub(9) as f32).collect(), ROWS, device);
        let results = [(Reading::Film(conditions.clone()), 12), (Reading::Attention(conditions), 18)].map(
            |(reading, outputs)| {
                let coder = Coder { inputs: 6, outputs, width: 8, depth: 1, reading: Some(reading) };
                let weights: Vec<_> = initial_weights(&unzeroed(coder.parameters()), 0, device)
                    .into_iter()
                    .map(|weight| weight.autodiff().require_grad())
                    .collect();
                let loss = count_loss(coder.forward(&weights, counts.clone() / 8.0, &given()), counts.clone());
                let gradients = loss.backward();
                weights
                    .iter()
                    .map(|weight| weight.grad(&gradients).unwrap())
                    .chain([loss.inner()])
                    .map(download)
                    .collect::<Vec<_>>()
            },
        );
        results.concat()
    });
}

#[test]
fn velocities_and_input_gradients_agree() {
    assert_devices_agree(|engine| {
        let components = (0..3)
            .map(|k| Component { weight: 1.0, mean: vec![k as f32, -0.5], std: 0.5, levels: vec![k % 2] })
            .collect();
        let mixture = Mixture::new(components, engine.device());
        let fields: [(&dyn Field, Given); 2] = [
            (&Small::new().0.with(Small::new().weights(engine)), given()),
            (&mixture, (0..ROWS).map(|_| [0.0]).collect()),
        ];
        let results = fields.map(|(field, given)| {
            let x =
                upload(Stream::new(1, Purpose::Sample).normals(ROWS * field.dim()).collect(), ROWS, engine.device());
            <[_; 2]>::from(field.pull_back(x.clone(), &0.6.into(), &field.embed(&given), x))
        });
        results.into_iter().flatten().map(download).collect()
    });
}

/// Odd sides take padding and cropping at every level.
#[test]
fn the_unet_and_its_classifier_agree_on_outputs_and_all_gradients() {
    assert_devices_agree(|engine| {
        let (shape, images) = ([17, 19, 3], 3);
        let mut flow = Flow::new(17 * 19 * 3, Vec::new(), Small::new().0.network.conditions, 8, 1);
        flow.network.unet = Some(Unet { shape, patch: 2, classifies: false });
        let normal = |seed, width| {
            upload(Stream::new(seed, Purpose::Sample).normals(images * width).collect(), images, engine.device())
        };
        let results = [flow.classifier_network(4), flow.network].map(|network| {
            let mut inputs = initial_weights(&unzeroed(network.parameters()), 0, engine.device());
            inputs.push(normal(1, network.inputs));
            let inputs: Vec<_> = inputs.into_iter().map(|input| input.autodiff().require_grad()).collect();
            let (x, weights) = inputs.split_last().unwrap();
            let given = if network.conditions.0.is_empty() {
                Given::null(&network.conditions, 1)
            } else {
                given().iter().take(images).collect()
            };
            let y = network.forward(weights, x.clone(), &0.4.into(), &network.embed(weights, &given), None);
            let gradients = (y.clone() * normal(2, network.outputs)).backward();
            inputs
                .iter()
                .map(|input| input.grad(&gradients).unwrap())
                .chain([y.inner()])
                .map(download)
                .collect::<Vec<_>>()
        });
        results.concat()
    });
}

#[test]
fn optimiser_steps_agree_and_read_nothing_back() {
    for method in [Method::Muon, Method::Adamw] {
        assert_devices_agree(|engine| {
            let (objective, before) = (Small::new(), read_backs());
            let mut optimiser = Optimiser::new(objective.parameters(), objective.weights(engine), method);
            for step in 1..=3 {
                optimiser
                    .step(
                        engine,
                        &objective,
                        &batch(),
                        Rates { rate: 0.01, decay: 0.1, averaging: 0.5, step, scale: 0.1 },
                    )
                    .unwrap();
            }
            assert_eq!(read_backs(), before);
            optimiser.average().into_iter().map(download).collect()
        });
    }
}

#[test]
fn solvers_agree() {
    assert_devices_agree(|engine| {
        let field = Small::new().0.with(Small::new().weights(engine));
        let aims: Vec<Aim> = given().iter().map(|given| Aim::given(given, 2.0)).collect();
        let sampler =
            |solver| Sampler { solver, steps: Some(4), tolerance: 1e-3, projected: true, ..Sampler::default() };
        Solver::ALL.map(|(solver, _)| sampler(solver).draw((&field).into(), &aims, &mut streams()).unwrap()).into()
    });
}

#[test]
fn classifier_guidance_and_likelihoods_agree() {
    assert_devices_agree(|engine| {
        let (small, field) = (Small::new(), Small::new().0.with(Small::new().weights(engine)));
        let network = small.0.classifier_network(3);
        let weights = initial_weights(&unzeroed(network.parameters()), 0, engine.device());
        let models = Models {
            field: &field,
            classifier: Some(&TrainedClassifier::new(&small.0, &network, &[0.2, 0.3, 0.5], weights)),
        };
        let aims = vec![Aim(vec![Term { scale: 2.0, given: Vec::new(), event: [0.0, EXCLUDED, 0.0].into() }]); ROWS];
        let sampler = Sampler { method: tiltflow::Method::Classifier, steps: Some(4), ..Sampler::default() };
        let x = sampler.draw(models, &aims, &mut streams()).unwrap();
        let found = log_density(&field, &x, &given(), Divergence::Exact, Solver::Multistep, &mut []).unwrap();
        vec![x, found.into_iter().map(|value| value as f32).collect()]
    });
}

#[test]
fn a_run_trained_through_wgpu_learns_and_opens_everywhere() {
    let (folder, mut config) = (tempfile::tempdir().unwrap(), Config::load("../../configs/two_fates.toml").unwrap());
    for (key, value) in [("train.steps", "60"), ("train.batch", "128"), ("model.width", "16"), ("model.depth", "1")] {
        config.set(key, value).unwrap();
    }
    tiltflow::train(&config, folder.path(), Existing::Refuse, &engine(DeviceChoice::Gpu), &Silent).unwrap();
    assert_devices_agree(|engine| {
        let model = Model::open(folder.path(), engine).unwrap();
        let sample = |treatment| {
            model.sample(&Request::new(64).given("treatment", treatment), &Silent).unwrap().numbers("marker_a").unwrap()
        };
        let (control, drug) = (sample("control"), sample("drug"));
        assert!(drug.iter().sum::<f64>() > control.iter().sum::<f64>() + 64.0);
        vec![drug.into_iter().map(|value| value as f32).collect()]
    });
}

#[test]
fn auto_never_takes_a_software_adapter() {
    assert!(!engine(DeviceChoice::Auto).name().contains("llvmpipe"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_missing_adapter_is_a_clear_error() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tiltflow"));
    command.args(["sample", "../../configs/mixture.json", "--device", "gpu"]);
    let output = command
        .envs(
            ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"].map(|name| (name, "/none.json")),
        )
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no GPU adapter was found"));
}
