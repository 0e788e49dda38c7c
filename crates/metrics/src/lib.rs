//! Measures of how alike two sets of rows are.

mod agreement;
mod detection;
mod likeness;
mod memorisation;
mod neighbours;
mod points;
mod response;
mod variable;
mod wasserstein;

pub use agreement::{marginal_error, pair_error};
pub use detection::detection_auc;
pub use likeness::{psnr, ssim};
pub use memorisation::{Memorisation, memorisation};
pub use neighbours::{entropy, share_within};
pub use points::Points;
pub use response::{Agreement, Population};
pub use variable::{Side, Variable};
pub use wasserstein::sliced_wasserstein;
