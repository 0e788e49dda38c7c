//! How near an image is to the true one. `range` is the distance from black to white.

const WINDOW: usize = 7;
/// An exact copy scores this and not infinity, so that a mean stays a number.
const MOST_DECIBELS: f64 = 100.0;

/// The peak signal-to-noise ratio, in dB.
pub fn psnr(a: &[f64], b: &[f64], range: f64) -> f64 {
    let error = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>() / a.len() as f64;
    (10.0 * (range * range / error).log10()).min(MOST_DECIBELS)
}

/// Structural similarity (Wang et al. 2004), averaged over the channels and every 7×7 window that fits.
pub fn ssim(a: &[f64], b: &[f64], [height, width, channels]: [usize; 3], range: f64) -> f64 {
    let (tall, wide) = (WINDOW.min(height), WINDOW.min(width));
    let (count, [c1, c2]) = ((tall * wide) as f64, [0.01, 0.03].map(|k| (k * range) * (k * range)));
    let window = |corner: usize| {
        let pairs =
            || (0..tall * wide).map(|k| corner + (k / wide * width + k % wide) * channels).map(|k| (a[k], b[k]));
        let (ma, mb) = pairs().fold((0.0, 0.0), |(ma, mb), (a, b)| (ma + a / count, mb + b / count));
        let moment =
            |f: fn(f64, f64) -> f64| pairs().map(|(a, b)| f(a - ma, b - mb)).sum::<f64>() / (count - 1.0).max(1.0);
        (2.0 * ma * mb + c1) / (ma * ma + mb * mb + c1) * (2.0 * moment(|a, b| a * b) + c2)
            / (moment(|a, b| a * a + b * b) + c2)
    };
    let corners =
        (0..=height - tall).flat_map(|row| row * width * channels..(row * width + width - wide + 1) * channels);
    corners.clone().map(window).sum::<f64>() / corners.count() as f64
}
