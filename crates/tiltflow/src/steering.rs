//! From a request's conditions, expression and extra terms to the aim of each sample.

use std::sync::Arc;

use rand::{RngExt, distr::weighted::WeightedIndex};
use tiltflow_data::{Codec, Combination, Query, names};
use tiltflow_kernels::Stream;
use tiltflow_model::{EXCLUDED, Given};
use tiltflow_sampler::{
    Aim, Divergence, Method, Sampler, Term,
    logic::{self, Expression, Fault, Is},
    shares,
};

use crate::{Error, Model, Observer, Request, Result, error::require};

/// A checked way to steer.
pub(crate) struct Steering<'a> {
    codec: &'a Codec,
    pub query: Query,
    pub sampler: Sampler,
    /// Whether particles are needed: exactness was asked for, and plain guidance does not already have it.
    pub exact: bool,
    expression: Option<Expression<Is>>,
    /// The scale of the query and the expression together, unless only extra terms steer.
    guidance: Option<f32>,
    /// Each extra term's row of conditions, and its scale.
    extras: Vec<(Vec<f32>, f32)>,
    needs_events: bool,
}

/// The aims that one row of the query allows.
pub(crate) struct Choices {
    aim: Aim,
    /// Under an expression: each combination that satisfies it, as the first term's conditions, and their weights.
    combinations: Option<(Vec<Vec<f32>>, WeightedIndex<f64>)>,
}

impl Choices {
    /// Conditioning on a combination drawn by its frequency samples any expression exactly, at no extra cost.
    pub fn draw(&self, stream: &Stream) -> Aim {
        let mut aim = self.aim.clone();
        if let Some((rows, weights)) = &self.combinations {
            aim.0[0].given.clone_from(&rows[stream.child(u64::MAX).sample(weights)]);
        }
        aim
    }

    /// Multiplies each combination's weight by the exponential of what `log_factors` gives it.
    pub fn tilted(mut self, log_factors: impl Fn(&Given) -> Vec<f32>) -> Self {
        if let Some((rows, weights)) = &mut self.combinations {
            let tilted = weights.weights().zip(log_factors(&rows.iter().collect()));
            let log_weights: Vec<f64> = tilted.map(|(weight, factor)| weight.ln() + f64::from(factor)).collect();
            *weights = WeightedIndex::new(shares(&log_weights)).expect("the factors are finite");
        }
        self
    }

    /// Draws the categories in the columns `empty` from these combinations, in place of those that the query gave.
    pub fn among(mut self, codec: &Codec, empty: &[usize], seen: &[&Combination]) -> Self {
        let given = |seen: &&Combination| {
            let mut given = self.aim.0[0].given.clone();
            let places = codec
                .categories()
                .zip(&seen.levels)
                .filter(|((condition, _), _)| condition.column.is_some_and(|column| empty.contains(&column)));
            places.for_each(|((_, place), &level)| given[place] = level as f32);
            given
        };
        self.combinations = WeightedIndex::new(seen.iter().map(|seen| seen.share))
            .ok()
            .map(|weights| (seen.iter().map(given).collect(), weights));
        self
    }
}

impl<'a> Steering<'a> {
    pub fn new(model: &'a Model, request: &Request, observer: &dyn Observer) -> Result<Self> {
        Self::with_query(model, request, Self::query(model, request)?, observer)
    }

    /// The conditions that the request itself gives.
    pub fn query(model: &Model, request: &Request) -> Result<Query> {
        let mut query = Query::from_pairs(&model.codec, "--given", &request.given)?;
        request.given_file.iter().try_for_each(|path| query.give_file(&model.codec, path, &model.source))?;
        request.from.iter().try_for_each(|path| model.give_states(path, &mut query))?;
        Ok(query)
    }

