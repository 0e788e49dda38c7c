//! Reading AnnData's HDF5 layout, from version 0.7 on.

use std::path::Path;

use hdf5_pure::{AttrValue, DType, Dataset, File, Group};

use super::{Annotation, Cells, Counts, Obs};
use crate::{Error, Result, names};

const MAX_CELLS: u64 = 10_000_000;
const MAX_GENES: u64 = 1_000_000;
/// Stored values: those of a sparse matrix, or all of a dense one.
const MAX_VALUES: u64 = 1 << 33;
/// Above this a float32 does not hold every whole number.
const MAX_COUNT: f64 = 16_777_216.0;
/// Twice what gzip can reach.
const MAX_COMPRESSION: u64 = 2048;
/// About this many values are read at once.
const WINDOW: u64 = 1 << 22;

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("not a readable .h5ad file: {0}")]
    Hdf5(#[from] hdf5_pure::Error),
    #[error("{0}")]
    NotCounts(String),
    #[error("{0}")]
    Content(String),
}

type Read<T> = std::result::Result<T, Fault>;

fn require(holds: bool, cause: impl FnOnce() -> String) -> Read<()> {
    if holds { Ok(()) } else { Err(Fault::Content(cause())) }
}

impl Cells {
    /// Reads the counts in `layer`: `X`, `raw` or a layer's name. With none, the first that holds counts,
    /// among X, the layer `counts`, raw and the other layers.
    pub fn read(path: &Path, layer: Option<&str>) -> Result<Self> {
        std::fs::File::open(path).map_err(Error::io(path))?;
        read(path, layer).map_err(|cause| Error::content(path, cause))
    }
}

fn members(group: &Group) -> Read<Vec<String>> {
    let mut all = [group.datasets()?, group.groups()?].concat();
    all.sort();
    Ok(all)
}

fn read(path: &Path, layer: Option<&str>) -> Read<Cells> {
    let file = File::open_streaming(path)?;
    let root = file.root();
    for place in ["obs", "var", "X", "layers", "raw", "uns/tiltflow"] {
        check_claims(&root, place, MAX_COMPRESSION.saturating_mul(file.file_size()), 3)?;
    }
    require(root.dataset("obs").is_err(), || {
        "it has the layout of anndata before 0.7: read it with anndata, and write it again".into()
    })?;
    let frame = root.group("obs").map_err(|_| Fault::Content("it is HDF5, but not AnnData: it has no obs".into()))?;
    let cell_names = index(&frame, MAX_CELLS, "cells")?;

    let layers = root.group("layers").map_or(Ok(Vec::new()), |layers| members(&layers))?;
    let mut places: Vec<(String, String)> = layers.into_iter().map(|name| (format!("layers/{name}"), name)).collect();
    let exists = |place: &str| {
        root.dataset(place).is_ok_and(|x| x.shape().is_ok_and(|shape| shape.len() == 2)) || root.group(place).is_ok()
    };
    places.extend(
        [("X", "X"), ("raw/X", "raw")]
            .into_iter()
            .filter(|(place, _)| exists(place))
            .map(|(place, name)| (place.into(), name.into())),
    );
    places
        .sort_by_key(|(place, _)| ["X", "layers/counts", "raw/X"].iter().position(|first| first == place).unwrap_or(3));
    require(!places.is_empty(), || "it has no X, no layer and no raw, so it holds no counts".into())?;
    if let Some(layer) = layer {
        let known: Vec<&String> = places.iter().map(|(_, name)| name).collect();
        places = vec![places[names::find("matrix in data.layer", layer, &known).map_err(Fault::Content)?].clone()];
    }
    let mut refusals = Vec::new();
    for (place, _) in &places {
        let genes = index(&root.group(if place == "raw/X" { "raw/var" } else { "var" })?, MAX_GENES, "genes")?;
        match matrix(&root, place, cell_names.len(), genes) {
            Err(Fault::NotCounts(cause)) => refusals.push(format!("{place} {cause}")),
            Err(Fault::Content(cause)) => return Err(Fault::Content(format!("{place}: {cause}"))),
            counts => {
                let note = format!("{}: the counts are those of {place}", path.display());
                let notes = (layer.is_none() && place != "X").then_some(note).into_iter().collect();
                let obs = Obs { columns: columns(&frame, cell_names.len())?, names: cell_names };
                return Ok(Cells { path: path.into(), counts: counts?, obs, settings: settings(&root)?, notes });
            }
        }
    }
    Err(Fault::Content(format!("it holds no counts, which are whole and not negative: {}", refusals.join("; "))))
}

