//! A digest of numbers that is the same in every release.

/// FNV-1a over words, with a rotation to mix their high bits.
#[derive(Clone, Copy, Debug)]
pub struct Digest(pub u64);

impl Default for Digest {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Digest {
    /// Takes in more values.
    pub fn add<T: Into<f64>>(&mut self, values: impl IntoIterator<Item = T>) {
        for value in values {
            self.0 = (self.0 ^ value.into().to_bits()).wrapping_mul(0x100_0000_01b3).rotate_left(29);
        }
    }
}
