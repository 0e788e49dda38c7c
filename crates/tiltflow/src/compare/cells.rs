//! Predicted cells against treated ones, beside two baselines.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use serde::Serialize;
use tiltflow_data::{Cells, Counts, Depths, Design, Source, names};
use tiltflow_metrics::{Agreement, Points, Population};
use tiltflow_trainer::latent::principal_axes;

use crate::{Engine, Error, Observer, Result};

const COMPONENTS: usize = 30;
/// The cells of each population that the energy distance looks at.
const MOST_POINTS: usize = 2000;

/// The figures of a model and of the baselines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Standings {
    /// The samples.
    pub model: Agreement,
    /// The controls as they are.
    pub no_change: Option<Agreement>,
    /// The controls, moved by the treatment's mean change in the most similar other group, or else by the other treatments'.
    pub mean_shift: Option<Agreement>,
}

/// One gene's response, in logged counts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GeneEffect {
    /// Its name.
    pub gene: String,
    /// The true and the predicted change of its mean.
    pub change: [f64; 2],
    /// Those as effect sizes: Cohen's d.
    pub effect: [f64; 2],
}

/// One treatment of one group.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Case {
    /// The treatment and the group.
    pub name: String,
    /// The figures.
    #[serde(flatten)]
    pub standings: Standings,
    /// Each gene, with the largest true effect first.
    pub genes: Vec<GeneEffect>,
}

/// How well predicted cells match real ones. The guide to cells defines each figure.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CellComparison {
    /// The mean over the cases.
    #[serde(flatten)]
    pub standings: Standings,
    /// Each treatment and group that both files hold.
    pub cases: Vec<Case>,
    #[serde(skip)]
    pub(super) files: [std::path::PathBuf; 2],
}

/// The rows of each group and arm, by name. Controls have no arm.
type Cohorts = BTreeMap<(String, Option<String>), Vec<usize>>;

fn cohorts(cells: &Cells, source: &Source) -> Result<Cohorts> {
    let (design, mut all) =
        (Design::read(&[&cells.table()?], &Source { path: cells.path.clone(), ..source.clone() })?, Cohorts::new());
    for row in 0..cells.counts.rows() {
        let key = |design: &Design| {
            (design.group_names[design.groups[row]].clone(), design.arms[row].map(|arm| design.arm_names[arm].clone()))
        };
        all.entry(design.as_ref().map_or((String::new(), Some("all cells".into())), key)).or_default().push(row);
    }
    Ok(all)
}

/// Logged counts at the real cells' median depth, and their principal components.
struct Lens {
    depth: f32,
    axes: Vec<f32>,
    width: usize,
}

impl Lens {
    fn project(&self, values: impl Iterator<Item = (usize, f32)>) -> Vec<f32> {
        let mut point = vec![0.0; self.width];
        values.for_each(|(gene, value)| {
            point.iter_mut().zip(&self.axes[gene * self.width..]).for_each(|(sum, axis)| *sum += value * axis)
        });
        point
    }

    fn population(&self, counts: &Counts, rows: &[usize]) -> Population {
        let [means, variances] = counts.moments(rows.iter().copied(), self.depth);
        let count = rows.len().min(MOST_POINTS);
        let points = (0..count).flat_map(|k| self.project(counts.logged(rows[k * rows.len() / count], self.depth)));
        Population { count: rows.len(), means, variances, points: Points::new(points.collect(), self.width) }
    }

    fn shifted(&self, control: &Population, shift: &[f64]) -> Population {
        let moved = self.project(shift.iter().map(|&change| change as f32).enumerate());
        let points =
            control.points.rows().flat_map(|point| point.iter().zip(&moved).map(|(value, change)| value + change));
        let means = control.means.iter().zip(shift).map(|(mean, change)| mean + change).collect();
        Population { means, points: Points::new(points.collect(), self.width), ..control.clone() }
    }
}

