//! Steering mixtures and trained networks.

use tiltflow_metrics::{Points, sliced_wasserstein};

use super::*;

const MIXTURE: &str = "configs/mixture.json";

fn distance(a: &str, b: &str) -> f64 {
    let points = |csv| {
        Points::new(
            numbers(csv, "x0").into_iter().zip(numbers(csv, "x1")).flat_map(|(x, y)| [x as f32, y as f32]).collect(),
            2,
        )
    };
    sliced_wasserstein(&points(a), &points(b))
}

/// Labelled rows of the shipped mixture, drawn here and not by the product, each kept with the chance that `tilt` gives.
/// `tilt` is told p(red | x), and the row's colour and shape.
fn truth(rows: usize, tilt: impl Fn(f64, &str, &str) -> f64) -> String {
    let file: serde_json::Value = serde_json::from_slice(&fs::read(shipped(MIXTURE)).unwrap()).unwrap();
    let (parts, number, mut stream) = (
        file["components"].as_array().unwrap(),
        |value: &serde_json::Value| value.as_f64().unwrap(),
        Stream::new(3, Purpose::Sample),
    );
    let draws = std::iter::repeat_with(|| {
        let part = &parts[stream.choose(&parts.iter().map(|part| number(&part["weight"]) as f32).collect::<Vec<_>>())];
        let x = [0, 1].map(|axis| number(&part["mean"][axis]) + number(&part["std"]) * f64::from(stream.normal()));
        let density = |part: &serde_json::Value| {
            let variance = number(&part["std"]).powi(2);
            number(&part["weight"]) / variance
                * (-[0, 1].map(|axis| (x[axis] - number(&part["mean"][axis])).powi(2)).iter().sum::<f64>()
                    / variance
                    / 2.0)
                    .exp()
        };
        let red = parts.iter().filter(|part| part["given"]["colour"] == "red").map(density).sum::<f64>()
            / parts.iter().map(density).sum::<f64>();
        let [colour, shape] = ["colour", "shape"].map(|name| part["given"][name].as_str().unwrap());
        (f64::from(stream.uniform()) < tilt(red, colour, shape))
            .then(|| format!("{},{},{colour},{shape}\n", x[0], x[1]))
    });
    format!("x0,x1,colour,shape\n{}", draws.flatten().take(rows).collect::<String>())
}

#[test]
fn expressions_are_sampled_exactly_by_both_methods() {
    let desk = Desk::new();
    type Holds = fn(&str, &str) -> bool;
    let cases: [(&str, Holds); 3] = [
        ("--compose 'colour=red or shape=square'", |colour, shape| colour == "red" || shape == "square"),
        ("--compose 'not (colour=red or shape=round)'", |colour, shape| colour != "red" && shape != "round"),
        ("--compose 'colour=red or shape=round' --given shape=square", |colour, shape| {
            colour == "red" && shape == "square"
        }),
    ];
    for (flags, holds) in cases {
        let expected = truth(30_000, |_, colour, shape| holds(colour, shape).into());
        for method in ["cfg", "classifier"] {
            let made = desk.run(&format!("sample {MIXTURE} -n 10000 --method {method} {flags}"));
            assert!(distance(&made, &expected) < 0.03, "{flags} by {method}");
            assert!(
                method != "cfg"
                    || texts(&made, "colour")
                        .iter()
                        .zip(texts(&made, "shape"))
                        .all(|(colour, shape)| holds(colour, &shape))
            );
        }
    }
    let sharpened = desk.run(&format!("sample {MIXTURE} -n 8000 --compose 'not colour=blue' --guidance 4 --exact"));
    assert!(distance(&sharpened, &truth(30_000, |red, _, _| red.powi(4))) < 0.03);
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let desk = Desk::new();
    for (flags, words) in [
        ("--compose 'colour=red and colour=blue'", &["contradiction", "^^^"][..]),
        ("--compose 'colour=red or color=blue'", &["Did you mean \"colour\"", "\n                ^^^^^^^^^^"]),
        ("--compose colour=green", &["green", "blue, red"]),
        ("--compose 'colour=red and'", &["expected"]),
        ("--compose colour=red --given colour=blue", &["no training row"]),
        ("--given colour=red --guidance 2 --exact --avoid shape=round", &["--avoid"]),
        ("--given colour=red --interval 0.8,0.2", &["--interval"]),
        ("--add colour=red@-1", &["from 0 to 100"]),
        ("--guidance 2", &["no effect"]),
    ] {
        desk.refuses(&format!("sample {MIXTURE} {flags}"), words);
    }
    desk.run("train configs/digits.toml --set train.steps=1");
    desk.refuses("sample runs/digits --given label=1 --method classifier", &["train.classifier=true"]);
    desk.refuses("sample runs/digits --given label=1 --guidance 2 --exact", &["train.classifier=true"]);
    desk.refuses("train configs/penguins.toml --set train.classifier=true", &["needs a category"]);
    assert!(!desk.path("runs/penguins").exists());
}

#[test]
fn exact_samples_report_their_worth_and_ignore_batches_and_threads() {
    let (desk, line) = (Desk::new(), format!("sample {MIXTURE} --given colour=red --guidance 3 --exact -n 600"));
    assert_eq!(desk.run(&line), desk.run(&format!("{line} --batch-size 7 --threads 3")));
    let drawn = desk.json(&format!("{line} --out made.csv"));
    assert!((600.0..drawn["particles"].as_f64().unwrap()).contains(&drawn["effective_sample_size"].as_f64().unwrap()));
    assert!(desk.notes(&line).contains("effective sample size"));
}

