//! Projections along parallel rays. Each pixel or voxel is shared linearly among the detectors nearest to where it lands.

use std::f32::consts::PI;

use nalgebra::{Rotation3, Vector3};

use super::{Operator, Shape, fourier::Fourier};

/// The detector below a coordinate that is at least 0, and the share of the one above.
fn landing(coordinate: f32) -> (usize, f32) {
    let below = coordinate as usize;
    (below, coordinate - below as f32)
}

/// A grey image's projections at even angles from 0 up to 180°, on a line of pixel-wide detectors that spans its diagonal.
///
/// At angle θ a pixel lands at column·cos θ − row·sin θ, with all three measured from their centres.
#[derive(Clone, Debug)]
pub struct Ct {
    height: usize,
    width: usize,
    angles: usize,
}

impl Ct {
    /// For images of this size.
    pub fn new([height, width]: [usize; 2], angles: usize) -> Self {
        Self { height, width, angles }
    }

    /// The detectors at each angle. They line up with the columns at angle 0.
    pub fn detectors(&self) -> usize {
        self.width
            + 2 * (((self.height as f32).hypot(self.width as f32) - self.width as f32) / 2.0).ceil().max(1.0) as usize
    }

    /// Tells `visit` each pixel, the first of its two detectors among all outputs, and the share of the second.
    fn trace(&self, mut visit: impl FnMut(usize, usize, f32)) {
        let (centre, detectors) = (|length: usize| (length - 1) as f32 / 2.0, self.detectors());
        for angle in 0..self.angles {
            let (sin, cos) = (PI * angle as f32 / self.angles as f32).sin_cos();
            for row in 0..self.height {
                let first = centre(detectors) - centre(self.width) * cos - (row as f32 - centre(self.height)) * sin;
                for column in 0..self.width {
                    let (below, share) = landing((first + column as f32 * cos).min(detectors as f32 - 1.001));
                    visit(row * self.width + column, angle * detectors + below, share);
                }
            }
        }
    }
}

impl Operator for Ct {
    fn outputs(&self) -> usize {
        self.angles * self.detectors()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let mut y = vec![0.0; self.outputs()];
        self.trace(|pixel, detector, share| {
            y[detector] += (1.0 - share) * x[pixel];
            y[detector + 1] += share * x[pixel];
        });
        y
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let mut image = vec![0.0; x.len()];
        self.trace(|pixel, detector, share| image[pixel] += (1.0 - share) * u[detector] + share * u[detector + 1]);
        image
    }
}

/// How one image of a volume was taken.
#[derive(Clone, Copy, Debug)]
pub struct Pose {
    /// rot, tilt and psi, in degrees: turns of the axes about z, then the new y, then the new z.
    pub angles: [f32; 3],
    /// In Å. Underfocus is positive.
    pub defocus: f32,
    /// The microscope's settings.
    pub microscope: Microscope,
}

/// What else sets the contrast transfer function.
#[derive(Clone, Copy, Debug)]
pub struct Microscope {
    /// In Å.
    pub pixel_size: f32,
    /// In kV.
    pub voltage: f32,
    /// The spherical aberration, in mm.
    pub cs: f32,
    /// The share of the contrast that comes from amplitude.
    pub amplitude_contrast: f32,
}

impl Default for Microscope {
    fn default() -> Self {
        Self { pixel_size: 6.0, voltage: 300.0, cs: 2.7, amplitude_contrast: 0.1 }
    }
}

impl Pose {
    /// At a squared frequency in cycles per pixel. It is positive at low frequencies, so that density shows bright.
    fn contrast(&self, squared: f32) -> f32 {
        let Microscope { pixel_size, voltage, cs, amplitude_contrast: w } = self.microscope;
        let (volts, k2) = (1e3 * voltage, squared / (pixel_size * pixel_size));
        let wavelength = 12.2643 / (volts * (1.0 + 0.978_466e-6 * volts)).sqrt();
        let phase = PI * wavelength * k2 * (self.defocus - 0.5 * 1e7 * cs * wavelength * wavelength * k2);
        (1.0 - w * w).sqrt() * phase.sin() + w * phase.cos()
    }
}

