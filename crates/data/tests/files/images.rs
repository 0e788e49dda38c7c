//! Folders and arrays of images.

use std::{fs, io::Cursor, path::Path};

use image::{
    DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::jpeg::JpegEncoder,
};
use rand::RngExt;
use tiltflow_data::{Content, Images, Values};

use super::{arrays::npy, *};

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn png(image: impl Into<DynamicImage>) -> Vec<u8> {
    encoded(image, ImageFormat::Png)
}

fn grey(value: u8) -> Vec<u8> {
    png(GrayImage::from_pixel(1, 1, Luma([value])))
}

fn noise(side: u32) -> RgbImage {
    let mut rng = rng();
    RgbImage::from_fn(side, side, |_, _| Rgb(rng.random()))
}

/// Runs `read` on a folder of these files. One called `labels.csv` is its table.
fn with_folder<T>(files: &[(&str, Vec<u8>)], source: Source, read: impl FnOnce(&Source) -> T) -> T {
    let root = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), bytes).unwrap();
    }
    let labels = Some(root.path().join("labels.csv")).filter(|path| path.exists());
    read(&Source { path: root.path().into(), labels, ..source })
}

fn images(source: &Source) -> Result<Images> {
    let Content::Images(images) = Content::read(source)? else { panic!("a table") };
    Ok(images)
}

fn folder(files: &[(&str, Vec<u8>)]) -> Result<Images> {
    with_folder(files, Source::default(), images)
}

#[test]
fn every_kind_of_grey_file_gives_the_same_grey_pixels() {
    let ramp = GrayImage::from_fn(16, 16, |x, y| Luma([(16 * y + x) as u8]));
    let whole = DynamicImage::from(ramp.clone());
    let files = [
        ("a.png", png(ramp.clone())),
        ("b.PNG", png(whole.to_rgb8())),
        ("c.jpg", png(whole.to_rgba8())),
        ("d.png", png(whole.to_luma_alpha8())),
    ];
    let found = folder(&files).unwrap();
    assert_eq!((found.shape(), &found.stack.values), (&[16, 16][..], &Values::U8(ramp.repeat(4))));
}

#[test]
fn colour_depth_and_transparency_each_have_one_conversion() {
    let half_red = png(RgbaImage::from_pixel(1, 1, Rgba([200, 0, 0, 51])));
    let found = folder(&[("a.png", grey(7)), ("b.png", half_red)]).unwrap();
    assert_eq!((found.shape(), &found.stack.values), (&[1, 1, 3][..], &Values::U8(vec![7, 7, 7, 244, 204, 204])));
    let deep = png(ImageBuffer::from_pixel(1, 1, Luma([1234u16])));
    let found = folder(&[("a.png", grey(2)), ("b.png", deep)]).unwrap();
    assert_eq!((&found.stack.values, found.scale().png_range()), (&Values::U16(vec![514, 1234]), [0.0, 65_535.0]));

    let mut indexed = Vec::new();
    let mut encoder = png::Encoder::new(&mut indexed, 2, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(vec![1, 2, 3, 4, 5, 6]);
    encoder.write_header().unwrap().write_image_data(&[1, 0]).unwrap();
    assert_eq!(folder(&[("a.png", indexed)]).unwrap().stack.values, Values::U8(vec![4, 5, 6, 1, 2, 3]));
}

#[test]
fn exif_turns_a_jpeg_upright() {
    let (image, mut bytes) = (GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 250 } else { 0 }])), Vec::new());
    let mut encoder = JpegEncoder::new(&mut bytes);
    // One entry: the orientation, 6, which is a quarter turn clockwise.
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".into()).unwrap();
    image.write_with_encoder(encoder).unwrap();
    let found = folder(&[("a.jpeg", bytes)]).unwrap();
    let pixels = found.stack.row(0);
    assert!(
        found.shape() == [16, 8]
            && pixels[..64].iter().all(|&top| top > 240.0)
            && pixels[64..].iter().all(|&bottom| bottom < 10.0)
    );
}

#[test]
fn other_sizes_are_scaled_to_the_commonest_and_cropped_to_their_centre() {
    let banded = png(GrayImage::from_fn(24, 8, |x, _| Luma([if (8..16).contains(&x) { 90 } else { 255 }])));
    let small = png(GrayImage::new(4, 4));
    let files = [("a.png", small.clone()), ("b.png", banded), ("c.png", small)];
    let found = folder(&files).unwrap();
    assert!(found.stack.row(1) == [90.0; 16] && found.notes[0].contains("1 of 3"));
    assert_eq!(
        with_folder(&files, Source { resize: Some([2, 3]), ..Source::default() }, images).unwrap().shape(),
        [2, 3]
    );
    assert_eq!(folder(&[("a.png", png(GrayImage::new(600, 150)))]).unwrap().shape(), [64, 256]);
}

#[test]
fn a_corrupt_image_is_named_and_no_damage_panics() {
    let mut rng = rng();
    for (name, whole) in [("x/bad.png", png(noise(24))), ("x/bad.jpg", encoded(noise(24), ImageFormat::Jpeg))] {
        for length in [0, 30, whole.len() * 3 / 4] {
            assert_refused(folder(&[("x/a.png", grey(0)), (name, whole[..length].into())]), &[name]);
        }
        let mut refused = 0;
        for _ in 0..300 {
            let mut bytes = whole.clone();
            bytes[rng.random_range(0..whole.len())] = rng.random();
            refused += usize::from(folder(&[(name, bytes)]).is_err());
        }
        assert!(refused > 10, "{name}: {refused}");
    }
}

