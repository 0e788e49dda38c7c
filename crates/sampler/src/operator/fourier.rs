//! Operators that are diagonal in the Fourier basis.

use std::sync::Arc;

use rustfft::{Fft, FftDirection, FftPlanner, num_complex::Complex32};

use super::{Operator, Shape};

/// The orthonormal transform over every axis of space.
#[derive(Clone)]
pub(super) struct Fourier {
    shape: Shape,
    /// For each axis, forwards and backwards.
    plans: Vec<[Arc<dyn Fft<f32>>; 2]>,
}

impl Fourier {
    pub fn new(shape: &Shape) -> Self {
        let mut planner = FftPlanner::new();
        let plans = shape
            .axes
            .iter()
            .map(|&length| [FftDirection::Forward, FftDirection::Inverse].map(|way| planner.plan_fft(length, way)));
        Self { shape: shape.clone(), plans: plans.collect() }
    }

    fn transform(&self, mut values: Vec<Complex32>, way: usize) -> Vec<Complex32> {
        // Each turn moves the last axis to the front, so all are last once and then back in place.
        let turn = |values: &[Complex32], length: usize| {
            let mut turned = Vec::with_capacity(values.len());
            (0..length).for_each(|k| turned.extend(values[k..].iter().step_by(length)));
            turned
        };
        values = turn(&values, self.shape.channels);
        for plans in self.plans.iter().rev() {
            plans[way].process(&mut values);
            values = turn(&values, plans[way].len());
        }
        let scale = (self.shape.places() as f32).sqrt().recip();
        values.into_iter().map(|value| value * scale).collect()
    }

    fn forward(&self, x: impl IntoIterator<Item = f32>) -> Vec<Complex32> {
        self.transform(x.into_iter().map(Complex32::from).collect(), 0)
    }

    /// The real part.
    fn backward(&self, spectrum: Vec<Complex32>) -> Vec<f32> {
        self.transform(spectrum, 1).into_iter().map(|value| value.re).collect()
    }

    /// Multiplies each frequency of each channel by `gain` of that frequency's place.
    pub fn shape_by(&self, x: &[f32], gain: impl Fn(usize) -> Complex32) -> Vec<f32> {
        let mut spectrum = self.forward(x.iter().copied());
        for (place, values) in spectrum.chunks_exact_mut(self.shape.channels).enumerate() {
            let gain = gain(place);
            values.iter_mut().for_each(|value| *value *= gain);
        }
        self.backward(spectrum)
    }
}

/// Circular convolution.
#[derive(Clone)]
pub struct Blur {
    fourier: Fourier,
    gains: Vec<Complex32>,
}

impl Blur {
    /// `kernel` has these `axes`, as many as the shape has, and its centre at half of each, rounded down.
    pub fn new(shape: &Shape, kernel: &[f32], axes: &[usize]) -> Self {
        let (plane, own) = (Shape { channels: 1, ..shape.clone() }, Shape { axes: axes.into(), channels: 1 });
        let mut wrapped = vec![0.0; shape.places()];
        for (place, weight) in kernel.iter().enumerate() {
            let offsets = own.position(place).zip(axes).map(|(at, length)| at as isize - (length / 2) as isize);
            wrapped[plane.place(offsets)] += weight * (shape.places() as f32).sqrt();
        }
        Self { fourier: Fourier::new(shape), gains: Fourier::new(&plane).forward(wrapped) }
    }

    /// A Gaussian of `sigma` pixels, cut at four times that.
    pub fn gaussian(shape: &Shape, sigma: f32) -> Self {
        let reach = (4.0 * sigma).round() as isize;
        let bell: Vec<f32> = (-reach..=reach).map(|offset| (-0.5 * (offset as f32 / sigma).powi(2)).exp()).collect();
        let (total, mut gains) = (bell.iter().sum::<f32>(), vec![Complex32::ONE; shape.places()]);
        for axis in 0..shape.axes.len() {
            let axes: Vec<usize> =
                (0..shape.axes.len()).map(|other| if other == axis { bell.len() } else { 1 }).collect();
            gains.iter_mut().zip(Self::new(shape, &bell, &axes).gains).for_each(|(gain, along)| *gain *= along / total);
        }
        Self { fourier: Fourier::new(shape), gains }
    }
}

impl Operator for Blur {
    fn outputs(&self) -> usize {
        self.gains.len() * self.fourier.shape.channels
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.fourier.shape_by(x, |place| self.gains[place])
    }

    fn pull_back(&self, _: &[f32], u: &[f32]) -> Vec<f32> {
        self.fourier.shape_by(u, |place| self.gains[place].conj())
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        Some(self.fourier.shape_by(x, |place| f(self.gains[place].norm_sqr()).into()))
    }
}

/// Some of a grey image's centred Fourier transform, fftshift(fft2(ifftshift(x))), as real and imaginary parts in turn.
#[derive(Clone)]
pub struct Mri {
    fourier: Fourier,
    /// The place in the plain transform of each that is kept.
    kept: Vec<usize>,
    /// The place in the image of each input of the plain transform.
    centred: Vec<usize>,
    /// A real image's frequency is seen through itself and through its opposite, half by each.
    squares: Vec<f32>,
}

impl Mri {
    /// `kept` holds distinct places of the centred transform.
    pub fn new(shape: &Shape, kept: &[usize]) -> Self {
        let moved = |place: usize, to: fn(isize, isize) -> isize| {
            shape.place(
                shape.position(place).zip(&shape.axes).map(|(at, length)| to(at as isize, (length / 2) as isize)),
            )
        };
        let kept: Vec<usize> = kept.iter().map(|&place| moved(place, |at, half| at - half)).collect();
        let mut squares = vec![0.0; shape.places()];
        kept.iter().flat_map(|&place| [place, moved(place, |at, _| -at)]).for_each(|place| squares[place] += 0.5);
        let centred = (0..shape.places()).map(|place| moved(place, |at, half| at + half)).collect();
        Self { fourier: Fourier::new(shape), kept, centred, squares }
    }
}

impl Operator for Mri {
    fn outputs(&self) -> usize {
        2 * self.kept.len()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let spectrum = self.fourier.forward(self.centred.iter().map(|&place| x[place]));
        self.kept.iter().flat_map(|&place| [spectrum[place].re, spectrum[place].im]).collect()
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let (mut spectrum, mut image) = (vec![Complex32::ZERO; x.len()], vec![0.0; x.len()]);
        self.kept.iter().zip(u.as_chunks().0).for_each(|(&place, &[re, im])| spectrum[place] = Complex32 { re, im });
        self.centred.iter().zip(self.fourier.backward(spectrum)).for_each(|(&place, value)| image[place] = value);
        image
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        Some(self.fourier.shape_by(x, |place| f(self.squares[place]).into()))
    }
}
