//! Numbers as people write them.

use unicode_normalization::UnicodeNormalization;

/// A number whose decimal mark is `decimal`. The other mark, or a space, may group its thousands,
/// and a currency or percent sign is dropped. Infinity parses, so that the caller can refuse it by name.
pub(super) fn parse(cell: &str, decimal: char) -> Option<f64> {
    if (decimal == '.' || !cell.contains('.'))
        && let Ok(value) = cell.parse::<f64>()
    {
        return Some(value).filter(|value| !value.is_nan());
    }
    if cell.len() > 64 || cell.bytes().any(|byte| byte.is_ascii_alphabetic() && !byte.eq_ignore_ascii_case(&b'e')) {
        return None;
    }
    let plain: String = cell.nfkc().filter(|c| !"$€£¥".contains(*c)).map(|c| if c == '−' { '-' } else { c }).collect();
    let plain = plain.strip_suffix('%').unwrap_or(&plain).trim();
    let (whole, fraction) = plain.split_once(decimal).unwrap_or((plain, ""));
    let groups: Vec<&str> = whole.split([if decimal == '.' { ',' } else { '.' }, ' ', '\'']).collect();
    let lead = groups[0].trim_start_matches(['-', '+']);
    let well_grouped =
        (1..=3).contains(&lead.len()) && !lead.starts_with('0') && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !well_grouped {
        return None;
    }
    format!("{}{}{fraction}", groups.concat(), if fraction.is_empty() { "" } else { "." }).parse().ok()
}

/// Digits that would change if read as a number: with a leading zero, or too many for an `f64`.
pub(super) fn is_code(cell: &str) -> bool {
    cell.len() > 1 && (cell.starts_with('0') || cell.len() > 15) && cell.bytes().all(|byte| byte.is_ascii_digit())
}
