//! How the binary behaves in a shell.

use std::process::Stdio;

use super::*;

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Desk::new().run(&format!("completions {shell}"));
        assert!(script.contains("distill") && script.contains("given-file"), "{shell}");
    }
}

#[test]
fn a_log_file_gets_no_bar_and_no_colour_is_obeyed() {
    let desk = Desk::new();
    assert!(!desk.notes("train configs/two_fates.toml --set train.steps=200").contains(['\r', '\x1b']));
    let is_coloured = |no_colour: &str| {
        let help = desk.command("--help").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_colour).output().unwrap();
        help.stdout.contains(&0x1b)
    };
    assert!(is_coloured("") && !is_coloured("1"));
}

#[test]
fn a_closed_pipe_is_no_error_for_any_output() {
    let desk = Desk::new();
    for line in [
        "--help",
        "completions bash",
        "init datasets/penguins.csv",
        "info configs/mixture.json --json",
        "sample configs/mixture.json",
        "compare datasets/penguins.csv datasets/penguins.csv",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = desk.command(line).stdout(closed).stderr(Stdio::null()).status().unwrap();
        assert!(status.success(), "{line}");
    }
}
