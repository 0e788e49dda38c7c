//! Training under `mpirun`, on loopback.
#![cfg(feature = "mpi")]

use std::{process::Stdio, time::Duration};

use super::*;

fn mpirun(desk: &Desk, ranks: usize, line: &str) -> Command {
    let (own, mut command) = (desk.command(line), Command::new("mpirun"));
    let loopback = "--allow-run-as-root --oversubscribe --bind-to none --mca btl self,tcp \
        --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1";
    command.args(loopback.split_whitespace()).args(["-n", &ranks.to_string()]);
    command.arg(own.get_program()).args(own.get_args()).current_dir(desk.path("")).env("TMPDIR", desk.path(""));
    command
}

fn run_on(desk: &Desk, ranks: usize, line: &str) -> serde_json::Value {
    let output = mpirun(desk, ranks, &format!("{line} --json")).output().unwrap();
    assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
    // A second rank's report would make this two documents.
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_same_weights(desk: &Desk, file: &str, runs: [&str; 2]) {
    let [a, b] = runs.map(|run| {
        let bytes = desk.read(&format!("{run}/{file}.safetensors"));
        let mut tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
        tensors.sort_by(|a, b| a.0.cmp(&b.0));
        let values = tensors.iter().flat_map(|(_, view)| view.data().as_chunks().0);
        values.map(|&bytes| f64::from(f32::from_le_bytes(bytes))).collect::<Vec<_>>()
    });
    let gap = deviation(&a.iter().zip(&b).map(|(a, b)| a - b).collect::<Vec<_>>());
    assert!(gap < 1e-3 * deviation(&a), "{file} differs by {gap}");
}

#[test]
fn any_number_of_ranks_learns_the_same_weights() {
    let desk = Desk::new();
    for (line, files) in [
        ("configs/two_fates.toml --set train.classifier=true", &["weights", "classifier"][..]),
        ("configs/two_fates.toml --set train.coupling=ot", &["weights"]),
        ("configs/digits.toml --set model.kind=unet --batch-size 2", &["weights"]),
        ("configs/cells.toml", &["weights", "encoder", "decoder"]),
    ] {
        let line = format!("train {line} --set train.steps=25 --overwrite");
        let alone = desk.json(&format!("{line} --out alone"))["validation_loss"].as_f64().unwrap();
        for ranks in [2, 3] {
            let found = run_on(&desk, ranks, &format!("{line} --out shared"))["validation_loss"].as_f64().unwrap();
            assert_near(found, alone, 1e-3 * alone.abs());
            files.iter().for_each(|file| assert_same_weights(&desk, file, ["alone", "shared"]));
        }
    }
}

#[test]
fn ranks_agree_on_a_time_limit_and_all_end_when_one_cannot_go_on() {
    let (desk, line) = (Desk::new(), "train configs/two_fates.toml --set train.minutes=0.03");
    assert!(run_on(&desk, 2, line)["steps"].as_u64().unwrap() > 0);
    let refused = mpirun(&desk, 2, line).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("already there"));
}

#[test]
fn a_lost_rank_ends_the_job_and_any_number_resume_it() {
    let (desk, line) = (Desk::new(), "train configs/two_fates.toml --set model.depth=2 --out run");
    let endless = format!("{line} --set train.steps=100000000");
    let mut job = mpirun(&desk, 2, &endless).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path("run/loss.csv").exists() || desk.read("run/loss.csv").len() < 40 {
        assert!(job.try_wait().unwrap().is_none(), "it ended before its first checkpoint");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(Command::new("pkill").args(["-KILL", "-n", "-P", &job.id().to_string()]).status().unwrap().success());
    assert!(!job.wait().unwrap().success());

    let steps = checkpoint_step(&desk, "run").unwrap() + 10;
    desk.copy(&desk.path("run"), "copy");
    let resume = format!("{line} --resume --set train.steps={steps}");
    assert_eq!(run_on(&desk, 3, &resume)["steps"], steps);
    desk.run(&resume.replace("--out run", "--out copy"));
    assert_same_weights(&desk, "checkpoint", ["run", "copy"]);
}
