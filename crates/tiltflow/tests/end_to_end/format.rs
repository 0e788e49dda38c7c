//! A run saved in each released format keeps opening, and keeps its samples. Never regenerate these files.

use super::*;

#[test]
fn format_1_gives_the_samples_that_it_gave_when_it_was_saved() {
    let (desk, run) = (Desk::new(), shipped("crates/tiltflow/tests/format_1"));
    for (file, flags) in [
        ("cfg.csv", "--given arm=a --given dose=2 --guidance 2"),
        ("classifier.csv", "--given arm=b --method classifier"),
    ] {
        let (expected, found) = (
            fs::read_to_string(run.join(file)).unwrap(),
            desk.run(&format!("sample '{}' -n 8 --solver heun --steps 16 {flags}", run.display())),
        );
        for column in ["arm", "kind", "family", "count", "seen"] {
            assert_eq!(texts(&found, column), texts(&expected, column));
        }
        assert!(
            numbers(&found, "size")
                .iter()
                .zip(numbers(&expected, "size"))
                .all(|(a, b)| (a - b).abs() < 0.01 || (a.is_nan() && b.is_nan()))
        );
    }
    assert_eq!(desk.json(&format!("info '{}'", run.display()))["training"]["steps"], 200);
}

#[test]
fn format_2_gives_the_images_that_it_gave_when_it_was_saved() {
    let (desk, run) = (Desk::new(), shipped("crates/tiltflow/tests/format_2"));
    desk.run(&format!("sample '{}' -n 2 --solver heun --steps 8 --given label=down --out made.npy", run.display()));
    let [expected, found] =
        [run.join("made.npy"), desk.path("made.npy")].map(|path| tiltflow_data::Array::read(&path).unwrap());
    assert_eq!(found.shape, expected.shape);
    assert!(found.values.iter().zip(&expected.values).all(|(a, b)| (a - b).abs() <= 1.0));
}

#[test]
fn format_3_gives_the_samples_that_each_kind_of_run_gave_when_it_was_saved() {
    let (desk, folder) = (Desk::new(), shipped("crates/tiltflow/tests/format_3"));
    for (run, flags) in [
        ("cells", "--given condition=drug9 --solver heun --steps 8"),
        ("distilled", "--given species=Gentoo --guidance 2 --steps 2"),
        ("paired", "--given treatment=drug --solver heun --steps 8"),
        ("tuned", "--given treatment=drug --solver heun --steps 8"),
        ("latent", "--given treatment=drug --solver heun --steps 8"),
        ("student", "--steps 1"),
    ] {
        let found = desk.run(&format!("sample '{}' -n 12 {flags}", folder.join(run).display()));
        let expected = fs::read_to_string(folder.join(run).join("made.csv")).unwrap();
        let [found, expected] = [&found, &expected].map(|csv| csv.split([',', '\n']).collect::<Vec<_>>());
        assert_eq!(found.len(), expected.len());
        // Another machine's rounding may tip a value over to the next.
        let is_near = |a: &str, b: &str| {
            a.parse::<f64>().ok().zip(b.parse::<f64>().ok()).is_some_and(|(a, b)| (a - b).abs() < 0.01)
        };
        assert!(
            share(&found.iter().zip(&expected).collect::<Vec<_>>(), |(a, b)| a == b || is_near(a, b)) > 0.95,
            "{run}"
        );
    }
}

#[test]
fn a_student_saved_without_a_critic_resumes_with_one() {
    let (desk, folder) = (Desk::new(), shipped("crates/tiltflow/tests/format_3"));
    desk.copy(&folder.join("student"), "student");
    let size = |name: &str| desk.read(&format!("student/{name}.safetensors")).len();
    let before = ["checkpoint", "weights"].map(size);
    let notes =
        desk.notes(&format!("distill '{}' --out student --resume --steps 12", folder.join("teacher").display()));
    assert!(notes.contains("resuming from step 10"), "{notes}");
    assert!(size("checkpoint") > before[0] * 3 / 2 && size("weights") == before[1]);
}
