//! The processes that train one run together. Without the `mpi` feature there is only ever one.

use std::{fmt::Debug, ops::Range};

use burn::tensor::Tensor;

use crate::{download, upload};

/// What carries values between ranks.
pub(crate) trait Link: Debug + Send + Sync {
    /// Replaces each value by its sum over the ranks.
    fn add_up(&self, values: &mut [f32]);

    /// Replaces the bytes by the leader's.
    fn broadcast(&self, bytes: &mut Vec<u8>);

    /// See [`World::set_busy`].
    fn set_busy(&self, is_busy: bool);
}

/// This process's place among the ranks of a job. Every rank must make the same exchanges in the same order.
#[derive(Debug)]
pub struct World {
    pub(crate) rank: usize,
    pub(crate) ranks: usize,
    /// Its place among the ranks on its own machine.
    pub(crate) local_rank: usize,
    pub(crate) link: Option<Box<dyn Link>>,
}

impl World {
    pub(crate) const ALONE: Self = Self { rank: 0, ranks: 1, local_rank: 0, link: None };

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Whether this is the one rank that decides and writes.
    pub fn is_leader(&self) -> bool {
        self.rank == 0
    }

    /// This rank's part of `0..total`. It may be empty.
    pub fn share(&self, total: usize) -> Range<usize> {
        self.rank * total / self.ranks..(self.rank + 1) * total / self.ranks
    }

    /// While others may be waiting for it, a rank that leaves takes the whole job with it.
    pub fn set_busy(&self, is_busy: bool) {
        self.link.iter().for_each(|link| link.set_busy(is_busy && self.ranks > 1));
    }

    /// The sum of every rank's values.
    pub fn sum<V: AsMut<[f32]>>(&self, mut values: V) -> V {
        self.link.iter().for_each(|link| link.add_up(values.as_mut()));
        values
    }

    /// The leader's bytes.
    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.link.iter().for_each(|link| link.broadcast(&mut bytes));
        bytes
    }

    /// The leader's value, in single precision if there are other ranks.
    pub fn agree(&self, value: f64) -> f64 {
        if self.ranks == 1 { value } else { self.sum([if self.is_leader() { value as f32 } else { 0.0 }])[0].into() }
    }

    /// The sum of every rank's matrices, in one exchange through the host.
    pub fn sum_matrices(&self, all: Vec<Tensor<2>>) -> Vec<Tensor<2>> {
        if self.ranks == 1 {
            return all;
        }
        let flat = Tensor::cat(all.iter().map(|matrix| matrix.clone().reshape([1, -1])).collect(), 1);
        let mut sums = &self.sum(download(flat))[..];
        let take = |matrix: &Tensor<2>| {
            let [rows, columns] = matrix.dims();
            upload(sums.split_off(..rows * columns).expect("as many as were sent").into(), rows, &matrix.device())
        };
        all.iter().map(take).collect()
    }

    /// The leader's matrices.
    pub fn agree_on_matrices(&self, all: Vec<Tensor<2>>) -> Vec<Tensor<2>> {
        self.sum_matrices(if self.is_leader() { all } else { all.iter().map(Tensor::zeros_like).collect() })
    }
}
