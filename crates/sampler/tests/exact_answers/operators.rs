//! Each operator against its adjoint, its singular basis and its definition.

use std::{f32::consts::TAU, sync::Arc};

use tiltflow_sampler::{Measurement, operator::*};

use super::*;

fn normal(seed: u64, count: usize) -> Vec<f32> {
    Stream::new(seed, Purpose::Sample).normals(count).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn shape(axes: &[usize], channels: usize) -> Shape {
    Shape { axes: axes.into(), channels }
}

fn pose(angles: [f32; 3], defocus: f32, amplitude_contrast: f32) -> Pose {
    Pose { angles, defocus, microscope: Microscope { amplitude_contrast, cs: 0.0, ..Microscope::default() } }
}

/// Each with the size of its input, and whether it has a singular basis.
fn operators() -> Vec<(Box<dyn Operator>, usize, bool)> {
    vec![
        (Box::new(Dense::new(&normal(1, 21), 3)), 7, true),
        (Box::new(Dense::new(&normal(1, 21), 7)), 3, true),
        (Box::new(Select(vec![4, 0, 2])), 6, true),
        (Box::new(Blur::gaussian(&shape(&[6, 5], 3), 1.5)), 90, true),
        (Box::new(Blur::new(&shape(&[4, 3, 5], 1), &normal(2, 12), &[2, 2, 3])), 60, true),
        (Box::new(Downsample::new(&shape(&[6, 9], 2), 3)), 108, true),
        (Box::new(Mri::new(&shape(&[5, 6], 1), &[0, 3, 7, 15, 16, 23, 29])), 30, true),
        (Box::new(Ct::new([7, 4], 5)), 28, false),
        (Box::new(Ct::new([1, 1], 3)), 1, false),
        (
            Box::new(CryoEm::new(5, &[pose([45.0, 55.0, 45.0], 2e4, 0.1), pose([200.0, 100.0, -7.0], 9e3, 0.1)])),
            125,
            false,
        ),
        (Box::new(Differentiable::new(6, |x| (x.clone() * 0.5).sin() * x.sum_dim(1))), 6, false),
        (Box::new(Shared(glued().operator)), 4, false),
    ]
}

/// A measurement through a decoder, with PSLD's gap.
fn glued() -> Measurement {
    let seen = Measurement { operator: Arc::new(Select(vec![4, 0, 2])), values: normal(3, 3), noise: 0.0 };
    seen.of_latent(Arc::new(Dense::new(&normal(1, 24), 6)), Some(Arc::new(Dense::new(&normal(2, 24), 4))))
}

struct Shared(Arc<dyn Operator>);

impl Operator for Shared {
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.0.apply(x)
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        self.0.pull_back(x, u)
    }

    fn push_forward(&self, x: &[f32], d: &[f32]) -> Vec<f32> {
        self.0.push_forward(x, d)
    }

    fn is_linear(&self) -> bool {
        false
    }
}

#[test]
fn every_operator_has_its_adjoint() {
    for (index, (operator, dim, _)) in operators().into_iter().enumerate() {
        let (x, d, u) = (normal(3, dim), normal(4, dim), normal(5, operator.outputs()));
        let (forward, backward) = (dot(&operator.push_forward(&x, &d), &u), dot(&d, &operator.pull_back(&x, &u)));
        assert!(
            forward.abs() > 1e-3 && (forward - backward).abs() < 1e-3 * (1.0 + forward.abs()),
            "{index}: {forward} against {backward}"
        );
    }
}

#[test]
fn a_filter_is_a_function_of_the_normal_matrix() {
    for (index, (operator, dim, has_basis)) in operators().into_iter().enumerate() {
        let (x, gram) = (normal(3, dim), |x: &[f32]| operator.pull_back(x, &operator.apply(x)));
        let found = operator.filter(&x, &|square| 1.0 + square * square);
        assert_eq!(found.is_some(), has_basis);
        if let Some(found) = found {
            let expected: Vec<f32> = x.iter().zip(gram(&gram(&x))).map(|(x, twice)| x + twice).collect();
            assert!(gap(&found, &expected) < 1e-4 * dot(&expected, &expected).sqrt(), "{index}");
        }
    }
}

fn spike(place: usize, size: usize) -> Vec<f32> {
    (0..size).map(|k| f32::from(k == place)).collect()
}

#[test]
fn each_operator_does_to_a_point_what_its_definition_says() {
    let blurred = Blur::new(&shape(&[2, 4], 1), &[1.0, 2.0, 3.0], &[1, 3]).apply(&spike(4, 8));
    assert!(gap(&blurred, &[0.0, 0.0, 0.0, 0.0, 2.0, 3.0, 0.0, 1.0]) < 1e-6);
    let bell = Blur::gaussian(&shape(&[20, 20], 1), 2.0).apply(&spike(0, 400));
    assert!((bell[21] - (-0.25f32).exp() / (4.0 * TAU)).abs() < 1e-4 && (bell[21] - bell[399]).abs() < 1e-6);
    assert_eq!(Downsample::new(&shape(&[2, 4], 2), 2).apply(&spike(13, 16)), [0.0, 0.0, 0.0, 0.25]);

    // The point is one row below and one column left of the centre, (2, 2).
    let spectrum = Mri::new(&shape(&[5, 4], 1), &(0..20).collect::<Vec<_>>()).apply(&spike(13, 20));
    let wave = |k: usize| (-TAU * (((k / 4) as f32 - 2.0) / 5.0 - ((k % 4) as f32 - 2.0) / 4.0)).sin_cos();
    assert!(
        gap(
            &spectrum,
            &(0..20).map(wave).flat_map(|(sin, cos)| [cos, sin]).map(|part| part / 20f32.sqrt()).collect::<Vec<_>>()
        ) < 1e-6
    );

    // The top right pixel of nine lands right of the centre at both 0° and 90°.
    assert!(gap(&Ct::new([3, 3], 2).apply(&spike(2, 9)), &[spike(3, 5), spike(3, 5)].concat()) < 1e-5);

    // With all contrast from amplitude and no defocus, the filter is 1. The voxel is one along x, or along z, from the centre.
    for (angles, voxel, pixel) in
        [([0.0; 3], 63, 13), ([90.0, 0.0, 0.0], 63, 7), ([0.0, 90.0, 0.0], 87, 11), ([90.0, 90.0, 0.0], 63, 7)]
    {
        assert!(
            gap(&CryoEm::new(5, &[pose(angles, 0.0, 1.0)]).apply(&spike(voxel, 125)), &spike(pixel, 25)) < 1e-5,
            "{angles:?}"
        );
    }
    // At 300 kV the wavelength is 0.019687 Å, and this wave has a period of 24 Å.
    let wave: Vec<f32> = (0..64).map(|k| (TAU * (k % 4) as f32 / 4.0).cos()).collect();
    let seen = CryoEm::new(4, &[pose([0.0; 3], 1e4, 0.0)]).apply(&wave)[0];
    assert!((seen - 4.0 * (TAU / 2.0 * 0.019_687 * 1e4 / 576.0).sin()).abs() < 1e-3);
}
