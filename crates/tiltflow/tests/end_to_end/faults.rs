//! Kills, full disks, races, and headers that claim too much.
// MPI itself does not start under these limits.
#![cfg(all(target_os = "linux", not(feature = "mpi")))]

use std::{process::Stdio, time::Duration};

use super::*;

const TRAIN: &str = "train configs/two_fates.toml --set model.width=96 --set train.batch=32 --out run";

/// The command, after `setup` in a shell.
fn limited(desk: &Desk, setup: &str, line: &str) -> (Option<i32>, String) {
    let (own, mut shell) = (desk.command(line), Command::new("bash"));
    shell.args(["-c", &format!("{setup}; exec \"$@\""), "-"]).arg(own.get_program()).args(own.get_args());
    let output = shell.current_dir(desk.path("")).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

/// Every file in the run, hidden or not, must be whole.
fn assert_whole(desk: &Desk) {
    for path in fs::read_dir(desk.path("run")).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let (name, bytes) = (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let is_whole = match name.trim_start_matches('.').split('.').nth(1) {
            Some("safetensors") => safetensors::SafeTensors::deserialize(&bytes).is_ok(),
            Some("json") => serde_json::from_slice::<serde_json::Value>(&bytes).is_ok(),
            Some("png") => image::load_from_memory(&bytes).is_ok(),
            Some("csv") => bytes.ends_with(b"\n"),
            _ => name == ".lock",
        };
        assert!(is_whole, "{name}");
    }
}

/// Each command has only a few steps to add, so most of its time goes on starting, saving and finishing.
#[test]
fn fifty_kills_at_random_moments_lose_no_checkpoint_and_leave_no_half_file() {
    let (desk, mut stream, mut reached) = (Desk::new(), Stream::new(0, Purpose::Sample), 0);
    let line = |reached: u64| format!("{TRAIN} --resume --set train.steps={}", reached + 5);
    let started = std::time::Instant::now();
    desk.run(&line(0).replace("--out run", "--out timed"));
    let (span, mut kills) = (started.elapsed(), 0);
    while kills < 50 {
        let mut child = desk.command(&line(reached)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(span.mul_f32(stream.uniform().powi(2)));
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        assert!(code.is_none_or(|code| code == 0));
        kills += usize::from(code.is_none());
        assert_whole(&desk);
        let step = checkpoint_step(&desk, "run").unwrap_or(0);
        assert!(step >= reached);
        reached = step;
    }
    assert_eq!(desk.json(&line(reached))["steps"], reached + 5);
}

/// A limit on the size of files fails a write part of the way, as a full disk does.
#[test]
fn a_full_disk_is_named_and_keeps_what_was_there() {
    let (desk, full) = (Desk::new(), "trap '' XFSZ; ulimit -f 20");
    desk.run(&format!("{TRAIN} --set train.steps=5"));
    let kept = desk.read("run/checkpoint.safetensors");
    let (code, message) = limited(&desk, full, &format!("{TRAIN} --resume --set train.steps=9"));
    assert!(code == Some(1) && message.contains("checkpoint.safetensors"), "{message}");
    assert_whole(&desk);
    assert_eq!(desk.read("run/checkpoint.safetensors"), kept);
    for name in ["made.csv", "made.npy", "made.parquet", "made.png"] {
        desk.write(&format!("out/{name}"), "earlier");
        let (code, message) = limited(&desk, full, &format!("sample run -n 90000 --steps 1 --out out/{name}"));
        assert!(code == Some(1) && message.contains(name), "{message}");
        assert_eq!(desk.read(&format!("out/{name}")), b"earlier");
    }
    assert_eq!(fs::read_dir(desk.path("out")).unwrap().count(), 4);
    assert_eq!(desk.json(&format!("{TRAIN} --resume --set train.steps=9"))["steps"], 9);
}

#[test]
fn of_commands_that_race_for_one_folder_exactly_one_gets_it() {
    let desk = Desk::new();
    let line = |seed: usize| format!("{TRAIN} --set train.steps=20 --seed {seed}");
    let start = |seed| desk.command(&line(seed)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let codes = [0, 1, 2, 3].map(start).map(|mut child| child.wait().unwrap().code().unwrap());
    assert_eq!(codes.iter().sum::<i32>(), 3, "{codes:?}");
    assert_whole(&desk);
    desk.run(&line(codes.iter().position(|&code| code == 0).unwrap()).replace("--out run", "--out alone"));
    assert_eq!(desk.read("run/weights.safetensors"), desk.read("alone/weights.safetensors"));
}

#[test]
fn a_killed_sample_leaves_nothing() {
    let desk = Desk::new();
    let line = "sample configs/mixture.json -n 1000000000 --out out/made.csv";
    let mut child = desk.command(line).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path("out").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    std::thread::sleep(Duration::from_millis(100));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(fs::read_dir(desk.path("out")).unwrap().count(), 0);
}

#[test]
fn text_over_the_limit_is_refused_unread() {
    let desk = Desk::new();
    fs::File::create(desk.path("sparse.csv")).unwrap().set_len(1 << 36).unwrap();
    let (code, message) = limited(&desk, "ulimit -v 1000000", "init sparse.csv");
    assert!(code == Some(1) && message.contains("limit"), "{message}");
}

/// Each file in `tests/claims` is tiny. Some claim more than a limit, and some just less.
#[test]
fn a_header_that_claims_a_huge_size_is_refused_within_a_gigabyte_and_ten_cpu_seconds() {
    let desk = Desk::new();
    desk.run(&format!("{TRAIN} --set train.steps=1"));
    for path in fs::read_dir(shipped("crates/tiltflow/tests/claims")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let (places, line) = match name.rsplit('.').next().unwrap() {
            "safetensors" => (vec!["run/weights.safetensors".into()], "sample run".into()),
            "png" => ((0..4).map(|k| format!("{name}s/{k}.png")).collect(), format!("init {name}s")),
            _ => (vec![name.to_string()], format!("init {name}")),
        };
        places.iter().for_each(|place: &String| desk.write(place, fs::read(&path).unwrap()));
        let (code, message) = limited(&desk, "ulimit -v 1000000 -t 10; export RAYON_NUM_THREADS=4", &line);
        let named = if line == "sample run" { "weights.safetensors" } else { name };
        assert!(code == Some(1) && message.contains(named), "{name}: {code:?} {message}");
    }
}
