//! Fidelity against diversity, over a range of guidance scales.

use std::{fmt, path::Path, time::Instant};

use serde::Serialize;
use tiltflow_data::{Dataset, extension};
use tiltflow_kernels::{Purpose, Stream, download, upload};
use tiltflow_metrics::{Points, entropy, share_within};
use tiltflow_model::{Classifier, Mixture, TrainedClassifier};
use tiltflow_trainer::{Classification, Method, Monitor, Outcome, Rows, Settings, Training};

use crate::{
    Error, Model, Observer, Request, Result, Silent, Status,
    classifier::Blueprint,
    error::require,
    model::Origin,
    output::protect,
    plot,
    run_folder::{CLASSIFIER, Manifest, read_json},
    sample::Job,
    steering::event,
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

/// The real data, and what judges samples.
enum Truth<'a> {
    Exact(&'a Mixture),
    /// The classifier is a new one, so that guidance is never judged by what it follows.
    Data(Box<(Dataset, TrainedClassifier)>),
}

impl Model<'_> {
    /// Runs `request` at each scale. If it gives nothing, each level of the first category is asked for in turn.
    /// A run's training data must still be where its config said.
    pub fn sweep(&self, request: &Request, scales: &[f32], observer: &dyn Observer) -> Result<Sweep> {
        require((10..=MAX_ROWS).contains(&request.n), format!("a sweep's -n must be from 10 to {MAX_ROWS}"))?;
        let requests = self.conditions_to_sweep(request)?;
        let at = |request: &Request, scale: f32| request.clone().guidance(scale);
        for (k, (request, &scale)) in
            requests.iter().flat_map(|request| scales.iter().map(move |scale| (request, scale))).enumerate()
        {
            Job::new(self, &at(request, scale), if k == 0 { observer } else { &Silent })?;
        }
        let truth = match &self.origin {
            Origin::Mixture(mixture) => Truth::Exact(mixture),
            Origin::Run => Truth::Data(self.train_judge(observer)?.into()),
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

    fn train_judge(&self, observer: &dyn Observer) -> Result<(Dataset, TrainedClassifier)> {
        let Manifest { config, flow, codec, fingerprint, .. } = Manifest::read(&self.path)?;
        let mut dataset = Dataset::reload(&config.data, &codec, fingerprint)?;
        if self.classifier.is_some()
            && let Some(labels) = read_json::<Blueprint>(&self.path.join(CLASSIFIER))?.labels
        {
            dataset = labels.attach(&dataset)?;
        }
        require(dataset.codec == self.codec, "the classifier's labels have changed since it was trained")?;
        let (Blueprint { network, .. }, split) =
            (Blueprint::new(&flow, &self.codec, None)?, dataset.split(&mut Stream::new(0, Purpose::Split)));
        let objective = Classification::new(&flow, &network, Rows { dataset: &dataset, split: &split }, true);
        let settings = Settings {
            seed: 0,
            batch: 256,
            method: Method::Adamw,
            rate: 0.003,
            decay: 0.1,
            steps: Some(1000),
            seconds: None,
        };
        let scratch = tempfile::tempdir().map_err(Error::io("a temporary folder"))?;
        let mut training = Training::open(
            self.engine,
            &objective,
            settings,
            &scratch.path().join("checkpoint"),
            &scratch.path().join("weights"),
        )?;
        if training.run(Instant::now(), &mut Quiet(observer))? == Outcome::Interrupted {
            return Err(Error::Interrupted);
        }
        let judge = tiltflow_trainer::classifier(&flow, &network, &self.codec, training.best().to_vec());
        Ok((dataset, judge))
    }

    /// At most `count` real rows of the matching classes, in model units, unless there are too few to judge by.
    fn real_rows(&self, truth: &Truth, matches: &[bool], count: usize) -> Option<Points> {
        let (mut stream, classes) = (Stream::new(0, Purpose::Validation), self.codec.combinations.iter().zip(matches));
        let x: Vec<f32> = match truth {
            Truth::Exact(mixture) => {
                let weights: Vec<f32> =
                    classes.map(|(class, &is_match)| if is_match { class.share as f32 } else { 0.0 }).collect();
                matches.contains(&true).then(|| {
                    (0..count).flat_map(|_| mixture.component(stream.choose(&weights)).draw(&mut stream)).collect()
                })?
            }
            Truth::Data(data) => {
                let wanted: std::collections::HashSet<&Vec<u32>> =
                    classes.filter(|(_, is_match)| **is_match).map(|(class, _)| &class.levels).collect();
                let levels = |row: usize| self.codec.levels_of(data.0.given(row)).collect::<Vec<_>>();
                let rows: Vec<usize> = (0..data.0.rows()).filter(|&row| wanted.contains(&levels(row))).collect();
                data.0.draw(
                    &rand::seq::IndexedRandom::sample(&rows[..], &mut stream, count).copied().collect::<Vec<_>>(),
                    &mut stream,
                )
            }
        };
        (x.len() >= 10 * self.field.dim()).then(|| Points::new(x, self.field.dim()))
    }

    /// Samples as they would be written, encoded again, and the mean probability of the matching classes.
    fn judge(
        &self,
        truth: &Truth,
        request: &Request,
        matches: &[bool],
        observer: &dyn Observer,
    ) -> Result<(Points, f64)> {
        let (width, device) = (self.codec.headings.len(), self.engine.device());
        let values = Job::new(self, request, &Quiet(observer))?.collect(&(0..width).collect::<Vec<_>>())?;
        let encoded = self.codec.encode(request.n, |row, column| values[row * width + column]);
        let mut stream = Stream::new(1, Purpose::Validation);
        let mut x = encoded.draw_rows(0..request.n, &mut stream);
        let points = Points::new(x.clone(), self.field.dim());
        for row in x.chunks_exact_mut(self.field.dim()) {
            self.field.lift(row, &mut stream);
        }
        let judge: &dyn Classifier = match truth {
            Truth::Exact(mixture) => *mixture,
            Truth::Data(data) => &data.1,
        };
        let log_chances = judge
            .log_chances(upload(x, request.n, device), &1.0.into(), &[upload(event(matches).to_vec(), 1, device)])
            .remove(0);
        Ok((points, download(log_chances.exp()).into_iter().map(f64::from).sum::<f64>() / request.n as f64))
    }
}

/// Passes on only the wish to stop.
struct Quiet<'a>(&'a dyn Observer);

impl Observer for Quiet<'_> {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }
}

impl Monitor for Quiet<'_> {
    fn should_stop(&mut self) -> bool {
        self.0.should_stop()
    }
}
