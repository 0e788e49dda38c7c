//! The comparison as one HTML page that needs no other file and runs no script.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;
use tiltflow_data::{extension, names, write_atomically};

use super::{Comparison, Discrepancy};
use crate::{Error, Result, output::protect, plot};

const MOST_COLUMNS: usize = 36;
const MOST_PAIRS: usize = 9;
const MOST_POINTS: usize = 500;

pub(super) const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:1120px;margin:2em auto;padding:0 1em;color:#222;background:#fff}\
    table{border-collapse:collapse}td,th{padding:.25em 1em;text-align:right;border-bottom:1px solid #ddd}\
    td:first-child,td:last-child{text-align:left}section{display:flex;flex-wrap:wrap;gap:12px}\
    figure{margin:0;width:360px}figcaption{text-align:center;overflow-wrap:anywhere}svg,img{max-width:100%;height:auto}\
    .real{color:#0072b2}.made{color:#d55e00}";

const MEANINGS: [&str; 6] = [
    "the mean gap in each column's distribution",
    "the mean gap in how two columns go together",
    "how well boosted trees tell samples from real rows",
    "the distance between the two clouds, in standard deviations",
    "the ideal is the share of real rows that repeat another",
    "the chance that a sample has a nearer real neighbour than a real row has",
];

impl Comparison {
    /// Writes the report, with plots, to a `.html` file.
    pub fn write_page(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !["html", "htm"].contains(&extension(path).as_str()) {
            return Err(Error::in_file(path, "the report must end in .html"));
        }
        protect(Some(path), &self.files)?;
        Ok(write_atomically(path, self.page().as_bytes())?)
    }

    fn page(&self) -> String {
        let [real, made] = self
            .files
            .each_ref()
            .map(|path| encode_text(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned());
        let row = |([name, value, ideal], meaning): (&[String; 3], &str)| {
            format!("<tr><td>{name}<td><b>{value}</b><td>{ideal}<td>{meaning}\n")
        };
        let rows: String = self.headlines().iter().zip(MEANINGS).map(row).collect();
        let figures =
            |found: &[Discrepancy], most| found.iter().take(most).map(|found| self.figure(found)).collect::<String>();
        let (columns, pairs) = (figures(&self.columns, MOST_COLUMNS), figures(&self.pairs, MOST_PAIRS));
        let (sample_rows, real_rows, verdict) = (self.sample_rows, self.real_rows, self.verdict());
        let sheet = self.sheet.as_ref().map_or(String::new(), |sheet| {
            let png = BASE64_STANDARD.encode(sheet.png());
            format!("<p><img alt=\"Real images, samples, and the real image nearest each\" src=\"data:image/png;base64,{png}\">\n")
        })
        ;
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{made} against {real}</title>\n<style>{STYLE}</style>\n<h1>Sample quality</h1>\n\
             <p><b class=\"made\">{sample_rows} samples</b> in {made}, against <b class=\"real\">{real_rows} real rows</b> in {real}. {verdict}\n\
             <p>The plots show real values, so share this page only as you would share the data.\n\
             <table>\n<tr><th><th>samples<th>ideal<th>\n{rows}</table>\n{sheet}\
             <h2>Columns, worst first</h2>\n<section>\n{columns}</section>\n<h2>The worst pairs</h2>\n<section>\n{pairs}</section>\n"
        )
    }

    fn figure(&self, found: &Discrepancy) -> String {
        let rows = if found.positions.len() == 1 { usize::MAX } else { MOST_POINTS };
        let values: Vec<_> = found
            .positions
            .iter()
            .map(|&k| self.variables[k].values.each_ref().map(|side| side[..side.len().min(rows)].to_vec()))
            .collect();
        let axes: Vec<plot::Axis> =
            found.positions.iter().zip(&values).map(|(&k, values)| (&self.headings[k], &values[..])).collect();
        let missing =
            |side: &Vec<f64>| 100.0 * side.iter().filter(|value| value.is_nan()).count() as f64 / side.len() as f64;
        let gaps = match values[0].each_ref().map(missing) {
            [real, made] if axes.len() == 1 && real + made > 0.0 => {
                format!("<br>missing: <span class=\"real\">{real:.1}%</span>, <span class=\"made\">{made:.1}%</span>")
            }
            _ => String::new(),
        };
        let name = encode_text(&names::printable(&found.columns.join(" × "))).into_owned();
        format!(
            "<figure>{}<figcaption>{name}: {:.1}%{gaps}</figcaption></figure>\n",
            plot::svg(&axes),
            100.0 * found.error
        )
    }
}
