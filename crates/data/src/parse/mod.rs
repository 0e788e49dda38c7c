//! Text to typed columns: each column's kind is inferred, unless the caller knows it.

mod identifier;
mod levels;
mod number;
mod time;

use std::collections::HashSet;

use rayon::prelude::*;

use crate::{Column, DateOrder, Error, Heading, Kind, Result, Source, Table, column::DAY, names, table::Cells};

/// Missing in any column.
const MISSING: [&str; 10] = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT"];
/// Missing among numbers and dates, in any case, but ordinary text elsewhere.
const NO_VALUE: [&str; 14] =
    ["?", "-", "--", ".", "na", "n/a", "nan", "none", "null", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"];

/// One way to read cells as values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Decimal(char),
    Dates(DateOrder),
    Clock,
}

/// Styles that a cell such as 1,234 or 01/02/2024 cannot tell apart stand together.
const FAMILIES: [&[Style]; 3] = [
    &[Style::Decimal('.'), Style::Decimal(',')],
    &[Style::Dates(DateOrder::Dmy), Style::Dates(DateOrder::Mdy)],
    &[Style::Clock],
];

impl Style {
    fn read(self, cell: &str) -> Option<f64> {
        match self {
            Self::Decimal(mark) => number::parse(cell, mark),
            Self::Dates(order) => time::instant(cell, order),
            Self::Clock => time::clock(cell),
        }
    }

    fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Decimal(_) => &[Kind::Number, Kind::Integer],
            Self::Dates(_) => &[Kind::Date, Kind::Datetime],
            Self::Clock => &[Kind::Time],
        }
    }
}

/// Typed columns, and what the user should know of how they were read.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// The columns asked for, in that order.
    pub columns: Vec<Column>,
    /// Spellings that were merged.
    pub notes: Vec<String>,
}

impl Table {
    /// Parses the `wanted` columns, each with its kind if that is known.
    pub fn parse(&self, wanted: &[(usize, Option<Kind>)], source: &Source) -> Result<Parsed> {
        if source.decimal.is_some_and(|mark| mark != '.' && mark != ',') {
            return Err(Error::content(&self.path, "data.decimal must be \".\" or \",\""));
        }
        let parsers: Vec<Parser> =
            wanted.iter().map(|&(column, kind)| Parser { table: self, column, kind, source }).collect();
        let readings: Vec<Result<Readings>> = parsers.par_iter().map(Parser::readings).collect();
        let readings: Vec<Readings> = readings.into_iter().collect::<Result<_>>()?;
        // A column that only one style can read settles the others.
        let proven: Vec<Style> = readings.iter().filter(|found| found.len() == 1).map(|found| found[0].0).collect();
        let columns: Vec<_> =
            parsers.par_iter().zip(readings).map(|(parser, found)| parser.finish(found, &proven)).collect();
        let (columns, notes): (Vec<Column>, Vec<Vec<String>>) = columns.into_iter().collect::<Result<_>>()?;
        Ok(Parsed { columns, notes: notes.concat() })
    }

    /// Parses columns as the given headings. A level that a heading lacks is added at the end of its levels.
    pub fn parse_as(&self, wanted: &[(usize, &Heading)], source: &Source) -> Result<Vec<Column>> {
        let loosen = |heading: &Heading| match heading.kind {
            Kind::Integer => Kind::Number,
            Kind::Boolean => Kind::Category,
            Kind::Date => Kind::Datetime,
            kind => kind,
        };
        let kinds: Vec<_> = wanted.iter().map(|(column, heading)| (*column, Some(loosen(heading)))).collect();
        let recode = |(found, &(column, heading)): (Column, &(usize, &Heading))| {
            let mut heading = heading.clone();
            if !heading.has_levels() {
                return Column { heading, values: found.values };
            }
            let mut index = names::Index::new(&heading.levels);
            let mut level_of = |text: &str| {
                let truth = levels::truth(text).filter(|_| heading.kind == Kind::Boolean).map(usize::from);
                truth.unwrap_or_else(|| index.find_or_add(text)) as f64
            };
            let codes: Vec<f64> = found.heading.levels.iter().map(|level| level_of(level)).collect();
            // A text such as "NA" is a level if it was one in training.
            let spelt = |cell: &str| {
                heading.levels.iter().position(|level| level == cell).map_or(f64::NAN, |level| level as f64)
            };
            let cells = found.values.iter().zip(self.columns[column].iter());
            let values = cells
                .map(|(&code, cell)| {
                    if !code.is_nan() {
                        codes[code as usize]
                    } else if cell.is_empty() {
                        code
                    } else {
                        spelt(cell)
                    }
                })
                .collect();
            heading.levels = index.into_names();
            Column { heading, values }
        };
        Ok(self.parse(&kinds, source)?.columns.into_iter().zip(wanted).map(recode).collect())
    }
}

