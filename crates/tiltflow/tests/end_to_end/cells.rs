//! Counts, and the response to a treatment.

use tiltflow_data::{Annotation, Cells, Counts};

use super::*;

const DATA: &str = "datasets/simulated_cells.h5ad";

impl Desk {
    fn cells(&self, name: &str) -> Cells {
        Cells::read(&self.path(name), None).unwrap()
    }

    /// Writes the simulated cells, changed by `edit`.
    fn edited(&self, name: &str, edit: impl FnOnce(&mut Cells)) {
        let mut cells = Cells { path: self.path(name), ..self.cells(DATA) };
        edit(&mut cells);
        cells.write().unwrap();
    }
}

/// Each cell's log-ratio of one program's counts to the steady genes'.
fn program(cells: &Cells, name: &str) -> Vec<f64> {
    let total = |row: usize, name: &str| {
        let own = cells
            .counts
            .row(row)
            .filter(|(gene, _)| cells.counts.genes[*gene].trim_end_matches(char::is_numeric) == name);
        own.map(|(_, count)| f64::from(count)).sum::<f64>() + 1.0
    };
    (0..cells.counts.rows()).map(|row| (total(row, name) / total(row, "steady")).ln()).collect()
}

fn fates(cells: &Cells) -> Vec<f64> {
    program(cells, "a").iter().zip(program(cells, "b")).map(|(a, b)| a - b).collect()
}

/// With `--nocapture` this prints the figures.
#[test]
fn the_simulation_is_recovered_with_its_fates_its_dependence_and_its_unseen_drug() {
    let desk = Desk::new();
    desk.run("train configs/cells.toml --set train.steps=2500");
    let sample = |flags: &str| {
        desk.run(&format!("sample runs/cells --from {DATA} -n 2 --out made.h5ad {flags}"));
        desk.cells("made.h5ad")
    };
    let (made, real) = (sample("--given condition=drug4"), desk.cells(DATA));
    let Annotation::Numbers(primed) = &made.obs.columns["primed"] else { panic!("primed is a number") };
    let cells: Vec<(f64, f64)> = primed.iter().copied().zip(fates(&made)).collect();
    assert!(share(&cells, |cell| cell.1.abs() < 1.0) < 0.05, "cells lie between the fates");
    // Counts tell a cell's priming only roughly, and the pairs are guessed, which softens the dependence.
    for ([least, greatest], tolerance) in
        [([-9.0, 9.0], 0.05), ([-9.0, -1.0], 0.25), ([-1.0, 0.0], 0.12), ([0.0, 9.0], 0.12)]
    {
        let cells: Vec<_> = cells.iter().filter(|cell| (least..greatest).contains(&cell.0)).collect();
        let truth = mean(&cells.iter().map(|cell| 1.0 / (1.0 + (-4.0 * cell.0 - 2.3).exp())).collect::<Vec<_>>());
        println!(
            "primed from {least} to {greatest}: {:.3} take fate a, of {truth:.3}",
            share(&cells, |cell| cell.1 > 0.0)
        );
        assert_near(share(&cells, |cell| cell.1 > 0.0), truth, tolerance);
    }
    let report = desk.json(&format!("compare {DATA} made.h5ad --out effects.csv"));
    assert!(report["model"]["delta_pearson"].as_f64().unwrap() > 0.97);
    let energy = |side: &str| report[side]["energy"].as_f64().unwrap();
    assert!(3.0 * energy("model") < energy("mean_shift") && energy("mean_shift") < energy("no_change"));
    assert_eq!(texts(&String::from_utf8(desk.read("effects.csv")).unwrap(), "gene").len(), 80);
    desk.run(&format!("compare {DATA} made.h5ad --out report.html"));

    // The mean drug has no effect on either program.
    let effect = |cells: &Cells, name: &str| mean(&program(cells, name)) - mean(&program(&real, name)[..1000]);
    let unseen = sample("--given condition=drug9");
    println!("drug9: heat {:.2} of 0.7, stress {:.2} of -0.6", effect(&unseen, "heat"), effect(&unseen, "stress"));
    assert_near(effect(&unseen, "heat"), 0.7, 0.25);
    assert_near(effect(&unseen, "stress"), -0.6, 0.25);
    let heat = |scale: u32| effect(&sample(&format!("--given condition=drug7 --guidance {scale}")), "heat");
    assert!(heat(3) > heat(1) + 0.1);
    assert!(share(&fates(&sample("--given condition=control")), |fate| fate.abs() < 1.5) > 0.9);

    desk.refuses("sample runs/cells --given condition=drug10", &["was not in data.features"]);
    desk.refuses("sample runs/cells --from datasets/penguins.csv", &["reads .h5ad files"]);
    desk.refuses(&format!("sample runs/cells --from {DATA} --out {DATA}"), &["would be lost"]);
    desk.refuses(&format!("restore runs/cells --measured {DATA}"), &["not for counts"]);
    desk.refuses("finetune runs/cells --reward a0 --out tuned", &["data.treatment"]);
    assert!(desk.run(&format!("likelihood runs/cells --input {DATA} --draws 2")).starts_with("latent_log_density"));
}

