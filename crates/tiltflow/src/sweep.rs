//! Fidelity against diversity, over a range of guidance scales.

use std::{fmt, path::Path};

use serde::Serialize;
use tiltflow_data::extension;
use tiltflow_metrics::{Points, entropy, share_within};

use crate::{
    Error, Model, Observer, Request, Result, Silent, Status,
    error::require,
    judge::Truth,
    model::Origin,
    output::{Batches, protect},
    plot,
    sample::Job,
};

/// Neighbours are found by brute force.
const MAX_ROWS: usize = 10_000;
const MOST_CLASSES: usize = 20;

/// The figures at one guidance scale, averaged over the conditions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tradeoff {
    /// The scale S.
    pub guidance: f32,
    /// Fidelity: the condition's mean probability, under a classifier of the real rows.
    pub probability: f64,
    /// Fidelity: the share of samples that lie among real rows with the condition.
    pub precision: f64,
    /// Diversity: the samples' entropy less that of as many real rows with the condition, in nats.
    pub entropy: f64,
    /// Diversity: the share of those real rows that lie among samples.
    pub recall: f64,
}

/// A row of figures for each scale.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sweep(pub Vec<Tradeoff>);

impl fmt::Display for Sweep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "guidance  probability  precision  entropy  recall")?;
        self.0.iter().try_for_each(|Tradeoff { guidance, probability, precision, entropy, recall }| {
            write!(out, "\n{guidance:>8}  {probability:>11.3}  {precision:>9.3}  {entropy:>7.2}  {recall:>6.3}")
        })
    }
}

impl Sweep {
    /// Refuses a path that [`Sweep::plot`] would, so that a long sweep need not be run to find out.
    pub fn check_plot(path: &Path) -> Result<()> {
        require(extension(path) == "png", "the plot must end in .png").and_then(|()| protect(Some(path), []))
    }

    /// Writes the figures as a `.png` plot.
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_plot(path.as_ref()).and_then(|()| plot::tradeoffs(&self.0).save(path.as_ref()))
    }
}

impl Model<'_> {
    /// Runs `request` at each scale. If it gives nothing, each level of the first category is asked for in turn.
    /// A run's training data must still be where its config said.
    pub fn sweep(&self, request: &Request, scales: &[f32], observer: &dyn Observer) -> Result<Sweep> {
        require((10..=MAX_ROWS).contains(&request.n), format!("a sweep's -n must be from 10 to {MAX_ROWS}"))?;
        require(
            self.latent.is_none() && !self.flow.anchored,
            "a sweep is not for a latent flow, or one with data.treatment",
        )?;
        require(request.shard == crate::Shard::WHOLE, "a sweep has no shards")?;
        let requests = self.conditions_to_sweep(request)?;
        let at = |request: &Request, scale: f32| request.clone().guidance(scale);
        for (k, (request, &scale)) in
            requests.iter().flat_map(|request| scales.iter().map(move |scale| (request, scale))).enumerate()
        {
            Job::new(self, &at(request, scale), if k == 0 { observer } else { &Silent })?;
        }
        let truth = match &self.origin {
            Origin::Mixture(mixture) => Truth::Exact(mixture),
            Origin::Run(_) => Truth::Data(self.train_judge(observer)?.into()),
        };
        let (mut sweep, mut judged): (Vec<Tradeoff>, _) =
            (scales.iter().map(|&guidance| Tradeoff { guidance, ..Tradeoff::default() }).collect(), 0.0);
        for (done, request) in requests.iter().enumerate() {
            let job = Job::new(self, request, &Silent)?;
            let given = job.steering.query.encoded(&self.codec, 0);
            require(
                job.total() == request.n && job.steering.prior(&given).is_some(),
                "a sweep takes one row of conditions, all of them categories",
            )?;
            let matches = job.steering.matches(&given, true);
            let Some(real) = self.real_rows(&truth, &matches, request.n) else { continue };
            judged += 1.0;
            let real_entropy = entropy(&real);
            for row in &mut sweep {
                let (made, probability) = self.judge(&truth, &at(request, row.guidance), &matches, observer)?;
                // The entropy estimate's bias depends on the number of points, so both sides use the same.
                let few = Points::new(made.rows().take(real.rows().len()).flatten().copied().collect(), made.width());
                row.probability += probability;
                row.precision += share_within(&made, &real);
                row.entropy += entropy(&few) - real_entropy;
                row.recall += share_within(&real, &made);
            }
            observer.status(Status {
                done: Some((done + 1) as f64 / requests.len() as f64),
                count: ((done + 1) * scales.len() * request.n) as u64,
                loss: None,
            });
        }
        require(judged > 0.0, "a sweep needs at least ten real rows with the condition")?;
        for Tradeoff { probability, precision, entropy, recall, .. } in &mut sweep {
            [probability, precision, entropy, recall].into_iter().for_each(|sum| *sum /= judged);
        }
        Ok(Sweep(sweep))
    }

    fn conditions_to_sweep(&self, request: &Request) -> Result<Vec<Request>> {
        if !request.given.is_empty() || request.compose.is_some() || request.given_file.is_some() {
            return Ok(vec![request.clone()]);
        }
        let first = self
            .codec
            .categories()
            .find_map(|(condition, _)| Some((condition, &self.codec.headings[condition.column?])));
        let (condition, heading) =
            first.ok_or_else(|| Error::Invalid("a sweep needs a model with a categorical condition".into()))?;
        let levels = condition.coding.levels().iter().flatten().take(MOST_CLASSES);
        Ok((0..)
            .zip(levels)
            .map(|(k, &level)| {
                request.clone().given(&condition.name, heading.show(level)).seed(request.seed.wrapping_add(k))
            })
            .collect())
    }
}
