//! Sampling with rewards.

use tiltflow::{DeviceChoice, Engine, Model, Request, Reward, Silent};
use tiltflow_metrics::{Points, sliced_wasserstein};

use super::*;

const MIXTURE: &str = "configs/mixture.json";

/// `values` drawn again by the weights exp(`log_weight`).
fn reweighted<T: Clone>(values: &[T], log_weight: impl Fn(&T) -> f64) -> Vec<T> {
    let weights = values.iter().map(|value| log_weight(value).exp().max(0.0));
    let (picker, mut stream) =
        (rand::distr::weighted::WeightedIndex::new(weights).unwrap(), Stream::new(3, Purpose::Sample));
    (0..100_000).map(|_| values[rand::RngExt::sample(&mut stream, &picker)].clone()).collect()
}

fn points(csv: &str) -> Vec<[f64; 2]> {
    numbers(csv, "x0").into_iter().zip(numbers(csv, "x1")).map(Into::into).collect()
}

fn distance(a: &[[f64; 2]], b: &[[f64; 2]]) -> f64 {
    let [a, b] = [a, b].map(|side| Points::new(side.iter().flatten().map(|&value| value as f32).collect(), 2));
    sliced_wasserstein(&a, &b)
}

/// With `--nocapture` this prints the guide's table.
#[test]
fn each_method_and_each_source_of_reward_nears_its_target() {
    let desk = Desk::new();
    let plain = points(&desk.run(&format!("sample {MIXTURE} -n 400000")));
    type Case = (&'static str, f64, fn(&[f64; 2]) -> f64);
    let cases: [Case; 3] = [
        ("x0 + x1", 1.0, |[a, b]| a + b),
        ("-(x0 - 1)^2", 10.0, |[a, _]| -(a - 1.0).powi(2)),
        ("-abs(x0^2 + x1^2 - 4)", 3.0, |[a, b]| -(a * a + b * b - 4.0).abs()),
    ];
    for (text, beta, reward) in cases {
        let truth = reweighted(&plain, |x| beta * reward(x));
        let script =
            "function abs(v) { return v < 0 ? -v : v }\nBEGIN { FS = \",\" }\nNR > 1 { x0 = $1; x1 = $2; print(R) }";
        desk.write("my reward.awk", script.replace("(R)", &format!("({text})")));
        for (flags, most) in [
            (format!("--reward '{text}'"), 0.04),
            ("--reward-cmd 'awk -f \"my reward.awk\"'".into(), 0.04),
            (format!("--reward '{text}' --method value"), 0.08),
            (format!("--reward '{text}' --method denoise"), f64::MAX),
        ] {
            let started = std::time::Instant::now();
            let made = points(&desk.run(&format!("sample {MIXTURE} -n 10000 --beta {beta} {flags}")));
            let (seconds, found) = (started.elapsed().as_secs_f64(), distance(&made, &truth));
            println!("{flags}: {found:.3} in {seconds:.1} s");
            let gain = |rows: &[[f64; 2]]| mean(&rows.iter().map(reward).collect::<Vec<_>>());
            assert!(found < most && gain(&made) > (gain(&plain) + gain(&truth)) / 2.0, "{flags}: {found}");
        }
    }
    let again =
        |beta: f64| desk.notes(&format!("sample {MIXTURE} --reward 'x0 + x1' --beta {beta} --method value --seed 4"));
    assert!(again(1.0).contains("using the value function"));
    assert!(again(0.5).contains("learning a value function"));
}

#[test]
fn rewards_stack_with_conditions_guidance_and_logic() {
    let desk = Desk::new();
    for (steering, methods) in [
        ("--given colour=red --guidance 3", &["particles"][..]),
        ("--given colour=red --guidance 3 --exact", &["particles"]),
        ("--given colour=red", &["classifier,particles"]),
        ("--compose 'colour=red or shape=square'", &["particles", "value"]),
    ] {
        let plain = points(&desk.run(&format!("sample {MIXTURE} -n 60000 {steering}")));
        for method in methods {
            let made = desk.run(&format!("sample {MIXTURE} -n 5000 {steering} --reward x0 --method {method}"));
            let found = distance(&points(&made), &reweighted(&plain, |x| x[0]));
            assert!(found < 0.06, "{steering}, {method}: {found}");
        }
    }
    let by_class =
        points(&desk.run(&format!("sample {MIXTURE} -n 5000 --reward 'logp(colour=red and not shape=square)'")));
    let by_logic = points(&desk.run(&format!("sample {MIXTURE} -n 50000 --compose 'colour=red and not shape=square'")));
    assert!(distance(&by_class, &by_logic) < 0.03);
}

#[test]
fn a_mixed_table_is_tilted_as_reweighting_would() {
    let desk = Desk::new();
    desk.run("train configs/penguins.toml --set train.steps=800");
    let rows = |csv: &str| numbers(csv, "body_mass_g").into_iter().zip(texts(csv, "species")).collect::<Vec<_>>();
    let truth = reweighted(&rows(&desk.run("sample runs/penguins -n 60000")), |row| 0.002 * (row.0 - 4000.0));
    let report = desk.json("sample runs/penguins -n 4000 --reward body_mass_g --beta 0.002 --out made.csv");
    let made = rows(&String::from_utf8(desk.read("made.csv")).unwrap());
    let [expected, found] = [&truth, &made].map(|rows| rows.iter().map(|row| row.0).collect::<Vec<_>>());
    assert_near(mean(&found), mean(&expected), 4.0 * deviation(&expected) / 3000f64.sqrt());
    for species in ["Adelie", "Chinstrap", "Gentoo"] {
        assert_near(share(&made, |row| row.1 == species), share(&truth, |row| row.1 == species), 0.025);
    }
    assert_near(report["reward_before"].as_f64().unwrap(), 4200.0, 100.0);
    assert_near(report["reward_after"].as_f64().unwrap(), mean(&found), 1e-6);
    assert!(report["effective_sample_size"].as_f64().unwrap() > 3000.0);
    desk.refuses("sample runs/penguins --reward species", &["is a category"]);
    desk.refuses("sample runs/penguins --reward '2 * body_mas_g'", &["Did you mean \"body_mass_g\"", "    ^^^^^^^^^^"]);
    desk.refuses("sample runs/penguins --reward 'logp(species=Gentoo)'", &["has no classifier"]);
    desk.refuses("sample runs/penguins --reward 'log(-year)'", &["undefined"]);
    desk.refuses(
        &format!("sample runs/penguins --reward 'logp(colour=red)' --classifier {MIXTURE}"),
        &["other columns"],
    );
}

#[test]
fn a_reward_reads_numeric_conditions() {
    let desk = Desk::new();
    desk.table("dose", "dose,y", 2000, "given = [\"dose\"]", |stream| {
        format!("{},{}", 50.0 + 20.0 * stream.normal(), stream.normal())
    });
    desk.run("train dose.toml --set train.steps=50");
    desk.write("doses.csv", "dose\n25.5\n75\n");
    let y = numbers(
        &desk.run("sample runs/dose --given-file doses.csv -n 500 --reward '-(y - dose / 50)^2' --beta 200"),
        "y",
    );
    assert_near(mean(&y[..500]), 0.51, 0.02);
    assert_near(mean(&y[500..]), 1.5, 0.02);
    desk.refuses("sample runs/dose --reward dose", &["is not given"]);
}

#[test]
fn a_program_that_misbehaves_is_named_and_leaves_no_file() {
    let desk = Desk::new();
    for (command, cause) in [
        ("false", "failed, with exit status: 1"),
        ("no-such-program", "cannot be started"),
        ("sleep 60", "--reward-timeout"),
        ("echo 1", "gave 1 numbers for 128 samples"),
        ("cat", "line 1 of its output is \"x0,x1\""),
        ("awk \"NR > 1 { print \\\"nan\\\" }\"", "not finite"),
        ("yes", "printed over"),
        ("cat | wc", "not run by a shell"),
    ] {
        desk.refuses(&format!("sample {MIXTURE} --reward-cmd '{command}' --reward-timeout 2 --out made.csv"), &[cause]);
        assert!(!desk.path("made.csv").exists());
    }
    desk.refuses(&format!("sample {MIXTURE} --reward-cmd true --method denoise"), &["needs a reward with a gradient"]);
    desk.refuses(&format!("sample {MIXTURE} --method value"), &["needs --reward"]);
    desk.output(&format!("sample {MIXTURE} --beta 2"), 2);
    desk.output(&format!("finetune {MIXTURE} --out run"), 2);
}

#[test]
fn a_closure_is_a_reward() {
    let engine = Engine::new(DeviceChoice::Cpu, Some(1)).unwrap();
    let model = Model::open(shipped(MIXTURE), &engine).unwrap();
    let sample = |reward: Reward| model.sample(&Request::new(300).reward(reward, 0.5), &Silent);
    let by_closure = sample(Reward::function(|samples| samples.numbers("x1").unwrap())).unwrap();
    assert_eq!(by_closure.values, sample(Reward::Expression("x1".into())).unwrap().values);
    assert!(sample(Reward::function(|_| vec![1.0])).unwrap_err().to_string().contains("gave 1 numbers"));
}
