//! Trains on the 2-D toy and counts the two fates: `cargo run --release --example two_fates`, from the repository's root.

use tiltflow::{Config, DeviceChoice, Engine, Existing, Model, Request, Silent};

fn main() -> anyhow::Result<()> {
    let (engine, run) = (Engine::new(DeviceChoice::Auto, None)?, tempfile::tempdir()?);
    let mut config = Config::new("datasets/two_fates.csv");
    config.data.given = vec!["treatment".into()];
    config.train.steps = Some(1500);
    println!("{}", tiltflow::train(&config, &run, Existing::Refuse, &engine, &Silent)?);

    let model = Model::open(&run, &engine)?;
    let samples = model.sample(&Request::new(10_000).given("treatment", "drug"), &Silent)?;
    let high = samples.numbers("marker_b").into_iter().flatten().filter(|&marker| marker > 0.0).count();
    println!("{:.1}% of treated cells take the upper fate. The truth is 70%.", high as f64 / 100.0);
    Ok(())
}
