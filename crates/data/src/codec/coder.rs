//! One generated variable, as a categorical state and perhaps a real value.
//!
//! Levels, codes, spikes and "missing" are each a state, which keeps their shares exact. All other values
//! share one more state and are told apart by the real value, which is free noise in the other states.

use serde::{Deserialize, Serialize};

use super::{
    Known,
    encoded::{Encoded, FURTHEST},
    scale::{Limits, Scale},
};
use crate::column::{tally, total};

/// More states than this are spelt as two digits, so that a row stays short.
const BASE: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Coder {
    /// The values that are states, in order. The states after them are "missing", then "any other value".
    atoms: Vec<f64>,
    missing: bool,
    rest: Option<Scale>,
    /// The training rows in each state.
    counts: Vec<usize>,
}

impl Coder {
    /// Every value is a state.
    pub fn of_levels(values: &[f64]) -> Self {
        Self::new(values, tally(values.iter().copied()), None)
    }

    /// At most `most_atoms` values become states.
    pub fn of_numbers(values: &[f64], most_atoms: usize, limits: Limits) -> Self {
        let whole = tally(values.iter().copied());
        let is_few = whole.len() <= most_atoms && total(&whole) >= 10 * whole.len() && !limits.open;
        let spikes = if is_few { Vec::new() } else { spikes(&whole, most_atoms) };
        let rest: Vec<_> = whole.iter().copied().filter(|value| !spikes.contains(value)).collect();
        if is_few || rest.len() < 2 {
            return Self::new(values, whole, None);
        }
        Self::new(values, spikes, Some(Scale::fit(&rest, &whole, limits)))
    }

    fn new(values: &[f64], atoms: Vec<(f64, usize)>, rest: Option<Scale>) -> Self {
        let missing = values.iter().filter(|value| value.is_nan()).count();
        let others = [missing, values.len() - missing - total(&atoms)];
        let counts =
            atoms.iter().map(|(_, count)| *count).chain(others.into_iter().filter(|&count| count > 0)).collect();
        Self { atoms: atoms.into_iter().map(|(value, _)| value).collect(), missing: missing > 0, rest, counts }
    }

    pub fn states(&self) -> usize {
        self.counts.len()
    }

    pub fn reals(&self) -> usize {
        self.rest.is_some().into()
    }

    /// The size of each block: none for a single state, or one for each digit.
    fn blocks(&self) -> impl Iterator<Item = usize> {
        let states = self.counts.len();
        [states.min(BASE), states.div_ceil(BASE)].into_iter().filter(|&size| size > 1)
    }

    fn digits(&self, state: usize) -> impl Iterator<Item = usize> {
        [state % BASE, state / BASE].into_iter().take(self.blocks().count())
    }

    /// The share of each level of each block.
    pub fn shares(&self) -> Vec<Vec<f32>> {
        let mut shares: Vec<Vec<f32>> = self.blocks().map(|size| vec![0.0; size]).collect();
        let rows = self.counts.iter().sum::<usize>() as f32;
        for (state, &count) in self.counts.iter().enumerate() {
            shares.iter_mut().zip(self.digits(state)).for_each(|(shares, digit)| shares[digit] += count as f32 / rows);
        }
        shares
    }

    /// `None` for a value that no training row was like.
    pub fn state(&self, value: f64) -> Option<usize> {
        if value.is_nan() {
            return self.missing.then_some(self.atoms.len());
        }
        let atom = self.atoms.binary_search_by(|atom| atom.total_cmp(&(value + 0.0))).ok();
        atom.or(self.rest.as_ref().map(|_| self.counts.len() - 1))
    }

    pub fn knows(&self, value: f64) -> bool {
        self.state(value).is_some()
    }

    fn scale_in(&self, state: usize) -> Option<&Scale> {
        self.rest.as_ref().filter(|_| state + 1 == self.counts.len())
    }

    /// Appends the value to the row being built. An unknown value takes the rarest state.
    pub fn encode(&self, value: f64, out: &mut Encoded) {
        let state =
            self.state(value).or_else(|| (0..self.counts.len()).min_by_key(|&state| self.counts[state])).unwrap_or(0);
        out.levels.extend(self.digits(state).map(|digit| digit as u16));
        if self.rest.is_some() {
            let (centre, width) = self.scale_in(state).map_or((f64::NAN, 0.0), |scale| scale.encode(value));
            out.centres.push(centre.clamp(-FURTHEST, FURTHEST) as f32);
            out.widths.push(width.min(FURTHEST) as f32);
        }
    }

