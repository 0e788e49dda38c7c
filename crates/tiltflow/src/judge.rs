//! Real rows, and a classifier of them, by which a sweep judges samples.

use tiltflow_data::Dataset;
use tiltflow_kernels::{Purpose, Stream, download, upload};
use tiltflow_metrics::Points;
use tiltflow_model::{Classifier, Mixture, TrainedClassifier};
use tiltflow_trainer::{Classification, Method, Rows, Settings};

use crate::{
    Model, Observer, Request, Result,
    classifier::Blueprint,
    error::require,
    observer::Quiet,
    output::Batches,
    run_folder::{CLASSIFIER, Manifest, read_json},
    sample::Job,
    steering::event,
};

/// The real data, and what judges samples.
pub(crate) enum Truth<'a> {
    Exact(&'a Mixture),
    /// The classifier is a new one, so that guidance is never judged by what it follows.
    Data(Box<(Dataset, TrainedClassifier)>),
}

impl Model<'_> {
    pub(crate) fn train_judge(&self, observer: &dyn Observer) -> Result<(Dataset, TrainedClassifier)> {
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
            batch: if network.unet.is_some() { 32 } else { 256 },
            method: Method::Adamw,
            rate: 0.003,
            decay: 0.1,
            steps: Some(1000),
            seconds: None,
        };
        let weights = self.train_aside(&objective, settings, &Quiet(observer))?;
        let judge = tiltflow_trainer::classifier(&flow, &network, &self.codec, weights);
        Ok((dataset, judge))
    }

    /// At most `count` real rows of the matching classes, in model units, unless there are too few to judge by.
    pub(crate) fn real_rows(&self, truth: &Truth, matches: &[bool], count: usize) -> Option<Points> {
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
    pub(crate) fn judge(
        &self,
        truth: &Truth,
        request: &Request,
        matches: &[bool],
        observer: &dyn Observer,
    ) -> Result<(Points, f64)> {
        let (width, device) = (self.codec.headings.len(), self.engine.device());
        let values = Job::new(self, request, &Quiet(observer))?.collect(&(0..width).collect::<Vec<_>>())?.0;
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
        let (event, dim) = ([upload(event(matches).to_vec(), 1, device)], self.field.dim());
        let chances = self.collect_chunks((request.n, self.chunk_rows(request.n)), &Quiet(observer), |rows| {
            let x = upload(x[rows.start * dim..rows.end * dim].to_vec(), rows.len(), device);
            Ok(download(judge.log_chances(x, &1.0.into(), &event).remove(0).exp()))
        })?;
        Ok((points, chances.into_iter().map(f64::from).sum::<f64>() / request.n as f64))
    }
}
