//! Columns that name a row and do not describe it.

use crate::{
    Column, Kind,
    column::{rank_at, tally, total},
    names::fold,
};

impl Column {
    /// Whether nearly every row has its own text, long serial number or row number.
    pub fn is_identifier(&self) -> bool {
        if !matches!(self.heading.kind, Kind::Category | Kind::Integer) {
            return false;
        }
        let tally = tally(self.values.iter().copied());
        let (distinct, filled) = (tally.len() as f64, total(&tally) as f64);
        let name = &self.heading.name;
        let is_named = fold(name).split(' ').any(|word| word == "id") || name.ends_with("Id") || name.ends_with("ID");
        // An individual may be measured a few times.
        if filled < 5.0 || distinct < filled * if is_named && filled >= 50.0 { 0.25 } else { 0.8 } {
            return false;
        }
        if self.heading.kind == Kind::Category {
            return true;
        }
        let (least, median, greatest) = (tally[0].0, tally[rank_at(&tally, 0.5)].0, tally[tally.len() - 1].0);
        let counts_rows = distinct == filled && filled >= 20.0 && greatest - least < 1.05 * filled;
        // Large amounts differ from serial numbers by a long tail, or by being rounded.
        let is_long = median >= 1e7 && greatest < 3.0 * median && tally.iter().any(|(value, _)| value % 10.0 != 0.0);
        least >= 0.0 && (counts_rows || is_long || is_named)
    }
}
