//! A matrix product whose left side is read in place, through a table of rows and a table of columns.
//!
//! The patches of a padded image are such a matrix, and so is their transpose. One routine therefore
//! gives a convolution and both its gradients, with no patch ever copied.
#![allow(unsafe_code)]

use pulp::{Simd, WithSimd};

use crate::simd::vectorised;

/// The widest vector, in values.
const LANES: usize = 16;
/// A panel of the right side this deep stays in the first-level cache while this many rows pass over it.
const BLOCK: (usize, usize) = (144, 192);

/// The matrix whose entry (i, k) is `values[rows[i] + columns[k]]`.
#[derive(Clone, Copy)]
pub(crate) struct Indexed<'a> {
    pub values: &'a [f32],
    pub rows: &'a [usize],
    pub columns: &'a [usize],
}

impl Indexed<'_> {
    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// c += self·b, with both row-major.
    pub fn add_product(self, b: &[f32], c: &mut [f32]) {
        let n = b.len() / self.columns.len();
        let furthest =
            |offsets: &[usize]| vectorised!(offsets.iter().fold(0, |furthest, &offset| offset.max(furthest)));
        assert!(furthest(self.rows) + furthest(self.columns) < self.values.len(), "an entry lies outside the values");
        assert!(b.len() == self.columns.len() * n && c.len() == self.rows.len() * n, "the shapes differ");
        let (stride, mut wide) = (n.next_multiple_of(LANES), Vec::new());
        if stride > n {
            wide.resize(self.columns.len() * stride, 0.0);
            wide.chunks_exact_mut(stride).zip(b.chunks_exact(n)).for_each(|(to, row)| to[..n].copy_from_slice(row));
        }
        pulp::Arch::new().dispatch(Product { a: self, b: if stride > n { &wide } else { b }, stride, c, n, start: 0 });
    }
}

/// Its sizes have been checked. It covers the columns from `start` of the `n` that `c` has.
struct Product<'a> {
    a: Indexed<'a>,
    b: &'a [f32],
    /// The length of a row of `b`, in whole vectors.
    stride: usize,
    c: &'a mut [f32],
    n: usize,
    start: usize,
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { a, b, stride, c, n, .. } = self;
        let (vectors, most) = (n.div_ceil(S::F32_LANES), if S::REGISTER_COUNT >= 32 { 4 } else { 2 });
        let panels = vectors.div_ceil(most);
        for (rows, c) in a.rows.chunks(BLOCK.1).zip(c.chunks_mut(BLOCK.1 * n)) {
            for panel in 0..panels {
                let (first, end) = (panel * vectors / panels, (panel + 1) * vectors / panels);
                for (columns, b) in a.columns.chunks(BLOCK.0).zip(b.chunks(BLOCK.0 * stride)) {
                    let (a, start) = (Indexed { rows, columns, ..a }, first * S::F32_LANES);
                    let block = Product { a, b: &b[start..], stride, c, n, start };
                    // The sums of a tile must fit in the registers.
                    match (end - first, most) {
                        (4, _) => block.tiles::<S, 6, 4>(simd),
                        (3, _) => block.tiles::<S, 8, 3>(simd),
                        (2, 4) => block.tiles::<S, 8, 2>(simd),
                        (2, _) => block.tiles::<S, 6, 2>(simd),
                        _ => block.tiles::<S, 8, 1>(simd),
                    }
                }
            }
        }
    }
}

impl Product<'_> {
    /// `V` vectors of each row of `c`, `R` rows at a time.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are not always inlined")]
    fn tiles<S: Simd, const R: usize, const V: usize>(self, simd: S) {
        let Self { a, b, stride, c, n, start } = self;
        assert!((a.columns.len() - 1) * stride + V * S::F32_LANES <= b.len());
        for (rows, c) in a.rows.chunks(R).zip(c.chunks_mut(R * n)) {
            let mut starts = [a.values.as_ptr(); R];
            for r in 0..R {
                // A short tile repeats its last row, and drops the result.
                starts[r] = starts[r].wrapping_add(rows[r.min(rows.len() - 1)]);
            }
            let (mut sums, mut line) = ([[simd.splat_f32s(0.0); V]; R], b.as_ptr());
            for &column in a.columns {
                // SAFETY: the assertion above keeps V vectors of each line within `b`, and any bits are a vector.
                let factors = unsafe { line.cast::<[S::f32s; V]>().read_unaligned() };
                line = line.wrapping_add(stride);
                for r in 0..R {
                    // SAFETY: `add_product` checked that the furthest row and column are within the values.
                    let value = simd.splat_f32s(unsafe { *starts[r].add(column) });
                    for v in 0..V {
                        sums[r][v] = simd.mul_add_e_f32s(value, factors[v], sums[r][v]);
                    }
                }
            }
            for r in 0..R {
                if r < rows.len() {
                    let (whole, rest) =
                        S::as_mut_simd_f32s(&mut c[r * n + start..r * n + n.min(start + V * S::F32_LANES)]);
                    for v in 0..V {
                        if v < whole.len() {
                            whole[v] = simd.add_f32s(whole[v], sums[r][v]);
                        }
                    }
                    if whole.len() < V {
                        simd.partial_store_f32s(rest, simd.add_f32s(simd.partial_load_f32s(rest), sums[r][V - 1]));
                    }
                }
            }
        }
    }
}
