//! Expressions such as `(colour=red or colour=blue) and not shape=round`.

use std::ops::Range;

use winnow::{
    LocatingSlice, Parser,
    ascii::{Caseless, multispace0},
    combinator::{alt, cut_err, delimited, eof, fail, not, opt, preceded, repeat, separated, terminated},
    error::{ContextError, ErrMode, ModalResult},
    stream::Location,
    token::{one_of, take_till, take_while},
};

/// The deepest nesting of brackets and `not`.
pub const MAX_DEPTH: usize = 64;
/// The longest expression, in bytes.
pub const MAX_LENGTH: usize = 65_536;
/// Deciding whether an expression can hold gives up after looking at this many terms.
const MAX_SEARCH: usize = 20_000_000;

/// What is wrong, and which bytes of the text it concerns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The place.
    pub span: Range<usize>,
    /// The cause.
    pub cause: String,
}

impl Fault {
    /// The cause, then the text around the place with carets under it.
    pub fn render(&self, text: &str) -> String {
        let plain = |text: &str| text.replace(char::is_control, " ").chars().collect::<Vec<char>>();
        let (before, within, after) =
            (plain(&text[..self.span.start]), plain(&text[self.span.clone()]), plain(&text[self.span.end..]));
        let before = &before[before.len().saturating_sub(60)..];
        let line: String = before.iter().chain(within.iter().chain(&after).take(120)).collect();
        format!("{}\n  {line}\n  {}{}", self.cause, " ".repeat(before.len()), "^".repeat(within.len().clamp(1, 120)))
    }
}

/// An expression whose terms are `T`, with its place in the text.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression<T> {
    span: Range<usize>,
    node: Node<T>,
}

#[derive(Clone, Debug, PartialEq)]
enum Node<T> {
    Term(T),
    Not(Box<Expression<T>>),
    All(Vec<Expression<T>>),
    Any(Vec<Expression<T>>),
}

/// A term as written: a name and a value.
pub type Written = (String, String);
/// A term as a variable's index and one of its levels.
pub type Is = (usize, u32);

pub(crate) type Input<'a> = LocatingSlice<&'a str>;
pub(crate) type Parsed<T> = ModalResult<T, ContextError<&'static str>>;

/// Parses an expression. `not` binds tightest, then `and`, then `or`.
pub fn parse(text: &str) -> Result<Expression<Written>, Fault> {
    let end = eof.context("expected `and`, `or` or the end; quote a name or value that has spaces");
    let mut expression = terminated(|input: &mut Input| any(input, 0), preceded(multispace0, end));
    whole(text, |input| expression.parse_next(input))
}

/// Runs a parser on a text within the limit on length.
pub(crate) fn whole<'a, T>(text: &'a str, mut parser: impl FnMut(&mut Input<'a>) -> Parsed<T>) -> Result<T, Fault> {
    if text.len() > MAX_LENGTH {
        return Err(Fault {
            span: 0..0,
            cause: format!("the expression is longer than the limit of {MAX_LENGTH} bytes"),
        });
    }
    parser.parse(LocatingSlice::new(text)).map_err(|error| {
        let cause = error
            .inner()
            .context()
            .next()
            .unwrap_or(&"expected COLUMN=VALUE")
            .replace("{MAX_DEPTH}", &MAX_DEPTH.to_string());
        Fault { span: error.offset()..error.offset(), cause }
    })
}

fn is_plain(c: char) -> bool {
    !c.is_whitespace() && !"()=\"".contains(c)
}

fn keyword<'a>(word: &'static str) -> impl Parser<Input<'a>, (), ErrMode<ContextError<&'static str>>> {
    (multispace0, Caseless(word), not(one_of(is_plain)), not((multispace0, '='))).void()
}

fn joined(
    input: &mut Input,
    word: &'static str,
    mut part: impl FnMut(&mut Input) -> Parsed<Expression<Written>>,
    join: fn(Vec<Expression<Written>>) -> Node<Written>,
) -> Parsed<Expression<Written>> {
    let mut parts: Vec<Expression<Written>> =
        separated(1.., cut_err(|input: &mut Input| part(input)), keyword(word)).parse_next(input)?;
    let span = parts[0].span.start..parts[parts.len() - 1].span.end;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Expression { span, node: join(parts) } })
}

pub(crate) fn any(input: &mut Input, depth: usize) -> Parsed<Expression<Written>> {
    joined(input, "or", |input| joined(input, "and", |input| unary(input, depth), Node::All), Node::Any)
}

fn unary(input: &mut Input, depth: usize) -> Parsed<Expression<Written>> {
    multispace0.parse_next(input)?;
    if depth > MAX_DEPTH {
        return cut_err(fail.context("brackets and `not` are nested deeper than the limit of {MAX_DEPTH}"))
            .parse_next(input);
    }
    let start = input.current_token_start();
    let node = if opt(keyword("not")).parse_next(input)?.is_some() {
        Node::Not(unary(input, depth + 1)?.into())
    } else if opt('(').parse_next(input)?.is_some() {
        terminated(|input: &mut Input| any(input, depth + 1), (multispace0, ')'.context("expected `and`, `or` or `)`")))
            .parse_next(input)?
            .node
    } else {
        let equals = (multispace0, alt(("==", "=")).context("expected `=`; quote a name that has spaces"), multispace0);
        // `a!=b` is `not a=b` to everyone who types it.
        let (name, _, value) =
            (word.context("expected COLUMN=VALUE, `not` or `(`"), equals, word.context("expected a value"))
                .parse_next(input)?;
        let span = start..input.previous_token_end();
        match name.strip_suffix('!') {
            Some(name) => Node::Not(Expression { span, node: Node::Term((name.into(), value)) }.into()),
            None => Node::Term((name, value)),
        }
    };
    Ok(Expression { span: start..input.previous_token_end(), node })
}

