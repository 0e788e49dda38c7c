//! Measures of how alike two sets of rows are.

mod points;
mod wasserstein;

pub use points::Points;
pub use wasserstein::sliced_wasserstein;
