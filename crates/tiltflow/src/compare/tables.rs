//! The columns that two tables share.

use std::path::Path;

use tiltflow_data::{Column, Source, Table, is_array, names};
use tiltflow_metrics::Variable;

use super::Sides;
use crate::{Error, Observer, Result};

pub(super) fn read(real: Table, source: &Source, samples: &Path, observer: &dyn Observer) -> Result<Sides> {
    let mut made = Table::read(samples, &Source::default())?;
    if is_array(samples) && made.names.len() == real.names.len() {
        made.names.clone_from(&real.names);
    }
    let ignored: Vec<usize> =
        source.ignore.iter().map(|name| real.find(name)).collect::<std::result::Result<_, _>>()?;
    let mut kinds = vec![None; real.names.len()];
    for (name, &kind) in &source.kinds {
        kinds[real.find(name)?] = Some(kind);
    }
    let shared = |column: usize| Some((column, names::position(&real.names[column], &made.names)?));
    let shared: Vec<(usize, usize)> =
        (0..real.names.len()).filter(|column| !ignored.contains(column)).filter_map(shared).collect();
    let parsed = real.parse(&shared.iter().map(|&(column, _)| (column, kinds[column])).collect::<Vec<_>>(), source)?;
    let kept: Vec<(Column, usize)> = (parsed.columns.into_iter().zip(shared))
        .filter(|(column, (index, _))| kinds[*index].is_some() || !column.is_identifier())
        .map(|(column, (_, theirs))| (column, theirs))
        .collect();
    if kept.is_empty() {
        return Err(Error::in_file(
            samples,
            format!(
                "it shares no column with {}, whose columns are {}",
                source.path.display(),
                names::list(&real.names)
            ),
        ));
    }
    let skipped: Vec<&String> =
        real.names.iter().filter(|name| !kept.iter().any(|(column, _)| column.heading.name == **name)).collect();
    let skipped = (!skipped.is_empty()).then(|| format!("not compared: {}", names::list(&skipped)));
    real.notes.iter().chain(&made.notes).chain(&parsed.notes).chain(&skipped).for_each(|note| observer.note(note));

    let theirs = made.parse_as(
        &kept.iter().map(|(column, theirs)| (*theirs, &column.heading)).collect::<Vec<_>>(),
        &source.for_other_file(),
    )?;
    let variable = |((real, _), made): ((Column, usize), Column)| {
        let is_categorical = made.heading.has_levels();
        (made.heading, Variable { is_categorical, values: [real.values, made.values] })
    };
    let (headings, variables) = kept.into_iter().zip(theirs).map(variable).unzip();
    Ok(Sides { headings, variables, sheet: None })
}
