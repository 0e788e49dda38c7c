//! Arithmetic such as `-abs(x^2 + y^2 - 4)`, with its gradient.

use std::ops::Range;

use winnow::{
    Parser,
    ascii::{float, multispace0},
    combinator::{alt, cut_err, delimited, eof, fail, opt, peek, preceded, repeat},
    stream::Location,
    token::{one_of, take_while},
};

use crate::logic::{self, Expression, Fault, Input, MAX_DEPTH, Parsed, Written, quoted};

/// A value that the caller supplies.
#[derive(Clone, Debug, PartialEq)]
pub enum Leaf {
    /// A column or a measure.
    Name(String),
    /// `logp(…)`: the log-probability of an event.
    LogChance(Expression<Written>),
}

/// A step's operands are earlier steps.
#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    Leaf(usize),
    /// A function that gives its value and its two partial derivatives.
    Apply(Function, usize, usize),
}

type Function = fn(f64, f64) -> [f64; 3];

const NEGATE: Function = |a, _| [-a, -1.0, 0.0];
const POWER: Function = |a, b| [a.powf(b), b * a.powf(b - 1.0), a.powf(b) * a.ln()];
/// The operators of a sum, then those of a product.
const OPERATORS: [[(char, Function); 2]; 2] = [
    [('+', |a, b| [a + b, 1.0, 1.0]), ('-', |a, b| [a - b, 1.0, -1.0])],
    [('*', |a, b| [a * b, b, a]), ('/', |a, b| [a / b, 1.0 / b, -a / (b * b)])],
];
/// Each with whether it takes two arguments or more. An undefined argument is never passed over.
const FUNCTIONS: [(&str, bool, Function); 6] = [
    ("abs", false, |a, _| [a.abs(), a.signum(), 0.0]),
    ("exp", false, |a, _| [a.exp(), a.exp(), 0.0]),
    ("log", false, |a, _| [a.ln(), 1.0 / a, 0.0]),
    ("sqrt", false, |a, _| [a.sqrt(), 0.5 / a.sqrt(), 0.0]),
    ("min", true, |a, b| if a <= b || a.is_nan() { [a, 1.0, 0.0] } else { [b, 0.0, 1.0] }),
    ("max", true, |a, b| if a >= b || a.is_nan() { [a, 1.0, 0.0] } else { [b, 0.0, 1.0] }),
];

/// A parsed formula, as a flat list of steps.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    steps: Vec<Step>,
    /// Each leaf as it occurs, with its place in the text.
    pub leaves: Vec<(Leaf, Range<usize>)>,
}