/// Each image's one pixel, and its conditions.
fn labelled(files: &[(&str, Vec<u8>)]) -> Result<Vec<String>> {
    let data = with_folder(files, Source::default(), Dataset::load)?;
    let describe = |row: usize| {
        let (mut values, codec) = (vec![0.0; data.codec.headings.len()], &data.codec);
        codec.decode(&data.draw(&[row], &mut rng()), &mut values);
        codec.fill_levels(data.given(row), &mut values);
        codec
            .headings
            .iter()
            .zip(values)
            .map(|(heading, value)| format!("{}={}", heading.name, heading.show(value)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    Ok((0..data.rows()).map(describe).collect())
}

#[test]
fn subfolders_are_classes_whatever_they_spell_and_strays_are_skipped() {
    let junk = [".cache/a.png", "007/._a.png", "__MACOSX/a.png", "Thumbs.db", "NA/notes.txt"]
        .map(|name| (name, b"junk".to_vec()));
    let files = [("NA/deep/a.png", grey(2)), ("007/a.png", grey(1)), ("null/a.png", grey(3))];
    assert_eq!(
        labelled(&[&files[..], &junk].concat()).unwrap(),
        ["label=007 x0=1", "label=NA x0=2", "label=null x0=3"]
    );
    assert_eq!(labelled(&[("all/a.png", grey(1)), ("all/b.png", grey(2))]).unwrap(), ["x0=1", "x0=2"]);
    assert_refused(labelled(&[&files[..], &[("stray.png", grey(0))]].concat()), &["stray.png", "no class"]);
    assert_refused(labelled(&junk), &["no images", "Thumbs.db"]);
}

#[test]
fn a_table_names_the_files_however_it_spells_them() {
    let with = |text: &str| {
        labelled(&[
            ("in/a.png", grey(1)),
            ("in/b.png", grey(2)),
            ("in/c.png", grey(3)),
            ("out/c.png", grey(4)),
            ("labels.csv", text.into()),
        ])
    };
    for [b, a] in [["in/b.png", "in/a.png"], ["b.png", "./in/a.png"], ["in\\B.PNG", "a"]] {
        assert_eq!(with(&format!("pet,file\ndog,{b}\ncat,{a}\n")).unwrap(), ["pet=dog x0=2", "pet=cat x0=1"]);
    }
    assert_refused(with("file,pet\na.png,cat\nz.png,dog\n"), &["labels.csv", "line 3", "z.png"]);
    assert_refused(with("file,pet\na.png,cat\nc.png,dog\n"), &["line 3", "could be"]);
    assert_refused(with("pet,age\ncat,1\ndog,2\n"), &["no column names"]);
}

#[test]
fn an_array_keeps_its_depth_and_may_have_its_channels_first() {
    let read = |shape: &str, source| {
        with_file("a.npy", npy("|u1", "False", shape, &(0..30).collect::<Vec<u8>>()), source, images)
    };
    let found = read("(1, 3, 2, 5)", Source::default()).unwrap();
    assert_eq!((found.shape(), found.stack.values.bits()), (&[2, 5, 3][..], Some(8)));
    assert_eq!(found.stack.row(0)[..6], [0.0, 10.0, 20.0, 1.0, 11.0, 21.0]);

    let ramp: Vec<u8> = (0..64).flat_map(|k| (if k % 8 < 4 { -50.0f32 } else { 900.0 }).to_le_bytes()).collect();
    let source = Source { resize: Some([4, 4]), ..Source::default() };
    let small = with_file("a.npy", npy("<f4", "False", "(1, 8, 8)", &ramp), source, images).unwrap().stack.row(0);
    assert!(small.len() == 16 && (small[0] + 50.0).abs() < 1e-3 && (small[3] - 900.0).abs() < 1e-3, "{small:?}");
}

#[test]
fn flips_mirror_half_of_the_examples() {
    let file = png(RgbImage::from_raw(2, 1, vec![1, 2, 3, 40, 50, 60]).unwrap());
    let source = Source { flip: true, ..Source::default() };
    let (data, mut rng) =
        (with_folder(&[("a.png", file.clone()), ("b.png", file)], source, Dataset::load).unwrap(), rng());
    let mut mirrored = 0;
    for _ in 0..200 {
        let (mut x, mut row) = (Vec::new(), [0.0; 6]);
        data.draw_example(0, &mut rng, &mut x);
        data.codec.decode(&x, &mut row);
        assert!([[1.0, 2.0, 3.0, 40.0, 50.0, 60.0], [40.0, 50.0, 60.0, 1.0, 2.0, 3.0]].contains(&row), "{row:?}");
        mirrored += usize::from(row[0] == 40.0);
    }
    assert!((75..125).contains(&mirrored));
}

#[test]
fn other_files_are_converted_to_a_known_shape_and_range() {
    let like = |file: Vec<u8>, shape: &[usize]| {
        with_folder(&[("a.png", file)], Source::default(), |source| {
            Images::read_like(Path::new(&source.path), shape, [-1.0, 1.0])
        })
    };
    assert_eq!(like(grey(255), &[1, 2, 3]).unwrap().stack.row(0), [1.0; 6]);
    assert_refused(like(png(noise(2)), &[2, 2]), &["[2, 2, 3]"]);
}
