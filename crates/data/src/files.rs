//! The files that a config names, and the role of each of their columns.

use crate::{
    Array, Cells, Content, Counts, Error, Heading, Kind, Result, Source, Stack, Table, is_array, is_cells, names,
};

pub(crate) struct Files {
    /// The main file, unless it holds images, then the labels.
    pub tables: Vec<Table>,
    pub pixels: Option<Stack>,
    pub counts: Option<Counts>,
    /// The headings of their annotations.
    pub unused: Vec<Heading>,
    pub shape: Option<Vec<usize>>,
    pub vectors: Vec<(String, Array)>,
    /// The column that names a folder's files.
    pub file_column: Option<String>,
    pub notes: Vec<String>,
}

impl Files {
    pub fn read(source: &Source) -> Result<Self> {
        let (tables, vectors, notes) = Default::default();
        let mut files = Self {
            tables,
            pixels: None,
            counts: None,
            unused: Vec::new(),
            shape: source.shape.clone(),
            vectors,
            file_column: None,
            notes,
        };
        if is_cells(&source.path) {
            files.read_cells(source)?;
        } else if source.layer.is_some() || source.genes.is_some() {
            return Err(Error::content(&source.path, "data.layer and data.genes are for an .h5ad file"));
        } else {
            match Content::read(source)? {
                Content::Table(table) => files.tables.push(table),
                Content::Images(images) => {
                    files.shape = Some(images.shape().into());
                    (files.pixels, files.file_column, files.notes) =
                        (Some(images.stack), images.file_column, images.notes);
                    files.tables.extend(images.labels);
                }
            }
        }
        for (name, path) in &source.vectors {
            files.vectors.push((name.clone(), Array::read(path)?.finite()?));
        }
        if let Some(path) = source.labels.as_ref().filter(|_| files.file_column.is_none()) {
            match is_array(path).then(|| Array::read(path)).transpose()? {
                Some(array) if array.width() > 1 => files.vectors.push(("label".into(), array.finite()?)),
                Some(array) => files.tables.push(Table { names: vec!["label".into()], ..array.into_table()? }),
                None => files.tables.push(Table::read(path, source)?),
            }
        }
        Ok(files)
    }

    fn read_cells(&mut self, source: &Source) -> Result<()> {
        if source.shape.is_some() || source.resize.is_some() || source.flip || source.genes == Some(0) {
            return Err(Error::content(
                &source.path,
                "counts take no data.shape, data.resize or data.flip, and at least one gene",
            ));
        }
        let cells = Cells::read(&source.path, source.layer.as_deref())?;
        self.tables.push(cells.table()?);
        self.counts = Some(source.genes.into_iter().fold(cells.counts, Counts::most_variable));
        self.notes = cells.notes;
        self.unused = cells.obs.columns.iter().map(|(name, values)| values.heading(name)).collect();
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Generated,
    Given,
    Ignored,
    Group,
}

/// Each column's role and declared kind. Columns from `labels_start` on are conditions unless the config says otherwise.
pub(crate) fn roles(
    source: &Source,
    names: &[String],
    labels_start: usize,
) -> std::result::Result<(Vec<Role>, Vec<Option<Kind>>), String> {
    let mut roles = vec![None; names.len()];
    let lists = [
        ("given", &source.given[..], Role::Given),
        ("treatment", source.treatment.as_slice(), Role::Given),
        ("dose", source.dose.as_slice(), Role::Given),
        ("ignore", &source.ignore, Role::Ignored),
        ("group", source.group.as_slice(), Role::Group),
    ];
    for (key, listed, role) in lists {
        // The labels of a wide array are a vector called "label", which is given in any case.
        for name in listed.iter().filter(|name| {
            !(role == Role::Given && *name == "label" && source.labels.is_some() && !names.contains(name))
        }) {
            let column = names::find(&format!("column in data.{key}"), name, names)?;
            if roles[column].replace(role) == Some(Role::Given) && role != Role::Given {
                return Err(format!("column {name:?} is in both data.given and data.{key}"));
            }
        }
    }
    let mut kinds = vec![None; names.len()];
    for (name, &kind) in &source.kinds {
        kinds[names::find("column in data.kinds", name, names)?] = Some(kind);
    }
    for (name, kind) in [(&source.treatment, Kind::Category), (&source.dose, Kind::Number)] {
        name.iter().filter_map(|name| names::position(name, names)).for_each(|column| kinds[column] = Some(kind));
    }
    for column in source.matched.iter().chain(&source.pair).filter_map(|name| names::position(name, names)) {
        roles[column].get_or_insert(Role::Ignored);
    }
    let main = if is_cells(&source.path) { Role::Ignored } else { Role::Generated };
    let unlisted = |column| if column < labels_start { main } else { Role::Given };
    Ok((roles.into_iter().enumerate().map(|(column, role)| role.unwrap_or(unlisted(column))).collect(), kinds))
}
