//! Where samples go, by the extension of `--out`.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
};

pub(crate) use tiltflow_data::extension;
use tiltflow_data::{AtomicFile, CsvWriter, Heading, NpyWriter, ParquetWriter, RowWriter};

use crate::{
    Drawn, Error, Model, Request, Result,
    error::require,
    plot::{self, Images, Labels, Series},
    run_folder::belongs_to_run,
    steering::Steering,
};

const MOST_PLOTTED: usize = 5000;
const MOST_SERIES: usize = 8;
pub(crate) const NO_SHARDS: &str = "a picture or a score is of all the samples, so it takes no --shard";

/// Refuses an output that would replace one of the job's inputs, or part of a run.
pub(crate) fn protect<'a>(out: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some((out, real)) = out.and_then(|out| Some((out, out.canonicalize().ok()?))) else { return Ok(()) };
    if belongs_to_run(&real) || inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::in_file(out, "it is an input or part of a run, and would be lost: choose another --out"));
    }
    Ok(())
}

impl Model<'_> {
    /// [`protect`], with the model and its training files among the inputs.
    pub(crate) fn protect(&self, out: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
        protect(out, self.source.clone().paths_mut().map(|path| &*path).chain(inputs).chain([&self.path]))
    }
}

/// Samples that are yet to be drawn: the request's `n` for each of some groups.
pub(crate) trait Batches {
    fn model(&self) -> &Model<'_>;

    fn steering(&self) -> &Steering<'_>;

    fn request(&self) -> &Request;

    fn groups(&self) -> usize;

    /// What a picture calls a group.
    fn label(&self, group: usize) -> String;

    /// Hands `sink` the samples in order, some rows of `columns` at a time.
    fn run(&self, columns: &[usize], sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<Drawn>;

    fn total(&self) -> usize {
        self.request().n * self.groups()
    }

    /// Those of them that the request's shard draws.
    fn samples(&self) -> Range<usize> {
        self.request().samples(self.groups())
    }

    fn headings(&self, columns: &[usize]) -> Vec<Heading> {
        columns.iter().map(|&column| self.model().codec.headings[column].clone()).collect()
    }

    /// All the samples, as rows of `columns`.
    fn collect(&self, columns: &[usize]) -> Result<(Vec<f64>, Drawn)> {
        let mut values = Vec::new();
        let drawn = self.run(columns, &mut |rows| {
            values.extend_from_slice(rows);
            Ok(())
        })?;
        Ok((values, drawn))
    }
}

pub(crate) fn write(job: &dyn Batches, out: Option<&Path>) -> Result<Drawn> {
    let codec = &job.model().codec;
    match out.map(|out| (out, extension(out))) {
        Some((out, kind)) if kind == "png" && job.samples().len() < job.total() => Err(Error::in_file(out, NO_SHARDS)),
        Some((out, kind)) if kind == "png" && codec.shape.is_some() => sheet(job, out),
        Some((out, kind)) if kind == "h5ad" && codec.is_counts() => crate::cells_out::write(job, out),
        Some((out, kind)) if kind == "png" => scatter(job, out),
        Some((out, kind)) if codec.shape.is_some() && (kind.is_empty() || out.is_dir()) => folder(job, out),
        _ => {
            let is_array = out.is_some_and(|out| extension(out) == "npy");
            let columns = if is_array { codec.generated.clone() } else { job.steering().shown_columns() };
            let shape = [vec![job.samples().len()], codec.shape.clone().unwrap_or(vec![columns.len()])].concat();
            let mut table = TableOut::create(out, &job.headings(&columns), &shape)?;
            let drawn = job.run(&columns, &mut |rows| table.write(rows))?;
            table.finish().map(|()| drawn)
        }
    }
}

/// Rows on their way to a file or to standard output.
pub(crate) struct TableOut {
    writer: Box<dyn RowWriter>,
    file: Option<AtomicFile>,
    path: PathBuf,
}

impl TableOut {
    /// Refuses a format that rows cannot be written in.
    pub fn check(out: Option<&Path>) -> Result<()> {
        match out.filter(|out| !["csv", "parquet", "npy"].contains(&extension(out).as_str())) {
            Some(out) => Err(Error::in_file(
                out,
                "the output must end in .csv, .parquet or .npy. Samples may also be a .png, images a folder, and counts an .h5ad",
            )),
            None => Ok(()),
        }
    }