#[test]
fn a_trained_network_is_guided_exactly_with_and_without_a_classifier() {
    let desk = Desk::new();
    desk.write("m.csv", truth(20_000, |_, _, _| 1.0));
    desk.write("m.toml", "[data]\npath = 'm.csv'\ngiven = ['colour']\nignore = ['shape']\n[train]\nsteps = 2000\n[model]\nwidth = 32\ndepth = 3");
    desk.run("train m.toml");
    let (cubed, red) = (truth(30_000, |red, _, _| red.powi(3)), truth(30_000, |red, _, _| red));
    let error =
        |flags: &str, target| distance(&desk.run(&format!("sample runs/m --given colour=red -n 5000 {flags}")), target);
    let (plain, by_densities) = (error("--guidance 3", &cubed), error("--guidance 3 --exact", &cubed));
    desk.run("train m.toml --resume --set train.classifier=true");
    let (by_classifier, at_one) = (error("--guidance 3 --exact", &cubed), error("--method classifier", &red));
    println!(
        "plain {plain:.3}, exact by densities {by_densities:.3}, by classifier {by_classifier:.3}; classifier guidance at 1: {at_one:.3}"
    );
    assert!(by_densities.max(by_classifier) < plain / 3.0 && at_one < 0.06);
}

#[test]
fn a_classifier_is_added_to_a_finished_unconditional_run_without_touching_its_flow() {
    let desk = Desk::new();
    desk.write("u.toml", "[data]\npath = 'datasets/two_fates.csv'\nignore = ['treatment']\n[train]\nsteps = 600");
    desk.run("train u.toml");
    let flow = desk.read("runs/u/weights.safetensors");
    for setting in
        ["train.classifier=treatment", "train.classifier=true --set data.given=treatment --set data.ignore=[]"]
    {
        desk.run(&format!("train u.toml --resume --set {setting}"));
        assert_eq!(desk.read("runs/u/weights.safetensors"), flow);
        assert_eq!(
            desk.json("info runs/u")["methods"],
            serde_json::json!(["classifier", "particles", "denoise", "value"])
        );
        assert!(
            share(&numbers(&desk.run("sample runs/u --given treatment=drug -n 1000"), "marker_a"), |&a| a > 1.5) > 0.95
        );
    }
    desk.refuses("sample runs/u --given treatment=drug --method cfg", &["only the classifier"]);

    desk.run("train configs/penguins.toml --set train.steps=600 --set train.classifier=species");
    assert!(
        share(&texts(&desk.run("sample runs/penguins --given species=Gentoo -n 500"), "species"), |species| species
            == "Gentoo")
            > 0.9
    );
}

#[test]
fn the_joint_condition_reaches_a_withheld_mode_more_often_than_added_terms() {
    let desk = Desk::new();
    let (mut joint, mut added) = (Vec::new(), Vec::new());
    for withheld in [(1, 1), (2, 2), (0, 1), (1, 2)] {
        desk.table("grid", "across,up,x0,x1", 8000, "given = ['across', 'up']\n[train]\nsteps = 2500", |stream| {
            let (across, up) = std::iter::repeat_with(|| (stream.choose(&[1.0; 3]), stream.choose(&[1.0; 3])))
                .find(|mode| *mode != withheld)
                .unwrap();
            format!(
                "a{across},u{up},{},{}",
                2.0 * across as f32 + 0.2 * stream.normal(),
                2.0 * up as f32 + 0.2 * stream.normal()
            )
        });
        desk.run("train grid.toml --overwrite");
        let hits = |flag: &str| {
            let (csv, notes) = desk.output(
                &format!("sample runs/grid -n 2000 {flag} across=a{} {flag} up=u{}", withheld.0, withheld.1),
                0,
            );
            assert_eq!(notes.contains("no training row had"), flag == "--given");
            let points: Vec<_> = numbers(&csv, "x0").into_iter().zip(numbers(&csv, "x1")).collect();
            share(&points, |(x, y)| (x - 2.0 * withheld.0 as f64).hypot(y - 2.0 * withheld.1 as f64) < 0.6)
        };
        joint.push(hits("--given"));
        added.push(hits("--add"));
    }
    assert!(mean(&joint) > 0.8 && mean(&joint) > mean(&added), "{joint:?} against {added:?}");
}

#[test]
fn a_sweep_shows_fidelity_rising_and_diversity_falling() {
    let desk = Desk::new();
    desk.run("train configs/digits.toml --set train.steps=600");
    for model in ["runs/digits -n 100", MIXTURE] {
        let sweep = desk.json(&format!("sweep {model} --guidance 0.5,1,4 --out sweep.png"));
        let figures = |name: &str| [0, 1, 2].map(|row| sweep[row][name].as_f64().unwrap());
        assert!(figures("probability").is_sorted() && figures("recall")[2] < figures("recall")[1] - 0.05, "{sweep}");
        assert!(
            figures("entropy")[2] < figures("entropy")[1] && image::open(desk.path("sweep.png")).is_ok(),
            "{sweep}"
        );
    }
}
