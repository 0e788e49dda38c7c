//! Configs, `init` and wrong calls.

use super::*;

const TRAIN: &str = "train configs/two_fates.toml --set train.steps=2";

#[test]
fn init_writes_a_config_that_trains_from_any_folder() {
    let desk = Desk::new();
    let config = desk.run("init datasets/penguins.csv");
    assert!(
        config.contains("body_mass_g: integer") && config.contains("species: category (Adelie, Chinstrap, Gentoo)"),
        "{config}"
    );
    desk.write("elsewhere/p.toml", config.replace("# given", "given"));
    desk.run("train elsewhere/p.toml --set train.steps=2");
    assert_eq!(desk.json("info runs/p")["conditions"][0]["name"], "species");
}

#[test]
fn json_and_typed_variants_of_a_config_train_the_same_weights() {
    let desk = Desk::new();
    desk.run(TRAIN);
    desk.write(
        "a.JSON",
        r#"{"data": {"path": "datasets/two_fates.csv", "given": ["treatment"]}, "train": {"steps": 2.0}}"#,
    );
    desk.write("b.toml", "\u{feff}[Data]\r\npath = 'datasets/two_fates.csv'\r\ngiven = 'Treatment'\r\n[train]\r\nsteps = 2\r\noptimizer = 'Muon'");
    for (config, run) in [("a.JSON", "a"), ("b.toml", "b")] {
        desk.run(&format!("train {config}"));
        assert_eq!(
            desk.read(&format!("runs/{run}/weights.safetensors")),
            desk.read("runs/two_fates/weights.safetensors")
        );
    }
}

#[test]
fn a_wrong_setting_is_named_and_nothing_is_written() {
    let desk = Desk::new();
    desk.write("typo.toml", "[data]\npath = 'x.csv'\n[train]\nminuets = 1");
    desk.refuses("train typo.toml", &["typo.toml", "minuets", "Did you mean \"minutes\""]);
    desk.write("misplaced.toml", "[data]\npath = 'x.csv'\nsteps = 1");
    desk.refuses("train misplaced.toml", &["train.steps"]);
    desk.write("broken.toml", "[data]\npath = ");
    desk.refuses("train broken.toml", &["broken.toml", "line 2"]);
    desk.write("bare.toml", "");
    desk.refuses("train bare.toml", &["data.path"]);
    for value in ["nan", "inf"] {
        desk.write("endless.toml", format!("[data]\npath = 'datasets/two_fates.csv'\n[train]\nminutes = {value}"));
        desk.refuses("train endless.toml", &["minutes"]);
    }
    for (setting, words) in [
        ("data.given=tretment", &["tretment", "Did you mean \"treatment\""][..]),
        ("model.widht=3", &["Did you mean \"width\""]),
        ("model.width=0", &["model.width"]),
        ("train.batch=many", &["train.batch"]),
        ("train.dropout=1", &["train.dropout"]),
        ("train.minutes=-1", &["train.minutes"]),
        ("train.optimizer=sgd", &["muon", "adamw"]),
        ("data.shape=[3,3]", &["9", "there are 2"]),
        ("data.path=absent.csv", &["absent.csv"]),
    ] {
        desk.refuses(&format!("{TRAIN} --set {setting}"), words);
    }
    desk.write("empty.csv", "");
    desk.refuses("init empty.csv", &["empty.csv", "empty"]);
    assert!(!desk.path("runs").exists());
}

#[test]
fn a_wrong_call_exits_with_two() {
    let desk = Desk::new();
    for line in [
        "sample",
        "sample m -n 0",
        "sample m --given x",
        "sample m --solver rk9",
        "info m --device tpu",
        "train c --resume --overwrite",
    ] {
        desk.output(line, 2);
    }
}

#[test]
#[cfg(not(feature = "wgpu"))]
fn a_gpu_without_the_feature_is_a_clear_error() {
    let desk = Desk::new();
    desk.refuses("sample configs/mixture.json --device gpu", &["--features wgpu"]);
    assert!(desk.notes("sample configs/mixture.json").contains("device: cpu"));
}

#[test]
fn random_edits_of_a_config_never_panic() {
    let (desk, mut stream) = (Desk::new(), Stream::new(0, Purpose::Sample));
    let mut pick = |count: usize| (stream.uniform() * count as f32) as usize;
    let mut refused = 0;
    for _ in 0..500 {
        let mut text = desk.read("configs/digits.toml");
        let at = pick(text.len());
        text[at] = b"[]=\"'.,{}#\n 0ex"[pick(15)];
        desk.write("edited.toml", text);
        refused += usize::from(tiltflow::Config::load(desk.path("edited.toml")).is_err());
    }
    assert!((50..450).contains(&refused), "{refused}");
}