/// Within the quotes, a doubled one stands for one.
pub(crate) fn quoted<'a>(quote: char) -> impl Parser<Input<'a>, String, ErrMode<ContextError<&'static str>>> {
    let piece = delimited(quote, take_till(0.., quote), cut_err(quote.context("the quote never closes")));
    repeat(1.., piece).map(move |pieces: Vec<&str>| pieces.join(&quote.to_string()))
}

/// Bare, or in either kind of quotes.
fn word(input: &mut Input) -> Parsed<String> {
    let mut word = alt((quoted('"'), quoted('\''), take_while(1.., is_plain).map(Into::into))).parse_next(input)?;
    if opt((multispace0, '!', winnow::combinator::peek('='))).parse_next(input)?.is_some() {
        word.push('!');
    }
    Ok(word)
}

impl<T> Expression<T> {
    /// The same expression with each term replaced. An error is tied to the term's place.
    pub fn resolve<U>(&self, f: &impl Fn(&T) -> Result<U, String>) -> Result<Expression<U>, Fault> {
        let each = |parts: &[Self]| parts.iter().map(|part| part.resolve(f)).collect::<Result<_, _>>();
        let node = match &self.node {
            Node::Term(term) => Node::Term(f(term).map_err(|cause| Fault { span: self.span.clone(), cause })?),
            Node::Not(inner) => Node::Not(inner.resolve(f)?.into()),
            Node::All(parts) => Node::All(each(parts)?),
            Node::Any(parts) => Node::Any(each(parts)?),
        };
        Ok(Expression { span: self.span.clone(), node })
    }

    fn parts(&self) -> &[Self] {
        match &self.node {
            Node::Term(_) => &[],
            Node::Not(inner) => std::slice::from_ref(inner),
            Node::All(parts) | Node::Any(parts) => parts,
        }
    }

    /// Its terms, from left to right.
    pub fn terms(&self) -> Vec<&T> {
        if let Node::Term(term) = &self.node { vec![term] } else { self.parts().iter().flat_map(Self::terms).collect() }
    }
}

impl Expression<Is> {
    /// Its truth given each variable's level, or `None` if that depends on a level that is not known.
    pub fn holds(&self, level: &impl Fn(usize) -> Option<u32>) -> Option<bool> {
        let decided_by = |decisive: bool| {
            let mut truths = self.parts().iter().map(|part| part.holds(level));
            let so_far = truths
                .try_fold(Some(!decisive), |so_far, truth| (truth != Some(decisive)).then_some(so_far.and(truth)));
            so_far.unwrap_or(Some(decisive))
        };
        match &self.node {
            Node::Term((variable, wanted)) => level(*variable).map(|level| level == *wanted),
            Node::Not(inner) => inner.holds(level).map(|truth| !truth),
            Node::All(_) => decided_by(false),
            Node::Any(_) => decided_by(true),
        }
    }

    /// Up to `most` ways to make it true, as levels of the variables that decide it. `levels` gives how many each variable has.
    /// If there is none, the fault points at the smallest part that can never hold.
    pub fn solutions(&self, levels: &[u32], most: usize) -> Result<Vec<Vec<Option<u32>>>, Fault> {
        let mut budget = MAX_SEARCH;
        let found = self.search(levels, most, &mut budget);
        if budget == 0 {
            return Err(Fault {
                span: self.span.clone(),
                cause: "no training row satisfies this, and it is too complex to say why".into(),
            });
        }
        let mut culprit = self;
        while found.is_empty() {
            let inner = if matches!(culprit.node, Node::All(_)) { culprit.parts() } else { &[] };
            match inner.iter().find(|part| part.search(levels, 1, &mut budget).is_empty() && budget > 0) {
                Some(part) => culprit = part,
                None => {
                    return Err(Fault {
                        span: culprit.span.clone(),
                        cause: "this is a contradiction: it can never hold".into(),
                    });
                }
            }
        }
        Ok(found)
    }

    fn search(&self, levels: &[u32], most: usize, budget: &mut usize) -> Vec<Vec<Option<u32>>> {
        let (terms, mut found, mut pending) = (self.terms(), Vec::new(), vec![vec![None; levels.len()]]);
        while let Some(partial) = pending.pop().filter(|_| found.len() < most && *budget > 0) {
            *budget = budget.saturating_sub(terms.len() + levels.len());
            match self.holds(&|variable| partial[variable]) {
                Some(true) => found.push(partial),
                Some(false) => {}
                None => {
                    let open = terms
                        .iter()
                        .map(|term| term.0)
                        .find(|&variable| partial[variable].is_none())
                        .expect("an undecided term");
                    pending.extend(
                        (0..levels[open])
                            .map(|level| [&partial[..open], &[Some(level)], &partial[open + 1..]].concat()),
                    );
                }
            }
        }
        found
    }
}