/// HDF5 reads what was never stored as zeros, so a tiny file can stand for more bytes than memory holds.
fn check_claims(parent: &Group, place: &str, most: u64, depth: usize) -> Read<()> {
    if let Ok(dataset) = parent.dataset(place) {
        let (shape, size) = (dataset.shape().unwrap_or_default(), dataset.element_size().unwrap_or(1));
        let bytes = shape.iter().fold(size, |bytes, &axis| bytes.saturating_mul(axis));
        return require(bytes <= most, || format!("{place} claims the shape {shape:?}, far more than the file holds"));
    }
    let Some(group) = parent.group(place).ok().filter(|_| depth > 0) else { return Ok(()) };
    members(&group)?.iter().try_for_each(|name| check_claims(&group, name, most, depth - 1))
}

fn settings(root: &Group) -> Read<Vec<(String, Vec<String>)>> {
    let Ok(group) = root.group("uns/tiltflow") else { return Ok(Vec::new()) };
    let read = |name: String| Ok((name.clone(), list(&group.dataset(&name)?, 1000)?.read_string()?));
    group.datasets()?.into_iter().map(read).collect()
}

/// The dataset, if it has one axis of at most this length.
fn list(dataset: &Dataset, most: u64) -> Read<&Dataset> {
    let shape = dataset.shape()?;
    let is_sound = matches!(shape[..], [length] if length <= most);
    require(is_sound, || format!("a list has the shape {shape:?}, where the limit is {most} entries")).map(|()| dataset)
}

/// The names of a frame's rows.
fn index(frame: &Group, most: u64, what: &str) -> Read<Vec<String>> {
    let attributes = frame.attrs()?;
    let name = attributes.get("_index").and_then(AttrValue::as_str).unwrap_or("_index");
    let (values, count) = column(frame, name, most).map_err(|cause| Fault::Content(format!("its {what}: {cause}")))?;
    require(count > 0, || format!("it has no {what}"))?;
    Ok((0..count).map(|row| values.text(row)).collect())
}

fn columns(frame: &Group, cells: usize) -> Read<indexmap::IndexMap<String, Annotation>> {
    let attributes = frame.attrs()?;
    let named = |name: &String| match column(frame, name, cells as u64) {
        Ok((values, count)) if count == cells => Ok((name.clone(), values)),
        Ok((_, count)) => Err(Fault::Content(format!("obs column {name:?} has {count} values for {cells} cells"))),
        Err(cause) => Err(Fault::Content(format!("obs column {name:?}: {cause}"))),
    };
    attributes.get("column-order").and_then(AttrValue::as_strings).unwrap_or_default().iter().map(named).collect()
}

/// A frame's column and its length. It may be plain, categorical or nullable.
fn column(frame: &Group, name: &str, most: u64) -> Read<(Annotation, usize)> {
    let categorical = |codes: Dataset, levels: (Annotation, usize)| {
        let codes: Vec<i32> = list(&codes, most)?.read_i32()?;
        require(codes.iter().all(|&code| code < levels.1 as i32), || "a code has no category".into())?;
        let (count, texts) = (codes.len(), (0..levels.1).map(|level| levels.0.text(level)).collect());
        Ok((Annotation::Levels(texts, codes.into_iter().map(|code| code.max(-1)).collect()), count))
    };
    let Ok(group) = frame.group(name) else {
        // Before 0.8, categories stood beside their frame.
        return match frame.group("__categories").ok().filter(|all| all.dataset(name).is_ok()) {
            Some(all) => categorical(frame.dataset(name)?, plain(&all.dataset(name)?, MAX_CELLS)?),
            None => plain(&frame.dataset(name)?, most),
        };
    };
    if let Ok(codes) = group.dataset("codes") {
        let levels = match group.dataset("categories") {
            Ok(levels) => plain(&levels, MAX_CELLS)?,
            Err(_) => plain(&group.dataset("categories/values")?, MAX_CELLS)?,
        };
        return categorical(codes, levels);
    }
    let ((values, count), mask) =
        (plain(&group.dataset("values")?, most)?, list(&group.dataset("mask")?, most)?.read_raw()?);
    require(mask.len() == count, || "its mask has another length".into())?;
    let masked = match values {
        Annotation::Numbers(values) => Annotation::Numbers(
            values.into_iter().zip(mask).map(|(value, mask)| if mask == 0 { value } else { f64::NAN }).collect(),
        ),
        other if mask.iter().all(|&mask| mask == 0) => other,
        other => Annotation::of_texts((0..count).map(|row| (mask[row] == 0).then(|| other.text(row)))),
    };
    Ok((masked, count))
}

