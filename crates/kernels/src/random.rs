//! Counter-based random streams, so that no draw depends on the batch or thread it falls in.

use std::convert::Infallible;

use rand::{RngExt, TryRng, distr::weighted::WeightedIndex};
use rand_distr::StandardNormal;

/// What a stream is for. Streams of different purposes are independent.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Initial weights.
    Weights,
    /// The validation split.
    Split,
    /// Training batches.
    Training,
    /// The fixed validation draws.
    Validation,
    /// A sample's starting point and its solver's noise.
    Sample,
    /// Dequantisation and probes of a likelihood.
    Likelihood,
    /// The noise of a measurement.
    Measurement,
    /// Pools of examples whose noise is paired.
    Pairing,
}

/// SplitMix64 (Steele, Lea and Flood 2014): the n-th value is a hash of the key plus n.
#[derive(Clone, Debug, Default)]
pub struct Stream(u64);

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(z: u64) -> u64 {
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

impl Stream {
    /// The root stream of one purpose.
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(mix(seed)).child(purpose as u64)
    }

    /// The independent stream of one step, row or sample.
    pub fn child(&self, index: u64) -> Self {
        Self(mix(self.0 ^ mix(index.wrapping_add(GOLDEN))))
    }

    /// A draw from [0, 1).
    pub fn uniform(&mut self) -> f32 {
        self.random()
    }

    /// A standard normal draw.
    pub fn normal(&mut self) -> f32 {
        self.sample(StandardNormal)
    }

    /// An index drawn in proportion to `weights`, of which one must be positive.
    pub fn choose(&mut self, weights: &[f32]) -> usize {
        self.sample(WeightedIndex::new(weights).expect("a positive weight"))
    }

    /// `count` standard normal draws.
    pub fn normals(&mut self, count: usize) -> impl Iterator<Item = f32> {
        (0..count).map(|_| self.normal())
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0 = self.0.wrapping_add(GOLDEN);
        Ok(mix(self.0))
    }

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| (bits >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.try_next_u64()?.to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}
