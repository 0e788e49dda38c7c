//! Matching what a user typed against known names.

use std::collections::HashMap;

use indexmap::IndexSet;
use unicode_normalization::UnicodeNormalization;

const MOST_LISTED: usize = 30;

/// What is left of a name without its case, spacing and Unicode form.
pub(crate) fn fold(name: &str) -> String {
    let plain: String = name.nfkc().flat_map(char::to_lowercase).collect();
    plain.trim_end_matches('.').split([' ', '_']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The position of `name`: spelt exactly, or else the only one that differs just in case or spacing.
pub fn position<S: AsRef<str>>(name: &str, known: &[S]) -> Option<usize> {
    known.iter().position(|other| other.as_ref() == name).or_else(|| {
        let name = fold(name);
        let mut alike = (0..known.len()).filter(|&k| fold(known[k].as_ref()) == name);
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// The known name that `name` is most likely a misspelling of.
pub fn nearest<'a, S: AsRef<str>>(name: &str, known: &'a [S]) -> Option<&'a str> {
    let name = fold(name);
    let likeness = |other: &str| {
        let other = fold(other);
        let is_short_for = name.len() > 2 && other.starts_with(&name);
        strsim::normalized_damerau_levenshtein(&name, &other).max(if is_short_for { 0.5 } else { 0.0 })
    };
    let scored = known.iter().map(|other| (other.as_ref(), likeness(other.as_ref())));
    scored.filter(|(_, likeness)| *likeness >= 0.5).min_by(|a, b| b.1.total_cmp(&a.1)).map(|(other, _)| other)
}

/// Says that there is no such `what`, with the nearest name and a list of them.
pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: &[S]) -> String {
    let hint = nearest(name, known).map(|nearest| format!(" Did you mean {nearest:?}?"));
    format!("unknown {what} {name:?}.{} Known: {}", hint.unwrap_or_default(), list(known))
}

/// [`position`], or the message of [`unknown`].
pub fn find<S: AsRef<str>>(what: &str, name: &str, known: &[S]) -> Result<usize, String> {
    position(name, known).ok_or_else(|| unknown(what, name, known))
}

/// The names with commas between them, cut short if there are many.
pub fn list<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(MOST_LISTED).map(|name| printable(name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        count if count > MOST_LISTED => format!("{}, and {} more", shown.join(", "), count - MOST_LISTED),
        _ => shown.join(", "),
    }
}

/// The text with its control characters escaped, so that it stays on its line and cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// [`position`] for many look-ups among many names, which may grow.
pub(crate) struct Index {
    names: IndexSet<String>,
    /// `None` where two names fold to the same text.
    folded: HashMap<String, Option<usize>>,
}

impl Index {
    pub fn new(names: &[String]) -> Self {
        let mut folded = HashMap::new();
        for (position, name) in names.iter().enumerate() {
            folded.entry(fold(name)).and_modify(|found| *found = None).or_insert(Some(position));
        }
        Self { names: names.iter().cloned().collect(), folded }
    }

    pub fn find_or_add(&mut self, name: &str) -> usize {
        let known = self.names.get_index_of(name).or_else(|| *self.folded.get(&fold(name))?);
        known.unwrap_or_else(|| self.names.insert_full(name.into()).0)
    }

    pub fn into_names(self) -> Vec<String> {
        self.names.into_iter().collect()
    }
}
