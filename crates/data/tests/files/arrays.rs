//! `.npy`, idx and Parquet.

use rand::RngExt;
use tiltflow_data::{Array, ParquetWriter, RowWriter};

use super::*;

pub(super) fn npy(dtype: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn array(bytes: &[u8]) -> Result<Array> {
    with_file("a.npy", bytes, Source::default(), |source| Array::read(&source.path))
}

#[test]
fn any_dtype_and_order_gives_the_same_array() {
    let expected: Vec<f64> = (0..12).map(f64::from).collect();
    let each = |bytes: fn(u8) -> Vec<u8>| (0..12).flat_map(bytes).collect::<Vec<u8>>();
    for (dtype, order, data) in [
        ("|u1", "False", each(|k| vec![k])),
        (">i4", "False", each(|k| i32::from(k).to_be_bytes().into())),
        ("<u8", "False", each(|k| u64::from(k).to_le_bytes().into())),
        ("<f2", "False", each(|k| npyz::half::f16::from(k).to_le_bytes().into())),
        (">f8", "False", each(|k| f64::from(k).to_be_bytes().into())),
        ("|i1", "True", vec![0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]),
    ] {
        let found = array(&npy(dtype, order, "(2, 3, 2)", &data)).unwrap();
        assert_eq!((found.shape, found.values), (vec![2, 3, 2], expected.clone()), "{dtype}");
    }
}

#[test]
fn an_array_that_lies_or_holds_no_numbers_is_refused() {
    assert_refused(array(&npy("<f8", "False", "(1000000000000, 1000)", &[0; 8])), &["cut off"]);
    assert_refused(array(&npy("<f8", "False", "(4294967296, 4294967296, 4294967296)", &[0; 8])), &["a.npy"]);
    assert_refused(array(&npy("<f8", "False", "(0, 3)", &[])), &["no rows"]);
    assert_refused(array(&npy("<c8", "False", "(1,)", &[0; 8])), &["not a real number"]);
    assert_refused(
        array(&npy("<f4", "False", "(1,)", &f32::NAN.to_le_bytes())).and_then(Array::finite),
        &["row 1", "NaN"],
    );
    assert_refused(array(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), &["header"]);
    for (bracket, depth) in [("[", 60), ("(", 60), ("{", 60_000)] {
        assert_refused(array(&npy("<f4", "False", &bracket.repeat(depth), &[])), &["header is damaged"]);
    }
    assert_refused(array(b""), &["empty"]);
}

fn idx(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    [0, 0, code, shape.len() as u8]
        .into_iter()
        .chain(shape.iter().flat_map(|axis| axis.to_be_bytes()))
        .chain(data.iter().copied())
        .collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut packed)
        .unwrap();
    packed
}

#[test]
fn idx_of_any_type_reads_plain_or_gzipped() {
    let mut rng = rng();
    type Spell = fn(i8) -> Vec<u8>;
    let each: [(u8, Spell); 6] = [
        (8, |k| vec![k as u8]),
        (9, |k| vec![k as u8]),
        (11, |k| i16::from(k).to_be_bytes().into()),
        (12, |k| i32::from(k).to_be_bytes().into()),
        (13, |k| f32::from(k).to_be_bytes().into()),
        (14, |k| f64::from(k).to_be_bytes().into()),
    ];
    for (code, bytes) in each.repeat(5) {
        let shape: Vec<u32> = (0..rng.random_range(1..4)).map(|_| rng.random_range(1..5)).collect();
        let values: Vec<i8> =
            (0..shape.iter().product()).map(|_| rng.random_range(if code == 8 { 0 } else { -100 }..100)).collect();
        let plain = idx(code, &shape, &values.iter().copied().flat_map(bytes).collect::<Vec<_>>());
        for (name, content) in [("a-idx3-ubyte.GZ", gzip(&plain)), ("a.idx3-ubyte", plain.clone()), ("a.idx", plain)] {
            let found = with_file(name, content, Source::default(), |source| Array::read(&source.path)).unwrap();
            assert!(found.shape.iter().map(|&axis| axis as u32).eq(shape.iter().copied()));
            assert!(found.values.into_iter().eq(values.iter().map(|&value| f64::from(value))));
        }
    }
    assert_eq!(describe(&columns("my_idx.csv", "a\n1\n2", Source::default()).unwrap()), ["a integer: 1|2"]);
}

#[test]
fn an_idx_file_that_lies_is_refused() {
    let good = gzip(&idx(8, &[2, 2], &[1; 4]));
    for (name, bytes, word) in [
        ("a.idx", idx(8, &[60_000, 100, 100], &[0; 9]), "cut off"),
        ("a.idx", idx(14, &[u32::MAX; 4], &[]), "over"),
        ("a.idx", idx(8, &[0, 3], &[]), "empty"),
        ("a.idx", idx(8, &[2], &[0; 3]), "too long"),
        ("a.idx", good.clone(), "gzipped"),
        ("a.idx.gz", good[..good.len() - 3].to_vec(), "idx file"),
    ] {
        assert_refused(columns(name, bytes, Source::default()), &[name, word]);
    }
}

const EVERY_KIND: &str = "x,n,code,ok,day,at,clock\n\
    0.1,-3,00501,true,1969-07-20,2024-02-29T23:59:59.25Z,00:00:01\n,,,,,,\u{20}\n\
    2.5e-9,9007199254740,7,false,2024-01-31,1901-01-01T00:00:00Z,\n3,,7,,,,23:00:00\n";

fn parquet() -> (Vec<Column>, Vec<u8>) {
    let (source, mut bytes) = (columns("t.csv", EVERY_KIND, Source::default()).unwrap(), Vec::new());
    let mut writer = Box::new(
        ParquetWriter::new(&mut bytes, &source.iter().map(|column| column.heading.clone()).collect::<Vec<_>>())
            .unwrap(),
    );
    (0..3).for_each(|row| writer.write(&source.iter().map(|column| column.values[row]).collect::<Vec<_>>()).unwrap());
    writer.finish().unwrap();
    (source, bytes)
}

#[test]
fn parquet_keeps_every_kind() {
    let (source, bytes) = parquet();
    assert_eq!(describe(&columns("t.parquet", bytes, Source::default()).unwrap()), describe(&source));
}

#[test]
fn damaged_binary_files_never_panic() {
    let mut rng = rng();
    for (name, whole) in [
        ("t.parquet", parquet().1),
        ("t.idx", idx(11, &[3, 2], &[1; 12])),
        ("t.npy", npy("<i2", "True", "(3, 2)", &[1; 12])),
    ] {
        let mut refused = 0;
        for _ in 0..1500 {
            let mut bytes = whole.clone();
            bytes[rng.random_range(0..whole.len())] = rng.random();
            bytes.truncate(if rng.random_bool(0.1) { rng.random_range(0..whole.len()) } else { whole.len() });
            refused += usize::from(columns(name, bytes, Source::default()).is_err());
        }
        assert!(refused > 300, "{name}: {refused}");
    }
}
