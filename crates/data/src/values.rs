//! Numbers held at the depth that their file gave them.

use std::ops::Range;

/// A flat list of numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Bytes.
    U8(Vec<u8>),
    /// Unsigned 16-bit numbers.
    U16(Vec<u16>),
    /// Signed numbers of up to 16 bits.
    I16(Vec<i16>),
    /// Half or single precision.
    F32(Vec<f32>),
    /// Double precision, and wider whole numbers.
    F64(Vec<f64>),
}

macro_rules! each {
    ($values:expr, $list:ident => $body:expr) => {
        match $values {
            Values::U8($list) => $body,
            Values::U16($list) => $body,
            Values::I16($list) => $body,
            Values::F32($list) => $body,
            Values::F64($list) => $body,
        }
    };
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        each!(self, list => list.len())
    }

    /// A run of them, widened.
    #[allow(clippy::useless_conversion, reason = "it is for the other depths")]
    pub fn get(&self, range: Range<usize>) -> Vec<f64> {
        each!(self, list => list[range].iter().map(|&value| f64::from(value)).collect())
    }

    /// Each run of `width`, widened.
    pub fn rows(&self, width: usize) -> impl Iterator<Item = Vec<f64>> + Clone {
        (0..self.len()).step_by(width).map(move |start| self.get(start..start + width))
    }

    /// The first place at which the runs of `width` from `a` and from `b` differ.
    pub(crate) fn mismatch(&self, a: usize, b: usize, width: usize) -> Option<usize> {
        each!(self, list => list[a..a + width].iter().zip(&list[b..]).position(|(a, b)| a != b))
    }

    /// The same values, with the one from `source(k)` in place k.
    pub(crate) fn permuted(mut self, source: impl Fn(usize) -> usize) -> Self {
        each!(&mut self, list => *list = (0..list.len()).map(|k| list[source(k)]).collect());
        self
    }

    /// Other values at this depth.
    pub(crate) fn like(&self, values: impl Iterator<Item = f64>) -> Self {
        match self {
            Self::U8(_) => Self::U8(values.map(|value| value.round() as u8).collect()),
            Self::U16(_) => Self::U16(values.map(|value| value.round() as u16).collect()),
            Self::I16(_) => Self::I16(values.map(|value| value.round() as i16).collect()),
            Self::F32(_) => Self::F32(values.map(|value| value as f32).collect()),
            Self::F64(_) => Self::F64(values.collect()),
        }
    }

    /// The bits of a pixel, if a PNG can hold these as they are.
    pub fn bits(&self) -> Option<u8> {
        match self {
            Self::U8(_) => Some(8),
            Self::U16(_) => Some(16),
            _ => None,
        }
    }
}

/// The least and the greatest of some values.
pub(crate) fn extremes(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    values.into_iter().fold([f64::MAX, f64::MIN], |[least, greatest], value| [least.min(value), greatest.max(value)])
}
