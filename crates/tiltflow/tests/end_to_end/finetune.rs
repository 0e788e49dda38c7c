//! Fine-tuning.

use super::*;

/// A run of two nearly standard normal columns.
fn normal(desk: &Desk) {
    desk.table("normal", "a,b", 20_000, "[model]\nwidth = 32\ndepth = 2", |stream| {
        format!("{},{}", stream.normal(), stream.normal())
    });
    desk.run("train normal.toml --set train.steps=100");
}

/// Under exp(a) a standard normal moves by 1, and keeps its spread.
#[test]
fn each_method_finds_the_tilted_normal() {
    let desk = Desk::new();
    normal(&desk);
    for (run, flags) in [
        ("draft", "--reward a"),
        ("refl", "--reward a --method refl"),
        ("ddpo", "--reward-cmd 'awk -F, \"NR > 1 { print \\$1 }\"'"),
    ] {
        let report = desk.json(&format!("finetune runs/normal {flags} --steps 300 --rate 0.005 --out {run}"));
        assert_eq!(report["method"], run);
        let made = desk.run(&format!("sample {run} -n 10000"));
        for (column, shift) in [("a", 1.0), ("b", 0.0)] {
            assert_near(mean(&numbers(&made, column)), shift, 0.12);
            assert_near(deviation(&numbers(&made, column)), 1.0, 0.1);
        }
        assert_near(report["reward_after"].as_f64().unwrap() - report["reward_before"].as_f64().unwrap(), 1.0, 0.12);
    }
}

#[test]
fn it_resumes_to_the_bit_and_replaces_nothing_unasked() {
    let desk = Desk::new();
    normal(&desk);
    let line = "finetune runs/normal --reward a --steps 150";
    desk.run(&format!("{line} --out whole"));
    let mut child = desk.command(&format!("{line} --out cut -q")).spawn().unwrap();
    while !desk.path("cut/loss.csv").exists() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    std::thread::sleep(std::time::Duration::from_millis(100));
    Command::new("kill").arg(child.id().to_string()).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    desk.refuses(&format!("{line} --out cut"), &["already there"]);
    desk.refuses(&format!("{line} --out cut --resume --beta 2"), &["--beta as 2", "began with 1"]);
    desk.refuses("train normal.toml --out cut --resume", &["`finetune` made this run"]);
    desk.refuses(&format!("{line} --out runs/normal --overwrite"), &["the model itself"]);
    desk.refuses("finetune whole --reward a --out runs/normal --resume", &["did not make this run"]);
    desk.refuses("finetune configs/mixture.json --reward x0 --out new", &["no weights"]);
    desk.refuses("finetune whole --reward-cmd true --method draft --out new", &["use --method ddpo"]);
    desk.run(&format!("{line} --out cut --resume"));
    assert_eq!(desk.read("cut/weights.safetensors"), desk.read("whole/weights.safetensors"));
}

#[test]
fn a_unet_is_steered_and_tuned_by_an_image_measure_and_by_another_runs_classifier() {
    let desk = Desk::new();
    desk.run("train configs/digits.toml --set train.steps=150 --set model.kind=unet --set model.depth=1 --set model.width=16 --out unet");
    desk.run("train configs/digits.toml --set train.steps=400 --set train.classifier=true --out judge");
    let gain = |report: serde_json::Value| {
        report["reward_after"].as_f64().unwrap() - report["reward_before"].as_f64().unwrap()
    };
    assert!(
        gain(desk.json("sample unet --reward 'logp(label=0)' --classifier judge --method denoise -n 64 --out a.npy"))
            > 1.0
    );
    assert!(
        gain(
            desk.json("finetune unet --reward brightness --beta 10 --steps 25 --batch-size 4 --rate 0.01 --out bright")
        ) > 0.3
    );
    desk.run("sample bright --given label=3 -n 4 --out b.png");
}
