//! Dates and times as people write them, in seconds.

use jiff::{civil, fmt::strtime::BrokenDownTime};

use crate::{DateOrder, column::DAY};

/// Spellings that can be read one way only. Dots are used only where the day comes first.
const PLAIN: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%d%b%Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Whether a date with a time ends in an offset from UTC.
pub(super) fn has_offset(cell: &str) -> bool {
    cell.split_once(':').is_some_and(|(_, rest)| rest.contains(['Z', '+', '-']))
}

/// A date with or without a time, as seconds since 1970. An offset is converted to UTC.
pub(super) fn instant(cell: &str, order: DateOrder) -> Option<f64> {
    if !(6..=48).contains(&cell.len()) {
        return None;
    }
    let ordered = if order == DateOrder::Dmy { DAY_FIRST } else { MONTH_FIRST };
    PLAIN.iter().chain(&ordered).find_map(|format| {
        let (parts, used) = BrokenDownTime::parse_prefix(format, cell).ok()?;
        let date = parts.to_date().ok().filter(|date| (1000..9999).contains(&date.year()))?;
        let midnight = date.duration_since(civil::date(1970, 1, 1)).as_secs_f64();
        match &cell[used..] {
            "" => Some(midnight),
            rest => {
                let (seconds, zone) = clock_prefix(rest.strip_prefix(['T', ' ', ','])?.trim_start())?;
                Some(midnight + seconds - offset(zone.trim_start())?)
            }
        }
    })
}

/// A time of day, as seconds since midnight.
pub(super) fn clock(cell: &str) -> Option<f64> {
    // "1:2" is a ratio.
    let has_minutes = cell.split(':').nth(1).is_some_and(|minutes| minutes.len() >= 2);
    clock_prefix(cell).filter(|(_, rest)| has_minutes && rest.is_empty()).map(|(seconds, _)| seconds)
}

fn clock_prefix(text: &str) -> Option<(f64, &str)> {
    let formats = if text.contains(['M', 'm']) { &CLOCKS[..] } else { &CLOCKS[2..] };
    formats.iter().find_map(|format| {
        let (parts, used) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let seconds = parts.to_time().ok()?.duration_since(civil::Time::midnight()).as_secs_f64();
        Some((seconds % DAY, &text[used..]))
    })
}

fn offset(zone: &str) -> Option<f64> {
    if ["", "Z", "UTC"].contains(&zone) {
        return Some(0.0);
    }
    let offset = ["%:z", "%z", "%:::z"].iter().find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?;
    Some(offset.seconds().into())
}