    /// `shape` is that of the whole output, should it be an array.
    pub fn create(out: Option<&Path>, headings: &[Heading], shape: &[usize]) -> Result<Self> {
        fn boxed(writer: impl RowWriter + 'static) -> Box<dyn RowWriter> {
            Box::new(writer)
        }
        let Some(path) = out else {
            let path = PathBuf::from("standard output");
            return Ok(Self {
                writer: CsvWriter::new(io::stdout(), headings).map(boxed).map_err(Error::io(&path))?,
                file: None,
                path,
            });
        };
        let kind = extension(path);
        Self::check(out)?;
        if let Some(heading) = headings.iter().find(|heading| kind == "npy" && !heading.is_numeric()) {
            return Err(Error::in_file(
                path,
                format!("an array holds only numbers, and {:?} is a {}: write a .csv", heading.name, heading.kind),
            ));
        }
        let file = AtomicFile::create(path)?;
        let writer = match kind.as_str() {
            "npy" => {
                NpyWriter::new(file.writer()?, &shape.iter().map(|&axis| axis as u64).collect::<Vec<_>>()).map(boxed)
            }
            "parquet" => ParquetWriter::new(file.writer()?, headings).map(boxed),
            _ => CsvWriter::new(file.writer()?, headings).map(boxed),
        };
        Ok(Self { writer: writer.map_err(Error::io(path))?, file: Some(file), path: path.into() })
    }

    pub fn write(&mut self, rows: &[f64]) -> Result<()> {
        self.writer.write(rows).map_err(Error::io(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish().map_err(Error::io(&self.path))?;
        Ok(self.file.map_or(Ok(()), AtomicFile::finish)?)
    }
}

/// A row for each row of conditions if that makes a fair shape, or else a square.
fn sheet(job: &dyn Batches, out: &Path) -> Result<Drawn> {
    let codec = &job.model().codec;
    let images = Images::new(codec)?;
    images.check_sheet(job.total())?;
    let (pixels, drawn) = job.collect(&codec.generated)?;
    let (query, n) = (&job.steering().query, job.request().n);
    let labels: Vec<String> = (0..query.rows).map(|row| job.label(row)).collect();
    let sheet = match (query.rows, n) {
        (1, _) => {
            let parts = job.request().compose.iter().chain(labels.iter().filter(|_| query.gives_any()));
            images.sheet(&pixels, Labels::Title(&parts.cloned().collect::<Vec<_>>().join(", ")))
        }
        (_, 2..=64) => images.sheet(&pixels, Labels::Rows(&labels)),
        _ => {
            // A lone condition's name would leave no room for its value.
            let value = |label: &String| {
                label
                    .split_once('=')
                    .filter(|(_, value)| !value.contains('='))
                    .map_or(label.clone(), |(_, value)| value.trim().into())
            };
            images.sheet(
                &pixels,
                Labels::Each(&labels.iter().flat_map(|label| vec![value(label); n]).collect::<Vec<_>>()),
            )
        }
    };
    sheet.save(out).map(|()| drawn)
}

/// One colour for each row of conditions, if there are few.
fn scatter(job: &dyn Batches, out: &Path) -> Result<Drawn> {
    let codec = &job.model().codec;
    let columns = plot::choose_columns(codec);
    let groups = if job.groups() <= MOST_SERIES { job.groups() } else { 1 };
    let label = |row| if groups > 1 { job.label(row) } else { String::new() };
    let mut series: Vec<Series> = (0..groups).map(|row| Series { label: label(row), values: Vec::new() }).collect();
    let (stride, mut sample) = (job.total().div_ceil(MOST_PLOTTED), 0);
    let drawn = job.run(&columns, &mut |rows| {
        for row in rows.chunks_exact(columns.len()) {
            if sample % stride == 0 {
                series[sample / job.request().n % groups].values.extend_from_slice(row);
            }
            sample += 1;
        }
        Ok(())
    })?;
    plot::pairs(&job.headings(&columns), &series).save(out).map(|()| drawn)
}

fn folder(job: &dyn Batches, out: &Path) -> Result<Drawn> {
    let images = Images::new(&job.model().codec)?;
    require(!job.model().codec.volume, "a PNG cannot hold a volume: write a .npy")?;
    let is_free = !out.exists() || out.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    require(is_free, format!("{} already holds something: choose a new folder", out.display()))?;
    let parent = std::path::absolute(out).map_err(Error::io(out))?.with_file_name("");
    std::fs::create_dir_all(&parent).map_err(Error::io(&parent))?;
    let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(&parent).map_err(Error::io(&parent))?;
    // The temporary folder is private, and one made inside it has the usual permissions.
    let inner = partial.path().join("samples");
    std::fs::create_dir(&inner).map_err(Error::io(out))?;
    let (columns, digits, mut sample) =
        (&job.model().codec.generated, job.total().to_string().len(), job.samples().start);
    let drawn = job.run(columns, &mut |rows| {
        rows.chunks_exact(columns.len()).try_for_each(|pixels| {
            let path = inner.join(format!("{sample:0digits$}.png"));
            sample += 1;
            images.one(pixels).save(&path).map_err(|cause| Error::in_file(out, cause))
        })
    })?;
    std::fs::rename(inner, out).map_err(Error::io(out)).map(|()| drawn)
}
