//! How a network reads a noisy row of real values and categories.
//!
//! A category with level k is the point x₁ = RADIUS·eₖ + SPREAD·noise. It is read as its posterior
//! on its own, which holds all its evidence and none of the spare noise.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::{Layout, Stream, block_softmax, upload, upload_rows};

use crate::{Network, Time, flow::unit, path::variance_at};

pub(crate) const RADIUS: f32 = 2.0;
/// Eight standard deviations from its corner, a point never decodes to another level.
pub(crate) const SPREAD: f32 = RADIUS / 8.0;
/// Beside categories, the gains of the real inputs and of the posteriors, most of whose entries are near zero.
const GAINS: (f32, f32) = (2.0, 4.0);

#[derive(Clone, Debug)]
pub(crate) struct Reader {
    pub layout: Layout,
    pub device: Device,
    /// Categories are read as if it were at least this late.
    pub earliest: f32,
    shares: Tensor<2>,
    log_shares: Tensor<2>,
}

impl Reader {
    /// `shares` holds the share of each level of each category.
    pub fn new(reals: usize, shares: &[Vec<f32>], device: Device) -> Self {
        let row = |f: fn(f32) -> f32| {
            upload(std::iter::repeat_n(0.0, reals).chain(shares.iter().flatten().copied().map(f)).collect(), 1, &device)
        };
        let layout = Layout::new(reals, &shares.iter().map(Vec::len).collect::<Vec<_>>());
        Self { layout, earliest: 0.0, shares: row(std::convert::identity), log_shares: row(f32::ln), device }
    }

    /// Factors for x: `f` gives that of the real values and that of the categories.
    pub fn by_kind(&self, t: &Time, f: impl Fn(f32) -> (f32, f32)) -> Tensor<2> {
        let (reals, logits) = (self.layout.reals(), self.layout.width() - self.layout.reals());
        // One column serves for all where there is one kind, and spares a GPU an upload as large as the batch.
        let reals = if logits == 0 && t.values().len() > 1 { 1 } else { reals };
        t.rows(&self.device, |t| {
            let (real, logit) = f(t);
            std::iter::repeat_n(real, reals).chain(std::iter::repeat_n(logit, logits))
        })
    }

    /// The network's input, with the real values times `scale(t)`. If there are categories, also their logits on their own.
    pub fn read(&self, x: Tensor<2>, t: &Time, scale: impl Fn(f32) -> f32) -> (Tensor<2>, Option<Tensor<2>>) {
        let sharpness = |t: f32| t * RADIUS / variance_at(t, SPREAD * SPREAD);
        let z = x * self.by_kind(t, |t| (scale(t), sharpness(t.max(self.earliest))));
        if self.layout.blocks().is_empty() {
            return (z, None);
        }
        let (z, once) = (z + self.log_shares.clone(), Time::from(0.0));
        let input = (block_softmax(z.clone(), &self.layout) - self.shares.clone()) * self.by_kind(&once, |_| GAINS);
        (input, Some(z * self.by_kind(&once, |_| (0.0, 1.0))))
    }

    /// What `network` makes of x. It fades as t, like the true gradient, which guidance then divides by t.
    pub fn evidence(
        &self,
        network: &Network,
        weights: &[Tensor<2>],
        x: Tensor<2>,
        t: &Time,
        embedding: &Tensor<2>,
    ) -> Tensor<2> {
        if network.unet.is_none() {
            return network.forward(weights, self.read(x, t, |t| t / variance_at(t, 1.0)).0, t, embedding, None);
        }
        // An image's class shows so early that a faded input would be too faint to learn from, so there the output fades.
        network.forward(weights, self.read(x, t, unit).0, t, embedding, None)
            * t.rows(&self.device, |t| [t / (t + 0.1)])
    }

    /// Moves each clean row to its time on the path. `seen` gets each real value in place, with its noise and its time.
    pub fn noised(
        &self,
        x1: &mut [f32],
        times: &[f32],
        noise: Vec<Stream>,
        seen: impl Fn(&mut f32, f32, f32) + Sync,
    ) -> Tensor<2> {
        let rows = x1.chunks_exact_mut(self.layout.width()).zip(times).zip(noise).collect();
        upload_rows(rows, self.layout.width(), &self.device, |((row, &t), mut noise), x| {
            let ((reals, hot), blur) = (row.split_at_mut(self.layout.reals()), variance_at(t, SPREAD * SPREAD).sqrt());
            for (x, value) in x.iter_mut().zip(&mut *reals) {
                let epsilon = noise.normal();
                *x = t * *value + (1.0 - t) * epsilon;
                seen(value, epsilon, t);
            }
            x[reals.len()..].iter_mut().zip(hot).for_each(|(x, hot)| *x = t * RADIUS * *hot + blur * noise.normal());
        })
    }
}
