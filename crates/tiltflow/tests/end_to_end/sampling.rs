//! Trained flows and mixtures, sampled.

use std::{io::Read, process::Stdio};

use super::*;

#[test]
fn the_toy_splits_into_two_fates_in_their_true_shares() {
    let desk = Desk::new();
    desk.run("train configs/two_fates.toml --set train.steps=1500");
    let drug = numbers(&desk.run("sample runs/two_fates --given treatment=drug -n 4000"), "marker_b");
    assert_near(share(&drug, |&b| b > 0.0), 0.7, 0.04);
    assert!(share(&drug, |b| b.abs() < 0.7) < 0.02);
    let control = numbers(&desk.run("sample runs/two_fates --given treatment=control -n 4000"), "marker_b");
    assert_near(deviation(&control), 0.4, 0.05);

    let unconditional = desk.run("sample runs/two_fates -n 4000");
    assert!(unconditional.starts_with("marker_a,marker_b\n"));
    assert_near(share(&numbers(&unconditional, "marker_a"), |&a| a > 1.5), 0.5, 0.04);
    desk.refuses("sample runs/two_fates --given treatment=placebo", &["placebo", "control, drug"]);
    desk.refuses("sample runs/two_fates --given treatmnt=drug", &["Did you mean \"treatment\""]);
    desk.refuses("sample runs/two_fates --given marker_a=1", &["generated"]);
}

#[test]
fn any_subset_of_conditions_can_be_given_whatever_their_scales() {
    let desk = Desk::new();
    desk.table(
        "sum",
        "dose,constant,tiny,side,huge",
        4000,
        "given = ['dose', 'side']\n[train]\nsteps = 1500",
        |stream| {
            let (dose, left) = (f64::from(stream.normal()), stream.uniform() < 0.5);
            let y = dose + if left { -1.0 } else { 1.0 } + 0.1 * f64::from(stream.normal());
            format!("{},3.5,{:e},{},{}", 5e6 + 1e3 * dose, 1e-9 * y, if left { "left" } else { "right" }, 1e12 + y)
        },
    );
    desk.run("train sum.toml");
    for (given, centre, spread) in [
        ("--given dose=5001000 --given side=right", 2.0, 0.1),
        ("--given side=left", -1.0, 1.0),
        ("--given dose=4999000", -1.0, 1.0),
    ] {
        let csv = desk.run(&format!("sample runs/sum -n 2000 {given}"));
        for y in [
            numbers(&csv, "tiny").iter().map(|y| y * 1e9).collect::<Vec<_>>(),
            numbers(&csv, "huge").iter().map(|y| y - 1e12).collect(),
        ] {
            assert_near(mean(&y), centre, 0.15);
            assert_near(deviation(&y), spread, 0.1);
        }
        assert!(texts(&csv, "constant").iter().all(|cell| cell == "3.5"));
    }

    desk.write("rows.csv", "side,dose\nleft,5000000\nright,5002000\n");
    let csv = desk.run("sample runs/sum --given-file rows.csv -n 2");
    assert!(csv.starts_with("dose,constant,tiny,side,huge\n"));
    assert_eq!(texts(&csv, "side"), ["left", "left", "right", "right"]);
    assert!(desk.notes("sample runs/sum --given dose=6e6 --quiet").contains("far outside the training range"));
    for value in ["nan", "inf", "-inf", "much", ""] {
        desk.refuses(&format!("sample runs/sum --given dose={value}"), &["dose", "number"]);
    }
    desk.write("typo.csv", "side,dos\nleft,1\n");
    desk.refuses("sample runs/sum --given-file typo.csv", &["Did you mean \"dose\""]);
    desk.refuses("sample runs/sum --given-file rows.csv --given side=left", &["twice"]);
}

#[test]
fn a_posterior_stays_within_a_uniform_prior_without_piling_at_its_edge() {
    let desk = Desk::new();
    desk.table("edge", "theta,x", 5000, "given = ['x']\n[train]\nsteps = 1000", |stream| {
        let theta = 2.0 * stream.uniform() - 1.0;
        format!("{theta},{}", theta + 0.2 * stream.normal())
    });
    desk.run("train edge.toml");
    // Given x = 1, theta is half of a normal.
    let theta = numbers(&desk.run("sample runs/edge --given x=1 -n 4000"), "theta");
    assert!(theta.iter().all(|&theta| theta < 1.005));
    assert_near(mean(&theta), 1.0 - 0.2 * 0.798, 0.025);
    assert!(share(&theta, |&theta| theta > 0.99) < 0.07);
}

