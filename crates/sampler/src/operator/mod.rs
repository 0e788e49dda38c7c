//! What an instrument does to a sample before noise is added. Operators work on the host, a row at a time.

mod differentiable;
mod fourier;
mod latent;
mod matrix;
mod pixels;
mod projection;

pub use self::{
    differentiable::Differentiable,
    fourier::{Blur, Mri},
    matrix::Dense,
    pixels::{Downsample, Select},
    projection::{CryoEm, Ct, Microscope, Pose},
};

/// A differentiable function A from a sample to a measurement.
pub trait Operator: Send + Sync {
    /// The values in a measurement.
    fn outputs(&self) -> usize;

    /// A(x).
    fn apply(&self, x: &[f32]) -> Vec<f32>;

    /// uᵀ·∂A/∂x at `x`. For a linear operator this is the adjoint, whatever `x` is.
    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32>;

    /// ∂A/∂x·d at `x`. The default is right for a linear operator.
    fn push_forward(&self, _x: &[f32], d: &[f32]) -> Vec<f32> {
        self.apply(d)
    }

    /// The linear operator ∂A/∂x at `x`, if that makes many products at one point cheaper.
    fn tangent(&self, _x: &[f32]) -> Option<Box<dyn Operator>> {
        None
    }

    /// Whether A is linear.
    fn is_linear(&self) -> bool {
        true
    }

    /// f(AᵀA)·x, if A is linear and has a cheap singular basis. `f` is given each squared singular value, zeros too.
    fn filter(&self, _x: &[f32], _f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        None
    }
}

/// The shape of a signal, an image or a volume. Channels come last, and operators treat each alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The length of each axis of space.
    pub axes: Vec<usize>,
    /// The values at each place.
    pub channels: usize,
}

impl Shape {
    /// The places in it.
    pub fn places(&self) -> usize {
        self.axes.iter().product()
    }

    /// The position of a place along each axis.
    pub(crate) fn position(&self, place: usize) -> impl Iterator<Item = usize> {
        self.axes.iter().scan(self.places(), move |stride, &length| {
            *stride /= length;
            Some(place / *stride % length)
        })
    }

    /// The place at a position, which wraps around.
    pub(crate) fn place(&self, position: impl IntoIterator<Item = isize>) -> usize {
        self.axes
            .iter()
            .zip(position)
            .fold(0, |place, (&length, at)| place * length + at.rem_euclid(length as isize) as usize)
    }
}
