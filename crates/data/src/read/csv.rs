//! Delimited text, as people and spreadsheets save it.

use std::path::Path;

use crate::{
    Error, Result, Source, Table,
    read::{
        extension,
        header::{Row, find_header, is_number, usual_width},
        read_text,
    },
    table::trim,
    write::unguard,
};

/// How many rows are looked at to find the separator and the header.
const SAMPLE_ROWS: usize = 100;

pub(crate) fn csv(path: &Path, source: &Source) -> Result<Table> {
    let text = read_text(path)?;
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    if trim(&text).is_empty() {
        return Err(Error::content(path, "the file is empty"));
    }
    let separator = separator(path, &text, source)?;
    let is_aligned = separator == b' ' && !text.contains('"');
    let text = if is_aligned {
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    } else {
        text
    };
    let text = tighten_quotes(path, text, separator)?;
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut rows = reader.records().map(|cells| {
        let cells = cells.expect("valid text in memory");
        // The position is that of any blank lines before the row.
        let start = cells.position().expect("the reader sets it");
        let blank = text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { line: start.line() + blank as u64, cells }
    });
    let mut rows = rows
        .by_ref()
        .filter(|row| row.cells.len() == 1 || row.width() > 0)
        .skip_while(|row| row.line < source.header.unwrap_or(0));
    let mut sample: Vec<Row> = rows.by_ref().take(SAMPLE_ROWS).collect();
    if sample.is_empty() {
        return Err(Error::content(path, "it has no rows of data"));
    }
    let above = if source.header.is_none() { find_header(path, &sample)? } else { 0 };
    let header = (source.header != Some(0)).then(|| sample.drain(..=above).next_back()).flatten();
    let name = |column| match &header {
        Some(header) if header.cell(column).is_empty() => format!("column_{}", column + 1),
        Some(header) => unguard(header.cell(column)).into(),
        None => format!("x{column}"),
    };
    let first = header.as_ref().unwrap_or_else(|| &sample[0]);
    let width = first.width().max(usual_width(&sample).min(first.cells.len()));
    if let [units, next, ..] = &sample[..]
        && units.filled().all(|cell| cell == "-")
        && (0..width).any(|k| units.cell(k) == "-" && is_number(next.cell(k)))
    {
        // A row of units in which every unit is "none".
        sample.remove(0);
    }
    if width == 1 && source.separator.is_none() {
        refuse_unsplit(path, header.as_ref(), &sample)?;
    }
    Table::check_width(path, width)?;
    let mut table = Table::with_names(path, (0..width).map(name).collect())?;
    if let Some(header) = header.as_ref().filter(|_| above > 0) {
        table.notes.push(format!(
            "{}: the header is line {}, and the lines above it are skipped",
            path.display(),
            header.line
        ));
    }
    for row in sample.into_iter().chain(rows) {
        let repeats_header = header.as_ref().is_some_and(|header| header.cells == row.cells && !is_number(row.cell(0)));
        if repeats_header || (row.width() == 0 && row.cells.as_slice() != "") || (row.width() == 0 && width > 1) {
            continue;
        }
        if row.width() > width || row.cells.len() < width {
            let (line, cells) = (row.line, if row.width() > width { row.width() } else { row.cells.len() });
            let found = format!(
                "line {line} has {cells} cells, but the table has {width} columns with {:?} between them",
                separator as char
            );
            return Err(Error::content(path, format!("{found}: mend the line, or set data.separator or data.header")));
        }
        table.columns.iter_mut().zip(&row.cells).for_each(|(cells, cell)| cells.push_str(unguard(trim(cell))));
        table.lines.push(row.line);
    }
    drop_totals(&mut table);
    Ok(table)
}

fn separator(path: &Path, text: &str, source: &Source) -> Result<u8> {
    if let Some(separator) = source.separator {
        let usable = separator.is_ascii() && !"\"\n\r".contains(separator);
        return usable
            .then_some(separator as u8)
            .ok_or_else(|| Error::content(path, format!("data.separator cannot be {separator:?}")));
    }
    let end = text.match_indices('\n').nth(SAMPLE_ROWS).map_or(text.len(), |(end, _)| end);
    let found = csv_nose::Sniffer::new().sniff_bytes(&text.as_bytes()[..end]).map(|found| found.dialect.delimiter);
    // The library would also split one column of dates at "/", or of names at " ".
    let allowed: &[u8] = if ["csv", "tsv"].contains(&extension(path).as_str()) { b",;\t|" } else { b",;\t| " };
    Ok(found.ok().filter(|found| allowed.contains(found)).unwrap_or(b','))
}

/// A lone column whose cells plainly hold several values means that the separator was missed.
fn refuse_unsplit(path: &Path, header: Option<&Row>, sample: &[Row]) -> Result<()> {
    let cells = || sample.iter().flat_map(Row::filled);
    let is_unsplit = |separator: &char| match separator {
        ' ' => cells().all(|cell| cell.contains(' ') && cell.split_whitespace().all(is_number)),
        _ => header.into_iter().flat_map(Row::filled).chain(cells()).all(|cell| cell.contains(*separator)),
    };
    match [';', '\t', '|', ' '].into_iter().find(is_unsplit).filter(|_| cells().next().is_some()) {
        Some(separator) => Err(Error::content(
            path,
            format!("it reads as one column, yet every line holds {separator:?}: set data.separator"),
        )),
        None => Ok(()),
    }
}

/// Removes spaces between a separator and an opening quote, which the csv crate would keep as text.
/// It would also let a quote that never closes swallow the rest of the file.
fn tighten_quotes(path: &Path, text: String, separator: u8) -> Result<String> {
    if !text.contains('"') {
        return Ok(text);
    }
    let (mut tight, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while !rest.is_empty() {
        let mut quoted = 0;
        if let Some(inside) =
            rest.trim_start_matches(' ').strip_prefix('"').filter(|_| !rest.starts_with(separator as char))
        {
            rest = rest.trim_start_matches(' ');
            let mut quotes = inside.match_indices('"').map(|(at, _)| at).peekable();
            quoted = loop {
                match quotes.next() {
                    Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                    Some(at) => break at + 2,
                    None => {
                        return Err(Error::content(
                            path,
                            format!("line {}: a quote opens and never closes", tight.split('\n').count()),
                        ));
                    }
                }
            };
        }
        let end = rest[quoted..].find([separator as char, '\n']).map_or(rest.len(), |end| quoted + end + 1);
        tight.push_str(&rest[..end]);
        rest = &rest[end..];
    }
    Ok(tight)
}

/// A spreadsheet's closing row of sums is not an observation.
fn drop_totals(table: &mut Table) {
    let Some((cells, last)) = table.columns.first().zip(table.rows().checked_sub(1).filter(|&last| last > 0)) else {
        return;
    };
    let is_total = |cell: &str| {
        ["total", "totals", "grand total", "sum"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(cell.trim_end_matches(':')))
    };
    if is_total(cells.get(last)) && !cells.iter().take(last).any(is_total) {
        table.columns.iter_mut().for_each(|cells| cells.pop());
        let line = table.lines.pop().expect("a last row");
        table.notes.push(format!("{}: line {line} holds totals, and is skipped", table.path.display()));
    }
}