#[test]
fn arrays_train_with_labels_and_vectors() {
    let (desk, mut stream) = (Desk::new(), Stream::new(0, Purpose::Sample));
    let embeddings: Vec<f64> = stream.normals(900 * 4).map(f64::from).collect();
    let labels: Vec<f64> = (0..900).map(|row| f64::from(row % 3)).collect();
    let pixel = |k: usize| 50.0 * labels[k / 6] + 20.0 * embeddings[k / 6 * 4] + f64::from(stream.normal());
    desk.write_npy("images.npy", &[900, 2, 3], &(0..900 * 6).map(pixel).collect::<Vec<_>>());
    desk.write_npy("labels.npy", &[900], &labels);
    desk.write_npy("text.npy", &[900, 4], &embeddings);
    desk.write_npy("query.npy", &[4], &[1.0, 0.0, 0.0, 0.0]);
    desk.write(
        "a.toml",
        "[data]\npath = 'images.npy'\nlabels = 'labels.npy'\nvectors = { text = 'text.npy' }\n[train]\nsteps = 800",
    );
    desk.run("train a.toml");
    desk.run("sample runs/a --given label=1 --given text=query.npy -n 50 --out out.npy");
    let made = tiltflow_data::Array::read(&desk.path("out.npy")).unwrap();
    assert_eq!(made.shape, [50, 2, 3]);
    assert_near(mean(&made.values), 70.0, 5.0);
    desk.run("sample runs/a -n 3 --out pictures");
    assert_eq!(image::open(desk.path("pictures/2.png")).unwrap().to_luma8().dimensions(), (3, 2));
    desk.refuses("sample runs/a -n 3 --out pictures", &["already holds"]);
    desk.refuses("sample runs/a --given text=labels.npy", &["4 values", "[900]"]);
    desk.refuses("train a.toml --overwrite --set data.labels=query.npy", &["4 rows", "900"]);
}

#[test]
fn guided_digits_are_nearest_to_real_digits_of_their_class() {
    let desk = Desk::new();
    desk.run("train configs/digits.toml --set train.steps=600");
    let pixels = |csv: &str| (0..64).map(|k| numbers(csv, &format!("p{k}"))).collect::<Vec<_>>();
    let source = String::from_utf8(desk.read("datasets/digits.csv")).unwrap();
    let (real, labels, made) = (
        pixels(&source),
        numbers(&source, "label"),
        pixels(&desk.run("sample runs/digits --given label=7 --guidance 2 -n 64")),
    );
    assert!(made.iter().flatten().all(|pixel| pixel.fract() == 0.0 && (0.0..=16.0).contains(pixel)));
    let nearest = |row: &usize| {
        (0..labels.len())
            .min_by_key(|&other| real.iter().zip(&made).map(|(a, b)| (a[other] - b[*row]).powi(2) as u64).sum::<u64>())
    };
    assert!(share(&(0..64).collect::<Vec<_>>(), |row| labels[nearest(row).unwrap()] == 7.0) > 0.95);
    desk.run("sample runs/digits --given label=7 --guidance 2 -n 64 --out sevens.png");
    let sheet = image::open(desk.path("sevens.png")).unwrap();
    assert!((1..30).contains(&(sheet.height() - sheet.width())), "a square under its title");
    desk.refuses("sample runs/digits --given label=11", &["11", "0, 1, 2"]);
    desk.refuses("sample runs/digits -n 1000000 --out many.png", &["at most"]);
}

#[test]
fn samples_depend_on_the_seed_but_not_on_batches_or_threads() {
    let desk = Desk::new();
    desk.run("train configs/two_fates.toml --set train.steps=100");
    for solver in ["multistep", "stochastic", "adaptive"] {
        let draw = |flags: &str| {
            numbers(
                &desk.run(&format!(
                    "sample runs/two_fates --given treatment=drug --guidance 2 -n 300 --solver {solver} {flags}"
                )),
                "marker_b",
            )
        };
        let differing = |flags| draw(flags).iter().zip(draw("")).filter(|(a, b)| (*a - b).abs() > 2e-3).count();
        assert_eq!([differing("--batch-size 1"), differing("--batch-size 77 --threads 3")], [0, 0], "{solver}");
        assert!(differing("--seed 1") > 290);
    }
}

#[test]
fn a_run_without_dropout_refuses_what_needs_null_tokens() {
    let desk = Desk::new();
    desk.run("train configs/two_fates.toml --set train.steps=2 --set train.dropout=0");
    desk.run("sample runs/two_fates --given treatment=drug");
    desk.refuses("sample runs/two_fates", &["train.dropout"]);
    desk.refuses("sample runs/two_fates --given treatment=drug --guidance 2", &["train.dropout"]);
}

#[test]
fn a_mixture_file_is_a_model_in_its_own_units() {
    let desk = Desk::new();
    let part = |mean: f64, given: &str| format!(r#"{{"weight": 2, "mean": [{mean}], "std": 30, "given": {given}}}"#);
    desk.write(
        "m.json",
        format!(
            r#"{{"columns": ["x"], "components": [{}, {}]}}"#,
            part(9000.0, r#"{"k": 1, "c": "a"}"#),
            part(9500.0, r#"{"k": 2, "c": "b"}"#)
        ),
    );
    let x = numbers(&desk.run("sample m.json --given k=2 -n 5000"), "x");
    assert_near(mean(&x), 9500.0, 1.5);
    assert_near(deviation(&x), 30.0, 1.0);
    desk.run("sample m.json --out plot.png");
    assert!(image::open(desk.path("plot.png")).is_ok());
    desk.refuses("sample m.json --given k=2 --given c=a", &["no component"]);
    desk.refuses("sample m.json --out x.docx", &[".csv"]);
    desk.write("bad.json", format!(r#"{{"columns": ["x", "y"], "components": [{}]}}"#, part(0.0, "{}")));
    desk.refuses("sample bad.json", &["bad.json", "component 1", "mean"]);
}

#[test]
fn rows_stream_and_a_closed_pipe_is_no_error() {
    let desk = Desk::new();
    let mut child =
        desk.command("sample configs/mixture.json -n 100000000000 --quiet").stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10_000]).unwrap();
    assert!(child.wait().unwrap().success());
}
