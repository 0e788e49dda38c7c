//! .h5ad files.

use hdf5_pure::{AttrValue, FileBuilder};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tiltflow_data::{Annotation, Cells, Counts, Obs};

fn random(rng: &mut StdRng, path: std::path::PathBuf) -> Cells {
    let (rows, genes) = (rng.random_range(1..20), rng.random_range(1..20));
    let mut counts = Counts::new((0..genes).map(|gene| format!("gène {}", gene / 2)).collect());
    for _ in 0..rows {
        counts.push(&(0..genes).map(|_| f64::from(rng.random_range(-9..9).max(0))).collect::<Vec<_>>());
    }
    let columns = [
        ("real", Annotation::Numbers((0..rows).map(|_| rng.random()).collect())),
        ("whole", Annotation::Numbers((0..rows).map(|_| rng.random_range(-5..5).into()).collect())),
        ("is it", Annotation::Truths((0..rows).map(|_| rng.random()).collect())),
        (
            "kind",
            Annotation::Levels(vec!["α".into(), "=b".into()], (0..rows).map(|_| rng.random_range(-1..2)).collect()),
        ),
    ];
    let obs = Obs {
        names: (0..rows).map(|row| format!("c{row}")).collect(),
        columns: columns.map(|(name, values)| (name.into(), values)).into(),
    };
    Cells { path, counts, obs, settings: vec![("match".into(), vec!["kind".into()])], notes: Vec::new() }
}

#[test]
fn what_is_written_is_read_back_and_damage_never_panics() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(0));
    let path = folder.path().join("cells.h5ad");
    for _ in 0..40 {
        let cells = random(&mut rng, path.clone());
        cells.clone().write().unwrap();
        let found = Cells::read(&path, None).unwrap();
        assert_eq!((&found.counts, &found.obs, &found.settings), (&cells.counts, &cells.obs, &cells.settings));
        let whole = std::fs::read(&path).unwrap();
        for _ in 0..20 {
            let (mut bytes, at) = (whole.clone(), rng.random_range(0..whole.len()));
            if rng.random() {
                bytes[at] = rng.random()
            } else {
                bytes.truncate(at)
            }
            std::fs::write(&path, bytes).unwrap();
            match Cells::read(&path, None) {
                Ok(found) => assert_eq!(found.table().unwrap().rows(), found.counts.rows()),
                Err(error) => assert!(error.to_string().contains("cells.h5ad")),
            }
        }
    }
}

#[test]
fn values_that_are_no_counts_and_huge_claims_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |cells: u64, x: &[f64]| {
        let (mut file, path) = (FileBuilder::new(), folder.path().join("cells.h5ad"));
        let [mut obs, mut var] = ["obs", "var"].map(|name| file.create_group(name));
        obs.create_dataset("_index").with_unallocated_storage(hdf5_pure::make_i64_type(), &[cells]);
        var.set_attr("_index", AttrValue::VarLenString("symbol".into()));
        var.create_dataset("symbol").with_vlen_strings(&["ACTB", "CD4"]);
        [obs, var].into_iter().for_each(|group| file.add_group(group.finish()));
        file.create_dataset("X").with_f64_data(x).with_shape(&[1, 2]);
        file.write(&path).unwrap();
        Cells::read(&path, None).unwrap_err().to_string()
    };
    assert!(refusal(1, &[1.0, 0.5]).contains("X has 0.5 for gene \"CD4\""));
    assert!(refusal(1, &[-1.0, 0.0]).contains("X has -1 for gene \"ACTB\""));
    assert!(refusal(2, &[1.0, 1.0]).contains("its shape is [1, 2]"));
    assert!(refusal(1 << 40, &[1.0, 1.0]).contains("far more than the file holds"));
}
