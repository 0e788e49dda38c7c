//! The states before an intervention, read in a trained model's terms.

use std::path::Path;

use crate::{
    Cells, Codec, Design, Encoded, Error, Generator, Obs, Observed, Query, Result, Source, Table, is_array, is_cells,
    names,
};

/// The controls of a file.
#[derive(Clone, Debug)]
pub struct States {
    /// All of the file's rows.
    pub encoded: Encoded,
    /// Those that are controls.
    pub rows: Vec<usize>,
    /// The annotations of all of them, if they are cells.
    pub obs: Obs,
}

impl Cells {
    /// Reads `path` with a model's genes. `source` holds the training file's settings.
    pub(crate) fn read_like(path: &Path, codec: &Codec, source: &Source) -> Result<(Encoded, Table, Obs)> {
        let (Generator::Counts(depths), true) = (&codec.generator, is_cells(path)) else {
            return Err(Error::content(path, "a model of counts reads .h5ad files, and no other model does"));
        };
        let cells = Self::read(path, source.for_file(path).layer.as_deref())?;
        let (mut table, genes) = (cells.table()?, codec.generated_names());
        table.notes = cells.notes;
        let counts = cells.counts.named(&genes).map_err(|cause| Error::content(path, cause))?;
        Ok((depths.encode(counts.into()), table, cells.obs))
    }
}

impl States {
    /// Reads `path`. Its columns give the conditions that `query` lacks, other than the treatment and the dose.
    pub fn read(path: &Path, codec: &Codec, source: &Source, query: &mut Query) -> Result<Self> {
        let (encoded, table, obs) = if is_cells(path) || codec.is_counts() {
            Cells::read_like(path, codec, source).map(|(encoded, table, obs)| (encoded, Some(table), obs))?
        } else {
            let (observed, table) = Observed::read_generated(path, codec, source, &mut query.notes)?;
            (observed.encode(codec), table.filter(|_| !is_array(path)), Obs::default())
        };
        let mut rows: Vec<usize> = (0..encoded.rows()).collect();
        let Some(table) = table else { return Ok(Self { encoded, rows, obs }) };
        query.notes.extend(table.notes.clone());
        let treatment = source.treatment.clone().filter(|name| names::position(name, &table.names).is_some());
        let control = source.control.clone().filter(|_| treatment.is_some());
        if let Some(design) =
            Design::read(&[&table], &Source { treatment, control, path: path.into(), ..source.for_other_file() })?
        {
            rows.retain(|&row| design.arms[row].is_none());
            if rows.is_empty() {
                return Err(Error::content(
                    path,
                    format!("it has no controls to start from, only {}", names::list(&design.arm_names)),
                ));
            }
            let treated = encoded.rows() - rows.len();
            query
                .notes
                .extend((treated > 0).then(|| format!("{}: {treated} treated rows are left out", path.display())));
        }
        let applied = [&source.treatment, &source.dose].map(|name| codec.condition(name.as_ref()?).ok());
        let mut found = table.condition_columns(codec);
        found.retain(|&(_, index)| !query.gives(index) && !applied.contains(&Some(index)));
        query.give_columns(codec, &table.pick(&rows), &found, source).map(|()| Self { encoded, rows, obs })
    }
}
