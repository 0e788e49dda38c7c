//! Solving (σ²I + A·C·Aᵀ)·w = r, when C can only be multiplied by.

use super::vector::{dot, norm, plus};

/// The share of r that may be left. It is loose, since each product is a call of the network.
const TOLERANCE: f32 = 1e-2;

/// A trial w, with the shift C·Aᵀ·w that it gives x̂, and the left side of the equation.
#[derive(Clone)]
pub(super) struct Trial {
    pub w: Vec<f32>,
    pub shift: Vec<f32>,
    pub product: Vec<f32>,
}

impl Trial {
    /// The multiple of its product that lies nearest to `target`.
    fn share_of(&self, target: &[f32]) -> f32 {
        (dot(&self.product, target) / dot(&self.product, &self.product)) as f32
    }

    fn plus(&self, factor: f32, other: &Self) -> Self {
        Self {
            w: plus(&self.w, factor, &other.w),
            shift: plus(&self.shift, factor, &other.shift),
            product: plus(&self.product, factor, &other.product),
        }
    }
}

/// The best w among the directions tried so far. Any direction may be offered, and C need not be quite symmetric.
pub(super) struct Subspace {
    pub best: Trial,
    /// What the best leaves of r.
    pub left: Vec<f32>,
    size: f32,
    basis: Vec<Trial>,
    is_stuck: bool,
}

impl Subspace {
    pub fn new(r: Vec<f32>, dim: usize) -> Self {
        let best = Trial { w: vec![0.0; r.len()], shift: vec![0.0; dim], product: vec![0.0; r.len()] };
        Self { best, size: norm(&r), left: r, basis: Vec::new(), is_stuck: false }
    }

    pub fn is_done(&self) -> bool {
        self.is_stuck || self.basis.len() == self.left.len() || norm(&self.left) <= TOLERANCE * self.size
    }

    /// A direction along which the left side is negative is the network's error, and following it would overshoot without limit.
    pub fn offer(&mut self, trial: Trial) {
        let size = norm(&trial.product);
        let trial = self.basis.iter().fold(trial, |trial, known| trial.plus(-known.share_of(&trial.product), known));
        if norm(&trial.product) <= 1e-3 * size {
            return;
        }
        if dot(&trial.w, &trial.product) <= 0.0 {
            self.is_stuck = self.basis.len() > 1;
            return;
        }
        let length = trial.share_of(&self.left);
        (self.best, self.left) = (self.best.plus(length, &trial), plus(&self.left, -length, &trial.product));
        self.basis.push(trial);
    }
}
