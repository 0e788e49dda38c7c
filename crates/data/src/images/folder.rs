//! A folder of images, with its subfolders as classes or with a table that lists them.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Images, file, is_image};
use crate::{Error, Result, Source, Stack, Table, Values, names};

/// Larger files are scaled down to this many pixels unless `data.resize` is set.
const USUAL_PIXELS: usize = 128 * 128;
const MAX_NESTING: usize = 32;

pub(super) fn read(source: &Source, with_classes: bool) -> Result<Images> {
    let (root, mut notes) = (&source.path, Vec::new());
    let mut files = walk(root, source.labels.as_deref(), &mut notes)?;
    let (labels, file_column) = match &source.labels {
        Some(path) => {
            let (table, all) = (Table::read(path, source)?, files.len());
            let (column, listed) = listed(&table, root, &files)?;
            files = listed;
            notes.extend(
                (files.len() < all)
                    .then(|| format!("left out {} images that {} does not list", all - files.len(), path.display())),
            );
            let name = table.names[column].clone();
            (Some(table), Some(name))
        }
        None if with_classes => (classes(root, &files)?, None),
        None => (None, None),
    };
    let size = common_size(&files, source.resize, &mut notes)?;
    let images = each_file(&files, |path| file::read(path, size))?;
    let (is_deep, is_grey) = (images.iter().any(file::is_deep), images.iter().all(|image| !image.color().has_color()));
    if is_deep && !images.iter().all(file::is_deep) {
        notes.push("some images have 16 bits, so those with 8 are scaled to 0–65535 too".into());
    }
    let images = images.into_iter().map(|image| file::convert(image, is_deep, is_grey));
    let values = if is_deep {
        Values::U16(images.flat_map(|image| image.as_flat_samples_u16().expect("16 bits").samples.to_vec()).collect())
    } else {
        Values::U8(images.flat_map(image::DynamicImage::into_bytes).collect())
    };
    let shape: Vec<usize> = [files.len(), size[0], size[1]].into_iter().chain((!is_grey).then_some(3)).collect();
    if source.shape.as_ref().is_some_and(|wanted| *wanted != shape[1..]) {
        return Err(Error::content(
            root,
            format!("its images have the shape {:?}: use data.resize, not data.shape", &shape[1..]),
        ));
    }
    Ok(Images { stack: Stack { path: root.clone(), shape, values }, labels, file_column, notes })
}

pub(super) fn check_size(root: &Path, size @ [height, width]: [usize; 2]) -> Result<()> {
    let check = |path: &Path| match file::size(path)? {
        found if found == size => Ok(()),
        [tall, wide] => Err(Error::content(
            path,
            format!("expected an image {height} high and {width} wide, not {tall} and {wide}"),
        )),
    };
    each_file(&walk(root, None, &mut Vec::new())?, check).map(drop)
}

/// The error is that of the first bad file, whichever thread meets one first.
fn each_file<T: Send>(files: &[PathBuf], read: impl Fn(&Path) -> Result<T> + Sync) -> Result<Vec<T>> {
    files.chunks(256).flat_map(|chunk| chunk.par_iter().map(|path| read(path)).collect::<Vec<_>>()).collect()
}

/// The images under `root`, in the order of their names.
fn walk(root: &Path, labels: Option<&Path>, notes: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "__MACOSX" || name == "@eaDir")
    };
    let (mut images, mut others) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|cause| Error::content(root, cause))?;
        if entry.depth() > MAX_NESTING {
            return Err(Error::content(root, format!("its folders nest deeper than the limit of {MAX_NESTING}")));
        }
        if entry.file_type().is_file() && is_image(entry.path()) {
            images.push(entry.into_path());
        } else if !entry.file_type().is_dir() && labels.and_then(Path::file_name) != Some(entry.file_name()) {
            others.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    let skipped = (!others.is_empty()).then(|| format!("skipped, as not PNG or JPEG: {}", names::list(&others)));
    if images.is_empty() {
        return Err(Error::content(
            root,
            skipped.iter().fold("it holds no images".into(), |cause, note| format!("{cause}; {note}")),
        ));
    }
    notes.extend(skipped);
    Ok(images)
}

