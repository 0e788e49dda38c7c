//! Descriptions of a model, and of a data file as a config.

use std::fmt;

use serde::Serialize;
use tiltflow_data::{Coding, Condition, Dataset, Heading, Source, names};
use tiltflow_sampler::{Restorer, Solver};

use crate::{
    Error, LatentSettings, Method, Model, Observer, Request, Result, Summary,
    run_folder::{SUMMARY, read_json},
};

/// `info` and `init` list no more columns than this as text.
const MOST_LISTED: usize = 100;

/// One column or condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ColumnInfo {
    /// Its name.
    pub name: String,
    /// Its kind, or `vector`.
    pub kind: String,
    /// A category's values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
    /// A numeric condition's least and greatest value in training.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[String; 2]>,
    /// A vector's length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
}

/// What a model holds and can do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Info {
    /// `mlp`, `unet` or `mixture`.
    pub kind: &'static str,
    /// Its number of weights.
    pub parameters: usize,
    /// The settings of its encoder and decoder, if it has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latent: Option<LatentSettings>,
    /// What it generates.
    pub columns: Vec<ColumnInfo>,
    /// The shape of an image.
    pub shape: Option<Vec<usize>>,
    /// What it can be given.
    pub conditions: Vec<ColumnInfo>,
    /// The values of `--method` that it supports.
    pub methods: Vec<&'static str>,
    /// Those of `restore`.
    pub restorers: Vec<&'static str>,
    /// The values of `--solver`.
    pub solvers: Vec<&'static str>,
    /// How training went. A mixture has none, nor has a run that is unfinished.
    pub training: Option<Summary>,
}

impl ColumnInfo {
    fn of_heading(heading: &Heading) -> Self {
        Self {
            name: heading.name.clone(),
            kind: heading.kind.to_string(),
            levels: heading.levels.clone(),
            range: None,
            length: None,
        }
    }

    fn of_condition(condition: &Condition, headings: &[Heading]) -> Self {
        let Some(heading) = condition.column.map(|column| &headings[column]) else {
            return Self {
                name: condition.name.clone(),
                kind: if matches!(condition.coding, Coding::State(_)) { "state" } else { "vector" }.into(),
                levels: Vec::new(),
                range: None,
                length: Some(condition.coding.width()),
            };
        };
        let (plain, show) = (Self::of_heading(heading), |value: f64| heading.show(value).to_string());
        match &condition.coding {
            Coding::Levels(levels) => {
                Self { kind: "category".into(), levels: levels.iter().flatten().copied().map(show).collect(), ..plain }
            }
            Coding::Number { range, .. } => Self { range: Some(range.map(show)), ..plain },
            Coding::Vector(_) | Coding::Features(_) | Coding::State(_) => plain,
        }
    }
}

impl fmt::Display for ColumnInfo {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", names::printable(&self.name), self.kind)?;
        match (&self.range, self.length) {
            (Some([least, greatest]), _) => write!(out, ", {least} to {greatest}"),
            (_, Some(length)) => write!(out, " of {length}"),
            _ if self.levels.is_empty() => Ok(()),
            _ => write!(out, " ({})", names::list(&self.levels)),
        }
    }
}

