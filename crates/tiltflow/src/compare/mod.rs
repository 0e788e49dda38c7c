//! Samples against real rows.

mod cells;
mod effects;
mod images;
mod page;
mod tables;

use std::{fmt, path::Path};

use rayon::prelude::*;
use serde::Serialize;
use tiltflow_data::{Content, Heading, Source, Table, is_array, names};
use tiltflow_metrics::{
    Memorisation, Variable, detection_auc, marginal_error, memorisation, pair_error, sliced_wasserstein,
};

pub use self::cells::{Case, CellComparison, GeneEffect, Standings, compare_cells};
use crate::{Engine, Observer, Result, plot::Picture};

/// Pairs are compared among this many columns, evenly spaced.
const MOST_PAIRED: usize = 100;
/// The cells on each side that pairs, the classifier and the Wasserstein distance look at.
const MOST_CELLS: usize = 2_000_000;

/// A figure, beside what resampled real rows score, which is the noise of this many rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figure {
    /// The samples' figure.
    pub value: f64,
    /// A perfect model's figure.
    pub ideal: f64,
}

/// The error of one column or pair of columns, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Discrepancy {
    /// The column's name, or the two names.
    pub columns: Vec<String>,
    /// The error.
    pub error: f64,
    #[serde(skip)]
    positions: Vec<usize>,
}

/// How well samples match real rows. The guide to tables defines each figure.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The number of real rows.
    pub real_rows: usize,
    /// The number of samples.
    pub sample_rows: usize,
    /// The mean error of single columns.
    pub marginal_error: Figure,
    /// The mean error of pairs of columns.
    pub pair_error: Figure,
    /// How well a classifier tells the two apart: 0.5 is not at all, and 1 is always.
    pub detection_auc: f64,
    /// The sliced Wasserstein distance, in standard deviations.
    pub sliced_wasserstein: Figure,
    /// Whether samples copy real rows.
    pub memorisation: Memorisation,
    /// Each column, worst first.
    pub columns: Vec<Discrepancy>,
    /// Each pair, worst first.
    pub pairs: Vec<Discrepancy>,
    #[serde(skip)]
    headings: Vec<Heading>,
    #[serde(skip)]
    variables: Vec<Variable>,
    #[serde(skip)]
    files: [std::path::PathBuf; 2],
    #[serde(skip)]
    sheet: Option<Picture>,
}

/// Both files as the same columns.
struct Sides {
    headings: Vec<Heading>,
    variables: Vec<Variable>,
    /// Some of each, if they are images.
    sheet: Option<Picture>,
}

