//! Scalar code written so that the compiler vectorises it, under run-time CPU dispatch.

/// Runs the body with the widest vectors this CPU has. All that it calls must be inlined into it.
macro_rules! vectorised {
    ($body:expr) => {
        crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// The bound makes the closure `FnOnce` alone. Any other kind is called through a shim that may not be inlined.
#[inline(always)]
pub(crate) fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

/// eˣ to a few units in the last place, saturating beyond ±80 so that no subnormal slows a later product.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding 1.5·2²³ rounds to an integer and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = x.clamp(-80.0, 80.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let n = shifted - ROUND;
    let r = x - n * LN_2_HIGH - n * LN_2_LOW;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// ln x for a normal x above 0, to a few units in the last place.
#[inline(always)]
pub(crate) fn ln(x: f32) -> f32 {
    // x is m·2ⁿ with m from √½ to √2.
    let n = (x.to_bits() as i32).wrapping_sub(0x3f35_04f3) >> 23;
    let m = f32::from_bits((x.to_bits() as i32).wrapping_sub(n << 23) as u32);
    let (r, square) = ((m - 1.0) / (m + 1.0), (m - 1.0) / (m + 1.0) * ((m - 1.0) / (m + 1.0)));
    2.0 * r * (1.0 + square * (1.0 / 3.0 + square * (0.2 + square / 7.0))) + n as f32 * std::f32::consts::LN_2
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x.max(-30.0)))
}

/// 1/√x for x ≥ 1, to five parts in a million. Halving the exponent's bits and two Newton steps beat a root and a division.
#[inline(always)]
pub(crate) fn inverse_sqrt(x: f32) -> f32 {
    let rough = f32::from_bits(0x5f37_5a86u32.wrapping_sub(x.to_bits() >> 1));
    let near = rough * (1.5 - 0.5 * x * rough * rough);
    near * (1.5 - 0.5 * x * near * near)
}

/// Σ aᵢ·bᵢ, in independent lanes because the compiler may not reorder a float sum.
#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for k in 0..16 {
            lanes[k] += a[k] * b[k];
        }
    }
    // Opaque, or the compiler splits the lanes above to suit the sum below.
    let lanes = std::hint::black_box(lanes);
    let quarters: [f32; 4] = std::array::from_fn(|k| (lanes[k] + lanes[k + 4]) + (lanes[k + 8] + lanes[k + 12]));
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

/// Sets each place of `outputs` to `f` of the inputs and the outputs there. All slices are as long as the first output.
///
/// It works on copies of 16 values. The compiler's own loops take 64, and leave a narrow network's rows to scalar code.
#[inline(always)]
pub(crate) fn update<const I: usize, const O: usize>(
    inputs: [&[f32]; I],
    mut outputs: [&mut [f32]; O],
    f: impl Fn([f32; I], [f32; O]) -> [f32; O],
) {
    let length = outputs[0].len();
    for start in (0..length / 16).map(|chunk| chunk * 16) {
        update_lanes::<I, O, 16>(start, &inputs, &mut outputs, &f);
    }
    if length % 16 >= 8 {
        update_lanes::<I, O, 8>(length / 16 * 16, &inputs, &mut outputs, &f);
    }
    for start in length / 8 * 8..length {
        update_lanes::<I, O, 1>(start, &inputs, &mut outputs, &f);
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators and array maps are not always inlined")]
fn update_lanes<const I: usize, const O: usize, const L: usize>(
    start: usize,
    inputs: &[&[f32]; I],
    outputs: &mut [&mut [f32]; O],
    f: &impl Fn([f32; I], [f32; O]) -> [f32; O],
) {
    let (mut xs, mut ys) = ([[0.0; L]; I], [[0.0; L]; O]);
    for i in 0..I {
        xs[i].copy_from_slice(&inputs[i][start..start + L]);
    }
    for o in 0..O {
        ys[o].copy_from_slice(&outputs[o][start..start + L]);
    }
    for lane in 0..L {
        let (mut x, mut y) = ([0.0; I], [0.0; O]);
        for i in 0..I {
            x[i] = xs[i][lane];
        }
        for o in 0..O {
            y[o] = ys[o][lane];
        }
        y = f(x, y);
        for o in 0..O {
            ys[o][lane] = y[o];
        }
    }
    for o in 0..O {
        outputs[o][start..start + L].copy_from_slice(&ys[o]);
    }
}

#[inline(always)]
pub(crate) fn add_to(sum: &mut [f32], term: &[f32]) {
    update([term], [sum], |[term], [sum]| [sum + term]);
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_matches_the_standard_library() {
        for k in -8000..=8000 {
            let x = k as f32 / 100.0;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 5e-7, "{x}");
        }
        assert!(super::exp(f32::NAN).is_nan());
    }

    #[test]
    fn the_inverse_root_matches_the_standard_library() {
        for x in (0..4000).map(|k| 1.01f32.powi(k)) {
            assert!((super::inverse_sqrt(x) * x.sqrt() - 1.0).abs() < 5e-6, "{x}");
        }
    }
}
