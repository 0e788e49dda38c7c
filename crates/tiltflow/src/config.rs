//! The config file: one schema for TOML and JSON.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tiltflow_data::{Source, names, read_text};
use tiltflow_trainer::Method;

use crate::{Error, LatentSettings, Result, error::require};

const MAX_WIDTH: usize = 8192;
const MAX_DEPTH: usize = 64;
const MAX_LATENT: usize = 1024;
const MAX_PATCH: usize = 16;
const MAX_BATCH: usize = 65_536;

/// What to train. Only `data.path` is required.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The data.
    pub data: Source,
    /// The training.
    pub train: TrainSettings,
    /// The network.
    pub model: ModelSettings,
    /// The encoder and the decoder.
    pub latent: LatentSettings,
}

/// The `[train]` section. What is `None` is chosen from the data and the time allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// Seeds the weights, the validation split and the batches.
    pub seed: u64,
    /// An upper limit on the whole job. The schedule is fitted to it.
    pub minutes: Option<f64>,
    /// A number of steps. The run is then reproducible to the bit on one machine and thread count.
    pub steps: Option<u64>,
    /// How often all conditions are replaced by null tokens.
    pub dropout: f32,
    /// Examples in a step.
    pub batch: Option<usize>,
    /// The optimiser of the hidden matrices.
    pub optimizer: Method,
    /// The peak learning rate.
    pub rate: Option<f32>,
    /// The weight decay.
    pub weight_decay: Option<f32>,
    /// Whether to train a classifier too, and of what.
    pub classifier: Classes,
    /// How noise is paired with data.
    pub coupling: Coupling,
}

/// How noise is paired with data in training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Coupling {
    /// At random.
    #[default]
    Independent,
    /// By optimal transport among examples with like conditions. Paths are straighter, but there is no score.
    Ot,
}

/// What a run's classifier tells apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of columns")]
pub enum Classes {
    /// If true, the categorical conditions. If false, there is no classifier.
    Given(bool),
    /// Those, and these columns too, which the flow may ignore or generate.
    Columns(Vec<String>),
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            seed: 0,
            minutes: None,
            steps: None,
            dropout: 0.1,
            batch: None,
            optimizer: Method::default(),
            rate: None,
            weight_decay: None,
            classifier: Classes::Given(false),
            coupling: Coupling::default(),
        }
    }
}

/// The `[model]` section. What is `None` is chosen from the data and the time allowed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The kind of network.
    pub kind: ModelKind,
    /// The width of its residual stream. In a U-Net, that of the finest level.
    pub width: Option<usize>,
    /// Its number of residual blocks. In a U-Net, those of each coarser level, each way.
    pub depth: Option<usize>,
    /// The side of the square of pixels that a U-Net reads as one point.
    pub patch: Option<usize>,
}

/// A kind of network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ModelKind {
    /// A U-Net for images whose sides are 12 pixels or more, and otherwise an MLP.
    #[default]
    Auto,
    /// A residual MLP.
    Mlp,
    /// A U-Net, for images.
    Unet,
}

