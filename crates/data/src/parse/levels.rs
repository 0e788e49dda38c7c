//! Categories and booleans.

use std::{cmp::Reverse, collections::HashMap};

use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use crate::{Column, Heading, Kind, names::fold};

/// The truth value of a boolean's spelling.
pub(super) fn truth(cell: &str) -> Option<bool> {
    let any = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    if any(["true", "yes"]) { Some(true) } else { any(["false", "no"]).then_some(false) }
}

/// A column of levels, in order. `None` is a missing cell. Returns the spellings that it merged, as (rare, usual).
pub(super) fn categorise<'a>(
    name: &str,
    cells: impl Iterator<Item = Option<&'a str>>,
) -> (Column, Vec<(String, String)>) {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    let count = |cell| {
        let entry = counts.entry(cell);
        let index = entry.index();
        *entry.or_default() += 1;
        index
    };
    let codes: Vec<Option<usize>> = cells
        .map({
            let mut count = count;
            move |cell| cell.map(&mut count)
        })
        .collect();
    let is_boolean = counts.keys().all(|cell| truth(cell).is_some())
        && [true, false].iter().all(|&b| counts.keys().any(|cell| truth(cell) == Some(b)));

    let mut by_count: Vec<usize> = (0..counts.len()).collect();
    by_count.sort_by_key(|&index| Reverse(counts[index]));
    let (mut usual, mut merged) = (HashMap::new(), Vec::new());
    let mut spellings: Vec<String> = counts.keys().map(|cell| cell.replace('\u{a0}', " ").nfc().collect()).collect();
    for index in by_count {
        let key = if is_boolean { format!("{:?}", truth(&spellings[index])) } else { fold(&spellings[index]) };
        let is_word = key.chars().count() > 2;
        let first = *usual.entry(key).or_insert(index);
        // A rare "Male" among "male" is a slip. "Aa" beside "AA" is another genotype.
        let is_slip = is_word && counts[index] * 10 <= counts[first];
        if (is_boolean || is_slip) && spellings[index] != spellings[first] {
            let usual = spellings[first].clone();
            merged.push((std::mem::replace(&mut spellings[index], usual.clone()), usual));
        }
    }

    let order = |a: &String, b: &String| {
        let key = |text: &str| {
            if is_boolean { truth(text).map(f64::from) } else { text.parse().ok() }.unwrap_or(f64::INFINITY)
        };
        key(a).total_cmp(&key(b)).then_with(|| a.cmp(b))
    };
    let mut levels = spellings.clone();
    levels.sort_by(order);
    levels.dedup();
    let ranks: Vec<usize> =
        spellings.iter().map(|spelling| levels.partition_point(|level| order(level, spelling).is_lt())).collect();
    let values = codes.into_iter().map(|code| code.map_or(f64::NAN, |code| ranks[code] as f64)).collect();
    let heading = Heading { levels, ..Heading::new(name, if is_boolean { Kind::Boolean } else { Kind::Category }) };
    (Column { heading, values }, if is_boolean { Vec::new() } else { merged })
}
