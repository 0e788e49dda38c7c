//! A config's files, read and encoded for training.

use rand::RngExt;

use crate::{
    Affine, Codec, Coding, Column, Condition, Counts, Design, Encoded, Error, Generator, Heading, Kind, Result, Source,
    Table, Values,
    codec::{Inputs, combinations},
    files::{Files, Role, roles},
    names,
};

/// Training data in model units.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// How it was encoded.
    pub codec: Codec,
    /// The generated part of each row.
    pub encoded: Encoded,
    /// The columns left out because they identify rows.
    pub identifiers: Vec<String>,
    /// The annotations of cells that are no conditions.
    pub unused: Vec<Heading>,
    /// What was skipped, merged or left out.
    pub notes: Vec<String>,
    /// A digest of the values, to notice that a file changed under a paused run.
    pub fingerprint: u64,
    /// The part that each row plays, if there is a treatment.
    pub design: Option<Design>,
    given: Vec<f32>,
    flips: bool,
    pub(crate) groups: Option<Vec<f64>>,
}

impl Dataset {
    /// Reads the files that `source` names, and fits a codec to them.
    pub fn load(source: &Source) -> Result<Self> {
        Self::read(source, None)
    }

    /// Reads the files again with the codec that was fitted to them, and refuses them if they have changed.
    pub fn reload(source: &Source, codec: &Codec, fingerprint: u64) -> Result<Self> {
        // The run's shape settles whether an array's channels come first.
        let shape = source
            .shape
            .clone()
            .or(codec.shape.clone().filter(|_| source.resize.is_none() && crate::is_array(&source.path)));
        Self::read(&Source { shape, ..source.clone() }, Some((codec, fingerprint)))
    }

    fn read(source: &Source, saved: Option<(&Codec, u64)>) -> Result<Self> {
        let fault = |cause: String| Error::content(&source.path, cause);
        let Files { tables, pixels, counts, mut unused, shape, vectors, file_column, mut notes } = Files::read(source)?;
        let rows = pixels
            .as_ref()
            .map(|array| array.shape[0])
            .or(counts.as_ref().map(Counts::rows))
            .unwrap_or_else(|| tables[0].rows());
        let lengths = tables
            .iter()
            .filter(|table| !table.names.is_empty())
            .map(|table| (&table.path, table.rows()))
            .chain(vectors.iter().map(|(_, array)| (&array.path, array.shape[0])));
        if let Some((path, found)) = lengths.into_iter().find(|(_, found)| *found != rows) {
            return Err(Error::content(path, format!("it has {found} rows, but {} has {rows}", source.path.display())));
        }
        if rows < 2 {
            return Err(fault("it has only one row, and training needs at least two".into()));
        }

        let names: Vec<String> =
            tables.iter().flat_map(|table| table.names.clone()).chain(source.vectors.keys().cloned()).collect();
        let names = Table::with_names(&source.path, names)?.names;
        let labels_start = if pixels.is_some() { 0 } else { tables[0].names.len() };
        let (mut roles, kinds) = roles(source, &names, labels_start).map_err(fault)?;
        if let Some(column) = names.iter().position(|name| Some(name) == file_column.as_ref()) {
            roles[column] = Role::Ignored;
        }

        let design = Design::read(&tables.iter().collect::<Vec<_>>(), source)?;
        design.iter().try_for_each(|design| design.check(source)).map_err(fault)?;

        notes.extend(tables.iter().flat_map(|table| table.notes.clone()));
        let mut inputs = Inputs {
            rows,
            columns: Vec::new(),
            is_given: Vec::new(),
            is_declared: Vec::new(),
            pixels,
            counts,
            shape,
            vectors,
        };
        let (mut start, mut groups, mut identifiers) = (0, None, Vec::new());
        for table in tables {
            let kind = |column: usize| {
                if roles[start + column] == Role::Group { Some(Kind::Category) } else { kinds[start + column] }
            };
            let wanted: Vec<_> = (0..table.names.len())
                .filter(|column| roles[start + column] != Role::Ignored)
                .map(|column| (column, kind(column)))
                .collect();
            let parsed = table.parse(&wanted, source)?;
            notes.extend(parsed.notes);
            for (column, (index, kind)) in parsed.columns.into_iter().zip(wanted) {
                match roles[start + index] {
                    Role::Group => groups = Some(column.values),
                    Role::Generated if kind.is_none() && inputs.shape.is_none() && column.is_identifier() => {
                        identifiers.push(column.heading.name)
                    }
                    role => inputs.push(column, role == Role::Given, kind.is_some()),
                }
            }
            start += table.names.len();
        }
        let left_out = format!(
            "left out because they identify rows: {}. To keep one, give it a kind in data.kinds",
            names::list(&identifiers)
        );
        let left_out = (!identifiers.is_empty()).then_some(left_out);
        let fit = || saved.map_or_else(|| inputs.fit(source), |(codec, _)| Ok(codec.clone()));
        let (fingerprint, codec) = rayon::join(|| inputs.fingerprint(design.as_ref()), fit);
        if saved.is_some_and(|(_, expected)| expected != fingerprint) {
            return Err(fault("the data has changed since the run began".into()));
        }
        let mut codec =
            codec.map_err(|cause| fault(left_out.iter().fold(cause, |cause, note| format!("{cause}; {note}"))))?;
        if saved.is_none() && source.features.is_some() {
            codec.add_features(source)?;
            codec.combinations = combinations(&codec, &inputs.encode_conditions(&codec).map_err(fault)?, rows);
        }
        unused.retain(|heading| codec.condition(&heading.name).is_err());
        notes.extend(left_out);
        let (given, encoded) = (inputs.encode_conditions(&codec).map_err(fault)?, inputs.encode(&codec));
        Ok(Self { codec, encoded, identifiers, unused, notes, fingerprint, design, given, flips: source.flip, groups })
    }