fn plain(dataset: &Dataset, most: u64) -> Read<(Annotation, usize)> {
    let count = list(dataset, most)?.shape()?[0] as usize;
    let values = match dataset.dtype()? {
        _ if count == 0 => Annotation::Numbers(Vec::new()),
        DType::String | DType::VariableLengthString => {
            Annotation::of_texts(dataset.read_string()?.into_iter().map(Some))
        }
        DType::Enum(_) => Annotation::Truths(dataset.read_i8()?.into_iter().map(|value| value != 0).collect()),
        // By way of its shortest spelling, so that 0.1 stays 0.1.
        DType::F32 => Annotation::Numbers(
            dataset.read_f32()?.iter().map(|value| value.to_string().parse().unwrap_or(f64::NAN)).collect(),
        ),
        _ => Annotation::Numbers(dataset.read_f64()?),
    };
    Ok((values, count))
}

/// Hands `take` the dataset's values, whole chunks at a time.
fn windows(dataset: &Dataset, mut take: impl FnMut(Vec<f64>) -> Read<()>) -> Read<()> {
    let shape = dataset.shape()?;
    let (rows, width) = (shape[0], shape[1..].iter().product::<u64>().max(1));
    require(rows.saturating_mul(width) <= MAX_VALUES, || {
        format!("its shape is {shape:?}, and the limit is {MAX_VALUES} values")
    })?;
    let chunk = dataset.chunk_shape()?.map_or(1, |chunk| chunk[0]).clamp(1, (16 * WINDOW / width).max(1));
    let step = (WINDOW / width).max(1).next_multiple_of(chunk);
    (0..rows).step_by(step as usize).try_for_each(|start| take(dataset.read_f64_rows(start, step.min(rows - start))?))
}

/// `at` gives the gene of a value.
fn check_counts(values: &[f64], genes: &[String], at: impl Fn(usize) -> usize) -> Read<()> {
    match values.iter().position(|value| !(0.0..=MAX_COUNT).contains(value) || *value != f64::from(*value as u32)) {
        Some(k) => Err(Fault::NotCounts(format!("has {} for gene {:?}", values[k] as f32, genes[at(k)]))),
        None => Ok(()),
    }
}

fn matrix(root: &Group, place: &str, cells: usize, genes: Vec<String>) -> Read<Counts> {
    let (expected, mut counts) = ([cells as u64, genes.len() as u64], Counts::new(genes));
    let check_shape = |shape: Vec<u64>| {
        require(shape == expected, || format!("its shape is {shape:?}, but the cells and genes named are {expected:?}"))
    };
    let Ok(group) = root.group(place) else {
        let (dense, width) = (root.dataset(place)?, counts.genes.len());
        check_shape(dense.shape()?)?;
        windows(&dense, |values| {
            check_counts(&values, &counts.genes, |k| k % width)
                .map(|()| values.chunks_exact(width).for_each(|row| counts.push(row)))
        })?;
        return Ok(counts);
    };
    let attributes = group.attrs()?;
    let attribute = |names: [&str; 2]| names.into_iter().find_map(|name| attributes.get(name));
    let is_by_gene = attribute(["encoding-type", "h5sparse_format"])
        .and_then(AttrValue::as_str)
        .is_some_and(|kind| kind.starts_with("csc"));
    check_shape(attribute(["shape", "h5sparse_shape"]).and_then(AttrValue::to_u64s).unwrap_or_default())?;
    let [rows, places] = if is_by_gene { [expected[1], expected[0]] } else { expected };

    let [starts, indices, data] = ["indptr", "indices", "data"].map(|name| group.dataset(name));
    let (indices, data) = (indices?, data?);
    counts.starts = list(&starts?, rows + 1)?.read_u64()?.into_iter().map(|start| start as usize).collect();
    let stored = list(&data, MAX_VALUES)?.shape()?[0] as usize;
    let is_sound = counts.starts.len() as u64 == rows + 1 && counts.starts[0] == 0 && counts.starts.is_sorted();
    require(is_sound && counts.starts[rows as usize] == stored && indices.shape()? == [stored as u64], || {
        "its parts do not agree".into()
    })?;
    let reserved = counts.places.try_reserve_exact(stored).and(counts.values.try_reserve_exact(stored));
    require(reserved.is_ok(), || format!("its {stored} values do not fit in memory"))?;
    windows(&indices, |found| {
        counts.places.extend(found.iter().map(|&place| place as u32));
        require(found.iter().all(|place| (0.0..places as f64).contains(place)), || "an index lies outside it".into())
    })?;
    windows(&data, |values| {
        let entry = |k: usize| counts.values.len() + k;
        let gene = |k| {
            if is_by_gene {
                counts.starts.partition_point(|&start| start <= entry(k)) - 1
            } else {
                counts.places[entry(k)] as usize
            }
        };
        check_counts(&values, &counts.genes, gene)
            .map(|()| counts.values.extend(values.iter().map(|&count| count as f32)))
    })?;
    Ok(if is_by_gene { counts.transposed(cells) } else { counts }.tidied())
}
