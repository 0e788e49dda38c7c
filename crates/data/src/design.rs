//! An experiment's design: which rows are controls, and which may stand for each other's state before.

use indexmap::IndexSet;

use crate::{Codec, Coding, Column, Error, Kind, Result, Source, Table, names};

/// Up to this many doses, each is an arm of its own.
const MOST_DOSES: usize = 20;

/// The part that each row plays.
#[derive(Clone, Debug)]
pub struct Design {
    /// Each row's treatment and dose as one number, or none for a control.
    pub arms: Vec<Option<usize>>,
    /// Each row's group of `data.match`.
    pub groups: Vec<usize>,
    /// Each group in words.
    pub group_names: Vec<String>,
    /// Each arm in words.
    pub arm_names: Vec<String>,
    /// With `data.pair`, each row's own control.
    pub partners: Option<Vec<usize>>,
}

fn parsed(tables: &[&Table], key: &str, name: &str, kind: Kind, source: &Source) -> Result<Column> {
    let places: Vec<(&Table, usize)> =
        tables.iter().flat_map(|&table| (0..table.names.len()).map(move |column| (table, column))).collect();
    let known: Vec<&String> = places.iter().map(|(table, column)| &table.names[*column]).collect();
    let found = names::find(&format!("column in data.{key}"), name, &known)
        .map_err(|cause| Error::content(&source.path, cause))?;
    Ok(places[found].0.parse(&[(places[found].1, Some(kind))], source)?.columns.remove(0))
}

/// Numbers each row's combination of values in the order that they first occur, and puts each in words.
fn combinations(columns: &[Column], rows: usize) -> (Vec<usize>, Vec<String>) {
    let (mut seen, mut words) = (IndexSet::new(), Vec::new());
    let number = |row: usize| {
        let (number, is_new) =
            seen.insert_full(columns.iter().map(|column| column.values[row].to_bits()).collect::<Vec<_>>());
        let word = |Column { heading, values }: &Column| format!("{}={}", heading.name, heading.show(values[row]));
        words.extend(is_new.then(|| columns.iter().map(word).collect::<Vec<_>>().join(", ")));
        number
    };
    ((0..rows).map(number).collect(), words)
}

impl Design {
    /// That of the rows of `tables`, if `source` names a treatment. A file need not have controls here.
    pub fn read(tables: &[&Table], source: &Source) -> Result<Option<Self>> {
        let fault = |cause: String| Error::content(&source.path, cause);
        let Some(name) = &source.treatment else {
            let others = [
                source.control.is_some(),
                !source.matched.is_empty(),
                source.pair.is_some(),
                source.features.is_some(),
                source.dose.is_some(),
            ];
            return match ["control", "match", "pair", "features", "dose"]
                .into_iter()
                .zip(others)
                .find(|(_, is_set)| *is_set)
            {
                Some((key, _)) => Err(fault(format!("data.{key} needs data.treatment"))),
                None => Ok(None),
            };
        };
        let category = |key: &str, name: &str| parsed(tables, key, name, Kind::Category, source);
        let treatment = category("treatment", name)?;
        let (rows, values) = (treatment.values.len(), treatment.values.clone());
        if let Some(row) = values.iter().position(|value| value.is_nan()) {
            return Err(fault(format!("row {}, column {name:?}: the treatment is missing", row + 1)));
        }
        let control = names::position(source.control(), &treatment.heading.levels).map(|level| level as f64);
        let dose = source.dose.as_ref().map(|name| parsed(tables, "dose", name, Kind::Number, source)).transpose()?;
        let few = dose.filter(|dose| crate::column::tally(dose.values.iter().copied()).len() <= MOST_DOSES);
        let (arms, arm_names) = combinations(&[treatment].into_iter().chain(few).collect::<Vec<_>>(), rows);
        let arms: Vec<_> =
            arms.into_iter().zip(values).map(|(arm, value)| (Some(value) != control).then_some(arm)).collect();
        let matched = source.matched.iter().map(|name| category("match", name)).collect::<Result<Vec<_>>>()?;
        let (groups, group_names) = combinations(&matched, rows);
        let partners = source.pair.as_ref().map(|name| partners(&category("pair", name)?, &arms).map_err(fault));
        Ok(Some(Self { partners: partners.transpose()?, arms, groups, group_names, arm_names }))
    }