    /// See [`Scale::log_stretch`]. It is 0 for a value that is a state.
    pub fn log_stretch(&self, value: f64) -> f64 {
        self.state(value).and_then(|state| self.scale_in(state)).map_or(0.0, |scale| scale.log_stretch(value))
    }

    /// Takes its real value, or 0, and the blocks of its low and high digits from the front of the two slices.
    fn take<'a>(&self, reals: &mut &[f32], blocks: &mut &'a [f32]) -> (f64, [&'a [f32]; 2]) {
        let (real, mut sizes) = (reals.split_off(..self.reals()).expect("the model fits the codec"), self.blocks());
        let mut next = || blocks.split_off(..sizes.next().unwrap_or(0)).expect("the model fits the codec");
        (real.first().map_or(0.0, |&real| real.into()), [next(), next()])
    }

    /// Takes its part from the front of the two slices.
    /// Returns the value, and whether it had to be brought back from well beyond a bound.
    pub fn decode(&self, reals: &mut &[f32], blocks: &mut &[f32]) -> (f64, bool) {
        let (real, [low, high]) = self.take(reals, blocks);
        let largest = |block: &[f32]| (0..block.len()).max_by(|&a, &b| block[a].total_cmp(&block[b])).unwrap_or(0);
        let first = largest(high) * BASE;
        let state = first + largest(&low[..low.len().min(self.counts.len().saturating_sub(first))]);
        (self.value(state, real), self.scale_in(state).is_some_and(|scale| scale.overshoots(real)))
    }

    /// Takes its part likewise, and returns the nearest of the `allowed` states and the real value.
    pub fn read_among(&self, allowed: &[usize], reals: &mut &[f32], blocks: &mut &[f32]) -> (usize, f64) {
        let (real, digits) = self.take(reals, blocks);
        let score = |state: usize| self.digits(state).zip(digits).map(|(digit, block)| block[digit]).sum::<f32>();
        (allowed.iter().copied().max_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap_or(0), real)
    }

    pub fn value(&self, state: usize, real: f64) -> f64 {
        self.scale_in(state)
            .map_or_else(|| self.atoms.get(state).copied().unwrap_or(f64::NAN), |scale| scale.decode(real))
    }

    /// The value before it is rounded, and its slope along the real value.
    pub fn smooth(&self, state: usize, real: f64) -> (f64, f64) {
        self.scale_in(state).map_or_else(|| (self.value(state, real), 0.0), |scale| scale.smooth(real))
    }

    /// Appends its blocks to a row that is in one of the `allowed` states. A block is settled by its one hot place, or else by its cold ones.
    pub fn pin(&self, allowed: &[usize], known: &mut Known) {
        for (position, size) in self.blocks().enumerate() {
            let (start, mut is_allowed) = (known.x.len(), vec![false; size]);
            allowed
                .iter()
                .filter_map(|&state| self.digits(state).nth(position))
                .for_each(|digit| is_allowed[digit] = true);
            let is_settled = is_allowed.iter().filter(|is_allowed| **is_allowed).count() == 1;
            known.x.extend(is_allowed.iter().map(|&is_allowed| f32::from(is_allowed && is_settled)));
            known.places.extend((0..size).filter(|&digit| is_allowed[digit] == is_settled).map(|digit| start + digit));
        }
    }
}

/// The commonest values among those that stand far above their neighbours, in order.
fn spikes(tally: &[(f64, usize)], most: usize) -> Vec<(f64, usize)> {
    let least = (total(tally) / 2000).max(10);
    let unit = tally.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(f64::MAX, f64::min);
    // States have no order, and only a large table can teach the network theirs.
    let is_large = total(tally) >= 10_000;
    let stands_out = |k: usize| {
        let window = &tally[k.saturating_sub(3)..tally.len().min(k + 4)];
        let mut near: Vec<usize> = window.iter().filter(|other| **other != tally[k]).map(|(_, count)| *count).collect();
        near.sort_unstable();
        // Values that could occur here and never do are neighbours too, with a count of zero.
        let is_isolated = is_large && window[window.len() - 1].0 - window[0].0 > 8.0 * unit * window.len() as f64;
        is_isolated || near.get(near.len() / 2).is_some_and(|&usual| tally[k].1 >= 4 * usual)
    };
    let mut spikes: Vec<_> =
        (0..tally.len()).filter(|&k| tally[k].1 >= least && stands_out(k)).map(|k| tally[k]).collect();
    spikes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    spikes.truncate(most);
    spikes.sort_by(|a, b| a.0.total_cmp(&b.0));
    spikes
}
