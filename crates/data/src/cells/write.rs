//! Writing AnnData's HDF5 layout.

use std::io::Write;

use hdf5_pure::{AttrValue, DatasetBuilder, EnumTypeBuilder, FileBuilder, GroupBuilder};

use super::{Annotation, Cells};
use crate::{AtomicFile, Error, Result};

/// The attributes that say what an element is.
fn encoding(kind: &str) -> [(&'static str, AttrValue); 2] {
    let version = if ["anndata", "csr_matrix", "dict"].contains(&kind) { "0.1.0" } else { "0.2.0" };
    [("encoding-type", kind), ("encoding-version", version)]
        .map(|(name, text)| (name, AttrValue::VarLenString(text.into())))
}

fn marked(mut group: GroupBuilder, kind: &str) -> GroupBuilder {
    encoding(kind).into_iter().for_each(|(name, value)| group.set_attr(name, value));
    group
}

fn array<'a>(group: &'a mut GroupBuilder, name: &str, kind: &str) -> &'a mut DatasetBuilder {
    encoding(kind).into_iter().fold(group.create_dataset(name), |dataset, (name, value)| dataset.set_attr(name, value))
}

fn texts(group: &mut GroupBuilder, name: &str, texts: &[String]) {
    array(group, name, "string-array").with_vlen_strings(&texts.iter().map(String::as_str).collect::<Vec<_>>());
}

fn frame(group: GroupBuilder, index: &[String], columns: Vec<String>) -> GroupBuilder {
    let mut group = marked(group, "dataframe");
    group.set_attr("_index", AttrValue::VarLenString("_index".into()));
    group.set_attr("column-order", AttrValue::VarLenStringArray(columns));
    texts(&mut group, "_index", index);
    group
}

fn annotate(obs: &mut GroupBuilder, name: &str, values: &Annotation) {
    match values {
        Annotation::Numbers(values) if values.iter().all(|&value| value == value as i64 as f64) => {
            array(obs, name, "array").with_i64_data(&values.iter().map(|&value| value as i64).collect::<Vec<_>>());
        }
        Annotation::Numbers(values) => drop(array(obs, name, "array").with_f64_data(values)),
        Annotation::Truths(values) => {
            let kind = EnumTypeBuilder::u8_based().u8_value("FALSE", 0).u8_value("TRUE", 1).build().expect("two names");
            array(obs, name, "array")
                .with_enum_u8_data(kind, &values.iter().map(|&value| value.into()).collect::<Vec<_>>());
        }
        Annotation::Levels(levels, codes) => {
            let mut group = marked(obs.create_group(name), "categorical");
            group.set_attr("ordered", AttrValue::U8(0));
            texts(&mut group, "categories", levels);
            array(&mut group, "codes", "array").with_i32_data(codes);
            obs.add_group(group.finish());
        }
    }
}

impl Cells {
    /// Writes the file at `path`, with the counts as integers in a CSR matrix.
    pub fn write(self) -> Result<()> {
        let (Self { path, counts, obs, settings, .. }, mut file) = (self, FileBuilder::new());
        encoding("anndata").into_iter().for_each(|(name, value)| file.set_attr(name, value));
        let mut x = marked(file.create_group("X"), "csr_matrix");
        x.set_attr("shape", AttrValue::I64Array(vec![counts.rows() as i64, counts.genes.len() as i64]));
        x.create_dataset("indptr")
            .with_i64_data(&counts.starts.into_iter().map(|start| start as i64).collect::<Vec<_>>());
        x.create_dataset("indices")
            .with_i32_data(&counts.places.into_iter().map(|place| place as i32).collect::<Vec<_>>());
        x.create_dataset("data")
            .with_i32_data(&counts.values.into_iter().map(|count| count as i32).collect::<Vec<_>>());

        // HDF5 takes a slash for a path.
        let names: Vec<String> = obs.columns.keys().map(|name| name.replace('/', "_")).collect();
        let mut cells = frame(file.create_group("obs"), &obs.names, names.clone());
        names.iter().zip(obs.columns.values()).for_each(|(name, values)| annotate(&mut cells, name, values));
        let mut uns = marked(file.create_group("uns"), "dict");
        let mut own = marked(uns.create_group("tiltflow"), "dict");
        settings
            .iter()
            .filter(|(_, values)| !values.is_empty())
            .for_each(|(name, values)| texts(&mut own, name, values));
        uns.add_group(own.finish());
        for group in [x, cells, frame(file.create_group("var"), &counts.genes, Vec::new()), uns] {
            file.add_group(group.finish());
        }
        let out = AtomicFile::create(&path)?;
        let mut writer = out.writer()?;
        file.finish_to(&mut writer).map_err(|cause| Error::content(&path, cause))?;
        writer.flush().map_err(Error::io(&path)).and_then(|()| out.finish())
    }
}
