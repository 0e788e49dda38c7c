//! A comparison of cells as a table of effects, a plot or a page.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;
use tiltflow_data::{Heading, Kind, extension, write_atomically};

use super::{
    cells::{Case, CellComparison},
    page::STYLE,
};
use crate::{
    Error, Result,
    output::{TableOut, protect},
    plot::{self, Picture, Series},
};

const MOST_CASES: usize = 24;
const MOST_GENES: usize = 15;

impl CellComparison {
    /// Writes a `.html` report, a `.png` of predicted against true effects, or a `.csv` or `.parquet` of each gene's effect.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        protect(Some(path), &self.files)?;
        match extension(path).as_str() {
            "html" | "htm" => Ok(write_atomically(path, self.page().as_bytes())?),
            "png" => plot(&self.cases[..self.cases.len().min(8)]).save(path),
            "csv" | "parquet" => self.write_effects(path),
            _ => Err(Error::in_file(path, "the output must end in .html, .png, .csv or .parquet")),
        }
    }

    fn write_effects(&self, path: &Path) -> Result<()> {
        let mut genes: Vec<String> = self.cases[0].genes.iter().map(|effect| effect.gene.clone()).collect();
        genes.sort();
        let category = |name: &str, levels: Vec<String>| Heading { levels, ..Heading::new(name, Kind::Category) };
        let names = [
            category("case", self.cases.iter().map(|case| case.name.clone()).collect()),
            category("gene", genes.clone()),
        ];
        let numbers = ["true_change", "predicted_change", "true_effect", "predicted_effect"]
            .map(|name| Heading::new(name, Kind::Number));
        let mut table = TableOut::create(Some(path), &[&names[..], &numbers].concat(), &[])?;
        for (case, effect) in
            (0..).zip(&self.cases).flat_map(|(k, case)| case.genes.iter().map(move |effect| (f64::from(k), effect)))
        {
            let gene = genes.partition_point(|other| *other < effect.gene) as f64;
            table.write(
                &[[case, gene], effect.change, effect.effect]
                    .concat()
                    .iter()
                    .map(|value| (value * 1e5).round() / 1e5)
                    .collect::<Vec<_>>(),
            )?;
        }
        table.finish()
    }

    fn page(&self) -> String {
        let table = |rows: Vec<Vec<String>>| {
            let row = |cells: &Vec<String>| {
                cells.iter().fold("<tr>".to_string(), |row, cell| row + "<td>" + &encode_text(cell))
            };
            format!("<table>\n{}\n</table>\n", rows.iter().map(row).collect::<Vec<_>>().join("\n"))
        };
        let section = |case: &Case| {
            let genes = case.genes.iter().take(MOST_GENES).map(|gene| {
                vec![gene.gene.clone(), format!("{:.2}", gene.effect[0]), format!("{:.2}", gene.effect[1])]
            });
            let genes = table(
                [["gene", "true effect", "predicted"].map(String::from).into()].into_iter().chain(genes).collect(),
            );
            let (name, png) = (encode_text(&case.name), BASE64_STANDARD.encode(plot(std::slice::from_ref(case)).png()));
            let image = format!(
                "<img width=\"520\" alt=\"Predicted against true effects\" src=\"data:image/png;base64,{png}\">"
            );
            format!(
                "<h2>{name}</h2>\n{}<section>\n<div>{image}</div>\n{genes}</section>\n",
                table(case.standings.table())
            )
        };
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Predicted cells</title>\n<style>{STYLE}</style>\n\
             <h1>Predicted cells</h1>\n<p>The mean over {} cases. Energy is best at 0, and the others at 1.\n{}{}",
            self.cases.len(),
            table(self.standings.table()),
            self.cases.iter().take(MOST_CASES).map(section).collect::<String>()
        )
    }
}

/// A point for each gene of each case.
fn plot(cases: &[Case]) -> Picture {
    let of_case = |case: &Case| Series {
        label: case.name.clone(),
        values: case.genes.iter().flat_map(|gene| gene.effect).collect(),
    };
    let series: Vec<Series> = cases.iter().map(of_case).collect();
    plot::pairs(&["true effect size", "predicted effect size"].map(|name| Heading::new(name, Kind::Number)), &series)
}
