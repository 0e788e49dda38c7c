//! Optimal-transport pairing, and distillation.

use tiltflow_metrics::{Points, sliced_wasserstein};

use super::*;

/// A point of two moons. The class picks the moon, and the number turns both.
fn moon(class: bool, turn: f64, stream: &mut Stream) -> [f64; 2] {
    let (sin, cos) = (std::f64::consts::PI * f64::from(stream.uniform())).sin_cos();
    let [x, y] = (if class { [cos - 0.5, sin - 0.25] } else { [0.5 - cos, 0.25 - sin] })
        .map(|at| at + 0.05 * f64::from(stream.normal()));
    [x * turn.cos() - y * turn.sin(), x * turn.sin() + y * turn.cos()]
}

fn distance(csv: &str, mut truth: impl FnMut(&mut Stream) -> [f64; 2]) -> f64 {
    let made = numbers(csv, "x").into_iter().zip(numbers(csv, "y")).flat_map(|(x, y)| [x as f32, y as f32]);
    let mut stream = Stream::new(1, Purpose::Sample);
    let truth = (0..20_000).flat_map(|_| truth(&mut stream)).map(|value| value as f32);
    sliced_wasserstein(&Points::new(made.collect(), 2), &Points::new(truth.collect(), 2))
}

/// With `--nocapture` this prints the figures.
#[test]
fn one_step_lands_near_the_data_after_pairing_or_distilling_and_many_steps_lose_nothing() {
    let desk = Desk::new();
    for is_class in [true, false] {
        desk.table("moons", "c,x,y", 10_000, "given = [\"c\"]\n[model]\nwidth = 32\ndepth = 6", |stream| {
            let (class, turn) = (stream.uniform() < 0.5, 1.5 * f64::from(stream.uniform()));
            let [x, y] = moon(class, if is_class { 0.0 } else { turn }, stream);
            format!("{},{x},{y}", if is_class { f64::from(class) } else { turn })
        });
        desk.run("train moons.toml --set train.steps=3000 --out plain --overwrite");
        desk.run("train moons.toml --set train.steps=3000 --set train.coupling=ot --out paired --overwrite");
        desk.run("distill plain --steps 1500 --out distilled --overwrite");
        let error = |run: &str, flags: &str| {
            let made = desk.run(&format!("sample {run} -n 10000 --given c=1 {flags}"));
            let found =
                distance(&made, |stream| moon(is_class || stream.uniform() < 0.5, f64::from(!is_class), stream));
            println!("{} {run} {flags}: {found:.3}", if is_class { "class" } else { "number" });
            found
        };
        let [blunt, fine] = ["--steps 1", ""].map(|flags| error("plain", flags));
        assert!(error("paired", "--steps 1").powi(2) < blunt * blunt / 10.0 && error("paired", "") < fine + 0.01);
        assert!(error("distilled", "--steps 1").powi(2) < blunt * blunt / 10.0 && error("distilled", "") < fine + 0.01);
    }
    for (run, cause) in [("paired", "train.coupling"), ("distilled", "distilled")] {
        for flags in ["--solver stochastic", "--reward x --method denoise", "--reward x --method value", "--projected"]
        {
            desk.refuses(&format!("sample {run} {flags}"), &[flags.rsplit(' ').next().unwrap(), cause]);
        }
        desk.refuses(&format!("restore {run} --measured moons.csv"), &["restore", cause]);
        desk.refuses(&format!("finetune {run} --reward x --out tuned"), &["finetune", cause]);
        assert!(desk.json(&format!("sample {run} --reward x --out made.csv"))["reward_after"].as_f64().unwrap() > 0.2);
        assert_eq!(desk.json(&format!("info {run}"))["methods"], serde_json::json!(["cfg", "particles"]));
    }
    for line in [
        "sample distilled --steps 3",
        "sample distilled --given c=1 --guidance 5",
        "likelihood distilled --input moons.csv",
    ] {
        desk.refuses(line, &["not for a distilled run"]);
    }
}

#[test]
fn a_distilled_run_has_its_teachers_guidance_and_categories() {
    let desk = Desk::new();
    desk.table("two", "c,x,kind", 10_000, "given = [\"c\"]\n[model]\nwidth = 32\ndepth = 3", |stream| {
        let (class, noise) = (stream.uniform() < 0.5, stream.normal());
        format!("{class},{},{}", f32::from(class) + noise, if noise > 0.5 { "high" } else { "low" })
    });
    desk.run("train two.toml --set train.steps=800");
    desk.run("distill runs/two --steps 1000 --out fast");
    for (scale, steps) in [(0, 4), (1, 4), (3, 4), (1, 1)] {
        let [teacher, student] = ["runs/two".into(), format!("fast --steps {steps}")]
            .map(|run| desk.run(&format!("sample {run} -n 4000 --given c=true --guidance {scale}")));
        assert_near(mean(&numbers(&student, "x")), mean(&numbers(&teacher, "x")), 0.07);
        let high = |csv: &str| share(&texts(csv, "kind"), |kind| kind == "high");
        assert_near(high(&student), high(&teacher), 0.03);
    }
}

#[test]
fn pairing_does_not_depend_on_when_it_was_prepared() {
    let desk = Desk::new();
    let weights = ["a", "b"].map(|run| {
        desk.run(&format!(
            "train configs/penguins.toml --set train.steps=250 --set train.coupling=ot --threads 2 --out {run}"
        ));
        desk.read(&format!("{run}/weights.safetensors"))
    });
    assert_eq!(weights[0], weights[1]);
}
