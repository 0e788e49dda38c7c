//! Arithmetic on one row.

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let product = |(&a, &b): (&f32, &f32)| f64::from(a) * f64::from(b);
    let lanes = a
        .iter()
        .zip(b)
        .fold([0.0; 8], |sums: [f64; 8], (a, b)| std::array::from_fn(|k| sums[k] + product((&a[k], &b[k]))));
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(product)).sum()
}

pub(crate) fn norm(a: &[f32]) -> f32 {
    dot(a, a).sqrt() as f32
}

/// a + factor·b.
pub(crate) fn plus(a: &[f32], factor: f32, b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// The same in place.
pub(crate) fn add(a: &mut [f32], factor: f32, b: &[f32]) {
    a.iter_mut().zip(b).for_each(|(a, b)| *a += factor * b);
}

pub(crate) fn times(factor: f32, a: &[f32]) -> Vec<f32> {
    a.iter().map(|a| factor * a).collect()
}

/// Of length 1, unless it is zero.
pub(crate) fn unit(a: &[f32]) -> Vec<f32> {
    times(norm(a).max(f32::MIN_POSITIVE).recip(), a)
}
