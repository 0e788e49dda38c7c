//! Damaging clean data, to try `restore` on.

use std::path::{Path, PathBuf};

use tiltflow_data::{Array, Content, Source, extension, write_complex};
use tiltflow_kernels::{Purpose, Stream};

use super::{check_noise, instrument::Instrument, operator_file};
use crate::{
    Engine, Error, Observer, Result,
    error::require,
    output::{TableOut, protect},
};

/// Applies `operator` to each image, volume or row of `data`, adds normal noise, and writes a `.npy`. Returns how many there were.
///
/// Three axes are a volume if `data.volume` says so, or if the last is longer than 4.
pub fn measure(
    data: &Source,
    (operator, noise): (&str, f64),
    seed: u64,
    out: &Path,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<usize> {
    check_noise(noise)?;
    require(
        extension(out) == "npy",
        Error::in_file(out, "the output must end in .npy, since any other would round or clip the measurement"),
    )?;
    protect(Some(out), [&data.path, &operator_file(operator)] as [&PathBuf; 2])?;
    let (clean, notes): (Array, _) = match Content::read(data)? {
        Content::Images(images) => (images.stack.into(), images.notes),
        Content::Table(table) => (table.numbers(&(0..table.names.len()).collect::<Vec<_>>())?, table.notes),
    };
    notes.iter().for_each(|note| observer.note(note));
    let shape = &clean.shape[1..];
    let instrument = Instrument::parse(operator, shape, data.volume || shape.get(2).is_some_and(|&last| last > 4))?;
    let (places, root) = (instrument.places(), Stream::new(seed, Purpose::Measurement));
    let rows = engine.map(clean.values.chunks_exact(clean.width()).zip(0..).collect(), |(x, index): (&[f64], u64)| {
        let (mut row, mut stream) = (vec![0.0; instrument.width()], root.child(index));
        let y = instrument.operator.apply(&x.iter().map(|&value| value as f32).collect::<Vec<_>>());
        places.iter().zip(y).for_each(|(&place, y)| row[place] = f64::from(y) + noise * f64::from(stream.normal()));
        row
    });
    let shape = [&clean.shape[..1], &instrument.shape].concat();
    if instrument.is_complex {
        write_complex(out, &shape, &rows.concat())?;
    } else {
        let mut array = TableOut::create(Some(out), &[], &shape)?;
        rows.iter().try_for_each(|row| array.write(row))?;
        array.finish()?;
    }
    Ok(shape[0])
}
