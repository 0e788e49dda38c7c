//! One of several parts of a job's samples, for separate machines to draw.

use std::{ops::Range, str::FromStr};

use crate::{Result, error::require};

/// Part `index` of `count`, from 1. The parts in order are the whole job's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1 to `count`.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Shard {
    /// The whole job.
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    pub(crate) fn check(self, total: usize) -> Result<()> {
        let Self { index, count } = self;
        require((1..=count).contains(&index), format!("--shard {index}/{count}: shards count from 1 to {count}"))?;
        require(count <= total, format!("--shard {index}/{count}: there are only {total} samples to share out"))
    }

    /// Its samples. They depend on nothing about the machine.
    pub(crate) fn of(self, total: usize) -> Range<usize> {
        let end = |index: usize| (total as u128 * index as u128 / self.count as u128) as usize;
        end(self.index - 1)..end(self.index)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parse = |(index, count): (&str, &str)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?));
        match text.split_once('/').and_then(parse) {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 1 to N, such as 1/4".into()),
        }
    }
}
