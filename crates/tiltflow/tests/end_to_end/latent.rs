//! Latent flows of images and tables.

use tiltflow_data::Array;

use super::*;

#[test]
fn a_latent_image_model_samples_restores_and_follows_a_reward() {
    let desk = Desk::new();
    desk.run("train configs/digits.toml --set train.steps=600 --set latent.encoder=autoencoder --set latent.size=12 --set latent.width=64");
    let digits = String::from_utf8(desk.read("datasets/digits.csv")).unwrap();
    let rows =
        digits.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>());
    let (at, labels) = (
        digits.lines().next().unwrap().split(',').position(|name| name == "label").unwrap(),
        numbers(&digits, "label"),
    );
    let real: Vec<Vec<f64>> = rows.map(|row| [&row[..at], &row[at + 1..]].concat()).collect();

    desk.run("sample runs/digits --given label=4 -n 100 --out made.npy");
    let nearest = |made: &[f64]| {
        let gap = |row: &usize| real[*row].iter().zip(made).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        labels[(0..real.len()).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap()]
    };
    assert!(
        share(
            &Array::read(&desk.path("made.npy")).unwrap().values.chunks(64).map(nearest).collect::<Vec<_>>(),
            |label| *label == 4.0
        ) > 0.9
    );

    desk.write_npy("clean.npy", &[12, 8, 8], &real[..12].concat());
    desk.write_npy("mask.npy", &[8, 8], &(0..64).map(|k| f64::from((k + k / 8) % 2)).collect::<Vec<_>>());
    desk.run("measure clean.npy --operator mask:mask.npy --noise 0.5 --out seen.npy");
    let restore = "restore runs/digits --measured seen.npy --operator mask:mask.npy --noise 0.5 --clean clean.npy -n 4 --out restored.npy";
    let report = desk.json(restore);
    assert_eq!(report["method"], "psld");
    assert!(report["psnr"].as_f64().unwrap() > report["least_squares_psnr"].as_f64().unwrap() + 1.0, "{report}");
    desk.refuses(&format!("{restore} --method moments"), &["moments is not for a latent model"]);
    desk.refuses(
        "restore configs/mixture.json --measured seen.npy --noise 1 --method psld",
        &["psld is for a latent model"],
    );

    assert!(desk.notes("likelihood runs/digits --input clean.npy -q").contains("density of the row's latent"));
    let report = desk.json("finetune runs/digits --reward brightness --beta 4 --steps 60 --batch-size 32 --out bold");
    assert!(report["reward_after"].as_f64().unwrap() > report["reward_before"].as_f64().unwrap() + 0.3, "{report}");
    assert_eq!(desk.json("info bold")["latent"]["size"], 12);
}

#[test]
fn a_latent_table_keeps_its_ties_and_each_stage_resumes_to_the_bit() {
    let desk = Desk::new();
    let line = "train configs/penguins.toml --set train.steps=500 --set latent.encoder=autoencoder --set latent.size=6";
    desk.run(&format!("{line} --out whole"));
    let made = desk.run("sample whole -n 2000");
    let masses = numbers(&made, "body_mass_g").into_iter().zip(texts(&made, "species"));
    assert_near(
        mean(&masses.filter(|row| row.1 == "Gentoo" && !row.0.is_nan()).map(|row| row.0).collect::<Vec<_>>()),
        5076.0,
        200.0,
    );
    for stage in ["encoder-loss.csv", "decoder-loss.csv", "loss.csv"] {
        let mut child =
            desk.command(&format!("{line} --out cut --resume -q")).stdout(std::process::Stdio::null()).spawn().unwrap();
        while !desk.path("cut").join(stage).exists() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Command::new("kill").arg(child.id().to_string()).status().unwrap();
        child.wait().unwrap();
    }
    desk.run(&format!("{line} --out cut --resume"));
    assert_eq!(desk.run("sample cut -n 2000"), made);
}

#[test]
fn an_encoder_that_collapses_is_refused() {
    let desk = Desk::new();
    desk.table("flat", "a,b,c,d,e,f", 300, "shape = [2, 3]\n[latent]\nencoder = \"jepa\"", |_| "0.5,1,1,2,2,2".into());
    desk.refuses("train flat.toml --set train.steps=20", &["has collapsed"]);
}