/// The subfolder of `root` that each file is in, as the column `label`, unless that is the same for all.
fn classes(root: &Path, files: &[PathBuf]) -> Result<Option<Table>> {
    let class = |path: &PathBuf| {
        let top = path.parent()?.strip_prefix(root).ok()?.iter().next()?;
        Some(top.to_string_lossy().into_owned())
    };
    let classes: Vec<Option<String>> = files.iter().map(class).collect();
    if classes.iter().all(|class| *class == classes[0]) {
        return Ok(None);
    }
    let mut table = Table { holds_names: true, ..Table::with_names(root, vec!["label".into()])? };
    for (class, path) in classes.into_iter().zip(files) {
        let stray = || {
            Error::content(
                path,
                "it has no class, and the images in subfolders do: move it into one, or out of the folder",
            )
        };
        table.columns[0].push(class.ok_or_else(stray)?);
    }
    Ok(Some(table))
}

/// The column of `table` that names files, and the file of each row.
/// A name may have any of the folders above it, and may lack its extension.
fn listed(table: &Table, root: &Path, files: &[PathBuf]) -> Result<(usize, Vec<PathBuf>)> {
    let key = |name: &str| names::fold(&name.replace('\\', "/"));
    let mut known: HashMap<String, Vec<&PathBuf>> = HashMap::new();
    for path in files {
        let whole = std::path::absolute(path).map_err(Error::io(path))?;
        for name in [whole.with_extension(""), whole] {
            let name = key(&name.to_string_lossy());
            for start in name.match_indices('/').map(|(at, _)| at + 1).chain([0]) {
                known.entry(name[start..].into()).or_default().push(path);
            }
        }
    }
    let find = |cell: &str| {
        known.get(&key(cell.trim_start_matches("./").trim_start_matches(".\\"))).map_or(&[][..], Vec::as_slice)
    };
    // A column of classes may spell some stems too, but it reaches fewer files.
    let reach = |column: &usize| {
        table.columns[*column]
            .iter()
            .flat_map(|cell| find(cell).first())
            .collect::<std::collections::HashSet<_>>()
            .len()
    };
    let column = (0..table.names.len()).rev().max_by_key(reach).filter(|column| reach(column) > 0);
    let column = column
        .ok_or_else(|| Error::content(&table.path, format!("no column names the images in {}", root.display())))?;
    let file = |(row, cell): (usize, &str)| match find(cell) {
        [] => Err(table.fault(row, column, format!("there is no image {cell:?} in {}", root.display()))),
        [path] => Ok((*path).clone()),
        several => {
            several.iter().find(|path| ***path == root.join(cell)).map(|path| (*path).clone()).ok_or_else(|| {
                table.fault(
                    row,
                    column,
                    format!("{cell:?} could be {} or {}", several[0].display(), several[1].display()),
                )
            })
        }
    };
    Ok((column, table.columns[column].iter().enumerate().map(file).collect::<Result<_>>()?))
}

/// The size asked for, or else the commonest, and of equally common ones the median.
fn common_size(files: &[PathBuf], asked: Option<[usize; 2]>, notes: &mut Vec<String>) -> Result<[usize; 2]> {
    let mut counts: BTreeMap<[usize; 2], usize> = BTreeMap::new();
    each_file(files, file::size)?.into_iter().for_each(|size| *counts.entry(size).or_default() += 1);
    let most = counts.values().copied().max().unwrap_or(0);
    let mut commonest: Vec<[usize; 2]> = counts.keys().copied().filter(|size| counts[size] == most).collect();
    commonest.sort_by_key(|[height, width]| height * width);
    let size = commonest[commonest.len() / 2];
    let scale = (USUAL_PIXELS as f64 / (size[0] * size[1]) as f64).sqrt().min(1.0);
    let size @ [height, width] = asked.unwrap_or(size.map(|side| ((side as f64 * scale).round() as usize).max(1)));
    let changed = files.len() - counts.get(&size).unwrap_or(&0);
    notes.extend((changed > 0).then(|| {
        let hint = if asked.is_none() { ": data.resize sets another size" } else { "" };
        format!("scaled and cropped {changed} of {} images to {height} high and {width} wide{hint}", files.len())
    }));
    Ok(size)
}
