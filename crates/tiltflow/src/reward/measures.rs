//! Measures of an image that an expression can name.

/// Takes the pixels and their height, width and channels. Gives its value and its gradient.
pub(super) type Measure = fn(&[f64], [usize; 3]) -> (f64, Vec<f64>);

pub(super) const MEASURES: [(&str, Measure); 4] =
    [("brightness", brightness), ("contrast", contrast), ("roughness", roughness), ("asymmetry", asymmetry)];

/// The mean.
fn brightness(pixels: &[f64], _: [usize; 3]) -> (f64, Vec<f64>) {
    let count = pixels.len() as f64;
    (pixels.iter().sum::<f64>() / count, vec![1.0 / count; pixels.len()])
}

/// The standard deviation.
fn contrast(pixels: &[f64], shape: [usize; 3]) -> (f64, Vec<f64>) {
    let (mean, count) = (brightness(pixels, shape).0, pixels.len() as f64);
    let deviation = (pixels.iter().map(|pixel| (pixel - mean).powi(2)).sum::<f64>() / count).sqrt();
    (deviation, pixels.iter().map(|pixel| (pixel - mean) / (count * deviation).max(f64::MIN_POSITIVE)).collect())
}

/// The mean gap between neighbours.
fn roughness(pixels: &[f64], [_, width, channels]: [usize; 3]) -> (f64, Vec<f64>) {
    let across = (0..pixels.len()).filter(|k| k / channels % width > 0).map(|k| (k, k - channels));
    mean_gap(pixels, across.chain((width * channels..pixels.len()).zip(0..)).collect())
}

/// The mean gap from the mirror image.
fn asymmetry(pixels: &[f64], shape: [usize; 3]) -> (f64, Vec<f64>) {
    mean_gap(pixels, (0..pixels.len()).map(|k| (k, tiltflow_data::mirrored(k, shape))).collect())
}

fn mean_gap(pixels: &[f64], pairs: Vec<(usize, usize)>) -> (f64, Vec<f64>) {
    let (mut mean, mut gradient, count) = (0.0, vec![0.0; pixels.len()], pairs.len() as f64);
    for (a, b) in pairs.into_iter().filter(|&(a, b)| pixels[a] != pixels[b]) {
        let gap = (pixels[a] - pixels[b]) / count;
        mean += gap.abs();
        gradient[a] += gap.signum() / count;
        gradient[b] -= gap.signum() / count;
    }
    (mean, gradient)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_measure_has_its_value_and_its_gradient() {
        let found = MEASURES.map(|(_, measure)| measure(&[0.0, 4.0, 4.0, 4.0], [2, 2, 1]).0);
        assert_eq!(found, [3.0, 3f64.sqrt(), 2.0, 2.0]);
        let pixels: Vec<f64> = (0..24).map(|k| f64::from(k * k).sin()).collect();
        for (name, measure) in MEASURES {
            let (value, gradient) = measure(&pixels, [3, 4, 2]);
            for (k, slope) in gradient.iter().enumerate() {
                let mut moved = pixels.clone();
                moved[k] += 1e-7;
                assert!(((measure(&moved, [3, 4, 2]).0 - value) / 1e-7 - slope).abs() < 1e-5, "{name}");
            }
        }
    }
}
