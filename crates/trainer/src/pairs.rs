//! Pairs of a state before and a state after, where the data may hold none.
//!
//! Measuring a cell destroys it, and random pairs would teach a model to ignore the state before. So treated rows are
//! matched to controls of their group by optimal transport. Many small matchings make a plan that is soft.

use std::collections::BTreeMap;

use nalgebra::DMatrix;
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use tiltflow_data::{Design, Split};
use tiltflow_kernels::{Engine, Purpose, Stream};

use crate::assignment::{assign, squared_distance};

/// The rows on each side of a matching.
const BLOCK: usize = 128;
/// Matchings are repeated until there are about this many pairs, but at least and at most this often.
const ROUNDS: (usize, [usize; 2]) = (100_000, [1, 16]);
/// The share of pairs in which a control stays as it is.
const UNTREATED: f32 = 0.04;
/// How often a group is sought that lacks an arm, and how many groups are tried.
const BORROWING: (f32, usize) = (0.5, 4);
/// The pairs among which the nearest is borrowed.
const CANDIDATES: usize = 8;
/// A group lends in proportion to its distance to the minus this power.
const NEARNESS: i32 = 6;

/// A state before and a state after, as rows.
type Pair = (usize, usize);

/// The pairs of one arm in one group.
struct Cohort {
    group: usize,
    pairs: Vec<Pair>,
}

/// The pairs of an experiment.
pub struct Pairs<'a> {
    design: &'a Design,
    /// Each row as a point, row-major.
    points: &'a [f32],
    width: usize,
    /// For training and for validation.
    pairs: [Vec<Pair>; 2],
    /// Each group's controls, and their mean.
    controls: Vec<(Vec<usize>, Vec<f32>)>,
    /// By arm, in the order of the groups.
    cohorts: Vec<Vec<Cohort>>,
}

/// A loan of a response to a control whose group never had that treatment.
pub struct Loan {
    /// The control.
    pub before: usize,
    /// The pair that lends its change and its conditions.
    pub lender: Pair,
}

impl<'a> Pairs<'a> {
    /// Pairs the rows of `design`, which lie at `points`.
    pub fn new(engine: &Engine, design: &'a Design, split: &Split, points: &'a [f32], seed: u64) -> Self {
        let (rows, root) = (design.arms.len(), Stream::new(seed, Purpose::Split));
        let cohorts = design.arm_names.iter().map(|_| Vec::new()).collect();
        let mut all = Self {
            design,
            points,
            width: points.len() / rows,
            pairs: Default::default(),
            controls: Vec::new(),
            cohorts,
        };
        let (mut controls, mut treated) =
            (vec![Vec::new(); design.group_names.len()], BTreeMap::<_, Vec<usize>>::new());
        for row in 0..rows {
            match design.arms[row] {
                None => controls[design.groups[row]].push(row),
                Some(arm) => treated.entry((arm, design.groups[row])).or_default().push(row),
            }
        }
        all.controls =
            controls.into_iter().map(|rows| (all.mean(&rows), rows)).map(|(mean, rows)| (rows, mean)).collect();
        let (rounds, mut is_held) = ((ROUNDS.0 / rows).clamp(ROUNDS.1[0], ROUNDS.1[1]), vec![false; rows]);
        split.held.iter().for_each(|&row| is_held[row] = true);
        let matched = engine.map(treated.iter().collect(), |(&(_, group), rows)| match &design.partners {
            Some(partners) => rows.iter().map(|&row| (partners[row], row)).collect(),
            None => all.transport(engine, group, rows, rounds, root.child(rows[0] as u64)),
        });
        for (&(arm, group), pairs) in treated.keys().zip(matched) {
            let (held, pairs): (Vec<Pair>, Vec<Pair>) = pairs.into_iter().partition(|pair| is_held[pair.1]);
            all.pairs[0].extend(&pairs);
            all.pairs[1].extend(held);
            // A group without controls of its own has no place to lend from.
            all.cohorts[arm]
                .extend((!pairs.is_empty() && !all.controls[group].0.is_empty()).then_some(Cohort { group, pairs }));
        }
        all
    }

