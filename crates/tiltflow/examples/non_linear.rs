//! Restores through a non-linear operator: a sensor that gives only a point's distance from the origin.

use std::sync::Arc;

use tiltflow::{Damage, DeviceChoice, Differentiable, Engine, Measured, Model, Request, Restore, Silent, Tensor};

fn main() -> Result<(), tiltflow::Error> {
    let engine = Engine::new(DeviceChoice::Auto, None)?;
    let model = Model::open("configs/mixture.json", &engine)?;
    let distance = Differentiable::new(1, |x: Tensor<2>| (x.square().sum_dim(1) + 1e-6).sqrt());
    let restore =
        Restore::new(Request::new(200), Measured::Values(vec![1.5])).through(Damage::Custom(Arc::new(distance)), 0.1);

    let (samples, restored) = model.restore(&restore, &Silent)?;
    let mean = samples.rows().map(|row| row[0].hypot(row[1])).sum::<f64>() / 200.0;
    println!("by {}, the samples lie {mean:.2} from the origin on average", restored.method);
    Ok(())
}
