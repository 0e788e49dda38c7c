//! The `[latent]` section, its defaults, and the networks that it describes.

use serde::{Deserialize, Serialize};
use tiltflow_data::{Codec, Dataset};
use tiltflow_model::{Coder, Conditions, Reading};
use tiltflow_trainer::{
    conditions,
    latent::{Coders, Emission},
};

use crate::{Result, error::require};

/// With no encoder, all cells are held as dense rows.
const MAX_DENSE: usize = 1 << 27;

/// The `[latent]` section. What is `None` is chosen from the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LatentSettings {
    /// What makes the latents that the flow runs on.
    pub encoder: Encoder,
    /// The values in a latent. A cell's has one more, for its depth.
    pub size: Option<usize>,
    /// The width of the encoder and the decoder.
    pub width: Option<usize>,
    /// How much the encoder knows of the conditions.
    pub awareness: Awareness,
    /// The distribution of a count.
    pub counts: CountLaw,
}

/// A kind of encoder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Encoder {
    /// `pca` for counts and otherwise `none`, or `autoencoder` if it must be aware.
    #[default]
    Auto,
    /// The flow runs on the data itself.
    None,
    /// The principal components.
    Pca,
    /// A network trained to let a decoder give the data back.
    Autoencoder,
    /// A network trained to predict its own latents from masked rows.
    Jepa,
}

/// How much an encoder knows of the conditions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Awareness {
    /// Nothing.
    #[default]
    Blind,
    /// It is trained jointly with a conditional flow, whose loss reaches it.
    Joint,
    /// They scale and shift its features.
    Film,
    /// Its features attend to them.
    Attention,
    /// It is trained with a predictor of the next latent from the current one and the treatment.
    Predictor,
}

/// The distribution of a gene's count in a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CountLaw {
    /// Negative binomial.
    #[default]
    Nb,
    /// The same, with further zeros.
    Zinb,
}

impl LatentSettings {
    /// Fills in what is left open, and refuses what does not suit the data.
    pub(crate) fn resolve(&mut self, dataset: &Dataset) -> Result<()> {
        let (codec, is_blind) = (&dataset.codec, self.awareness == Awareness::Blind);
        if self.encoder == Encoder::Auto {
            self.encoder = match (is_blind, codec.is_counts()) {
                (false, _) => Encoder::Autoencoder,
                (_, true) => Encoder::Pca,
                _ => Encoder::None,
            };
        }
        let (has_none, most) = (self.encoder == Encoder::None, codec.width() - usize::from(codec.is_counts()));
        let refusals = [
            (
                !is_blind && !self.is_learned(),
                "latent.awareness needs latent.encoder = \"autoencoder\" or \"jepa\"".into(),
            ),
            (!is_blind && codec.conditions.is_empty(), "latent.awareness needs a condition to be aware of".into()),
            (
                self.awareness == Awareness::Predictor && dataset.design.is_none(),
                "latent.awareness = \"predictor\" needs data.treatment".into(),
            ),
            (self.counts != CountLaw::Nb && !codec.is_counts(), "latent.counts is for an .h5ad file".into()),
            (
                has_none && (self.size.is_some() || (self.width.is_some() && !codec.is_counts())),
                "latent.size and latent.width need a latent.encoder".into(),
            ),
            (
                self.size.is_some_and(|size| size > most),
                format!("latent.size must be at most the {most} values of a row"),
            ),
            (
                has_none && codec.is_counts() && dataset.rows() * most > MAX_DENSE,
                format!(
                    "with no encoder, the limit on cells times genes is {MAX_DENSE}: set data.genes, or use an encoder"
                ),
            ),
        ];
        refusals.into_iter().try_for_each(|(applies, message): (_, String)| require(!applies, message))?;
        if !has_none {
            self.size.get_or_insert(most.div_ceil(2).min(if codec.is_counts() { 24 } else { 32 }));
        }
        if !has_none || codec.is_counts() {
            self.width.get_or_insert(if codec.shape.is_some() { 256 } else { 64 });
        }
        Ok(())
    }

    /// Whether the encoder is a network.
    pub(crate) fn is_learned(&self) -> bool {
        matches!(self.encoder, Encoder::Autoencoder | Encoder::Jepa)
    }

    /// The networks, if there are any. The settings must have been resolved.
    pub(crate) fn coders(&self, codec: &Codec) -> Option<Coders> {
        let (width, inputs, emission) =
            (self.width?, codec.width(), Emission::of(codec, self.counts == CountLaw::Zinb));
        let reading = match self.awareness {
            Awareness::Film => Some(Reading::Film(stateless(codec))),
            Awareness::Attention => Some(Reading::Attention(stateless(codec))),
            _ => None,
        };
        let encoder = self.size.map(|outputs| Coder {
            inputs,
            outputs,
            width,
            depth: if self.is_learned() { 2 } else { 0 },
            reading,
        });
        let size = self.size.map_or(inputs, |size| size + emission.carried());
        Some(Coders {
            encoder,
            decoder: Coder { inputs: size, outputs: emission.width(), width, depth: 2, reading: None },
            emission,
        })
    }
}

/// The conditions, less any state before.
pub(super) fn stateless(codec: &Codec) -> Conditions {
    let mut all = conditions(codec);
    all.0.truncate(codec.state().unwrap_or(usize::MAX));
    all
}
