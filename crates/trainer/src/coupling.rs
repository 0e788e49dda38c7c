//! Flow matching with noise paired to data by optimal transport (Tong et al. 2024), which straightens the paths.
//!
//! Pairing across conditions would give each a skewed noise (Cheng and Schwing 2025). So a pairing is a permutation among
//! examples with the same categories and nearby numbers. A pool of examples serves many steps, which keeps such blocks large.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use burn::tensor::Tensor;
use rand::seq::SliceRandom;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::{Examples, Parameter, Slot};

use crate::{
    Batch, Error, FlowMatching, Objective,
    assignment::{assign, squared_distance},
};

/// The examples in a pool, unless they would hold over this many values.
const POOL: (usize, usize) = (8192, 1 << 22);
/// How often each serves, at a new time.
const USES: usize = 3;
/// The most examples in one assignment.
const BLOCK: usize = 192;
/// The cost of a squared gap between conditions, beside that between noise and data.
const APART: f32 = 25.0;
/// The share of examples at t = 0, where a single step starts.
const AT_START: f32 = 0.15;

/// Trains a flow on paired noise.
pub struct Coupled<'a> {
    matching: FlowMatching<'a>,
    seed: u64,
    /// The examples in a step and in a pool.
    sizes: (usize, usize),
    /// By number. Validation's has none.
    pools: Mutex<BTreeMap<Option<u64>, Arc<OnceLock<Examples>>>>,
}

impl<'a> Coupled<'a> {
    /// For steps of `batch` examples.
    pub fn new(matching: FlowMatching<'a>, seed: u64, batch: usize) -> Self {
        let pool = POOL.0.min(POOL.1 / matching.flow.network.inputs).max(1).next_multiple_of(batch);
        Self { matching, seed, sizes: (batch, pool), pools: Mutex::default() }
    }

    fn steps_per_pool(&self) -> u64 {
        (USES * self.sizes.1 / self.sizes.0) as u64
    }

    fn pool(&self, number: Option<u64>) -> Arc<OnceLock<Examples>> {
        let mut pools = self.pools.lock().expect("no holder panics");
        pools.retain(|kept, _| kept.zip(number).is_none_or(|(kept, number)| kept + 1 >= number));
        let pool = pools.entry(number).or_default().clone();
        drop(pools);
        pool.get_or_init(|| self.draw(number));
        pool
    }

    fn draw(&self, number: Option<u64>) -> Examples {
        let mut stream = Stream::new(self.seed, Purpose::Pairing).child(number.unwrap_or(u64::MAX));
        let size = if number.is_some() { self.sizes.1 } else { self.validation_size() };
        let batch = Batch { stream: stream.clone(), size, held_out: number.is_none(), ..Batch::default() };
        let mut pool = self.matching.examples(&batch, 0..size);
        let conditions = &self.matching.flow.network.conditions;
        let mut kinds = BTreeMap::<Vec<u32>, Vec<usize>>::new();
        for (k, given) in pool.given.iter().enumerate() {
            let kind = |(slot, span): (&Slot, Range<usize>)| match slot {
                _ if given[span.start].is_nan() => u32::MAX,
                Slot::Category(_) => given[span.start] as u32,
                Slot::Vector(_) => 0,
            };
            kinds.entry(conditions.0.iter().zip(conditions.spans()).map(kind).collect()).or_default().push(k);
        }
        for (kind, mut members) in kinds {
            let spans = conditions.0.iter().zip(conditions.spans()).zip(kind);
            let numbers = spans
                .filter(|((slot, _), kind)| matches!(slot, Slot::Vector(_)) && *kind == 0)
                .flat_map(|((_, span), _)| span);
            members.shuffle(&mut stream);
            self.pair(&mut pool, &mut members, &numbers.collect::<Vec<_>>());
        }
        pool
    }

    /// Halves `members` along their most varied condition until they are few, then permutes their noise.
    /// `numbers` are the places of their numeric conditions.
    fn pair(&self, pool: &mut Examples, members: &mut [usize], numbers: &[usize]) {
        if members.len() > BLOCK {
            let spread = |place: &&usize| {
                let values = || members.iter().map(|&k| pool.given.row(k)[**place]);
                let mean = values().sum::<f32>() / members.len() as f32;
                values().map(|value| (value - mean).powi(2)).sum::<f32>().to_bits()
            };
            if let Some(&place) = numbers.iter().max_by_key(spread) {
                members.sort_by(|&a, &b| pool.given.row(a)[place].total_cmp(&pool.given.row(b)[place]));
            }
            let (low, high) = members.split_at_mut(members.len() / 2);
            return [low, high].into_iter().for_each(|half| self.pair(pool, half, numbers));
        }
        // A category's path assumes noise of its own, so only real values have a say.
        let (reals, dim) = (self.matching.flow.reals, self.matching.flow.network.inputs);
        let point = |k: usize, values: Vec<f32>| {
            [values, numbers.iter().map(|&place| APART.sqrt() * pool.given.row(k)[place]).collect()].concat()
        };
        let data: Vec<_> = members.iter().map(|&k| point(k, pool.x1[k * dim..][..reals].into())).collect();
        let noise: Vec<_> = members.iter().map(|&k| point(k, pool.noise[k].clone().normals(reals).collect())).collect();
        let partners = assign(members.len(), |a, b| squared_distance(&data[a], &noise[b]));
        let streams: Vec<Stream> = partners.into_iter().map(|partner| pool.noise[members[partner]].clone()).collect();
        members.iter().zip(streams).for_each(|(&k, stream)| pool.noise[k] = stream);
    }
}

impl Objective for Coupled<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.matching.parameters()
    }

    fn tokens(&self) -> usize {
        self.matching.tokens()
    }

    fn keeps_early(&self) -> bool {
        self.matching.keeps_early()
    }

    fn prepares_every(&self) -> Option<u64> {
        Some(self.steps_per_pool())
    }

    fn prepare(&self, step: u64) {
        self.pool(Some(step / self.steps_per_pool()));
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (pool, flow) =
            (self.pool((!batch.held_out).then(|| batch.step / self.steps_per_pool())), self.matching.flow);
        let (pool, dim, mut examples) = (pool.get().expect("it was drawn"), flow.network.inputs, Examples::default());
        for k in part {
            let at = (batch.step as usize * batch.size + k) % pool.noise.len();
            examples.x1.extend(&pool.x1[at * dim..][..dim]);
            examples.given.push(pool.given.row(at));
            examples.noise.push(pool.noise[at].clone());
            examples.times.push(((batch.stream.child(k as u64).uniform() - AT_START) / (1.0 - AT_START)).max(0.0));
        }
        Ok(flow.with(weights).loss(examples))
    }
}