/// Projections of a cube, indexed (z, y, x), each filtered by its contrast transfer function. What misses the image is lost.
#[derive(Clone)]
pub struct CryoEm {
    side: usize,
    fourier: Fourier,
    /// Each pose's rotation, and its contrast at each frequency.
    views: Vec<(Rotation3<f32>, Vec<f32>)>,
}

impl CryoEm {
    /// For a cube of this side.
    pub fn new(side: usize, poses: &[Pose]) -> Self {
        let frequency = |k: usize| k.min(side - k) as f32 / side as f32;
        let view = |pose: &Pose| {
            let turns = [Vector3::z_axis(), Vector3::y_axis(), Vector3::z_axis()].into_iter().zip(pose.angles);
            let rotation = turns.fold(Rotation3::identity(), |so_far, (axis, angle)| {
                Rotation3::from_axis_angle(&axis, -angle.to_radians()) * so_far
            });
            let squared = |place: usize| frequency(place / side).powi(2) + frequency(place % side).powi(2);
            (rotation, (0..side * side).map(|place| pose.contrast(squared(place))).collect())
        };
        Self {
            side,
            fourier: Fourier::new(&Shape { axes: vec![side; 2], channels: 1 }),
            views: poses.iter().map(view).collect(),
        }
    }

    /// The side of a canvas that catches every voxel, and the margin around the image on it.
    fn canvas(&self) -> (usize, usize) {
        let margin = self.side / 2 + 2;
        (self.side + 2 * margin, margin)
    }

    /// Tells `visit` each voxel, and the four places on the canvas that share it.
    fn trace(&self, rotation: &Rotation3<f32>, mut visit: impl FnMut(usize, [(usize, f32); 4])) {
        let (side, (stride, margin), centre) = (self.side, self.canvas(), (self.side / 2) as f32);
        for line in 0..side * side {
            let start = rotation * Vector3::new(-centre, (line % side) as f32 - centre, (line / side) as f32 - centre);
            for x in 0..side {
                let [(column, a), (row, b)] =
                    [0, 1].map(|axis| landing(start[axis] + x as f32 * rotation[(axis, 0)] + centre + margin as f32));
                let first = row * stride + column;
                let shares = [
                    (first, (1.0 - a) * (1.0 - b)),
                    (first + 1, a * (1.0 - b)),
                    (first + stride, (1.0 - a) * b),
                    (first + stride + 1, a * b),
                ];
                visit(line * side + x, shares);
            }
        }
    }

    /// Each pixel's place on the canvas.
    fn window(&self) -> impl Iterator<Item = usize> {
        let (side, (stride, margin)) = (self.side, self.canvas());
        (0..side * side).map(move |pixel| (pixel / side + margin) * stride + pixel % side + margin)
    }
}

impl Operator for CryoEm {
    fn outputs(&self) -> usize {
        self.views.len() * self.side * self.side
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let project = |(rotation, contrast): &(_, Vec<f32>)| {
            let mut canvas = vec![0.0; self.canvas().0.pow(2)];
            self.trace(rotation, |voxel, shares| {
                shares.into_iter().for_each(|(place, share)| canvas[place] += share * x[voxel])
            });
            self.fourier
                .shape_by(&self.window().map(|place| canvas[place]).collect::<Vec<_>>(), |place| contrast[place].into())
        };
        self.views.iter().flat_map(project).collect()
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let (mut volume, mut canvas) = (vec![0.0; x.len()], vec![0.0; self.canvas().0.pow(2)]);
        for ((rotation, contrast), image) in self.views.iter().zip(u.chunks_exact(self.side * self.side)) {
            self.window()
                .zip(self.fourier.shape_by(image, |place| contrast[place].into()))
                .for_each(|(place, value)| canvas[place] = value);
            self.trace(rotation, |voxel, shares| {
                volume[voxel] += shares.into_iter().map(|(place, share)| share * canvas[place]).sum::<f32>()
            });
        }
        volume
    }
}
