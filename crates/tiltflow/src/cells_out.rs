//! Samples of counts as an .h5ad file.

use std::path::Path;

use tiltflow_data::{Annotation, Cells, Counts, Obs, names};

use crate::{Drawn, Model, Result, output::Batches};

/// Each sample has the annotations of the cell that it came from, and then its own conditions.
pub(crate) fn write(job: &dyn Batches, out: &Path) -> Result<Drawn> {
    let (Model { codec, source, .. }, n, columns) = (job.model(), job.request().n, job.steering().shown_columns());
    let (mut counts, mut given) =
        (Counts::new(codec.generated_names()), vec![Vec::new(); columns.len() - codec.generated.len()]);
    let drawn = job.run(&columns, &mut |rows| {
        for (conditions, genes) in
            rows.chunks_exact(columns.len()).map(|row| row.split_at(columns.len() - codec.generated.len()))
        {
            given.iter_mut().zip(conditions).for_each(|(column, value)| column.push(*value));
            counts.push(genes);
        }
        Ok(())
    })?;
    let origins = |obs: &Obs| obs.pick(&job.samples().map(|sample| sample / n % obs.names.len()).collect::<Vec<_>>());
    let mut obs = job.steering().query.obs.as_ref().map(origins).unwrap_or_default();
    obs.names = job
        .samples()
        .enumerate()
        .map(|(row, sample)| obs.names.get(row).map_or(sample.to_string(), |name| format!("{name}-{sample}")))
        .collect();
    // What a control says of its own treatment is not true of its samples.
    obs.columns.retain(|name, _| {
        source.treatment.iter().chain(&source.dose).all(|applied| names::position(applied, &[name]).is_none())
    });
    for (heading, values) in job.headings(&columns[..given.len()]).into_iter().zip(given) {
        obs.columns.insert(heading.name.clone(), Annotation::of(&heading, values));
    }
    let present = |names: &[String]| {
        names
            .iter()
            .filter(|name| names::position(name, &obs.columns.keys().collect::<Vec<_>>()).is_some())
            .cloned()
            .collect()
    };
    let treatment: Vec<String> = present(source.treatment.as_slice());
    let others = [
        ("control", source.control.as_slice().into()),
        ("match", present(&source.matched)),
        ("dose", present(source.dose.as_slice())),
    ];
    let settings = match treatment.is_empty() {
        true => Vec::new(),
        false => {
            others.into_iter().chain([("treatment", treatment)]).map(|(key, values)| (key.into(), values)).collect()
        }
    };
    Cells { path: out.into(), counts, obs, settings, notes: Vec::new() }.write()?;
    Ok(drawn)
}