#[test]
fn genes_are_matched_by_name_and_faults_in_a_design_are_named() {
    let desk = Desk::new();
    desk.run("train configs/cells.toml --set train.steps=20 --set latent.counts=zinb --set data.genes=50");
    desk.edited("reversed.h5ad", |cells| {
        let genes: Vec<String> = cells.counts.genes.iter().rev().cloned().collect();
        cells.counts = std::mem::replace(&mut cells.counts, Counts::new(Vec::new())).named(&genes).unwrap();
    });
    let from = |file: &str| desk.run(&format!("sample runs/cells --from {file} --given condition=drug1 -n 1"));
    assert_eq!(from("reversed.h5ad"), from(DATA));
    assert_eq!(from(DATA).lines().next().unwrap().split(',').count(), 51);
    desk.edited("renamed.h5ad", |cells| cells.counts.genes[12] = "other".into());
    desk.refuses("sample runs/cells --from renamed.h5ad", &["lacks 1 of the 50 genes: a0"]);
    for (set, cause) in [
        ("data.match=fate", "no controls in (fate="),
        ("data.control=vehicle", "set data.control"),
        ("data.treatment=conditon", "Did you mean \"condition\""),
        ("data.layer=spliced", "Known: X"),
        ("data.pair=fate", "has two controls"),
        ("latent.size=81", "at most the 80"),
        ("train.classifier=true", "not for a latent flow"),
    ] {
        desk.refuses(&format!("train configs/cells.toml --out other --set {set}"), &[cause]);
    }
    desk.write("datasets/simulated_drugs.csv", "drug,size\ndrug0,1\n");
    desk.refuses("train configs/cells.toml --out other", &["no row for drug1"]);
    assert!(desk.run(&format!("init {DATA}")).contains("fate: category"));
}

#[test]
fn every_encoder_and_awareness_learns_the_response() {
    let desk = Desk::new();
    for (encoder, awareness) in [
        ("none", "blind"),
        ("autoencoder", "film"),
        ("autoencoder", "predictor"),
        ("jepa", "attention"),
        ("jepa", "joint"),
    ] {
        let latent = format!("--set latent.encoder={encoder} --set latent.awareness={awareness}");
        desk.run(&format!("train configs/cells.toml --overwrite --set train.steps=300 --set model.width=64 {latent}"));
        desk.run(&format!("sample runs/cells --from {DATA} --given condition=drug2 -n 1 --out made.h5ad"));
        let found = desk.json(&format!("compare {DATA} made.h5ad"))["model"]["delta_pearson"].as_f64().unwrap();
        assert!(found > 0.9, "{encoder}, {awareness}: {found}");
    }
}

/// The truth reverses each row's order, which only true pairs can show, and adds the dose.
#[test]
fn a_table_learns_from_true_pairs_and_doses() {
    let (desk, mut subject) = (Desk::new(), 0);
    let settings = "treatment = \"visit\"\ncontrol = \"before\"\npair = \"subject\"\ndose = \"dose\"";
    desk.table("trial", "subject,visit,dose,level,site", 1500, settings, |stream| {
        subject += 1;
        let (level, dose, site) = (stream.normal(), 2.0 * stream.uniform(), ["north", "south"][subject % 2]);
        format!(
            "{subject},before,,{level},{site}\n{subject},after,{dose},{},{site}",
            dose - level + 0.2 * stream.normal()
        )
    });
    desk.run("train trial.toml --set train.steps=1500");
    desk.write("new.csv", "level,site\n1,north\n-1,south\n");
    let made = desk.run("sample runs/trial --from new.csv --given visit=after --given dose=0.5 -n 500");
    let (levels, sites) = (numbers(&made, "level"), texts(&made, "site"));
    assert_near(mean(&levels[..500]), -0.5, 0.1);
    assert_near(mean(&levels[500..]), 1.5, 0.1);
    assert_near(deviation(&levels[..500]), 0.2, 0.07);
    assert!(share(&sites[..500], |site| site == "north") > 0.95);
}

/// Two kinds of row respond in opposite ways. A third, never treated, lies near the first.
#[test]
fn a_group_never_treated_responds_as_its_neighbour_did() {
    let (desk, mut row) = (Desk::new(), 0);
    desk.table("kinds", "kind,arm,x,y", 2500, "treatment = \"arm\"\nmatch = \"kind\"", |stream| {
        row += 1;
        let (kind, arm, x, y) = [
            ("a", "control", 0.0, 0.0),
            ("a", "drug", 0.0, 2.0),
            ("b", "control", 8.0, 0.0),
            ("b", "drug", 8.0, -2.0),
            ("c", "control", -3.0, 0.0),
        ][row % 5];
        format!("{kind},{arm},{},{}", x + 0.5 * stream.normal(), y + 0.5 * stream.normal())
    });
    desk.run("train kinds.toml --set train.steps=1200");
    desk.write("new.csv", "x,y\n-3,0\n");
    let made = desk.run("sample runs/kinds --from new.csv --given arm=drug -n 500");
    assert_near(mean(&numbers(&made, "x")), -3.0, 0.4);
    assert_near(mean(&numbers(&made, "y")), 2.0, 0.3);
}