    /// A copy with further categorical conditions: the columns `wanted`, and with `all_labels` those of `source.labels` too.
    pub fn with_classes(&self, source: &Source, wanted: &[String], all_labels: bool) -> Result<Self> {
        let (mut copy, mut wanted) = (self.clone(), wanted.to_vec());
        if wanted.is_empty() && !all_labels {
            return Ok(copy);
        }
        let Files { tables, file_column, .. } = Files::read(source)?;
        let labels = tables.last().filter(|_| all_labels).into_iter().flat_map(|table| table.names.clone());
        wanted.extend(labels.filter(|name| Some(name) != file_column.as_ref()));
        let places: Vec<(&Table, usize)> =
            tables.iter().flat_map(|table| (0..table.names.len()).map(move |column| (table, column))).collect();
        let known: Vec<&String> = places.iter().map(|(table, column)| &table.names[*column]).collect();
        for name in &wanted {
            let (table, index) = places[names::find("column for the classifier", name, &known)
                .map_err(|cause| Error::content(&source.path, cause))?];
            let (name, codec) = (&table.names[index], &mut copy.codec);
            if codec.conditions.iter().any(|condition| condition.name == *name) {
                continue;
            }
            let column = table.parse(&[(index, source.kinds.get(name).copied())], source)?.columns.remove(0);
            if table.rows() != self.rows() || !(column.heading.has_levels() || column.heading.kind == Kind::Integer) {
                return Err(Error::content(
                    &table.path,
                    format!("column {name:?} is not a category with a value for each of the {} rows", self.rows()),
                ));
            }
            let (coding, mut given) = (Coding::fit_levels(&column), Vec::new());
            for (row, value) in column.values.iter().enumerate() {
                let (width, mut level) = (copy.given.len() / self.rows(), [0.0]);
                coding.encode(&[*value], Some(&column.heading), &mut level).expect("the levels are the column's own");
                given.extend(copy.given[row * width..][..width].iter().chain(&level));
            }
            let position =
                codec.headings.iter().position(|heading| heading.name == *name).unwrap_or(codec.headings.len());
            codec.headings.extend((position == codec.headings.len()).then_some(column.heading));
            codec.conditions.push(Condition { name: name.clone(), column: Some(position), coding });
            (codec.combinations, copy.given) = (combinations(codec, &given, self.rows()), given);
        }
        Ok(copy)
    }

    /// Adds the state before as a last condition of this width, which no row gives yet.
    pub fn add_state(&mut self, width: usize) {
        let absent = vec![f32::NAN; width];
        self.given = (0..self.rows()).flat_map(|row| self.given(row).iter().chain(&absent)).copied().collect();
        self.codec.conditions.push(Condition { name: "--from".into(), column: None, coding: Coding::State(width) });
    }

    /// A copy whose generated part is `latents`, row-major.
    pub fn with_latents(&self, latents: Vec<f32>) -> Self {
        let (size, mut copy) = (latents.len() / self.rows(), self.clone());
        let (affine, codec) = (Affine::identity(size), &mut copy.codec);
        codec.generated = (codec.headings.len()..).take(size).collect();
        codec.headings.extend((1..=size).map(|axis| Heading::new(format!("latent {axis}"), Kind::Number)));
        (copy.encoded, copy.flips) = (affine.encode(Values::F32(latents)), false);
        (codec.generator, codec.shape) = (Generator::Affine(affine), None);
        copy
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.encoded.rows()
    }

    /// The generated part of these rows, in model units.
    pub fn draw(&self, rows: &[usize], rng: &mut impl rand::Rng) -> Vec<f32> {
        self.encoded.draw_rows(rows.iter().copied(), rng)
    }

    /// Appends one row as training sees it. With `data.flip`, half of the images are mirrored.
    pub fn draw_example(&self, row: usize, rng: &mut impl rand::Rng, out: &mut Vec<f32>) {
        match self.codec.image().filter(|_| self.flips && rng.random()) {
            Some(shape) => self.encoded.draw_from(row, |k| crate::mirrored(k, shape), rng, out),
            None => self.encoded.draw(row, rng, out),
        };
    }

    /// One row's conditions, in model units.
    pub fn given(&self, row: usize) -> &[f32] {
        let width = self.given.len() / self.rows();
        &self.given[row * width..][..width]
    }
}

impl Inputs {
    fn push(&mut self, column: Column, is_given: bool, is_declared: bool) {
        self.columns.push(column);
        self.is_given.push(is_given);
        self.is_declared.push(is_declared);
    }
}
