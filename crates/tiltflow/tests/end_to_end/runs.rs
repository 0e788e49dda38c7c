//! Run folders: stopping, resuming and damage.

use std::{
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use super::*;

const SMALL: &str = "train configs/two_fates.toml --set model.width=16 --set model.depth=2 --set train.batch=64";

/// Starts training, and waits for a checkpoint that holds some progress.
fn start(desk: &Desk, line: &str, run: &str) -> Child {
    let mut child =
        desk.command(&format!("{line} --out {run}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path(&format!("{run}/weights.safetensors")).exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended before its first checkpoint");
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

/// Stops after a number of steps, as Ctrl-C does.
struct StopAfter(std::sync::atomic::AtomicI64);

impl tiltflow::Observer for StopAfter {
    fn should_stop(&self) -> bool {
        self.0.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) <= 0
    }
}

#[test]
fn a_run_stopped_many_times_ends_with_the_same_bits() {
    use tiltflow::{Config, DeviceChoice, Engine, Error, Existing, Silent, train};
    let (desk, engine) = (Desk::new(), Engine::new(DeviceChoice::Cpu, Some(2)).unwrap());
    for optimizer in ["muon", "adamw"] {
        let mut config = Config::load(desk.path("configs/two_fates.toml")).unwrap();
        [("train.steps", "150"), ("train.optimizer", optimizer)]
            .iter()
            .for_each(|(key, value)| config.set(key, value).unwrap());
        let (whole, broken) = (desk.path(&format!("{optimizer}/whole")), desk.path(&format!("{optimizer}/broken")));
        let expected = train(&config, &whole, Existing::Refuse, &engine, &Silent).unwrap();
        for steps in [0, 7, 33, 61] {
            assert!(matches!(
                train(&config, &broken, Existing::Resume, &engine, &StopAfter(steps.into())),
                Err(Error::Interrupted)
            ));
        }
        assert_eq!(
            train(&config, &broken, Existing::Resume, &engine, &Silent).unwrap().validation_loss,
            expected.validation_loss
        );
        assert_eq!(
            fs::read(whole.join("weights.safetensors")).unwrap(),
            fs::read(broken.join("weights.safetensors")).unwrap()
        );
    }
}

#[test]
#[cfg(unix)]
fn ctrl_c_and_kill_leave_a_run_that_resumes_to_the_same_bits() {
    let desk = Desk::new();
    // The same schedule is too long to finish, so each run is stopped and compared at a later step through its log.
    let line = format!("{SMALL} --set train.steps=100000000");
    let log = |run: &str| String::from_utf8(desk.read(&format!("{run}/loss.csv"))).unwrap();
    let signal = |mut child: Child, name: &str| {
        assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
        child.wait().unwrap()
    };
    let run_past = |line: &str, run: &str, records: usize| {
        let child = start(&desk, line, run);
        while log(run).lines().count() <= records {
            std::thread::sleep(Duration::from_millis(50));
        }
        child
    };
    let child = start(&desk, &line, "broken");
    desk.refuses(&format!("{line} --out broken --resume"), &["another command"]);
    signal(child, "-KILL");
    desk.write("broken/.loss.csv.a1B2c3", "half");
    let records = log("broken").lines().count();
    assert_eq!(signal(run_past(&format!("{line} --resume"), "broken", records + 1), "-INT").code(), Some(1));
    assert!(!desk.path("broken/.loss.csv.a1B2c3").exists());
    signal(run_past(&line, "whole", records + 1), "-KILL");
    for column in ["step", "train", "validation"] {
        assert_eq!(texts(&log("broken"), column)[..=records], texts(&log("whole"), column)[..=records]);
    }
    assert!(desk.run("info broken").contains("unfinished"));
    assert_eq!(desk.run("sample broken -n 3").lines().count(), 4);
}

#[test]
fn a_run_is_replaced_only_when_asked_and_only_once_the_data_is_read() {
    let (desk, line) = (Desk::new(), format!("{SMALL} --set train.steps=5 --out run"));
    desk.run(&line);
    let weights = desk.read("run/weights.safetensors");
    desk.write("run/notes.txt", "mine");
    desk.refuses(&line, &["--resume", "--overwrite"]);
    desk.refuses(&format!("{line} --overwrite --set data.path=absent.csv"), &["absent.csv"]);
    desk.refuses(&format!("{line} --resume --set model.width=8"), &["model.width", "16"]);
    desk.refuses("sample run --out run/loss.csv", &["would be lost"]);
    desk.refuses("sample run --out datasets/two_fates.csv", &["would be lost"]);
    desk.refuses(&format!("{SMALL} --out datasets --overwrite"), &["other files"]);
    assert!(desk.notes(&format!("{line} --resume")).contains("already finished"));
    assert_eq!(desk.read("run/weights.safetensors"), weights);

    assert_eq!(desk.json(&format!("{line} --resume --set train.steps=9"))["steps"], 9);
    desk.run(&format!("{line} --overwrite --seed 1"));
    assert_ne!(desk.read("run/weights.safetensors"), weights);
    assert_eq!(desk.read("run/notes.txt"), b"mine");
    desk.write("datasets/two_fates.csv", [desk.read("datasets/two_fates.csv"), b"drug,1,1\n".into()].concat());
    desk.refuses(&format!("{line} --resume --seed 1"), &["data has changed"]);
}

#[test]
fn a_damaged_or_newer_run_is_named() {
    let (desk, line) = (Desk::new(), format!("{SMALL} --set train.steps=2 --out run"));
    desk.run(&line);
    for (file, command) in [
        ("weights.safetensors", "sample run"),
        ("run.json", "info run"),
        ("checkpoint.safetensors", &format!("{line} --resume --set train.steps=3")),
    ] {
        let (name, whole) = (format!("run/{file}"), desk.read(&format!("run/{file}")));
        for length in [0, 5, whole.len() / 2, whole.len() - 1] {
            desk.write(&name, &whole[..length]);
            desk.refuses(command, &[file, "cut off"]);
        }
        desk.write(&name, whole);
    }
    desk.write(
        "run/run.json",
        String::from_utf8(desk.read("run/run.json")).unwrap().replace("\"format\":3", "\"format\":99"),
    );
    desk.refuses("sample run", &["newer", "99"]);
    desk.refuses("sample configs", &["not a run folder"]);
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_keeps_its_checkpoint() {
    let (desk, line) = (Desk::new(), format!("{SMALL} --set train.steps=500 --set train.rate=1e30 --out run"));
    desk.refuses(&line, &["not finite", "train.rate", "step 0 is kept"]);
    let kept = desk.read("run/checkpoint.safetensors");
    let tensors = safetensors::SafeTensors::deserialize(&kept).unwrap();
    assert!(
        tensors.iter().all(|(_, view)| view
            .data()
            .as_chunks()
            .0
            .iter()
            .all(|&bytes| f32::from_le_bytes(bytes).is_finite()))
    );
}

#[test]
fn minutes_end_a_run_that_is_still_learning() {
    let (desk, started) = (Desk::new(), Instant::now());
    let summary = desk.json("train configs/digits.toml --set train.minutes=0.05");
    // Only the run's own clock is held to the limit: other tests share the machine.
    assert!(
        summary["steps"].as_u64().unwrap() > 0
            && summary["seconds"].as_f64().unwrap() <= started.elapsed().as_secs_f64() + 1.0
    );
    assert!(desk.path("runs/digits/loss.png").exists() && desk.path("runs/digits/preview.png").exists());
}

#[test]
fn with_no_limit_a_small_set_stops_by_itself_and_is_not_memorised() {
    let desk = Desk::new();
    desk.table("few", "a,b,c,d,e,f", 60, "[model]\nwidth = 64\n[train]\nweight_decay = 0", |stream| {
        stream.normals(6).map(|value| value.to_string()).collect::<Vec<_>>().join(",")
    });
    let summary = desk.json("train few.toml");
    assert!(summary["best_step"].as_u64() < summary["steps"].as_u64());
    let rows = |csv: &str| {
        let columns = ["a", "b", "c", "d", "e", "f"].map(|name| numbers(csv, name));
        (0..columns[0].len()).map(|row| columns.each_ref().map(|column| column[row])).collect::<Vec<_>>()
    };
    let (real, made) =
        (rows(&String::from_utf8(desk.read("few.csv")).unwrap()), rows(&desk.run("sample runs/few -n 500")));
    let is_copy = |row: &[f64; 6]| real.iter().any(|real| real.iter().zip(row).all(|(a, b)| (a - b).abs() < 0.25));
    assert!(share(&made, is_copy) < 0.03);
}
