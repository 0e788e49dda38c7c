//! Fitting a codec to typed columns.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Affine, Codec, Coding, Combination, Condition, Depths, Encoded, Generator, headings, mixed::Mixed, scale::Limits,
};
use crate::{Array, Column, Counts, Dataset, Design, Digest, Heading, Kind, Source, Stack, names};

/// Two digits in base 256.
const MAX_LEVELS: usize = 65_536;

/// Everything that training reads, with the same number of rows throughout.
pub(crate) struct Inputs {
    pub rows: usize,
    pub columns: Vec<Column>,
    /// For each column, whether it is a condition.
    pub is_given: Vec<bool>,
    /// For each column, whether the user chose its kind.
    pub is_declared: Vec<bool>,
    /// Images from an array or a folder. All of `columns` are then conditions.
    pub pixels: Option<Stack>,
    /// The same for counts.
    pub counts: Option<Counts>,
    pub shape: Option<Vec<usize>>,
    pub vectors: Vec<(String, Array)>,
}

impl Inputs {
    /// The error is a cause, without the file.
    pub fn fit(&self, source: &Source) -> Result<Codec, String> {
        if let Some(Column { heading, .. }) =
            self.columns.iter().find(|column| column.heading.levels.len() > MAX_LEVELS)
        {
            let (name, levels) = (&heading.name, heading.levels.len());
            return Err(format!(
                "column {name:?} has {levels} levels, and the limit is {MAX_LEVELS}: list it in data.ignore"
            ));
        }
        let (given, mut generated): (Vec<usize>, Vec<usize>) =
            (0..self.columns.len()).partition(|&column| self.is_given[column]);
        if source.volume && self.shape.as_ref().is_none_or(|shape| shape.len() != 3) {
            return Err("data.volume needs samples with three axes".into());
        }
        let limits = self.limits(&generated, source)?;
        let mut headings = headings(&self.columns);
        let generator = match (&self.shape, &self.pixels) {
            (None, _) if let Some(counts) = &self.counts => {
                generated = (headings.len()..).take(counts.genes.len()).collect();
                headings.extend(counts.genes.iter().map(|gene| Heading::new(gene, Kind::Integer)));
                Generator::Counts(Depths::fit(counts))
            }
            (None, _) => Generator::Mixed(Mixed::fit(&self.columns, &limits)),
            (Some(_), Some(array)) => {
                let affine = Affine::of_images(array, array.width());
                generated = (headings.len()..headings.len() + array.width()).collect();
                let kind = if affine.integer { Kind::Integer } else { Kind::Number };
                headings.extend((0..array.width()).map(|pixel| Heading::new(format!("x{pixel}"), kind)));
                Generator::Affine(affine)
            }
            (Some(shape), None) => {
                let (values, width) = (self.pixel_columns(&generated)?, generated.len());
                Codec::check_shape(shape, width)?;
                Generator::Affine(Affine::fit(values.chunks_exact(width), width))
            }
        };

        let columns = given.iter().map(|&column| Condition {
            name: headings[column].name.clone(),
            column: Some(column),
            coding: Coding::fit(&self.columns[column], self.is_declared[column]),
        });
        let vectors = self.vectors.iter().map(|(name, array)| Condition {
            name: name.clone(),
            column: None,
            coding: Coding::fit_vector(array),
        });
        let conditions = columns.chain(vectors).collect();
        let mut codec = Codec {
            headings,
            generated,
            generator,
            shape: self.shape.clone(),
            volume: source.volume,
            conditions,
            combinations: Vec::new(),
        };
        if codec.reals() == 0 && codec.shares().is_empty() {
            return Err("there is nothing to generate: every column is given, left out or constant".into());
        }
        codec.combinations = combinations(&codec, &self.encode_conditions(&codec)?, self.rows);
        Ok(codec)
    }

    pub fn encode(self, codec: &Codec) -> Encoded {
        match (&codec.generator, self.pixels) {
            (Generator::Affine(affine), Some(array)) => affine.encode(array.values),
            (Generator::Counts(depths), _) if let Some(counts) = self.counts => depths.encode(counts.into()),
            _ => codec.encode(self.rows, |row, column| self.columns[column].values[row]),
        }
    }

    /// A digest of the values.
    pub fn fingerprint(&self, design: Option<&Design>) -> u64 {
        let mut digest = Digest::default();
        self.columns.iter().for_each(|column| digest.add(column.values.iter().copied()));
        self.pixels.iter().flat_map(|stack| stack.values.rows(stack.width())).for_each(|row| digest.add(row));
        self.vectors.iter().for_each(|(_, array)| digest.add(array.values.iter().copied()));
        self.counts.iter().for_each(|counts| counts.digest(&mut digest));
        digest.add(
            design
                .into_iter()
                .flat_map(|design| design.groups.iter().chain(design.partners.iter().flatten()))
                .map(|&k| k as f64),
        );
        digest.0
    }

