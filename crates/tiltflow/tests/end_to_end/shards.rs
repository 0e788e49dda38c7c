//! Shards, joined, are the whole output.

use super::*;

#[test]
fn joined_shards_are_the_whole_output_to_the_last_digit() {
    let desk = Desk::new();
    desk.run("train configs/penguins.toml --set train.steps=50 --set data.given=species");
    desk.write("asked.csv", "species\nGentoo\nAdelie\n");
    let penguins = String::from_utf8(desk.read("datasets/penguins.csv")).unwrap();
    desk.write("gaps.csv", penguins.lines().take(11).collect::<Vec<_>>().join("\n"));
    desk.write_npy("seen.npy", &[3, 1], &[0.5, -1.0, 2.0]);
    desk.write_npy("matrix.npy", &[1, 2], &[1.0, 0.5]);
    let restore = "restore configs/mixture.json --measured seen.npy --operator matrix:matrix.npy --noise 0.3 -n 7";
    for line in [
        "sample runs/penguins --given-file asked.csv -n 301 --threads 2",
        "sample configs/mixture.json --given colour=red --guidance 3 --exact -n 600",
        "sample configs/mixture.json --reward x0 -n 300",
        "sample configs/mixture.json --reward x0 --method denoise -n 300",
        "restore runs/penguins --measured gaps.csv -n 4 --method moments --steps 10",
        restore,
        &format!("{restore} --method moments"),
    ] {
        let whole = desk.run(line);
        let shards: Vec<String> = (1..=3).map(|k| desk.run(&format!("{line} --shard {k}/3"))).collect();
        let joined: Vec<&str> = shards.iter().flat_map(|csv| csv.lines().skip(1)).collect();
        assert_eq!(joined, whole.lines().skip(1).collect::<Vec<_>>(), "{line}");
        assert!(shards.iter().all(|csv| (csv.lines().count() - 1).abs_diff(joined.len() / 3) <= 1));
    }
    assert!(desk.output("sample configs/mixture.json --shard 0/2", 2).1.contains("from 1 to N"));
    desk.refuses("sample configs/mixture.json -n 2 --shard 1/3", &["only 2 samples"]);
    desk.refuses("sample configs/mixture.json --shard 1/2 --out half.png", &["--shard"]);
}

#[test]
fn arrays_folders_and_cells_keep_each_samples_place() {
    let desk = Desk::new();
    desk.run("train configs/digits.toml --set train.steps=2");
    for out in ["all.npy", "all"] {
        desk.run(&format!("sample runs/digits -n 10 --out {out}"));
        desk.run(&format!("sample runs/digits -n 10 --shard 2/2 --out {}", out.replace("all", "half")));
    }
    let [all, half] = ["all.npy", "half.npy"].map(|name| tiltflow_data::Array::read(&desk.path(name)).unwrap());
    assert_eq!((&half.shape[..], &half.values[..]), (&[5, 8, 8][..], &all.values[5 * 64..]));
    assert_eq!(desk.read("half/07.png"), desk.read("all/07.png"));
    assert!(!desk.path("half/04.png").exists());

    desk.run("train configs/cells.toml --set train.steps=2");
    let [all, half] = ["1/1", "2/2"].map(|shard| {
        let line = "sample runs/cells --from datasets/simulated_cells.h5ad --given condition=drug3 -n 2";
        desk.run(&format!("{line} --shard {shard} --out made.h5ad"));
        tiltflow_data::Cells::read(&desk.path("made.h5ad"), None).unwrap()
    });
    let middle = all.counts.rows() / 2;
    assert_eq!(half.obs.names, all.obs.names[middle..]);
    assert!(half.counts.logged(0, 100.0).eq(all.counts.logged(middle, 100.0)));
}