impl Config {
    /// The defaults for the data at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { data: Source::new(path), ..Self::default() }
    }

    /// Reads a `.toml` or `.json` file. Paths in it are relative to the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let value = match crate::output::extension(path).as_str() {
            "toml" => from_toml(&read_text(path)?).map_err(|cause| Error::in_file(path, cause.trim_end()))?,
            "json" => serde_json::from_str(&read_text(path)?).map_err(|cause| Error::in_file(path, cause))?,
            _ => {
                return Err(Error::in_file(
                    path,
                    "a config's name ends in .toml or .json. `tiltflow init DATA > config.toml` writes one",
                ));
            }
        };
        let mut config = Self::from_value(value).map_err(|cause| Error::in_file(path, cause))?;
        for relative in config.data.paths_mut().filter(|path| !path.as_os_str().is_empty()) {
            *relative = path.with_file_name("").join(&relative);
        }
        Ok(config)
    }

    /// Sets a dotted key, such as `train.minutes`. The value is TOML, or else plain text; `none` restores the default.
    /// Setting `train.steps` or `train.minutes` unsets the other.
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let invalid = |cause| Error::Invalid(format!("--set {key}={text}: {cause}"));
        let mut whole = serde_json::to_value(&*self).map_err(|cause| invalid(cause.to_string()))?;
        let parts: Vec<&str> = key.trim().splitn(3, '.').collect();
        match parts[..] {
            ["train", "steps"] => whole["train"]["minutes"] = Value::Null,
            ["train", "minutes"] => whole["train"]["steps"] = Value::Null,
            _ => {}
        }
        let place = parts.iter().try_fold(&mut whole, |value, part| {
            if value.is_null() {
                *value = Value::Object(Default::default());
            }
            value.as_object_mut().map(|table| table.entry(*part).or_insert(Value::Null))
        });
        let place = place.ok_or_else(|| invalid("that key has no parts".into()))?;
        let parsed = text.parse::<toml::Value>().ok().map(to_json);
        *place = match parsed {
            _ if text == "none" && parts != ["latent", "encoder"] => Value::Null,
            Some(value) => value,
            None if place.is_array() || text.starts_with('[') => {
                text.trim_matches(['[', ']']).split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
            }
            None => text.into(),
        };
        *self = Self::from_value(whole).map_err(invalid)?;
        Ok(())
    }

    fn from_value(mut value: Value) -> std::result::Result<Self, String> {
        tidy(&mut value, &serde_json::to_value(Self::default()).expect("plain values"), "")?;
        serde_path_to_error::deserialize(value).map_err(|fault| format!("{}: {}", fault.path(), fault.inner()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (train, model) = (&self.train, &self.model);
        let within = |key: &str, value: Option<usize>, most: usize| {
            require(value.is_none_or(|value| (1..=most).contains(&value)), format!("{key} must be from 1 to {most}"))
        };
        require(!self.data.path.as_os_str().is_empty(), "the config needs data.path")?;
        require(
            train.minutes.is_none_or(|minutes| minutes > 0.0 && minutes.is_finite()),
            "train.minutes must be above 0",
        )?;
        require(train.steps != Some(0), "train.steps must be at least 1")?;
        require((0.0..1.0).contains(&train.dropout), "train.dropout must be at least 0 and below 1")?;
        require(train.rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()), "train.rate must be above 0")?;
        require(
            train.weight_decay.is_none_or(|decay| decay >= 0.0 && decay.is_finite()),
            "train.weight_decay must be at least 0",
        )?;
        require(
            train.coupling == Coupling::Independent || self.data.treatment.is_none(),
            "train.coupling = \"ot\" is not for a model with data.treatment",
        )?;
        within("train.batch", train.batch, MAX_BATCH)?;
        within("model.width", model.width, MAX_WIDTH)?;
        within("latent.size", self.latent.size, MAX_LATENT)?;
        within("latent.width", self.latent.width, MAX_WIDTH)?;
        within("model.patch", model.patch, MAX_PATCH)?;
        within("model.depth", model.depth, MAX_DEPTH)
    }
}

fn from_toml(text: &str) -> std::result::Result<Value, String> {
    let table: toml::Table =
        text.replace("\r\n", "\n").replace('\r', "\n").parse().map_err(|cause| format!("{cause}"))?;
    Ok(to_json(table.into()))
}

/// JSON has no NaN or infinity. As text they are refused by name, where a null would pass for a default.
fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
        other => serde_json::to_value(other).unwrap_or_default(),
    }
}

/// Refuses keys that `schema` lacks, drops nulls so that defaults apply, and forgives letter case and a lone name for a list.
fn tidy(value: &mut Value, schema: &Value, prefix: &str) -> std::result::Result<(), String> {
    match (&mut *value, schema) {
        (Value::Object(table), Value::Object(known)) if !known.is_empty() => {
            let keys: Vec<&String> = known.keys().collect();
            for (key, mut inner) in std::mem::take(table) {
                let Some(found) = names::position(&key.replace('-', "_"), &keys) else {
                    return Err(unknown_key(&key, prefix, &keys));
                };
                let key = keys[found];
                tidy(&mut inner, &known[key], &format!("{prefix}{key}."))?;
                if !inner.is_null() && table.insert(key.clone(), inner).is_some() {
                    return Err(format!("{prefix}{key} is set twice"));
                }
            }
        }
        (Value::String(_), Value::Array(_) | Value::Bool(_)) => *value = Value::Array(vec![value.take()]),
        (Value::String(word), Value::String(default)) if !default.is_empty() => *word = word.trim().to_lowercase(),
        (Value::Number(number), _) if number.is_f64() => {
            // 1e4 and 100.0 are whole numbers too.
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0 && (0.0..1e15).contains(number))
            {
                *value = (whole as u64).into();
            }
        }
        _ => {}
    }
    Ok(())
}

fn unknown_key(key: &str, prefix: &str, known: &[&String]) -> String {
    let schema = serde_json::to_value(Config::default()).expect("plain values");
    match schema.as_object().into_iter().flatten().find(|(_, section)| section.get(key).is_some()) {
        Some((section, _)) => format!("unknown key \"{prefix}{key}\". Did you mean \"{section}.{key}\"?"),
        None => names::unknown(
            &if prefix.is_empty() { "section".into() } else { format!("key in [{}]", prefix.trim_end_matches('.')) },
            key,
            known,
        ),
    }
}