    pub fn with_query(model: &'a Model, request: &Request, mut query: Query, observer: &dyn Observer) -> Result<Self> {
        let codec = &model.codec;
        let expression = request.compose.as_deref().map(|text| compose(codec, text, &mut query)).transpose()?.flatten();
        let mut extras = Vec::new();
        for (flag, terms, sign) in [("--add", &request.add, 1.0), ("--avoid", &request.avoid, -1.0)] {
            for term in terms {
                let mut one = Query::from_pairs(codec, flag, &[(term.name.clone(), term.value.clone())])?;
                require(one.rows == 1, format!("{flag} takes one vector, not {}", one.rows))?;
                extras.push((one.encoded(codec, 0), sign * term.scale.unwrap_or(request.guidance)));
                query.notes.append(&mut one.notes);
            }
        }
        let is_asked = expression.is_some() || query.gives_any();
        require(
            is_asked || !extras.is_empty() || request.guidance <= 1.0,
            "--guidance has no effect unless a condition is given",
        )?;
        let guidance = if is_asked { Some(request.guidance) } else { extras.is_empty().then_some(1.0) };

        let Request { interval, projected, solver, steps, tolerance, .. } = *request;
        let sampler = Sampler {
            method: Method::Cfg,
            interval: interval.unwrap_or([0.0, 1.0]),
            projected,
            solver,
            steps,
            tolerance,
        };
        let is_plain = extras.is_empty() && guidance.is_some_and(|scale| scale == 0.0 || scale == 1.0);
        let mut steering = Self {
            codec,
            query,
            sampler,
            exact: request.exact && !is_plain,
            expression,
            guidance,
            extras,
            needs_events: false,
        };
        steering.choose_method(model, request)?;
        steering.query.notes.iter().for_each(|note| observer.note(note));
        steering.meet_unseen(model, observer)?;
        Ok(steering)
    }

    /// The positions of the conditions that the expression names.
    pub fn composed(&self) -> Vec<usize> {
        let categories: Vec<usize> = self.codec.category_positions().collect();
        self.expression.iter().flat_map(Expression::terms).map(|&(variable, _)| categories[variable]).collect()
    }

    /// The conditions that an expression names, if each sample is drawn from one known combination of them.
    fn drawn_conditions(&self) -> Vec<usize> {
        let is_known = self.sampler.method == Method::Cfg && self.guidance.is_some_and(|scale| scale >= 1.0);
        if is_known { self.composed() } else { Vec::new() }
    }