    /// Refuses a design that cannot be learned from. The error is a cause.
    pub fn check(&self, source: &Source) -> std::result::Result<(), String> {
        let mut has_control = vec![false; self.group_names.len()];
        self.groups.iter().zip(&self.arms).for_each(|(&group, arm)| has_control[group] |= arm.is_none());
        let lacking: Vec<String> = self
            .group_names
            .iter()
            .zip(&has_control)
            .filter(|(_, has)| !**has)
            .map(|(name, _)| format!("({name})"))
            .collect();
        if lacking.len() == has_control.len() {
            return Err(format!(
                "no row is the control, {:?}: set data.control. There are {}",
                source.control(),
                names::list(&self.arm_names)
            ));
        }
        if self.arms.iter().all(Option::is_none) {
            return Err("every row is a control, so there is no response to learn".into());
        }
        if !lacking.is_empty() && self.partners.is_none() {
            return Err(format!(
                "there are no controls in {}: match on fewer columns, or leave those rows out",
                names::list(&lacking)
            ));
        }
        Ok(())
    }
}

fn partners(Column { heading, values }: &Column, arms: &[Option<usize>]) -> std::result::Result<Vec<usize>, String> {
    let fault = |row: usize, cause: &str| {
        format!("row {}, column {:?}: {:?} {cause}", row + 1, heading.name, heading.show(values[row]).to_string())
    };
    let mut controls = vec![None; heading.levels.len()];
    for row in (0..arms.len()).filter(|&row| arms[row].is_none() && !values[row].is_nan()) {
        if controls[values[row] as usize].replace(row).is_some() {
            return Err(fault(row, "has two controls. For groups of rows, use data.match"));
        }
    }
    let partner = |row: usize| match arms[row] {
        None => Ok(row),
        Some(_) => (!values[row].is_nan())
            .then(|| controls[values[row] as usize])
            .flatten()
            .ok_or_else(|| fault(row, "has no control")),
    };
    (0..arms.len()).map(partner).collect()
}

impl Codec {
    /// The position of the treatment among the conditions.
    pub fn treatment(&self, source: &Source) -> Option<usize> {
        self.condition(source.treatment.as_ref()?).ok()
    }

    /// Reads the treatment by its row in `data.features`, which may also list treatments that the data lacks.
    pub(crate) fn add_features(&mut self, source: &Source) -> Result<()> {
        let Some((path, index)) = source.features.as_ref().zip(self.treatment(source)) else { return Ok(()) };
        let (table, column) =
            (Table::read(path, &source.for_other_file())?, self.conditions[index].column.expect("a column"));
        let named = names::position(&self.conditions[index].name, &table.names).unwrap_or(0);
        let others: Vec<usize> = (0..table.names.len()).filter(|&other| other != named).collect();
        if others.is_empty() {
            return Err(Error::content(path, "it needs a column of treatments, and a column for each feature"));
        }
        let (features, trained) = (table.numbers(&others)?.values, self.headings[column].levels.clone());
        let Column { heading, values } = table.parse_as(&[(named, &self.headings[column])], source)?.remove(0);
        let mut rows: Vec<Option<&[f64]>> = vec![None; heading.levels.len()];
        for (row, (level, features)) in values.iter().zip(features.chunks_exact(others.len())).enumerate() {
            if level.is_nan() || rows[*level as usize].replace(features).is_some() {
                return Err(table.fault(row, named, "each treatment must be named, and only once"));
            }
        }
        let control = names::position(source.control(), &trained).expect("the design was checked");
        let treated = || (0..trained.len()).filter(|&level| level != control);
        let lacking: Vec<&String> =
            treated().filter(|&level| rows[level].is_none()).map(|level| &trained[level]).collect();
        if !lacking.is_empty() {
            return Err(Error::content(path, format!("it has no row for {}", names::list(&lacking))));
        }
        // A feature that never varied in training says nothing.
        let standard = |feature: usize| {
            let values = || treated().map(|level| rows[level].expect("it was checked")[feature]);
            let mean = values().sum::<f64>() / (trained.len() - 1) as f64;
            let spread =
                (values().map(|value| (value - mean).powi(2)).sum::<f64>() / (trained.len() - 1) as f64).sqrt();
            (mean, if spread > 1e-12 * mean.abs() { spread.recip() } else { 0.0 })
        };
        let scales: Vec<(f64, f64)> = (0..others.len()).map(standard).collect();
        let coded = |(level, row): (usize, &Option<&[f64]>)| match row.filter(|_| level != control) {
            Some(row) => row
                .iter()
                .zip(&scales)
                .map(|(value, (mean, factor))| ((value - mean) * factor).clamp(-20.0, 20.0) as f32)
                .chain([0.0])
                .collect(),
            None => std::iter::repeat_n(0.0, others.len()).chain([3.0]).collect(),
        };
        (self.conditions[index].coding, self.headings[column]) =
            (Coding::Features(rows.iter().enumerate().map(coded).collect()), heading);
        Ok(())
    }
}