impl Model<'_> {
    /// Describes the model.
    pub fn info(&self) -> Info {
        let (codec, has_score) = (&self.codec, self.needs_score("").is_ok());
        let follows = |solver: Solver| self.check_paths(&Request { solver, ..Request::new(1) }, Method::Cfg).is_ok();
        Info {
            kind: self.kind,
            parameters: self.parameters,
            latent: self.latent.as_ref().and(self.saved("").ok()).map(|saved| saved.manifest.config.latent.clone()),
            columns: codec.generated.iter().map(|&column| ColumnInfo::of_heading(&codec.headings[column])).collect(),
            shape: codec.shape.clone(),
            conditions: codec
                .conditions
                .iter()
                .map(|condition| ColumnInfo::of_condition(condition, &codec.headings))
                .collect(),
            methods: [
                ("cfg", self.has_nulls && !self.field.conditions().0.is_empty()),
                ("classifier", self.has_nulls && self.classifier.is_some() && has_score),
                ("particles", true),
                ("denoise", has_score),
                ("value", has_score),
            ]
            .into_iter()
            .filter_map(|(method, works)| works.then_some(method))
            .collect(),
            restorers: Restorer::ALL
                .into_iter()
                .filter(|&(method, _)| self.check_restorer(method).is_ok())
                .map(|(_, name)| name)
                .collect(),
            solvers: Solver::ALL.into_iter().filter(|&(solver, _)| follows(solver)).map(|(_, name)| name).collect(),
            training: read_json(&self.path.join(SUMMARY)).ok(),
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "kind: {}\nparameters: {}", self.kind, self.parameters)?;
        if let Some(LatentSettings { encoder, size: Some(size), .. }) = &self.latent {
            writeln!(out, "latent: {size} values, by {}", format!("{encoder:?}").to_lowercase())?;
        }
        match &self.shape {
            Some(shape) => writeln!(out, "columns: {}, as images of shape {shape:?}", self.columns.len())?,
            None => write!(out, "columns:\n{}", listing(&self.columns, "  "))?,
        }
        write!(
            out,
            "conditions:{}\n{}",
            if self.conditions.is_empty() { " none" } else { "" },
            listing(&self.conditions, "  ")
        )?;
        let [methods, restorers, solvers] =
            [&self.methods, &self.restorers, &self.solvers].map(|list| names::list(list));
        write!(out, "methods: {methods}\nrestore methods: {restorers}\nsolvers: {solvers}")?;
        match &self.training {
            Some(summary) => write!(out, "\ntraining: {summary}"),
            None if self.kind == "mixture" => Ok(()),
            None => write!(out, "\ntraining: unfinished"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { steps, seconds, best_step, validation_loss, .. } = self;
        write!(
            out,
            "{steps} steps in {seconds:.1} s; kept step {best_step}, with validation loss {validation_loss:.4}"
        )?;
        self.classifier_loss.map_or(Ok(()), |loss| write!(out, "; the classifier's is {loss:.4}"))?;
        self.calibration.as_ref().map_or(Ok(()), |calibration| write!(out, "\nheld-out {calibration}"))
    }
}

fn listing(columns: &[ColumnInfo], indent: &str) -> String {
    let more = (columns.len() > MOST_LISTED).then(|| format!("{indent}and {} more\n", columns.len() - MOST_LISTED));
    columns.iter().take(MOST_LISTED).map(|column| format!("{indent}{column}\n")).chain(more).collect()
}

/// A commented TOML config that fits the data. `source` names the file, and settles anything ambiguous in it.
pub fn init(source: &Source, observer: &dyn Observer) -> Result<String> {
    let dataset = Dataset::load(source)?;
    dataset.notes.iter().for_each(|note| observer.note(note));
    let codec = &dataset.codec;
    // An absolute path holds wherever the config is saved.
    let source = source.absolute()?;
    let table = toml::Table::try_from(&source).map_err(|cause| Error::in_file(&source.path, cause))?;
    let is_set = |value: &toml::Value| {
        value.as_bool() != Some(false)
            && !value.as_array().is_some_and(Vec::is_empty)
            && !value.as_table().is_some_and(toml::Table::is_empty)
    };
    let line = |key: &str, example: String, comment: &str| match table.get(key).filter(|value| is_set(value)) {
        Some(_) => String::new(),
        None => format!("# {key} = {example}  # {comment}\n"),
    };
    let quoted = |heading: &Heading| toml::Value::from(names::printable(&heading.name)).to_string();
    let example = codec.headings.iter().find(|heading| heading.has_levels()).unwrap_or(&codec.headings[0]);
    let set: String =
        table.iter().filter(|(_, value)| is_set(value)).map(|(key, value)| format!("{key} = {value}\n")).collect();
    let hints = match &codec.shape {
        Some(shape) => {
            let labels = if source.path.is_dir() {
                ("labels.csv", "file names and conditions, in place of subfolders")
            } else {
                ("labels.npy", "a condition for each image")
            };
            [
                line("labels", format!("{:?}", labels.0), labels.1),
                line("resize", format!("{:?}", &shape[..2]), "the height and width to scale and crop to"),
                line("flip", "true".into(), "also learn mirror images"),
                format!("#\n# {} images of shape {shape:?}.\n", dataset.rows()),
                listing(
                    &codec
                        .conditions
                        .iter()
                        .map(|condition| ColumnInfo::of_condition(condition, &codec.headings))
                        .collect::<Vec<_>>(),
                    "# Given ",
                ),
            ]
            .concat()
        }
        None if codec.is_counts() => [
            line("treatment", "\"condition\"".into(), "the obs column that names the perturbation"),
            line("control", "\"control\"".into(), "its value on untreated cells"),
            line("match", "[\"cell_type\"]".into(), "the columns within which cells may be paired"),
            line("given", "[]".into(), "other conditions"),
            line("genes", "2000".into(), "keep only the most variable"),
            format!("#\n# {} cells and {} genes, with these columns in obs:\n", dataset.rows(), codec.generated.len()),
            listing(&dataset.unused.iter().map(ColumnInfo::of_heading).collect::<Vec<_>>(), "#   "),
        ]
        .concat(),
        None => [
            line("given", format!("[{}]", quoted(example)), "conditions; every other column is generated"),
            line("ignore", "[]".into(), "columns to leave out"),
            line("group", quoted(example), "rows that share this value stay on one side of the validation split"),
            line(
                "kinds",
                format!("{{ {} = \"category\" }}", quoted(example)),
                "or number, integer, boolean, date, datetime, time",
            ),
            format!("#\n# {} rows, with these kinds of column:\n", dataset.rows()),
            listing(&codec.headings.iter().map(ColumnInfo::of_heading).collect::<Vec<_>>(), "#   "),
            dataset
                .identifiers
                .iter()
                .map(|name| format!("#   {}: left out, because it identifies rows\n", names::printable(name)))
                .collect(),
        ]
        .concat(),
    };
    Ok(format!(
        "[data]\n{set}{hints}\n[train]\nseed = 0\nminutes = 2  # an upper limit; training ends sooner if it starts to memorise\n\
         # steps = 20000  # instead of minutes: reproducible to the bit on one machine and thread count\n"
    ))
}