impl Formula {
    /// Parses a formula. `^` binds tightest and to the right, then a sign, then `*` and `/`, then `+` and `-`.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let mut formula = Self::default();
        logic::whole(text, |input| {
            formula.chain(input, 0, 0)?;
            (multispace0, eof.context("expected an operator or the end; quote a name that has spaces"))
                .void()
                .parse_next(input)
        })?;
        Ok(formula)
    }

    /// Its value, and its slope along each leaf. A slope that is not finite is given as 0.
    pub fn evaluate(&self, leaves: &[f64]) -> (f64, Vec<f64>) {
        let mut found: Vec<[f64; 3]> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            found.push(match *step {
                Step::Number(value) => [value, 0.0, 0.0],
                Step::Leaf(leaf) => [leaves[leaf], 0.0, 0.0],
                Step::Apply(function, a, b) => function(found[a][0], found[b][0]),
            });
        }
        let (mut adjoints, mut slopes) = (vec![0.0; found.len()], vec![0.0; leaves.len()]);
        adjoints[found.len() - 1] = 1.0;
        for (index, step) in self.steps.iter().enumerate().rev() {
            let adjoint = Some(adjoints[index]).filter(|adjoint: &f64| adjoint.is_finite()).unwrap_or(0.0);
            match *step {
                Step::Number(_) => {}
                Step::Leaf(leaf) => slopes[leaf] = adjoint,
                Step::Apply(_, a, b) => {
                    adjoints[a] += adjoint * found[index][1];
                    adjoints[b] += adjoint * found[index][2];
                }
            }
        }
        (found[found.len() - 1][0], slopes)
    }

    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// A sum at level 0, and a product at level 1.
    fn chain(&mut self, input: &mut Input, level: usize, depth: usize) -> Parsed<usize> {
        let Some(&[(first, f), (second, g)]) = OPERATORS.get(level) else { return self.signed(input, depth) };
        let mut left = self.chain(input, level + 1, depth)?;
        while let Some(function) =
            opt(preceded(multispace0, alt((first.value(f), second.value(g))))).parse_next(input)?
        {
            let right = self.chain(input, level + 1, depth)?;
            left = self.push(Step::Apply(function, left, right));
        }
        Ok(left)
    }

    fn signed(&mut self, input: &mut Input, depth: usize) -> Parsed<usize> {
        multispace0.parse_next(input)?;
        if depth > MAX_DEPTH {
            return cut_err(fail.context("it is nested deeper than the limit of {MAX_DEPTH}")).parse_next(input);
        }
        if let Some(sign) = opt(one_of(['-', '+'])).parse_next(input)? {
            let inner = self.signed(input, depth + 1)?;
            return Ok(if sign == '-' { self.push(Step::Apply(NEGATE, inner, inner)) } else { inner });
        }
        let base = self.atom(input, depth)?;
        if opt((multispace0, alt(("^", "**")))).parse_next(input)?.is_none() {
            return Ok(base);
        }
        let exponent = self.signed(input, depth + 1)?;
        Ok(self.push(Step::Apply(POWER, base, exponent)))
    }

    fn atom(&mut self, input: &mut Input, depth: usize) -> Parsed<usize> {
        let mut close = (multispace0, ')'.context("expected an operator or `)`"));
        if let Some(value) = opt(preceded(peek(one_of(('0'..='9', '.'))), float)).parse_next(input)? {
            return Ok(self.push(Step::Number(value)));
        }
        if opt('(').parse_next(input)?.is_some() {
            let inner = self.chain(input, 0, depth + 1)?;
            return close.parse_next(input).map(|_| inner);
        }
        let (start, before) = (input.current_token_start(), *input);
        let bare = take_while(1.., |c: char| c.is_alphanumeric() || c == '_' || c == '.').map(String::from);
        let name = alt((quoted('"'), quoted('\''), quoted('`'), bare))
            .context("expected a number, a name or `(`")
            .parse_next(input)?;
        let is_call = opt((multispace0, '(')).parse_next(input)?.is_some();
        if !is_call || name.eq_ignore_ascii_case("logp") {
            let event = |input: &mut Input| logic::any(input, depth + 1);
            let leaf = match is_call {
                true => Leaf::LogChance(delimited(multispace0, event, close).parse_next(input)?),
                false => Leaf::Name(name),
            };
            self.leaves.push((leaf, start..input.previous_token_end()));
            return Ok(self.push(Step::Leaf(self.leaves.len() - 1)));
        }
        let Some(&(_, takes_many, function)) = FUNCTIONS.iter().find(|known| known.0.eq_ignore_ascii_case(&name))
        else {
            *input = before;
            let known = "the functions are abs, exp, log, sqrt, min, max and logp; quote a name that has brackets";
            return fail.context(known).parse_next(input);
        };
        let first = self.chain(input, 0, depth + 1)?;
        let others: Vec<usize> = if takes_many {
            let next = preceded((multispace0, ','), cut_err(|input: &mut Input| self.chain(input, 0, depth + 1)));
            repeat(1.., next).context("expected `,` and another argument").parse_next(input)?
        } else {
            vec![first]
        };
        close.parse_next(input)?;
        Ok(others.into_iter().fold(first, |left, right| self.push(Step::Apply(function, left, right))))
    }
}
