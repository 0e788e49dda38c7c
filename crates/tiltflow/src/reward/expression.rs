//! A formula whose names are bound to a model's columns, measures and classes.

use std::sync::Arc;

use tiltflow_data::names;
use tiltflow_kernels::{Purpose, Stream, download, upload};
use tiltflow_sampler::{
    formula::{Formula, Leaf},
    logic::Fault,
};

use super::measures::{MEASURES, Measure};
use crate::{Error, Model, Result, error::require, steering::event};

enum Term {
    Column(usize),
    Measure(Measure),
    LogChance(Arc<[f32]>),
}

pub(super) struct Expression<'a> {
    model: &'a Model<'a>,
    /// The model whose classifier is asked, if it is another.
    judge: Option<Model<'a>>,
    formula: Formula,
    terms: Vec<Term>,
}

/// A value for each row, and if asked for, its slope along each generated column of each row.
pub(super) type Sloped = (Vec<f64>, Vec<f64>);

impl<'a> Expression<'a> {
    /// It may name the headings at `columns`.
    pub fn new(model: &'a Model, text: &str, columns: &[usize], judge: Option<Model<'a>>) -> Result<Self> {
        let invalid = |fault: Fault| Error::Invalid(format!("--reward: {}", fault.render(text)));
        let mut bound = Self { model, judge, formula: Formula::parse(text).map_err(invalid)?, terms: Vec::new() };
        let terms = bound.formula.leaves.iter().map(|(leaf, span)| {
            let fault = |cause: String| Fault { span: span.clone(), cause };
            match leaf {
                Leaf::Name(name) => bound.name(name, columns).map_err(fault),
                Leaf::LogChance(written) => {
                    let codec = &bound.judge().check_judge(model).map_err(fault)?.codec;
                    let logic = written.resolve(&|(name, value)| codec.level(name, value))?;
                    let holds = codec.combinations.iter().map(|class| logic.holds(&|k| Some(class.levels[k])));
                    let matches: Vec<bool> = holds.map(|holds| holds == Some(true)).collect();
                    let term = matches.contains(&true).then(|| Term::LogChance(event(&matches)));
                    term.ok_or_else(|| fault("no class of the classifier satisfies this".into()))
                }
            }
        });
        bound.terms = terms.collect::<std::result::Result<_, _>>().map_err(invalid)?;
        let asks = bound.terms.iter().any(|term| matches!(term, Term::LogChance(_)));
        require(asks || bound.judge.is_none(), "--classifier is for a reward with logp(COL=VALUE)").map(|()| bound)
    }

