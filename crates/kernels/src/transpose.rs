//! A fast transpose. gemm packs a transposed operand one value at a time, which costs as much as half the product.
#![allow(unsafe_code)]

const SIDE: usize = 8;
type Tile = [[f32; SIDE]; SIDE];

/// The transpose of a row-major matrix of `rows` rows.
pub(crate) fn transpose(values: &[f32], rows: usize) -> Vec<f32> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has AVX.
        return unsafe { avx::transpose(values, rows) };
    }
    by_tiles(values, rows, |tile| std::array::from_fn(|column| tile.map(|row| row[column])))
}

#[inline(always)]
fn by_tiles(values: &[f32], rows: usize, flip: impl Fn(Tile) -> Tile) -> Vec<f32> {
    let columns = values.len() / rows;
    let (tiled_rows, tiled_columns) = (rows / SIDE * SIDE, columns / SIDE * SIDE);
    let mut out = vec![0.0; values.len()];
    // Two tiles each way use whole cache lines on both sides.
    for top in (0..tiled_rows).step_by(2 * SIDE) {
        for column in (0..tiled_columns).step_by(SIDE) {
            for row in (top..tiled_rows.min(top + 2 * SIDE)).step_by(SIDE) {
                let mut tile = [[0.0; SIDE]; SIDE];
                for (k, line) in tile.iter_mut().enumerate() {
                    line.copy_from_slice(&values[(row + k) * columns + column..][..SIDE]);
                }
                for (k, line) in flip(tile).iter().enumerate() {
                    out[(column + k) * rows + row..][..SIDE].copy_from_slice(line);
                }
            }
        }
    }
    for row in 0..rows {
        for column in if row < tiled_rows { tiled_columns } else { 0 }..columns {
            out[column * rows + row] = values[row * columns + column];
        }
    }
    out
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx")]
    pub(super) fn transpose(values: &[f32], rows: usize) -> Vec<f32> {
        super::by_tiles(values, rows, |tile| {
            let [a, b, c, d, e, f, g, h]: [__m256; 8] = pulp::cast(tile);
            let pairs = |x, y| (_mm256_unpacklo_ps(x, y), _mm256_unpackhi_ps(x, y));
            let ((ab0, ab1), (cd0, cd1), (ef0, ef1), (gh0, gh1)) = (pairs(a, b), pairs(c, d), pairs(e, f), pairs(g, h));
            let quads = |x, y| (_mm256_shuffle_ps::<0x44>(x, y), _mm256_shuffle_ps::<0xee>(x, y));
            let ((p0, p1), (p2, p3), (q0, q1), (q2, q3)) =
                (quads(ab0, cd0), quads(ab1, cd1), quads(ef0, gh0), quads(ef1, gh1));
            let halves = |x, y| (_mm256_permute2f128_ps::<0x20>(x, y), _mm256_permute2f128_ps::<0x31>(x, y));
            let ((r0, r4), (r1, r5), (r2, r6), (r3, r7)) =
                (halves(p0, q0), halves(p1, q1), halves(p2, q2), halves(p3, q3));
            pulp::cast([r0, r1, r2, r3, r4, r5, r6, r7])
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_small_shape_transposes() {
        for (rows, columns) in (1..35).flat_map(|rows| (1..35).map(move |columns| (rows, columns))) {
            let values: Vec<f32> = (0..rows * columns).map(|k| k as f32).collect();
            let expected: Vec<f32> = (0..rows * columns).map(|k| values[k % rows * columns + k / rows]).collect();
            assert_eq!(super::transpose(&values, rows), expected);
        }
    }
}