    fn point(&self, row: usize) -> &[f32] {
        &self.points[row * self.width..][..self.width]
    }

    fn mean(&self, rows: &[usize]) -> Vec<f32> {
        let mut mean = vec![0.0; self.width];
        rows.iter().for_each(|&row| {
            mean.iter_mut().zip(self.point(row)).for_each(|(mean, value)| *mean += value / rows.len() as f32)
        });
        mean
    }

    /// The cost is the squared distance under the controls' covariance, of which only the cross term bears on a matching.
    /// Directions in which controls hardly vary are mostly noise, and must not decide a cell's fate.
    fn transport(
        &self,
        engine: &Engine,
        group: usize,
        treated: &[usize],
        rounds: usize,
        mut stream: Stream,
    ) -> Vec<Pair> {
        let (mut treated, mut blocks, (controls, mean)) = (treated.to_vec(), Vec::new(), &self.controls[group]);
        let centred =
            |rows: &[usize]| DMatrix::from_fn(self.width, rows.len(), |axis, k| self.point(rows[k])[axis] - mean[axis]);
        for _ in 0..rounds {
            treated.shuffle(&mut stream);
            for after in treated.chunks(treated.len().div_ceil(treated.len().div_ceil(BLOCK))) {
                let drawn: Vec<usize> = controls.sample(&mut stream, after.len()).copied().collect();
                let before: Vec<usize> = drawn.into_iter().cycle().take(after.len()).collect();
                blocks.push((before, after.to_vec()));
            }
        }
        let matched = engine.map(blocks, |(before, after)| {
            let (ends, starts) = (centred(&after), centred(&before));
            let likeness = (ends.transpose() * &starts) * (starts.transpose() * &starts);
            let partners = assign(after.len(), |a, b| -likeness[(a, b)]);
            after.into_iter().zip(partners).map(|(after, partner)| (before[partner], after)).collect::<Vec<_>>()
        });
        matched.concat()
    }

    /// A pair of the data's own, for training or for validation.
    pub fn pick(&self, held_out: bool, stream: &mut Stream) -> Pair {
        let side = [held_out, !held_out]
            .into_iter()
            .map(|side| &self.pairs[usize::from(side)])
            .find(|pairs| !pairs.is_empty());
        let pair = *side.and_then(|pairs| pairs.choose(stream)).expect("a row is treated");
        if stream.uniform() < UNTREATED { (pair.0, pair.0) } else { pair }
    }

    /// At times, the arm of the row `after` for a group that never had it, as the groups nearest to that responded.
    /// Left to itself, a network would do anything at all there.
    pub fn borrow(&self, after: usize, stream: &mut Stream) -> Option<Loan> {
        let cohorts = &self.cohorts[self.design.arms[after].filter(|_| stream.uniform() < BORROWING.0)?];
        let lacks = |group: &usize| cohorts.binary_search_by_key(group, |cohort| cohort.group).is_err();
        let group = (0..BORROWING.1).map(|_| stream.random_range(0..self.controls.len())).find(lacks)?;
        let before = *self.controls[group].0.choose(stream)?;
        let distances: Vec<f32> = cohorts
            .iter()
            .map(|cohort| squared_distance(self.point(before), &self.controls[cohort.group].1) + 1e-12)
            .collect();
        let least = distances.iter().copied().reduce(f32::min)?;
        let cohort = &cohorts[stream
            .choose(&distances.iter().map(|distance| (least / distance).powi(NEARNESS / 2)).collect::<Vec<_>>())];
        let moved = self.point(before).iter().zip(&self.controls[group].1).zip(&self.controls[cohort.group].1);
        let moved: Vec<f32> = moved.map(|((value, own), other)| value - own + other).collect();
        let gap = |pair: &Pair| squared_distance(self.point(pair.0), &moved);
        let lender = (0..CANDIDATES)
            .filter_map(|_| cohort.pairs.choose(stream).copied())
            .min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        Some(Loan { before, lender })
    }
}