    fn judge(&self) -> &Model<'a> {
        self.judge.as_ref().unwrap_or(self.model)
    }

    fn name(&self, name: &str, columns: &[usize]) -> std::result::Result<Term, String> {
        let (codec, headings) = (&self.model.codec, &self.model.codec.headings);
        let measures = MEASURES.iter().filter(|_| codec.shape.is_some());
        let known: Vec<&str> =
            measures.clone().map(|(name, _)| *name).chain(headings.iter().map(|heading| &*heading.name)).collect();
        let found = names::find("name", name, &known)?;
        match found.checked_sub(measures.count()) {
            None => Ok(Term::Measure(MEASURES[found].1)),
            Some(column) if !headings[column].is_numeric() => Err(format!(
                "{name:?} is a {}, not a number. For a category use logp(COL=VALUE), or --reward-cmd",
                headings[column].kind
            )),
            Some(column) if !columns.contains(&column) => Err(format!("{name:?} is a condition, and is not given")),
            Some(column) => Ok(Term::Column(column)),
        }
    }

    /// `rows` have a place for each of the model's headings.
    pub fn evaluate(&self, rows: &[f64], with_slopes: bool) -> Sloped {
        let (codec, mut found) = (&self.model.codec, Sloped::default());
        let (width, generated) = (codec.headings.len(), &codec.generated);
        let whole = |term: &Term| match term {
            Term::Column(_) => Sloped::default(),
            Term::LogChance(event) => self.log_chances(rows, event, with_slopes),
            Term::Measure(measure) => {
                let of_row = |row: &[f64]| {
                    let pixels: Vec<f64> = generated.iter().map(|&column| row[column]).collect();
                    measure(&pixels, codec.image().expect("a measure is of an image"))
                };
                let (values, slopes): (Vec<_>, Vec<_>) = rows.chunks_exact(width).map(of_row).unzip();
                (values, slopes.concat())
            }
        };
        let terms: Vec<(&Term, Sloped)> = self.terms.iter().map(|term| (term, whole(term))).collect();
        for (index, row) in rows.chunks_exact(width).enumerate() {
            let leaf =
                |(term, whole): &(&Term, Sloped)| if let Term::Column(k) = term { row[*k] } else { whole.0[index] };
            let (value, factors) = self.formula.evaluate(&terms.iter().map(leaf).collect::<Vec<_>>());
            found.0.push(value);
            if !with_slopes {
                continue;
            }
            let mut slopes = vec![0.0; generated.len()];
            for ((term, whole), factor) in terms.iter().zip(factors) {
                match term {
                    Term::Column(column) => generated.binary_search(column).iter().for_each(|&k| slopes[k] += factor),
                    _ => (slopes.iter_mut().zip(&whole.1[index * generated.len()..]))
                        .for_each(|(sum, slope)| *sum += factor * slope),
                }
            }
            found.1.extend(slopes);
        }
        found
    }

    /// The classifier reads the rows through its own codec, so it may come from any run on the same columns.
    fn log_chances(&self, rows: &[f64], event: &[f32], with_slopes: bool) -> Sloped {
        let (own, judge, mut found) = (&self.model.codec, self.judge(), Sloped::default());
        let (width, device, dim) = (own.headings.len(), judge.engine.device(), judge.field.dim());
        let classifier = judge.classifier.as_ref().expect("it was checked");
        let place = |column: usize| own.generated[judge.codec.generated.partition_point(|&other| other < column)];
        for rows in rows.chunks(width * judge.engine.chunk_rows(judge.field.tokens())) {
            let (count, mut x) = (rows.len() / width, Vec::new());
            let encoded = judge.codec.encode(count, |row, column| rows[row * width + place(column)]);
            for row in 0..count {
                // The same draw for every row keeps the reward a function of the row.
                let mut stream = Stream::new(0, Purpose::Validation);
                encoded.draw(row, &mut stream, &mut x);
                judge.field.lift(&mut x[row * dim..], &mut stream);
            }
            let input = upload(x.clone(), count, device);
            let input = if with_slopes { input.autodiff().require_grad() } else { input };
            let chance =
                classifier.log_chances(input.clone(), &1.0.into(), &[upload(event.into(), 1, device)]).remove(0);
            found.0.extend(download(chance.clone()).into_iter().map(f64::from));
            if with_slopes {
                let gradient = download(input.grad(&chance.backward()).expect("the classifier reads x"));
                for (x, gradient) in x.chunks_exact(dim).zip(gradient.chunks_exact(dim)) {
                    let slopes = judge.codec.smooth(x).into_iter().map(|at| f64::from(gradient[at.place]) / at.slope);
                    found.1.extend(slopes.map(|slope| if slope.is_finite() { slope } else { 0.0 }));
                }
            }
        }
        found
    }
}

impl Model<'_> {
    /// Whether its classifier can read what `other` generates.
    fn check_judge(&self, other: &Model) -> std::result::Result<&Self, String> {
        let columns = |Model { codec, .. }: &Model| {
            let headings = codec.generated.iter().map(|&column| &codec.headings[column]);
            let spelt = headings.map(|heading| (heading.name.clone(), heading.levels.clone()));
            (codec.shape.clone(), if codec.shape.is_none() { spelt.collect() } else { Vec::new() })
        };
        let path = self.path.display();
        match &self.classifier {
            None => Err(format!(
                "{path} has no classifier: train one with train.classifier, and name its run in --classifier"
            )),
            Some(_) if columns(self) != columns(other) => {
                Err(format!("the classifier of {path} reads other columns or levels"))
            }
            Some(_) => Ok(self),
        }
    }
}