/// Compares the columns that two tables share, or two sets of images. `real` names the real file, and settles anything ambiguous in it.
pub fn compare(
    real: &Source,
    samples: impl AsRef<Path>,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<Comparison> {
    let files = [real.path.clone(), samples.as_ref().into()];
    engine.install(|| {
        let Sides { headings, variables: all, sheet } = match Content::read(real)? {
            Content::Images(images) if files[1].is_dir() || is_array(&files[1]) => {
                images::read(images, &files[1], observer)?
            }
            Content::Images(_) if real.path.is_dir() => {
                return Err(crate::Error::in_file(&files[1], "a folder of images is compared with a folder or a .npy"));
            }
            Content::Images(_) => tables::read(Table::read(&real.path, real)?, real, &files[1], observer)?,
            Content::Table(table) => tables::read(table, real, &files[1], observer)?,
        };
        let variables = Variable::thinned(&all, (MOST_CELLS / all.len()).clamp(2000, 50_000));
        let paired: Vec<usize> = (0..all.len()).step_by(all.len().div_ceil(MOST_PAIRED)).collect();
        let discrepancy = |positions: Vec<usize>, error| Discrepancy {
            columns: positions.iter().map(|&k| headings[k].name.clone()).collect(),
            error,
            positions,
        };
        let measure = |all: &[Variable], thinned: &[Variable]| {
            let columns = all
                .par_iter()
                .enumerate()
                .map(|(k, variable)| discrepancy(vec![k], marginal_error(variable)))
                .collect();
            let pairs = pair_error(&paired.iter().map(|&k| thinned[k].clone()).collect::<Vec<_>>());
            let pairs =
                pairs.into_iter().map(|((i, j), error)| discrepancy(vec![paired[i], paired[j]], error)).collect();
            let [real, made] = Variable::points(thinned);
            (worst_first(columns), worst_first(pairs), sliced_wasserstein(&real, &made))
        };
        let ideal = Variable::ideal(&all);
        let ideal =
            measure(&ideal, &Variable::thinned(&ideal, variables[0].values.iter().map(Vec::len).max().unwrap_or(0)));
        let (columns, pairs, distance) = measure(&all, &variables);
        let mean = |found: &[Discrepancy]| {
            found.iter().map(|found| found.error).sum::<f64>() / found.len().max(1) as f64 + 0.0
        };
        Ok(Comparison {
            real_rows: all[0].values[0].len(),
            sample_rows: all[0].values[1].len(),
            marginal_error: Figure { value: mean(&columns), ideal: mean(&ideal.0) },
            pair_error: Figure { value: mean(&pairs), ideal: mean(&ideal.1) },
            detection_auc: detection_auc(&variables),
            sliced_wasserstein: Figure { value: distance, ideal: ideal.2 },
            memorisation: memorisation(&all),
            columns,
            pairs,
            headings,
            variables,
            files,
            sheet,
        })
    })
}

fn worst_first(mut found: Vec<Discrepancy>) -> Vec<Discrepancy> {
    found.sort_by(|a, b| b.error.total_cmp(&a.error));
    found
}

impl Comparison {
    /// Each headline figure as its name, its value, and what a perfect model would score.
    fn headlines(&self) -> [[String; 3]; 6] {
        let (percent, Memorisation { copies, real_copies, closer }) =
            (|share: f64| format!("{:.2}%", 100.0 * share), self.memorisation);
        let plain = |value: f64| format!("{value:.3}");
        [
            ["marginal error".into(), percent(self.marginal_error.value), percent(self.marginal_error.ideal)],
            ["pair error".into(), percent(self.pair_error.value), percent(self.pair_error.ideal)],
            ["detection AUC".into(), plain(self.detection_auc), plain(0.5)],
            ["sliced Wasserstein".into(), plain(self.sliced_wasserstein.value), plain(self.sliced_wasserstein.ideal)],
            ["copies of real rows".into(), percent(copies), percent(real_copies)],
            ["closer than real rows".into(), plain(closer), plain(0.5)],
        ]
    }

    fn verdict(&self) -> &'static str {
        let Memorisation { copies, real_copies, closer } = self.memorisation;
        let noise = 1.0 / (self.real_rows.min(self.sample_rows).min(2000) as f64).sqrt();
        if closer > 0.55 + noise || copies > 0.01 + 2.0 * real_copies {
            "The samples lie closer to the real rows than new rows would: the model has memorised some of them."
        } else {
            "There is no sign of memorisation."
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{} samples against {} real rows, in {} columns\n",
            self.sample_rows,
            self.real_rows,
            self.columns.len()
        )?;
        writeln!(out, "{:22} {:>8} {:>8}", "", "samples", "ideal")?;
        self.headlines()
            .iter()
            .try_for_each(|[name, value, ideal]| writeln!(out, "{name:22} {value:>8} {ideal:>8}"))?;
        for (title, found) in
            [("columns", &self.columns), ("pairs", &self.pairs)].into_iter().filter(|(_, found)| !found.is_empty())
        {
            let worst: Vec<String> = found
                .iter()
                .take(3)
                .map(|found| format!("{} {:.1}%", found.columns.join(" × "), 100.0 * found.error))
                .collect();
            write!(out, "\nworst {title}: {}", names::list(&worst))?;
        }
        write!(out, "\n{}", self.verdict())
    }
}