/// The styles that read a whole column, with their values. With none, it is text.
type Readings = Vec<(Style, Vec<f64>)>;

struct Parser<'a> {
    table: &'a Table,
    column: usize,
    kind: Option<Kind>,
    source: &'a Source,
}

impl Parser<'_> {
    fn cells(&self) -> &Cells {
        &self.table.columns[self.column]
    }

    fn is_missing(&self, cell: &str) -> bool {
        let is_listed = match &self.source.missing {
            Some(texts) => texts.iter().any(|text| text == cell),
            None => MISSING.contains(&cell),
        };
        cell.is_empty() || (is_listed && !self.table.holds_names)
    }

    fn read(&self, style: Style, cell: &str) -> Option<f64> {
        if self.is_missing(cell) {
            return Some(f64::NAN);
        }
        style.read(cell).or_else(|| NO_VALUE.iter().any(|text| text.eq_ignore_ascii_case(cell)).then_some(f64::NAN))
    }

    fn allows(&self, style: Style) -> bool {
        let by_source = match style {
            Style::Decimal(mark) => self.source.decimal.is_none_or(|set| set == mark || self.table.lines.is_empty()),
            Style::Dates(order) => self.source.dates.is_none_or(|set| set == order),
            Style::Clock => true,
        };
        by_source && self.kind.is_none_or(|kind| style.kinds().contains(&kind))
    }

    fn readings(&self) -> Result<Readings> {
        let is_code = self.cells().iter().any(number::is_code) && !self.cells().iter().any(|cell| cell.contains('.'));
        let is_text = |style| {
            self.table.holds_names
                || matches!(style, Style::Decimal(_)) && (is_code || self.table.declared_text.contains(&self.column))
        };
        let usable = |style: &Style| self.allows(*style) && (self.kind.is_some() || !is_text(*style));
        for family in FAMILIES {
            let read_all = |style| {
                Some((style, self.cells().iter().map(|cell| self.read(style, cell)).collect::<Option<Vec<f64>>>()?))
            };
            let found: Readings = family.iter().copied().filter(usable).filter_map(read_all).collect();
            if found
                .first()
                .is_some_and(|(_, values)| self.kind.is_some() || values.iter().any(|value| !value.is_nan()))
            {
                return Ok(found);
            }
        }
        let styles: Vec<Style> = FAMILIES.concat().into_iter().filter(usable).collect();
        self.refuse_strays(&styles).map(|()| Vec::new())
    }

    /// A few words among numbers or dates are a fault in the file, not a reason to treat every value as a category.
    fn refuse_strays(&self, styles: &[Style]) -> Result<()> {
        let filled = || self.cells().iter().enumerate().filter(|(_, cell)| !self.is_missing(cell));
        let score = |style: Style| filled().take(200).filter(|(_, cell)| style.read(cell).is_some()).count();
        let best = styles.iter().rev().copied().max_by_key(|&style| score(style));
        let Some(style) = best.filter(|&style| self.kind.is_some() || score(style) > 0) else { return Ok(()) };
        let (good, strays): (Vec<_>, Vec<_>) = filled().partition(|(_, cell)| self.read(style, cell).is_some());
        let Some(&(row, cell)) = strays.first() else { return Ok(()) };
        let distinct = |cells: &[(usize, &str)]| cells.iter().map(|(_, cell)| cell).collect::<HashSet<_>>().len();
        let is_rare = good.len() >= 4 * strays.len() && strays.len() <= (good.len() / 200).max(2);
        let is_scale = distinct(&good) > 32 && distinct(&strays) * 4 <= distinct(&good).min(64);
        let cause = format!("{cell:?} is not a {}", style.kinds()[0]);
        match self.kind {
            Some(_) => Err(self.table.fault(row, self.column, cause)),
            None if is_rare || is_scale => {
                let advice = "mend the cell, list it in data.missing, or make the column a \"category\" in data.kinds";
                Err(self.table.fault(row, self.column, format!("{cause}, unlike most of the column: {advice}")))
            }
            None => Ok(()),
        }
    }

    fn finish(&self, readings: Readings, proven: &[Style]) -> Result<(Column, Vec<String>)> {
        let name = &self.table.names[self.column];
        if readings.is_empty() {
            return self.categories(name);
        }
        let (style, values) = self.settle(readings, proven)?;
        let fault = |row: usize, cause: &str| {
            self.table.fault(row, self.column, format!("{:?} {cause}", self.cells().get(row)))
        };
        if let Some(row) = values.iter().position(|value| value.abs() > 1e150) {
            return Err(fault(
                row,
                if values[row].is_finite() { "is beyond the limit of 1e150" } else { "is not a finite number" },
            ));
        }
        let first_off = |unit: f64| {
            values.iter().position(|value| (value % unit).abs() > 0.0 || (unit == 1.0 && value.abs() > 9e15))
        };
        let kind = match (style, self.kind) {
            (_, Some(Kind::Integer)) => {
                first_off(1.0).map_or(Ok(Kind::Integer), |row| Err(fault(row, "is not an integer")))?
            }
            (_, Some(Kind::Date)) => {
                first_off(DAY).map_or(Ok(Kind::Date), |row| Err(fault(row, "is not a date alone")))?
            }
            (_, Some(kind)) => kind,
            (Style::Decimal(_), None) => first_off(1.0).map_or(Kind::Integer, |_| Kind::Number),
            (Style::Dates(_), None) => first_off(DAY).map_or(Kind::Date, |_| Kind::Datetime),
            (Style::Clock, None) => Kind::Time,
        };
        let utc = kind == Kind::Datetime && self.cells().iter().any(time::has_offset);
        Ok((Column { heading: Heading { utc, ..Heading::new(name, kind) }, values }, Vec::new()))
    }

    /// Chooses between two styles that both read the column.
    fn settle(&self, mut readings: Readings, proven: &[Style]) -> Result<(Style, Vec<f64>)> {
        let [(first, a), (second, b)] = &readings[..] else { return Ok(readings.swap_remove(0)) };
        let Some(row) = a.iter().zip(b).position(|(a, b)| a.to_bits() != b.to_bits()) else {
            return Ok(readings.swap_remove(0));
        };
        let cell = self.cells().get(row);
        let advice = match (proven.contains(first), proven.contains(second), first) {
            (true, false, _) => return Ok(readings.swap_remove(0)),
            (false, true, _) => return Ok(readings.swap_remove(1)),
            (_, _, Style::Decimal(_)) if !cell.contains(',') => return Ok(readings.swap_remove(0)),
            (_, _, Style::Decimal(_)) => {
                "could have a decimal comma or a thousands comma: set data.decimal to \",\" or \".\""
            }
            _ => "could have the day or the month first: set data.dates to \"dmy\" or \"mdy\"",
        };
        Err(self.table.fault(row, self.column, format!("{cell:?} {advice}")))
    }

    fn categories(&self, name: &str) -> Result<(Column, Vec<String>)> {
        // Among two-letter codes, NA is Namibia or North America.
        let is_code = |cell: &str| cell.len() == 2 && cell.bytes().all(|byte| byte.is_ascii_uppercase());
        let filled = || self.cells().iter().filter(|cell| !cell.is_empty());
        let all_codes = self.source.missing.is_none() && filled().all(is_code) && filled().any(|cell| cell != "NA");
        let cells = self
            .cells()
            .iter()
            .map(|cell| Some(cell).filter(|cell| !self.is_missing(cell) || (all_codes && *cell == "NA")));
        let (mut column, merged) = levels::categorise(name, cells);
        match self.kind {
            Some(Kind::Boolean) if column.heading.levels.len() != 2 => {
                let found = names::list(&column.heading.levels);
                return Err(Error::content(
                    &self.table.path,
                    format!("column {name:?} is not a boolean: it holds {found}"),
                ));
            }
            Some(kind) => column.heading.kind = kind,
            None => {}
        }
        let note = |(rare, usual)| format!("column {name:?}: {rare:?} is read as {usual:?}");
        Ok((column, merged.into_iter().take(5).map(note).collect()))
    }
}