/// Compares the samples in one .h5ad file with the real cells, controls among them, in another.
/// The treatment, control, match and dose that `real` leaves unset are those of the model that drew the samples.
pub fn compare_cells(
    real: &Source,
    samples: impl AsRef<Path>,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<CellComparison> {
    let (cells, made, mut source) =
        (Cells::read(&real.path, real.layer.as_deref())?, Cells::read(samples.as_ref(), None)?, real.clone());
    cells.notes.iter().for_each(|note| observer.note(note));
    for (key, values) in &made.settings {
        match key.as_str() {
            "treatment" => source.treatment = source.treatment.or(values.first().cloned()),
            "control" => source.control = source.control.or(values.first().cloned()),
            "dose" => source.dose = source.dose.or(values.first().cloned()),
            "match" if source.matched.is_empty() => source.matched.clone_from(values),
            _ => {}
        }
    }
    let (truths, predictions) =
        engine.install(|| Ok::<_, Error>((cohorts(&cells, &source)?, cohorts(&made, &source)?)))?;
    let counts = Arc::new(cells.counts.named(&made.counts.genes).map_err(|cause| Error::in_file(&real.path, cause))?);
    let (depths, genes, rows) = (Depths::fit(&counts), counts.genes.len(), (0..counts.rows()).collect::<Vec<_>>());
    let width = COMPONENTS.min(genes);
    let lens = Lens {
        depth: depths.median,
        axes: principal_axes(engine, &depths.encode(counts.clone()), &rows, [genes + 1, 1], width),
        width,
    };
    let populations: BTreeMap<_, _> = truths.iter().map(|(key, rows)| (key, lens.population(&counts, rows))).collect();
    let control_of = |group: &String| populations.get(&(group.clone(), None));
    let changes: Vec<_> = (populations.iter().filter(|(key, _)| key.1.is_some()))
        .filter_map(|(key, treated)| Some((*key, treated.changes(control_of(&key.0)?))))
        .collect();

    let mut cases = Vec::new();
    for (key @ (group, arm), rows) in predictions.iter().filter(|(key, _)| key.1.is_some()) {
        let name = [arm.clone().unwrap_or_default(), group.clone()].join(", ").trim_end_matches(", ").to_string();
        let (treated, control) = (populations.get(key), control_of(group));
        let Some(treated) = treated.filter(|_| control.is_some() || source.treatment.is_none()) else {
            observer
                .note(&format!("warning: {} is left out, for want of real cells or controls", names::printable(&name)));
            continue;
        };
        let gap = |other: &String| {
            control
                .zip(control_of(other))
                .map_or(0.0, |(own, other)| own.changes(other).iter().map(|gap| gap * gap).sum())
        };
        let alike = changes.iter().filter(|(other, _)| other.1 == *arm && other.0 != *group);
        let lenders: Vec<_> = match alike.min_by(|(a, _), (b, _)| f64::total_cmp(&gap(&a.0), &gap(&b.0))) {
            Some((_, change)) => vec![change],
            None => changes
                .iter()
                .filter(|(other, _)| other.0 == *group && other.1 != *arm)
                .map(|(_, change)| change)
                .collect(),
        };
        let shift: Vec<f64> = (0..genes)
            .map(|gene| lenders.iter().map(|change| change[gene]).sum::<f64>() / lenders.len() as f64)
            .collect();
        let (predicted, judge) = (lens.population(&made.counts, rows), |side: &Population| {
            engine.install(|| side.agreement(treated, control))
        });
        let mean_shift = control.filter(|_| !lenders.is_empty()).map(|control| judge(&lens.shifted(control, &shift)));
        let standings = Standings { model: judge(&predicted), no_change: control.map(judge), mean_shift };
        cases.push(Case {
            name,
            standings,
            genes: control.map(|control| effects(&counts.genes, [treated, &predicted], control)).unwrap_or_default(),
        });
    }
    if cases.is_empty() {
        return Err(Error::in_file(
            &real.path,
            "it has no treated cells, with controls, of any treatment and group in the samples",
        ));
    }
    let mean = |side: fn(&Standings) -> Option<Agreement>| {
        Some(cases.iter().filter_map(|case| side(&case.standings)).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
            .map(|all| Agreement::mean(&all))
    };
    let standings = Standings {
        model: mean(|all| Some(all.model)).expect("a case"),
        no_change: mean(|all| all.no_change),
        mean_shift: mean(|all| all.mean_shift),
    };
    Ok(CellComparison { standings, cases, files: [real.path.clone(), samples.as_ref().into()] })
}

fn effects(genes: &[String], sides: [&Population; 2], control: &Population) -> Vec<GeneEffect> {
    let (changes, effects) = (sides.map(|side| side.changes(control)), sides.map(|side| side.effects(control)));
    let of_gene = |(k, gene): (usize, &String)| GeneEffect {
        gene: gene.clone(),
        change: [changes[0][k], changes[1][k]],
        effect: [effects[0][k], effects[1][k]],
    };
    let mut all: Vec<GeneEffect> = genes.iter().enumerate().map(of_gene).collect();
    all.sort_by(|a, b| b.effect[0].abs().total_cmp(&a.effect[0].abs()));
    all
}

impl Standings {
    /// A heading, then a row for the model and for each baseline.
    pub(super) fn table(&self) -> Vec<Vec<String>> {
        let show = |value: f64| if value.is_finite() { format!("{value:.3}") } else { "-".into() };
        let rows = [("model", Some(self.model)), ("no change", self.no_change), ("mean shift", self.mean_shift)].map(
            |(name, figures)| {
                [name.into()]
                    .into_iter()
                    .chain(figures.map_or([f64::NAN; 5], |figures| figures.values()).map(show))
                    .collect()
            },
        );
        [["", "means", "top 100", "changes", "variances", "energy"].map(String::from).into()]
            .into_iter()
            .chain(rows)
            .collect()
    }
}

impl fmt::Display for CellComparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{}",
            names::list(&self.cases.iter().map(|case| format!("({})", case.name)).collect::<Vec<_>>())
        )?;
        self.standings
            .table()
            .iter()
            .try_for_each(|row| write!(out, "\n{}", row.iter().map(|cell| format!("{cell:>11}")).collect::<String>()))
    }
}