    /// The generated columns and those that are given or drawn, as positions among the codec's headings.
    pub fn shown_columns(&self) -> Vec<usize> {
        let (codec, drawn) = (self.codec, self.drawn_conditions());
        let given = (0..codec.conditions.len()).filter(|index| self.query.gives(*index) || drawn.contains(index));
        let columns = given.filter_map(|index| codec.conditions[index].column).chain(codec.generated.iter().copied());
        columns.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// A row with a place for each heading, which holds the conditions of a sample with this row of the query and this aim.
    pub fn conditions(&self, query_row: usize, aim: &Aim) -> Vec<f64> {
        let mut row = vec![f64::NAN; self.codec.headings.len()];
        self.query.fill(self.codec, query_row, &mut row);
        if self.guidance.is_some() {
            self.codec.fill_levels(&aim.0[0].given, &mut row);
        }
        row
    }

    fn choose_method(&mut self, model: &Model, request: &Request) -> Result<()> {
        let (codec, composed) = (self.codec, self.composed());
        let is_main = |index: usize| self.query.gives(index) || composed.contains(&index);
        let is_used = |&(index, ref span): &(usize, std::ops::Range<usize>)| {
            is_main(index) || self.extras.iter().any(|(given, _)| !given[span.start].is_nan())
        };
        let used: Vec<usize> =
            codec.spans().map(|(_, span)| span).enumerate().filter(is_used).map(|(index, _)| index).collect();
        let name = |index: Option<&usize>| index.map_or("", |&index| &codec.conditions[index].name);
        let categories: Vec<usize> = codec.category_positions().collect();
        let (known_to_flow, not_a_class) =
            (model.field.conditions().0.len(), used.iter().find(|index| !categories.contains(index)));
        let only_a_class = used.iter().find(|&&index| index >= known_to_flow);
        let method = request.method.unwrap_or(if only_a_class.is_some() { Method::Classifier } else { Method::Cfg });
        let has_classifier = model.classifier.is_some() && not_a_class.is_none();
        let is_fully_given = method == Method::Cfg
            && (0..known_to_flow).all(is_main)
            && self.guidance == Some(1.0)
            && self.extras.is_empty();
        let by_density = self.exact && !has_classifier;

        let add_one = "add one with `tiltflow train CONFIG --resume --set train.classifier=true`";
        let refusals = [
            (method == Method::Classifier && model.classifier.is_none(), format!("--method classifier needs a classifier: {add_one}")),
            (method == Method::Classifier && !has_classifier, format!("a classifier guides only by categories, and {:?} is not one", name(not_a_class))),
            (method == Method::Cfg && only_a_class.is_some(), format!("only the classifier knows {:?}: use --method classifier", name(only_a_class))),
            (!model.has_nulls && !is_fully_given, "this run was trained with train.dropout = 0, so it needs every condition, at --guidance 1".into()),
            (
                self.expression.is_some() && not_a_class.is_some(),
                format!("--compose cannot be joined with {:?}: the frequencies of categories given a number or vector are not known", name(not_a_class)),
            ),
            (
                request.exact && (request.interval.is_some() || request.projected || !request.avoid.is_empty()),
                "--exact cannot be joined with --interval, --projected or --avoid, which aim at no stated distribution. `--compose 'not …'` does".into(),
            ),
            (
                by_density && (self.expression.is_some() || !self.extras.is_empty() || Divergence::for_dim(model.field.dim()) != Divergence::Exact),
                format!("--exact with --compose, with --add, or in over 16 dimensions needs categories and a classifier: {add_one}"),
            ),
        ];
        model.check_paths(request, method)?;
        refusals.into_iter().try_for_each(|(applies, message)| require(!applies, message))?;
        (self.sampler.method, self.needs_events) =
            (method, method == Method::Classifier || (self.exact && has_classifier));
        Ok(())
    }

    /// A network's joint condition carries over to a combination that it never saw. A classifier gives that one no chance,
    /// so there its conditions become terms of their own.
    fn meet_unseen(&mut self, model: &Model, observer: &dyn Observer) -> Result<()> {
        let Some(row) = self.query.first_unseen(self.codec) else { return Ok(()) };
        let combination = names::printable(&self.query.describe(self.codec, row));
        if !self.needs_events {
            return model.warn_of_unseen(&combination, observer);
        }
        require(
            self.query.rows == 1 && self.expression.is_none(),
            format!("no training row had {combination}: with a classifier, ask for it on its own"),
        )?;
        observer.note(&format!("warning: no training row had {combination}, so its conditions guide as separate terms, and samples may fall between known ones"));
        let (given, scale) = (self.query.encoded(self.codec, 0), self.guidance.take().unwrap_or(1.0));
        let alone = |place: usize| {
            ((0..given.len()).map(|other| if other == place { given[place] } else { f32::NAN }).collect(), scale)
        };
        self.extras.splice(..0, (0..given.len()).filter(|&place| !given[place].is_nan()).map(alone));
        Ok(())
    }

    /// Whether a classifier takes part.
    pub fn uses_classifier(&self) -> bool {
        self.needs_events
    }

    /// Whether each of the codec's combinations agrees with a row of conditions, and satisfies the expression if there is one.
    pub fn matches(&self, given: &[f32], with_expression: bool) -> Vec<bool> {
        let wanted: Vec<f32> = self.codec.categories().map(|(_, place)| given[place]).collect();
        let is_match = |levels: &[u32]| {
            let satisfies =
                |expression: &Expression<Is>| expression.holds(&|variable| Some(levels[variable])) == Some(true);
            wanted.iter().zip(levels).all(|(wanted, &level)| wanted.is_nan() || *wanted as u32 == level)
                && (!with_expression || self.expression.as_ref().is_none_or(satisfies))
        };
        self.codec.combinations.iter().map(|combination| is_match(&combination.levels)).collect()
    }

    /// The share of the training rows that agree with a row of conditions, if it holds only categories.
    pub fn prior(&self, given: &[f32]) -> Option<f64> {
        let places: Vec<usize> = self.codec.categories().map(|(_, place)| place).collect();
        let shares =
            self.matches(given, false).into_iter().zip(&self.codec.combinations).filter(|(is_match, _)| *is_match);
        (0..given.len())
            .all(|place| given[place].is_nan() || places.contains(&place))
            .then(|| shares.map(|(_, combination)| combination.share).sum())
    }

    pub fn choices(&self, row: usize) -> Result<Choices> {
        let given = self.query.encoded(self.codec, row);
        let term = |given: &[f32], scale: f32, with_expression: bool| {
            let matches = if self.needs_events { self.matches(given, with_expression) } else { Vec::new() };
            Term { scale, given: given.into(), event: event(&matches) }
        };
        let main = self.guidance.map(|scale| term(&given, scale, true));
        // Every term starts from the same state.
        let state = self
            .codec
            .state()
            .and_then(|index| self.codec.spans().nth(index))
            .map_or(given.len(), |(_, span)| span.start);
        let extras =
            self.extras.iter().map(|(own, scale)| term(&[&own[..state], &given[state..]].concat(), *scale, false));
        let aim = Aim(main.into_iter().chain(extras).collect());
        let Some(expression) = &self.expression else { return Ok(Choices { aim, combinations: None }) };

        let places: Vec<usize> = self.codec.categories().map(|(_, place)| place).collect();
        let terms = expression.terms();
        let allowed =
            self.codec.combinations.iter().zip(self.matches(&given, true)).filter(|(_, is_match)| *is_match).map(
                |(combination, _)| {
                    let mut given = given.clone();
                    terms
                        .iter()
                        .for_each(|&&(variable, _)| given[places[variable]] = combination.levels[variable] as f32);
                    (given, combination.share)
                },
            );
        let (rows, weights): (Vec<_>, Vec<_>) = allowed.unzip();
        let none = |_| {
            Error::Invalid(format!(
                "no training row satisfies --compose and has {}",
                names::printable(&self.query.describe(self.codec, row))
            ))
        };
        Ok(Choices { aim, combinations: Some((rows, WeightedIndex::new(weights).map_err(none)?)) })
    }
}

/// The aim of each of `samples`, of which each `n` in turn share their `choices`.
pub(crate) fn aims(
    samples: std::ops::Range<usize>,
    n: usize,
    streams: &[Stream],
    choices: impl Fn(usize) -> Result<Choices>,
) -> Result<Vec<Aim>> {
    let first = samples.start / n;
    let choices = (first..=(samples.end - 1) / n).map(choices).collect::<Result<Vec<_>>>()?;
    Ok(samples.zip(streams).map(|(sample, stream)| choices[sample / n - first].draw(stream)).collect())
}

/// The classes that match, in the form that a classifier takes.
pub(crate) fn event(matches: &[bool]) -> Arc<[f32]> {
    matches.iter().map(|&is_match| if is_match { 0.0 } else { EXCLUDED }).collect()
}

/// Parses and checks an expression. One that names a single combination never seen becomes plain conditions in `query`.
fn compose(codec: &Codec, text: &str, query: &mut Query) -> Result<Option<Expression<Is>>> {
    let invalid = |fault: Fault| Error::Invalid(format!("--compose: {}", fault.render(text)));
    let expression = logic::parse(text)
        .and_then(|written| written.resolve(&|(name, value)| codec.level(name, value)))
        .map_err(invalid)?;
    if codec.combinations.iter().any(|seen| expression.holds(&|variable| Some(seen.levels[variable])) == Some(true)) {
        return Ok(Some(expression));
    }
    let levels: Vec<u32> = codec.categories().map(|(condition, _)| condition.coding.levels().len() as u32).collect();
    let [solution] = &expression.solutions(&levels, 2).map_err(invalid)?[..] else {
        return Err(Error::Invalid(
            "no training row satisfies --compose, so its cases have no weights: ask for one combination at a time"
                .into(),
        ));
    };
    for ((condition, _), level) in codec.categories().zip(solution) {
        if let Some((level, column)) = level.zip(condition.column) {
            let value = codec.headings[column].show(condition.coding.levels()[level as usize].unwrap_or(f64::NAN));
            query.give(codec, "--compose", &condition.name, &value.to_string())?;
        }
    }
    Ok(None)
}