    fn limits(&self, generated: &[usize], source: &Source) -> Result<Vec<(usize, Limits)>, String> {
        let is_conditional = generated.len() < self.columns.len() || !self.vectors.is_empty();
        let is_parameter =
            is_conditional && generated.iter().all(|&column| self.columns[column].heading.kind == Kind::Number);
        let open = |column: usize| Limits { open: self.is_declared[column], is_parameter, ..Limits::default() };
        let mut limits: Vec<_> = generated.iter().map(|&column| (column, open(column))).collect();
        let known: Vec<&str> = generated.iter().map(|&column| self.columns[column].heading.name.as_str()).collect();
        for (key, bounds, inward) in [("min", &source.min, 1.0), ("max", &source.max, -1.0)] {
            for (name, &bound) in bounds {
                let (column, limits) =
                    &mut limits[names::find(&format!("generated column in data.{key}"), name, &known)?];
                let Column { heading, values } = &self.columns[*column];
                if !heading.is_numeric() || self.shape.is_some() {
                    return Err(format!("data.{key} is for a table's numbers, which {name:?} is not"));
                }
                if let Some(row) = values.iter().position(|value| (value - bound) * inward < 0.0) {
                    return Err(format!(
                        "row {}, column {name:?}: {} is beyond its data.{key} of {bound}",
                        row + 1,
                        values[row]
                    ));
                }
                *(if key == "min" { &mut limits.min } else { &mut limits.max }) = Some(bound);
            }
        }
        Ok(limits)
    }

    fn pixel_columns(&self, generated: &[usize]) -> Result<Vec<f64>, String> {
        for Column { heading, values } in generated.iter().map(|&column| &self.columns[column]) {
            let name = &heading.name;
            if !heading.is_numeric() {
                return Err(format!(
                    "column {name:?} is no pixel: with data.shape, list it in data.given or data.ignore"
                ));
            }
            if let Some(row) = values.iter().position(|value| value.is_nan()) {
                return Err(format!("row {}, column {name:?}: a pixel is missing", row + 1));
            }
        }
        Ok((0..self.rows)
            .flat_map(|row| generated.iter().map(move |&column| self.columns[column].values[row]))
            .collect())
    }

    pub fn encode_conditions(&self, codec: &Codec) -> Result<Vec<f32>, String> {
        let (width, mut vectors) = (codec.given_width(), self.vectors.iter());
        let mut given = vec![f32::NAN; self.rows * width];
        for (condition, span) in codec.spans().filter(|(condition, _)| !matches!(condition.coding, Coding::State(_))) {
            let values = condition.column.map_or_else(
                || &vectors.next().expect("a file for each vector").1.values,
                |column| &self.columns[column].values,
            );
            for (value, row) in values.chunks_exact(values.len() / self.rows).zip(given.chunks_exact_mut(width)) {
                condition.coding.encode(
                    value,
                    condition.column.map(|column| &codec.headings[column]),
                    &mut row[span.clone()],
                )?;
            }
        }
        Ok(given)
    }
}

impl Dataset {
    /// Centres each pixel on its channel's mean in place of its own, so that a flat background stays flat for a convolution.
    pub fn centre_by_channel(&mut self) {
        if let (Some([.., channels]), Some((values, affine))) = (self.codec.image(), self.encoded.pixels.take()) {
            let affine = Affine { bits: affine.bits, ..Affine::fit(values.rows(affine.offsets.len()), channels) };

            self.encoded = affine.encode(Arc::unwrap_or_clone(values));
            self.codec.generator = Generator::Affine(affine);
        }
    }
}

impl Codec {
    /// Checks that `width` values can be an image or a volume of this shape.
    pub fn check_shape(shape: &[usize], width: usize) -> Result<(), String> {
        if !(2..=3).contains(&shape.len()) || shape.contains(&0) {
            return Err(format!("the shape {shape:?} is not [height, width] or [height, width, channels]"));
        }
        let pixels = shape.iter().fold(1, |product: usize, &axis| product.saturating_mul(axis));
        if pixels != width {
            return Err(format!(
                "the shape {shape:?} needs {pixels} generated values in each row, but there are {width}"
            ));
        }
        Ok(())
    }
}

pub(crate) fn combinations(codec: &Codec, given: &[f32], rows: usize) -> Vec<Combination> {
    let width = codec.given_width();
    let mut counts: BTreeMap<Vec<u32>, usize> = BTreeMap::new();
    for row in 0..rows {
        *counts.entry(codec.levels_of(&given[row * width..][..width]).collect()).or_default() += 1;
    }
    counts.into_iter().map(|(levels, count)| Combination { levels, share: count as f64 / rows as f64 }).collect()
}
